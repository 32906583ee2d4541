"""`hsa check` names the line of a client's mistake, and finds none in our right programs."""

import json
import re
from dataclasses import replace

import pytest

from tests.harness.builds import CLIENTS, HIP_6, OPENCL, TARGETS, build, clang_openmp
from tests.harness.launch import OBJECTION_STATUS, OURS
from tests.harness.session import row

from .support.programs import VARIABLES, check, programs

BUGS = CLIENTS / "bugs/bugs.hip"
WITH_LINES = replace(HIP_6, name="hip-with-lines", compile=[*HIP_6.compile, "-g"])
SAMPLE = {"atomics", "shared_memory", "streams", "reductions", "coo_to_dense"}


EVERYDAY = CLIENTS / "bugs/everyday.hip"
KINDS = {
    "bounds": "out-of-bounds",
    "freed": "use-after-free",
    "unwritten": "uninitialized",
    "race": "race",
    "barrier": "barrier",
}
BUILDS = [
    row(target, level, sample=(target, level) == ("gfx1100", "-O2"))
    for target in ("gfx906", "gfx942", "gfx1100", "gfx1201")
    for level in ("-O2", "-O0")
]


def run_checked(launcher, command, target, folder):
    file = folder / "findings.json"
    outcome = launcher.checking("--json", file).run(OURS, target, command, VARIABLES)
    return outcome, json.loads(file.read_text())["findings"]


def findings_of(launcher, mistake, target, folder):
    return run_checked(launcher, [build(WITH_LINES, BUGS), mistake], target, folder)


def build_cases(source, target, *flags):
    flags = [*WITH_LINES.compile, "-std=c++17", f"-DFOR_{target}", *flags]
    return build(replace(WITH_LINES, compile=flags).retarget(target), source)


@pytest.mark.parametrize("target, level", BUILDS)
def test_everyday_mistakes_are_found_at_their_lines(launcher, target, level, tmp_path):
    program, text = build_cases(EVERYDAY, target, level), EVERYDAY.read_text()
    names = re.findall(r"^CASE\((\w+)", text, re.MULTILINE)
    # A stray access may go on to fault, which ends its process.
    stray = [name for name in names if name.startswith(("bounds", "freed"))]
    runs = [*([name] for name in stray), [name for name in names if name not in stray]]
    found = set()
    for run in runs:
        for finding in run_checked(launcher, [program, *run], target, tmp_path)[1]:
            # Without optimisation, an earlier access has no caller, and LDS is reached by address.
            kind = (
                "out-of-bounds" if (finding["kind"], level) == ("fault", "-O0") else finding["kind"]
            )
            sides = finding["sides"][: 2 if (kind, level) == ("race", "-O2") else 1]
            lines = [
                it["line"] if (it["file"] or "").endswith(EVERYDAY.name) else 1 for it in sides
            ]
            if all(text.splitlines()[line - 1].endswith("// here") for line in lines):
                found.add((sides[0]["kernel"].partition("(")[0], kind))
    assert len(names) >= 55
    assert [name for name in names if (name, KINDS[name.split("_")[0]]) not in found] == []


@pytest.mark.parametrize("target, level", BUILDS)
@pytest.mark.parametrize("source", [EVERYDAY, CLIENTS / "bugs/subtle.hip"], ids=lambda it: it.stem)
def test_right_kernels_have_no_findings(launcher, source, target, level, tmp_path):
    program = build_cases(source, target, level, "-DMENDED")
    outcome, findings = run_checked(launcher, [program], target, tmp_path)
    outcome.expect_text("^ok$")
    outcome.expect_dispatches()
    # Clang 19 leaves out waits that gfx12 needs.
    assert [it for it in findings if (it["kind"], target) != ("hazard", "gfx1201")] == []


@pytest.mark.parametrize(
    "mistake, kinds",
    [
        ("section", {"out-of-bounds"}),
        ("unsent", {"uninitialized"}),
        ("sum", {"race"}),
        ("none", set()),
    ],
)
def test_openmp_mistake_is_found_at_its_line(launcher, mistake, kinds, tmp_path):
    source, plain = CLIENTS / "bugs/loops.c", clang_openmp("-O2")
    toolchain = replace(plain, compile=[*plain.compile, "-g"], link=[*plain.link, "-g"])
    program = build(toolchain.retarget("gfx1100"), source)
    outcome, findings = run_checked(launcher, [program, mistake], "gfx1100", tmp_path)
    outcome.expect_text("^ok$")
    assert {finding["kind"] for finding in findings} == kinds
    for side in findings[0]["sides"] if findings else []:
        assert source.read_text().splitlines()[side["line"] - 1].endswith(f"// {mistake}")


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
    assert "warning" not in outcome.output


def test_run_that_checks_nothing_says_so(launcher, tmp_path):
    command = [launcher.hsa, "check", "--", "true"]
    launcher.execute(command, {}, tmp_path, None).expect_text("warning: no kernel was seen to run")
    refused = launcher.execute(command, {"HSA_VGPU_OPTIONS": "fast"}, tmp_path, None)
    assert refused.status == 125
    refused.expect_text('"fast" runs no kernel')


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
    check(launcher.checking(), toolchain, program, OURS, target)


def test_runtimes_own_kernels_and_trap_handlers_have_no_findings(launcher, tmp_path):
    """The self-test copies, fills and provokes a trap."""
    gpus = "gfx803,gfx906,gfx90a,gfx942,gfx1030,gfx1100,gfx1201"
    command = [launcher.hsa, "selftest", f"--emulate={gpus}"]
    outcome = launcher.execute(command, {"HSA_VGPU_OPTIONS": "check"}, tmp_path, None)
    outcome.expect_success()
    assert re.findall(r"^hsa-check: ([\w-]+)", outcome.output, re.MULTILINE) == ["trap"] * 7


@pytest.mark.parametrize("is_under_check", [False, True])
def test_launch_fails_on_a_finding(launcher, is_under_check, tmp_path):
    def launch(count):
        gpu = f"--emulate={TARGETS[0]}"
        verbs = ["check", gpu, "--", launcher.hsa, "launch"] if is_under_check else ["launch", gpu]
        command = [launcher.hsa, *verbs, build(WITH_LINES, BUGS)]
        command += ["scale<int>", "--groups=4", "--group=256", "inout:values.bin", f"i32:{count}"]
        return launcher.execute(command, {"HSA_VGPU_OPTIONS": "check"}, tmp_path, None)

    (tmp_path / "values.bin").write_bytes(bytes(4000))
    launch(999).expect_success()
    outcome = launch(1000)
    assert outcome.status == OBJECTION_STATUS
    outcome.expect_text("^hsa-check: out-of-bounds: ")
