"""Follows the getting-started page: saves its files, types its commands, and expects its output."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness.cargo import target_folder
from tests.harness.parts import AS_ROOT, DEBIAN_13, ROOT, call, require

from .pages import blocks

PAGE = ROOT / "docs/guide/getting-started.md"


@pytest.fixture
def home():
    """It lies where Debian 13's compilers see it. A lasting name lets cargo keep its builds."""
    require("hip-5")
    folder = DEBIAN_13 / "tmp" / f"reader-{hashlib.sha256(bytes(ROOT)).hexdigest()[:8]}"
    call(*AS_ROOT, "rm", "-rf", folder)
    folder.mkdir()
    (folder / "hsa").symlink_to(ROOT)
    yield folder
    shutil.rmtree(folder)


def script(home):
    """One shell runs the whole page, so `cd` and `export` last as they do for the reader."""
    lines, outputs = ['. "$HOME/hsa/tests/docs/debian-13.sh"'], []
    for number, block in enumerate(blocks(PAGE)):
        if block.file:
            (home / f"file-{number}").write_text(block.code)
            lines.append(f'mv "$HOME/file-{number}" {block.file}')
        elif block.language == "sh":
            latest = home / f"output-{number}"
            lines.append(f'{{\n{block.code}}} > "{latest}" 2>&1')
        else:
            assert block.language == "text", f"the page does not say where this goes:\n{block.code}"
            outputs.append((latest, block.code))
    return "\n".join(lines), outputs


def test_the_page_works_as_typed(home):
    commands, outputs = script(home)
    rust = {"CARGO_HOME": f"{Path.home()}/.cargo", "RUSTUP_HOME": f"{Path.home()}/.rustup"}
    inherited = {name: value for name, value in os.environ.items() if "XDG_" not in name}
    own = {"HOME": home, "DEBIAN_13": DEBIAN_13, "AS_ROOT": " ".join(AS_ROOT)}
    own["BUILDS"] = target_folder() / "getting-started"
    own["HSA_VGPU_COUNTERS"] = home / "counters"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", commands],
        cwd=home,
        env=rust | inherited | own,
        stdin=subprocess.DEVNULL,
        check=False,
    )
    for output in sorted(home.glob("output-*"), key=lambda it: int(it.name.split("-")[1])):
        print(output.read_text()[-3000:])
    assert done.returncode == 0, "the last command above failed"
    assert outputs, "the page shows no output"
    for output, shown in outputs:
        assert shown in output.read_text()
    assert "\ndispatches 0" not in (home / "counters").read_text(), "the HIP program ran no kernel"
