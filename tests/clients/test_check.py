"""`hsa check` names the line of a client's mistake, and finds none in our right programs."""

import json
import re
from dataclasses import replace

import pytest

from tests.harness.builds import CLIENTS, HIP_6, OPENCL, TARGETS, build, clang_openmp
from tests.harness.launch import OBJECTION_STATUS, OURS
from tests.harness.session import row

from .support.programs import check, programs

BUGS = CLIENTS / "bugs/bugs.hip"
WITH_LINES = replace(HIP_6, name="hip-with-lines", compile=[*HIP_6.compile, "-g"])
SAMPLE = {"atomics", "shared_memory", "streams", "reductions", "coo_to_dense"}


def findings_of(launcher, mistake, target, folder):
    verb = ["check", "--json", folder / "findings.json"]
    outcome = launcher.run(OURS, target, [build(WITH_LINES, BUGS), mistake], verb=verb)
    return outcome, json.loads((folder / "findings.json").read_text())["findings"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "mistake, kind, kernel",
    [
        ("bounds", "out-of-bounds", "void scale<int>(int*, int)"),
        ("atomic", "out-of-bounds", "count(int*, int)"),
        ("freed", "use-after-free", "void scale<int>(int*, int)"),
        ("unwritten", "uninitialized", "void scale<int>(int*, int)"),
        ("streams", "race", "fill(int*, int)"),
        ("fault", "fault", "void scale<int>(int*, int)"),
        ("trap", "trap", "insist(int)"),
    ],
)
def test_mistake_is_found_at_its_line(launcher, mistake, kind, kernel, target, tmp_path):
    outcome, findings = findings_of(launcher, mistake, target, tmp_path)
    side = findings[0]["sides"][0]
    assert (findings[0]["kind"], side["kernel"]) == (kind, kernel)
    assert side["file"].endswith("bugs/bugs.hip")
    assert mistake in BUGS.read_text().splitlines()[side["line"] - 1].partition("//")[2].split()
    outcome.expect_text(rf"bugs\.hip:{side['line']}: work-item")
    if kind in ("fault", "trap"):
        outcome.expect_failure()
    else:
        assert outcome.status == OBJECTION_STATUS


def test_finding_names_the_work_item_and_the_allocation(launcher, tmp_path):
    # The write is on the read's line, and so is folded into it.
    _, [read] = findings_of(launcher, "bounds", TARGETS[0], tmp_path)
    assert (read["sides"][0]["group"], read["sides"][0]["item"]) == ([3, 0, 0], [232, 0, 0])
    assert read["allocation"]["bytes"] == 4000


def test_right_program_keeps_its_status(launcher, tmp_path):
    outcome, findings = findings_of(launcher, "none", TARGETS[0], tmp_path)
    outcome.expect_success()
    outcome.expect_dispatches()
    assert findings == []


@pytest.mark.parametrize(
    "program",
    [
        row(path, sample=path.stem in SAMPLE)
        for folder in ("hip", "openmp", "opencl")
        for path in programs(folder)
    ],
)
@pytest.mark.parametrize("target", TARGETS)
def test_our_programs_have_no_findings(launcher, program, target):
    openmp = clang_openmp("-O0" if program.stem == "recursion" else "-O2")
    toolchain = {"hip": HIP_6, "openmp": openmp, "opencl": OPENCL}[program.parent.name]
    check(launcher, toolchain, program, OURS, target, verb="check")


def test_runtimes_own_kernels_and_trap_handlers_have_no_findings(launcher, tmp_path):
    """The self-test copies, fills and provokes a trap."""
    gpus = "gfx803,gfx906,gfx90a,gfx942,gfx1030,gfx1100,gfx1201"
    command = [launcher.hsa, "selftest", f"--emulate={gpus}"]
    outcome = launcher.execute(command, {"HSA_VGPU_OPTIONS": "check"}, tmp_path, None)
    outcome.expect_success()
    assert re.findall(r"^hsa-check: ([\w-]+)", outcome.output, re.MULTILINE) == ["trap"] * 7


def test_launch_fails_on_a_finding(launcher, tmp_path):
    def launch(count):
        command = [launcher.hsa, "launch", f"--emulate={TARGETS[0]}", build(WITH_LINES, BUGS)]
        command += ["scale<int>", "--groups=4", "--group=256", "inout:values.bin", f"i32:{count}"]
        return launcher.execute(command, {"HSA_VGPU_OPTIONS": "check"}, tmp_path, None)

    (tmp_path / "values.bin").write_bytes(bytes(4000))
    launch(999).expect_success()
    outcome = launch(1000)
    assert outcome.status == OBJECTION_STATUS
    outcome.expect_text("^hsa-check: out-of-bounds: ")
