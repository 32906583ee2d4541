"""Follows the pages that build a crate: saves files, types commands, and expects the output."""

import subprocess

import pytest

from tests.harness.outside import environment, install_from, new_home
from tests.harness.parts import AS_ROOT, DEBIAN_13, ROOT, TRIXIE

from .pages import blocks

pytestmark = pytest.mark.xdist_group("outside")


@pytest.fixture
def home():
    with new_home() as folder:
        yield folder


def script(page, home):
    """One shell runs the whole page, so `cd` and `export` last as they do for the reader."""
    lines, outputs = ['. "$HOME/hsa/tests/docs/debian-13.sh"'], []
    for number, block in enumerate(blocks(page)):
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


def follow(page, home):
    commands, outputs = script(ROOT / "docs/guide" / page, home)
    install_from(TRIXIE, home, "clang-17")
    own = {"DEBIAN_13": DEBIAN_13, "AS_ROOT": " ".join(AS_ROOT)}
    own["HSA_VGPU_COUNTERS"] = home / "counters"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", commands],
        cwd=home,
        env=environment(home) | own,
        stdin=subprocess.DEVNULL,
        check=False,
    )
    for output in sorted(home.glob("output-*"), key=lambda it: int(it.name.split("-")[1])):
        print(output.read_text()[-3000:])
    assert done.returncode == 0, "the last command above failed"
    assert outputs, "the page shows no output"
    for output, shown in outputs:
        assert shown in output.read_text()


def test_getting_started_works_as_typed(home):
    follow("getting-started.md", home)
    assert "\ndispatches 0" not in (home / "counters").read_text(), "the HIP program ran no kernel"


def test_building_kernels_works_as_typed(home):
    follow("building-kernels.md", home)
