"""Programs that are compiled for a family of chips. ROCm 6.3 and LLVM 19 are too old to run them."""

from dataclasses import replace

import pytest

from tests.harness.builds import CLIENTS, OPENMP_22

from .support.programs import check

FAMILIES = ("gfx10-3-generic", "gfx11-generic")

pytestmark = [pytest.mark.long, pytest.mark.parametrize("target", ["gfx1032", "gfx1102"])]


@pytest.mark.rocm("7.2", only=True)
def test_openmp(launcher, runtime, target):
    """It takes the code only if the agent lists the generic ISA."""
    check(launcher, OPENMP_22.retarget(*FAMILIES), CLIENTS / "generic/bare.c", runtime, target)


@pytest.mark.rocm("6.4", "7.2", only=True)
def test_hip_from_a_compressed_bundle(launcher, rocm, runtime, target):
    toolchain = replace(rocm.hip, compile=[*rocm.hip.compile, "--offload-compress"])
    check(launcher, toolchain.retarget(*FAMILIES), CLIENTS / "hip/saxpy.hip", runtime, target)
