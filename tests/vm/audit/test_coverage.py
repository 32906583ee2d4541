"""The audit makes every call that the runtime can, and its comparison notices what it should."""

import re
import subprocess
from collections import defaultdict

from tests.harness.parts import ROOT

from .program import audit_program, on_imitation
from .transcripts import Explanation, parse, problems

# The imitation objects to this one whatever its arguments, and the runtime does not make it.
NOT_EMULATED = {"GET_QUEUE_WAVE_STATE": "GetQueueWaveState"}
# It has no argument that can be wrong.
CANNOT_FAIL = {"GET_CLOCK_COUNTERS"}


def product_sources():
    folders = ("runtime/src", "runtime/core/src", "runtime/capi/src", "tools/cli/src")
    return {path: path.read_text() for it in folders for path in (ROOT / it).rglob("*.rs")}


def test_the_runtime_makes_only_declared_ioctls():
    undeclared = r"libc::ioctl|SYS_ioctl|ioctl_\w+!|impl\b.*\bIoctl for|" + "|".join(
        NOT_EMULATED.values()
    )
    sources = product_sources()
    assert not [path for path, text in sources.items() if re.search(undeclared, text)]
    # The first takes its request from a type that kfd-sys declares, and the others pass calls on.
    callers = {path.name for path, text in sources.items() if ".ioctl(" in text}
    assert callers == {"file.rs", "altered.rs", "private_table.rs"}


def test_each_declared_ioctl_succeeds_and_fails(pytestconfig, launcher):
    program = audit_program(pytestconfig)
    declared = subprocess.check_output([program, "--declared"], text=True)
    ioctls = set(re.findall(r"^(?:AMDKFD_IOC|DRM_IOCTL)_(\w+)$", declared, re.MULTILINE))
    queries = re.findall(r"\(AMDGPU_INFO_(\w+)\)$", declared, re.MULTILINE)
    assert "SVM" in ioctls and "GEM_CLOSE" in ioctls and "DEV_INFO" in queries

    transcript = on_imitation(launcher, "gfx906", "", [program, "--seeds=0"])
    succeeded = defaultdict(set)
    for lines in transcript.values():
        for line in lines.values():
            succeeded[line.call.partition(" ")[0]].add(line.outcome.startswith("ok"))
    expected = {name: {True, False} for name in [*ioctls, "mmap"]}
    expected |= {name: {False} for name in NOT_EMULATED} | {name: {True} for name in CANNOT_FAIL}
    assert {name: succeeded[name] for name in expected} == expected
    assert {transcript["render.queries"][name].outcome for name in queries} == {"ok"}


def test_unexplained_and_stale_differences_are_problems():
    real = parse("a\tfirst\tCALL\tok\na\tsecond\tCALL\tok\n")
    imitated = parse("a\tfirst\tCALL\tEINVAL\n")
    first = Explanation("a", ["first"], "why", real="ok", imitated="EINVAL")
    second = Explanation("a", ["second"], "why")
    assert problems(real, imitated, [first, second]) == []
    [missing_line] = problems(real, imitated, [first])
    assert missing_line.startswith("a/second") and "(absent)" in missing_line
    [stale] = problems(real, real, [first])
    assert "no such difference" in stale

    objecting = parse("a\tfirst\tCALL\thsa: the software GPU objects: Q5: no buffer (GPU 0)\n")
    for rule, count in [("Q5", 0), ("Q6", 2)]:
        known = Explanation("a", ["first"], "why", imitated=f"objection {rule}")
        assert len(problems(real, objecting, [known])) == count
