"""What our runtime tells a C program's user when something goes wrong."""

import re
import sys
from pathlib import Path

import pytest

from tests.harness.builds import CLIENTS, HIP_6, TARGETS, build
from tests.harness.launch import OURS
from tests.harness.parts import ROOT, call

LOAD = [Path(sys.executable), CLIENTS / "reports/load.py"]
OBJECTS = ROOT / "loader/tests/objects"
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
DEBUG = {"HSA_DEBUG_ALLOCATIONS": "1"}
PAGE = 4096

# For each case on gfx1100: the variables, a file to load, and a pattern for each of our lines.
MESSAGES = {
    "silent": ({}, "sample-v5.hsaco", []),
    "permission": (
        {"HSA_VGPU_OPTIONS": "deny-render=0:EACCES"},
        None,
        ["hsa_init: no GPU can be used.*renderD128: Permission denied.*group"],
    ),
    "cgroup": ({"HSA_VGPU_OPTIONS": "deny-gpu=0"}, None, ["hsa_init: .*not permitted"]),
    "override": ({OVERRIDE: "10.3.0"}, None, ["as gfx1030, which is unsafe: .*generations"]),
    "target": ({}, "sample-v4.hsaco", ["built for gfx906.* the GPU is gfx1100.*no value of"]),
    "needless-override": (
        {OVERRIDE: "11.0.1"},
        "plain.bundle",
        [f"gfx1100, so run `unset {OVERRIDE}`"],
    ),
    "symbol": ({}, "linking.hsaco", ['"external"']),
    "damage": ({}, "unlinked.o", ["not a loadable GPU code object"]),
    "log": ({"HSA_LOG": "info"}, None, [r"INFO\] acquired GPU 0 \(gfx1100\)"]),
    "bad-log": ({"HSA_LOG": "loud"}, None, ['HSA_LOG="loud" is ignored']),
}


@pytest.mark.parametrize("case", MESSAGES)
def test_messages(launcher, case):
    variables, file, patterns = MESSAGES[case]
    outcome = launcher.run(OURS, "gfx1100", [*LOAD, *([OBJECTS / file] if file else [])], variables)
    outcome.expect_success()
    lines = re.findall("^hsa: (?!warning: )(.*)", outcome.output, re.MULTILINE)
    assert len(lines) == len(patterns)
    assert all(map(re.search, patterns, lines)), f"the runtime's lines are not {patterns}"


def has_an_amd_device():
    vendors = Path("/sys/bus/pci/devices").glob("*/vendor")
    return any(vendor.read_text().strip() == "0x1002" for vendor in vendors)


@pytest.mark.skipif(has_an_amd_device(), reason="this computer has a GPU")
def test_quiet_without_a_gpu(launcher):
    output = call(launcher.hsa, "run", "--", *LOAD)
    assert re.sub("^hsa: warning: .*\n", "", output, flags=re.MULTILINE) == "started: 0x1008\n"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "size, kind, variables",
    [(256 << 20, [], {}), (4, [], DEBUG), (1 << 20, [], DEBUG), (20_000, ["host"], DEBUG)],
    ids=["large", "tiny", "small", "host"],
)
def test_use_after_free(launcher, target, size, kind, variables):
    executable = build(HIP_6, CLIENTS / "reports/use_after_free.hip")
    outcome = launcher.run(OURS, target, [executable, str(size), *kind], variables)
    buffer = re.search(r"^buffer (\w+)", outcome.output, re.MULTILINE)
    outcome.expect_failure()
    assert buffer
    offset = size // 2 // PAGE * PAGE
    owner = "of host memory" if kind else "on this GPU"
    outcome.expect_text(f"an access to unmapped memory, at {int(buffer[1], 16) + offset:#x}$")
    allocation = f"a freed allocation of {size} bytes.* {owner}, at {buffer[1]}"
    outcome.expect_text(f"offset {offset} in {allocation}$")
    outcome.expect_text(r'^    "_Z11stale_writePc", grid 192x1x1 \(queue \d+, packet \d+\)$')
