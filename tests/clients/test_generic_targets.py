"""Programs that are compiled for a family of chips. ROCm 6.3 and LLVM 19 are too old to run them."""

from dataclasses import replace

import pytest

from tests.harness.builds import CLIENTS, EVERY_TARGET, Toolchain
from tests.harness.parts import ROCM_7_2

from .support.programs import check

FAMILIES = ("gfx10-3-generic", "gfx11-generic")

pytestmark = [pytest.mark.long, pytest.mark.parametrize("target", ["gfx1032", "gfx1102"])]

CLANG_22 = ["clang-22", "-O2", "-fopenmp", "-fopenmp-extensions", "--no-offloadlib", *EVERY_TARGET]
LINK = [*CLANG_22, "-Wl,-rpath,/usr/lib/llvm-22/lib"]
OPENMP_22 = Toolchain("openmp-22", ["openmp-22"], CLANG_22, LINK, ["-lomptarget"], ROCM_7_2)


@pytest.mark.rocm("7.2", only=True)
def test_openmp(launcher, runtime, target):
    """It takes the code only if the agent lists the generic ISA."""
    check(launcher, OPENMP_22.retarget(*FAMILIES), CLIENTS / "generic/bare.c", runtime, target)


@pytest.mark.rocm("6.4", "7.2", only=True)
def test_hip_from_a_compressed_bundle(launcher, rocm, runtime, target):
    toolchain = replace(rocm.hip, compile=[*rocm.hip.compile, "--offload-compress"])
    check(launcher, toolchain.retarget(*FAMILIES), CLIENTS / "hip/saxpy.hip", runtime, target)
