"""rocWMMA's own tests of its matrix products, in the selection that AMD makes for emulators."""

import re

import pytest

from tests.harness.launch import AMD_7_2, OURS
from tests.harness.parts import ROCM_7_2, require

pytestmark = [pytest.mark.long, pytest.mark.ml]

PROGRAM = "/usr/libexec/rocm/librocwmma-tests/gemm_PGR0_LB0_MP0_SB_NC-validate"
# The types of the factors for which each chip has matrix instructions.
TYPES = {
    "gfx90a": "f64 f32 f16 bf16 i8",
    "gfx942": "f64 f32 f16 bf16 i8 f8(fnuz) bf8(fnuz)",
    "gfx1100": "f16 bf16 i8",
    "gfx1201": "f16 bf16 i8 f8 bf8",
}


@pytest.mark.parametrize("runtime", [OURS, AMD_7_2])
@pytest.mark.parametrize("gpu", TYPES)
def test_smoke(launcher, gpu, runtime):
    require("rocwmma")
    command = [PROGRAM, "--emulation", "smoke"]
    outcome = launcher.inside(ROCM_7_2).run(runtime, gpu, command, progress=b"\n")
    outcome.expect_success()
    outcome.expect_dispatches()
    # A case that the chip cannot run is no failure to rocWMMA.
    passed = re.findall(r"_[NT], ([^_]+)_.*, PASSED$", outcome.output, re.MULTILINE)
    print(f"{len(passed)} products are right")
    assert set(passed) >= set(TYPES[gpu].split())
