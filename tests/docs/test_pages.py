"""Runs the shell blocks of the README and of the guide's pages, as they stand."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.harness.builds import CLIENTS, HIP_6, build
from tests.harness.parts import ROOT

from .pages import blocks

# The README comes first, since it installs the command.
PAGES = ["README.md", "docs/guide/rust.md", "docs/guide/testing-without-a-gpu.md"]


def commands(page):
    """Leaves out the Rust blocks, which `cargo test` runs, and the diagrams."""
    for block in blocks(page):
        assert block.language in ("sh", "rust", "text"), f"nothing runs {block.language!r}"
        if block.language == "sh":
            yield from block.commands()


@dataclass(frozen=True)
class Reader:
    """Someone who follows the pages, in a home folder that stands in for the checkout's root."""

    home: Path

    def furnish(self):
        shutil.copy(build(HIP_6, CLIENTS / "hip/saxpy.hip"), self.home / "program")
        (self.home / "runtime").symlink_to(ROOT / "runtime")

    def type(self, command):
        (self.home / "counters").unlink(missing_ok=True)
        rust = {"CARGO_HOME": f"{Path.home()}/.cargo", "RUSTUP_HOME": f"{Path.home()}/.rustup"}
        inherited = {name: value for name, value in os.environ.items() if "XDG_" not in name}
        own = {"HOME": str(self.home), "CHECKOUT": str(ROOT)}
        own["HSA_VGPU_COUNTERS"] = str(self.home / "counters")
        script = f'. "$CHECKOUT/tests/docs/surroundings.sh"\n{command}'
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=self.home,
            env=rust | inherited | own,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        print(f"$ {command}\n{done.stdout[-3000:]}")
        assert done.returncode == 0, command
        return done.stdout


def prints(pattern):
    def check(_, output):
        assert re.search(pattern, output)

    return check


def installed(reader, output):
    assert (reader.home / ".local/bin/hsa").exists()
    # The README's first command has built these.
    assert not re.search("Compiling hsa-(runtime|vgpu|cli) ", output)


def ran_kernels(reader, _):
    """The program checks its own results."""
    counters = reader.home / "counters"
    assert counters.exists() and "\ndispatches 0" not in counters.read_text(), "no kernel ran"


def traced(reader, _):
    events = json.loads((reader.home / "trace.json").read_text())
    assert any(event.get("cat") == "kernel" for event in events), "the timeline has no kernel"


# How a command starts, and what shows that it did its job. Any other command is a failure.
CHECKS = {
    r"cargo run .*-- selftest": prints(r"[1-9]\d* passed, 0 failed"),
    r"cargo run .*--example saxpy": prints(r"y\[999\] = 1999"),
    r"cargo test --workspace$": prints("--workspace"),
    r"make install ": installed,
    r"(HSA_\w+=\S+ )?hsa run ": ran_kernels,
    r"hsa check ": prints("hsa: 0 findings"),
    r"hsa trace ": traced,
    r"hsa info": prints("gfx1100"),
    r"hsa doctor": prints(r"(?m)^ok"),
    r"hsa inspect ": prints("saxpy"),
    r"perl .* hsa launch ": prints(r" 2 +4 +6 +8\n"),
}


def test_pages(tmp_path):
    reader = Reader(tmp_path)
    reader.furnish()
    for page in PAGES:
        listed = list(commands(ROOT / page))
        assert listed, f"{page} has no command"
        for command in listed:
            check = next((it for start, it in CHECKS.items() if re.match(start, command)), None)
            assert check, f"nothing in CHECKS says what {command!r} of {page} should do"
            check(reader, reader.type(command))
