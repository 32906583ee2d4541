"""rocminfo, clinfo and `hsa info`, which describe the machine."""

import pytest

from tests.harness.builds import TARGETS
from tests.harness.launch import AMD_5, AMD_6
from tests.harness.parts import require

from .support.listings import check_info, check_rocminfo, listing
from .support.programs import command_in, variables_in

MACHINES = [*TARGETS, ",".join(TARGETS)]


@pytest.mark.rocm("6.4", "7.2")
@pytest.mark.parametrize("gpus", MACHINES)
def test_rocminfo(launcher, rocm, gpus):
    check_rocminfo(launcher, "rocminfo-7" if rocm.root else "rocminfo-6", gpus, rocm.runtime)


@pytest.mark.parametrize("gpus", MACHINES)
def test_rocminfo_5(launcher, gpus):
    check_rocminfo(launcher, "rocminfo-5", gpus)


# ROCr 5.2.3 is older than gfx1100.
@pytest.mark.parametrize(
    "version, rocr, gpus",
    [("rocminfo-5", AMD_5, it) for it in TARGETS[:2]]
    + [("rocminfo-6", AMD_6, it) for it in MACHINES],
)
def test_rocminfo_on_older_rocr(launcher, version, rocr, gpus):
    listing(launcher, version, rocr, gpus)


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


@pytest.mark.rocm("6.4", "7.2")
@pytest.mark.parametrize("target", TARGETS)
def test_clinfo(launcher, rocm, runtime, target):
    require(*rocm.opencl.parts)
    root = rocm.opencl.root
    command = command_in(root, root.path / "usr/bin/clinfo")
    outcome = launcher.run(runtime, target, command, variables_in(root))
    outcome.expect_success()
    outcome.expect_text(rf"Device Name +{target}\b")
    # clinfo builds a kernel to learn this, and prints an error in its place if it cannot.
    outcome.expect_text(r"Preferred work group size multiple \(kernel\) +(32|64)$")
    outcome.expect_text(r"Image support +Yes$")
    outcome.expect_text("ICD loader Profile")
