"""Python frameworks on ROCm 7.2. Each client compares the GPU's results with the CPU's."""

import sys
from pathlib import Path

import pytest

from tests.harness.launch import AMD_7_2, OURS
from tests.harness.parts import CACHE, ROCM_7_2

from .frameworks import install_frameworks

pytestmark = [
    pytest.mark.long,
    pytest.mark.ml,
    pytest.mark.parametrize("runtime", [OURS, AMD_7_2]),
]


def run(launcher, runtime, gpu, client, **more):
    # The frameworks keep their compiled kernels in the home folder.
    home = CACHE / "framework-home"
    home.mkdir(exist_ok=True)
    variables = {**install_frameworks(), "HOME": str(home), **more}
    command = [sys.executable, Path(__file__).with_name(client)]
    outcome = launcher.inside(ROCM_7_2).run(runtime, gpu, command, variables, progress=b"\n")
    outcome.expect_ok()
    return outcome


def test_cupy(launcher, runtime):
    run(launcher, runtime, "gfx1100", "cupy_client.py")


def test_jax(launcher, runtime):
    run(launcher, runtime, "gfx1100", "jax_client.py")


@pytest.mark.parametrize("gpu", ["gfx1100", "gfx1201"])
def test_tinygrad(launcher, gpu, runtime):
    # tinygrad looks for HIP only in /opt/rocm. At this level it prints its kernels' source.
    variables = {"HIP_PATH": "/usr/lib/x86_64-linux-gnu/libamdhip64.so", "DEBUG": "4"}
    outcome = run(launcher, runtime, gpu, "tinygrad_client.py", **variables)
    outcome.expect_text("__builtin_amdgcn_wmma_")
