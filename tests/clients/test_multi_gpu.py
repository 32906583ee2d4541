"""HIP programs on machines with two GPUs."""

import pytest

from tests.harness.builds import CLIENTS, build
from tests.harness.session import row

pytestmark = pytest.mark.rocm("6.4", "7.2")


def program(rocm, name):
    return build(rocm.hip.retarget("gfx1030", "gfx90a"), CLIENTS / "multi_gpu" / name)


@pytest.mark.parametrize(
    "gpus, options, are_peers",
    [
        pytest.param("gfx1030,gfx1030", "", "1", id="pcie"),
        pytest.param("gfx90a,gfx90a", "xgmi,numa=2", "1", id="xgmi"),
        pytest.param("gfx1030,gfx90a", "small-bar", "0", id="apart", marks=pytest.mark.long),
    ],
)
def test_peers(launcher, rocm, runtime, gpus, options, are_peers):
    command = [program(rocm, "peers.hip"), are_peers]
    launcher.run(runtime, gpus, command, {"HSA_VGPU_OPTIONS": options}).expect_ok()


@pytest.mark.parametrize(
    "gpus, xnack", [row("gfx1030,gfx1030", "0", sample=False), ("gfx90a,gfx90a", "1")]
)
def test_managed(launcher, rocm, runtime, gpus, xnack):
    variables = {"HSA_VGPU_OPTIONS": "", **({"HSA_XNACK": "1"} if xnack == "1" else {})}
    launcher.run(runtime, gpus, [program(rocm, "managed.hip"), xnack], variables).expect_ok()
