"""Our own programs, from each compiler, on both runtimes."""

import pytest

from tests.harness.builds import HIP_5, TARGETS, clang_openmp, gcc_openmp
from tests.harness.launch import OURS, RUNTIMES
from tests.harness.session import row

from .support.programs import check, programs

# What CI keeps for AMD's runtime, and for the toolchains that repeat another's programs.
SAMPLE = {"saxpy", "printf", "copies", "reductions", "recursion"}


def each_program(folder, is_repeat=False):
    rows = [
        row(runtime, path, sample=path.stem in SAMPLE or (runtime == OURS and not is_repeat))
        for runtime in RUNTIMES
        for path in programs(folder)
    ]
    return pytest.mark.parametrize("runtime, program", rows, indirect=["runtime"])


def level(program):
    """Optimising would remove the calls that the recursion program is about."""
    return "-O0" if program.stem == "recursion" else "-O2"


# Programs vary fastest, or all workers would wait for the same build.
@pytest.mark.rocm("6.4", "7.2")
@each_program("hip")
@pytest.mark.parametrize("target", TARGETS)
def test_hip(launcher, rocm, program, runtime, target):
    check(launcher, rocm.hip, program, runtime, target)


@each_program("hip", is_repeat=True)
@pytest.mark.parametrize("target", TARGETS)
def test_hip_5(launcher, program, runtime, target):
    check(launcher, HIP_5, program, runtime, target)


@each_program("openmp")
@pytest.mark.parametrize("target", TARGETS)
def test_openmp(launcher, program, runtime, target):
    check(launcher, clang_openmp(level(program)), program, runtime, target)


# GCC 12 knows only the first of the targets.
@each_program("openmp", is_repeat=True)
@pytest.mark.parametrize("version, target", [(12, TARGETS[0]), *((14, it) for it in TARGETS)])
def test_gcc(launcher, program, runtime, version, target):
    check(launcher, gcc_openmp(version, level(program), target), program, runtime, target)


@pytest.mark.rocm("6.4", "7.2")
@pytest.mark.parametrize("program", programs("opencl"))
@pytest.mark.parametrize("target", TARGETS)
def test_opencl(launcher, rocm, program, runtime, target):
    check(launcher, rocm.opencl, program, runtime, target)
