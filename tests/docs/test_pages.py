"""Runs the shell blocks of the README and the Rust guide, as they stand."""

import json
import os
import re
import shutil
import subprocess
from array import array
from dataclasses import dataclass
from pathlib import Path

from tests.harness.builds import CLIENTS, HIP_6, build
from tests.harness.parts import ROOT

# The README comes first, since it installs the command.
PAGES = ["README.md", "docs/guide/rust.md"]
KERNELS = ROOT / "runtime/examples/kernels"
FENCED = re.compile(r"^```(.*)\n((?s:.*?))^```$", re.MULTILINE)
OTHER_CODE = re.compile(r"^[ >]*(```|~~~|<pre).*|(?<=\n\n)( {4}|\t).*", re.MULTILINE)


def commands(page):
    """Leaves out the Rust blocks, which `cargo test` runs."""
    other = OTHER_CODE.search(FENCED.sub("", page))
    assert not other, f"nothing runs code that is written like this: {other[0]}"
    for language, code in FENCED.findall(page):
        assert language in ("sh", "rust"), f"nothing runs a block of {language!r}"
        if language == "sh":
            lines = code.replace("\\\n", "").splitlines()
            yield from filter(None, (re.sub(r"(^|\s+)#.*", "", line) for line in lines))


@dataclass(frozen=True)
class Reader:
    """Someone who follows the pages, in a home folder that has the files that they name."""

    home: Path

    def furnish(self):
        shutil.copy(build(HIP_6, CLIENTS / "hip/saxpy.hip"), self.home / "program")
        for name in ("saxpy.bundle", "saxpy.cl"):
            shutil.copy(KERNELS / name, self.home)

    def type(self, command):
        (self.home / "counters").unlink(missing_ok=True)
        (self.home / "x.bin").write_bytes(array("f", range(1000)))
        (self.home / "y.bin").write_bytes(array("f", [1] * 1000))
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


def computed(reader, _):
    y = array("f", (reader.home / "y.bin").read_bytes())
    assert list(y) == [2 * x + 1 for x in range(1000)], "y.bin does not hold the result"


def compiled(reader, _):
    launch = "hsa launch saxpy.hsaco saxpy --grid 1000 --group 64 f32:2 in:x.bin inout:y.bin"
    computed(reader, reader.type(launch))


# How a command starts, and what shows that it did its job. Any other command is a failure.
CHECKS = {
    r"cargo run .*-- selftest": prints(r"[1-9]\d* passed, 0 failed"),
    r"cargo run .*--example saxpy": prints(r"y\[999\] = 1999"),
    r"cargo test --workspace$": prints("--workspace"),
    r"make install ": installed,
    r"clang-19 ": compiled,
    r"hsa run ": ran_kernels,
    r"hsa trace ": traced,
    r"hsa info": prints("gfx1100"),
    r"hsa doctor": prints(r"(?m)^ok"),
    r"hsa inspect ": prints("saxpy"),
    r"hsa launch ": computed,
}


def test_pages(tmp_path):
    reader = Reader(tmp_path)
    reader.furnish()
    for page in PAGES:
        listed = list(commands((ROOT / page).read_text()))
        assert listed, f"{page} has no command"
        for command in listed:
            check = next((it for start, it in CHECKS.items() if re.match(start, command)), None)
            assert check, f"nothing in CHECKS says what {command!r} of {page} should do"
            check(reader, reader.type(command))
