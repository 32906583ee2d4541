"""rocminfo, clinfo and `hsa info`, which describe the machine."""

import pytest

from tests.harness.builds import TARGETS
from tests.harness.launch import AMD_5, AMD_6, RUNTIMES, from_debian_13
from tests.harness.parts import DEBIAN_13, require

from .support.listings import check_info, check_rocminfo
from .support.programs import VARIABLES

MACHINES = [*TARGETS, ",".join(TARGETS)]


@pytest.mark.parametrize(
    "version, runtime, gpus",
    [
        (version, runtime, gpus)
        for version, packaged in [("rocminfo-5", AMD_5), ("rocminfo-6", AMD_6)]
        for runtime in (*RUNTIMES, packaged)
        for gpus in MACHINES
        # ROCr 5.2.3 is older than gfx1100.
        if runtime != AMD_5 or "gfx1100" not in gpus
    ],
)
def test_rocminfo(launcher, version, runtime, gpus):
    check_rocminfo(launcher, version, runtime, gpus)


@pytest.mark.parametrize("gpus", MACHINES)
def test_info(launcher, gpus):
    check_info(launcher, gpus, {})


@pytest.mark.parametrize(
    "gpus, variable, value",
    [
        ("gfx906,gfx1030,gfx1100", "ROCR_VISIBLE_DEVICES", "2,0"),
        ("gfx1030", "HSA_OVERRIDE_GFX_VERSION", "10.3.1"),
        ("gfx906", "HSA_VGPU_OPTIONS", "kfd=1.11,small-bar"),
        ("gfx906,gfx1100", "HSA_FORCE_FINE_GRAIN_PCIE", "1"),
    ],
)
def test_info_with_a_variable(launcher, gpus, variable, value):
    check_info(launcher, gpus, {variable: value})


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("target", TARGETS)
def test_clinfo(launcher, runtime, target):
    require("opencl")
    command = from_debian_13(DEBIAN_13 / "usr/bin/clinfo")
    outcome = launcher.run(runtime, target, command, VARIABLES)
    outcome.expect_success()
    outcome.expect_text(rf"Device Name +{target}\b")
    # clinfo builds a kernel to learn this, and prints an error in its place if it cannot.
    outcome.expect_text(r"Preferred work group size multiple \(kernel\) +(32|64)$")
    outcome.expect_text(r"Image support +Yes$")
    outcome.expect_text("ICD loader Profile")
