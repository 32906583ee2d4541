"""Checks what our runtime tells a C program's user when something goes wrong."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from .builds import CLIENTS, HIP_6, ROOT, build
from .jobs import Job, Selection, single
from .launch import LAUNCHER_STATUSES, OURS, Failure, Launcher
from .parts import call

LOAD = [Path(sys.executable), CLIENTS / "reports/load.py"]
OBJECTS = ROOT / "loader/tests/objects"
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
PAGE = 4096

# For each case on gfx1100: the variables, a file to load, and a pattern for each of our lines.
MESSAGES: dict[str, tuple[Mapping[str, str], str | None, Sequence[str]]] = {
    "silent": ({}, "sample-v5.hsaco", []),
    "permission": (
        {"HSA_VGPU_OPTIONS": "deny-render=0:EACCES"},
        None,
        ["hsa_init: no GPU can be used.*renderD128: Permission denied.*group"],
    ),
    "cgroup": ({"HSA_VGPU_OPTIONS": "deny-gpu=0"}, None, ["hsa_init: .*not permitted"]),
    "override": ({OVERRIDE: "10.3.0"}, None, ["as gfx1030, which is unsafe: .*generations"]),
    "target": ({}, "sample-v4.hsaco", ["built for gfx906.* the GPU is gfx1100.*no value of"]),
    "needless-override": ({OVERRIDE: "11.0.1"}, "plain.bundle", [f"gfx1100, so unset {OVERRIDE}"]),
    "symbol": ({}, "linking.hsaco", ['"external"']),
    "damage": ({}, "unlinked.o", ["not a loadable GPU code object"]),
    "log": ({"HSA_LOG": "info"}, None, [r"INFO\] acquired GPU 0 \(gfx1100\)"]),
    "bad-log": ({"HSA_LOG": "loud"}, None, ['HSA_LOG="loud" is ignored']),
}


def check_messages(launcher: Launcher, case: str) -> None:
    variables, file, patterns = MESSAGES[case]
    outcome = launcher.run(OURS, "gfx1100", [*LOAD, *([OBJECTS / file] if file else [])], variables)
    outcome.expect_success()
    lines = re.findall("^hsa: (?!warning: )(.*)", outcome.output, re.MULTILINE)
    if len(lines) != len(patterns) or not all(map(re.search, patterns, lines)):
        raise outcome.fail(f"the runtime's lines are not {patterns}")


def check_quiet_without_gpu(launcher: Launcher) -> None:
    output = call(launcher.hsa, "run", "--", *LOAD)
    if re.sub("^hsa: warning: .*\n", "", output, flags=re.MULTILINE) != "started: 0x1008\n":
        raise Failure(output)


def check_use_after_free(
    launcher: Launcher, target: str, size: int, kind: Sequence[str], variables: Mapping[str, str]
) -> None:
    executable = build(HIP_6, CLIENTS / "reports/use_after_free.hip")
    outcome = launcher.run(OURS, target, [executable, str(size), *kind], variables)
    buffer = re.search(r"^buffer (\w+)", outcome.output, re.MULTILINE)
    if outcome.status in (0, None, *LAUNCHER_STATUSES) or not buffer:
        raise outcome.fail(outcome.ending)
    offset = size // 2 // PAGE * PAGE
    owner = "of host memory" if kind else "on this GPU"
    outcome.expect_text(f"an access to unmapped memory, at {int(buffer[1], 16) + offset:#x}$")
    allocation = f"a freed allocation of {size} bytes.* {owner}, at {buffer[1]}"
    outcome.expect_text(f"offset {offset} in {allocation}$")
    outcome.expect_text(r'^    "_Z11stale_writePc", grid 192x1x1 \(queue \d+, packet \d+\)$')


def jobs(selection: Selection) -> Iterator[Job]:
    if OURS not in selection.runtimes:
        return
    launcher = selection.launcher
    for case in MESSAGES:
        run = partial(check_messages, launcher, case)
        yield from single(selection, f"reports/{case}", OURS, "gfx1100", run)
    vendors = Path("/sys/bus/pci/devices").glob("*/vendor")
    if all(vendor.read_text().strip() != "0x1002" for vendor in vendors):
        run = partial(check_quiet_without_gpu, launcher)
        yield from single(selection, "reports/no-gpu", OURS, "none", run)
    debug = {"HSA_DEBUG_ALLOCATIONS": "1"}
    cases = [(256 << 20, [], {}), (4, [], debug), (1 << 20, [], debug), (20_000, ["host"], debug)]
    for target in selection.targets:
        for size, kind, variables in cases:
            run = partial(check_use_after_free, launcher, target, size, kind, variables)
            yield from single(selection, f"reports/use-after-free-{size}", OURS, target, run)
