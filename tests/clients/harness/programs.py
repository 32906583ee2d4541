"""The suites of our own HIP, OpenMP and OpenCL programs.

A program checks its own results and prints "ok". Comments in it can ask for more:

    // prints: LINE             the output has this line
    // gcc prints: LINE         likewise, if GCC built it
    // fails with: REGEX        the runtime ends the program, and the output matches
    // amd stops with: REGEX    on AMD's runtime the software GPU objects, and the output matches
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .builds import (
    CLIENTS,
    HIP_5,
    HIP_6,
    OPENCL,
    TARGETS,
    Toolchain,
    build,
    clang_openmp,
    gcc_openmp,
    sources,
)
from .jobs import Job, Selection, single
from .launch import LAUNCHER_STATUSES, OBJECTION_STATUS, OURS, Launcher, Runtime, from_debian_13
from .parts import DEBIAN_13

VARIABLES = {
    "OMP_TARGET_OFFLOAD": "mandatory",
    "OCL_ICD_VENDORS": str(DEBIAN_13 / "etc/OpenCL/vendors"),
}

# What a sample keeps for the toolchains that repeat another's programs.
SAMPLE = {"saxpy", "printf", "copies", "reductions", "recursion"}


def check(
    launcher: Launcher, toolchain: Toolchain, program: Path, runtime: Runtime, target: str
) -> None:
    executable = build(toolchain, program)
    command = from_debian_13(executable) if toolchain.debian_13 else [executable]
    outcome = launcher.run(runtime, target, command, VARIABLES)

    text = "".join(source.read_text() for source in sources(program))
    prints = "(?:gcc )?prints" if toolchain.name.startswith("gcc") else "prints"
    for line in re.findall(f"^// {prints}: (.*)", text, re.MULTILINE):
        outcome.expect_text(f"^{re.escape(line)}$")
    if runtime != OURS and (objection := re.search("^// amd stops with: (.*)", text, re.MULTILINE)):
        if outcome.status != OBJECTION_STATUS:
            raise outcome.fail(outcome.ending)
        outcome.expect_text(objection[1])
        return
    if failure := re.search("^// fails with: (.*)", text, re.MULTILINE):
        if outcome.status in (0, None, *LAUNCHER_STATUSES):
            raise outcome.fail(outcome.ending)
        outcome.expect_text(failure[1])
        return
    outcome.expect_ok()


def jobs(selection: Selection, toolchain: Toolchain, program: Path) -> Iterator[Job]:
    for runtime in selection.runtimes:
        for target in selection.targets:
            if target in toolchain.targets:
                run = partial(check, selection.launcher, toolchain, program, runtime, target)
                name = f"{toolchain.name}/{program.stem}"
                yield from single(selection, name, runtime, target, run)


def programs(folder: str, sample: bool = False) -> list[Path]:
    found = sorted(path for path in (CLIENTS / folder).iterdir() if path.suffix != ".h")
    return [path for path in found if not sample or path.stem in SAMPLE]


def level(program: Path) -> str:
    """Optimising would remove the calls that the recursion program is about."""
    return "-O0" if program.stem == "recursion" else "-O2"


def hip(selection: Selection) -> Iterator[Job]:
    for program in programs("hip"):
        yield from jobs(selection, HIP_6, program)


def hip_5(selection: Selection) -> Iterator[Job]:
    for program in programs("hip", selection.sample):
        yield from jobs(selection, HIP_5, program)


def openmp(selection: Selection) -> Iterator[Job]:
    for program in programs("openmp"):
        yield from jobs(selection, clang_openmp(level(program)), program)


def gcc(selection: Selection) -> Iterator[Job]:
    for program in programs("openmp", selection.sample):
        # GCC 12 knows only the first of the targets.
        for version, target in [(12, "gfx906"), *((14, target) for target in TARGETS)]:
            yield from jobs(selection, gcc_openmp(version, level(program), target), program)


def opencl(selection: Selection) -> Iterator[Job]:
    for program in programs("opencl"):
        yield from jobs(selection, OPENCL, program)
