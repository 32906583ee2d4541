"""llama.cpp, on ROCm 6.4, gives the same tokens on the software GPU as on its CPU back end."""

import pytest

from tests.harness.launch import AMD_6_4, OURS

from .llama import SMOLLM2, TINY, check_tokens

pytestmark = [pytest.mark.long, pytest.mark.ml]

WITH_MATRIX_INSTRUCTIONS = ["gfx908", "gfx90a", "gfx1100", "gfx1102", "gfx90a,gfx1100"]


@pytest.mark.parametrize("runtime", [OURS, AMD_6_4])
@pytest.mark.parametrize(
    "gpus", ["gfx906", "gfx1030", "gfx1030,gfx1030", *WITH_MATRIX_INSTRUCTIONS]
)
def test_tiny_model(launcher, gpus, runtime, tmp_path):
    text, kernels = check_tokens(launcher, runtime, gpus, TINY, tmp_path)
    assert len(text) == TINY.tokens
    assert {"mul_mat_q", "mul_mat_vec_q"} <= kernels
    assert any(name.startswith("Cijk_") for name in kernels), "no kernel of rocBLAS ran"
    # This kernel is built on matrix instructions alone, and mul_mat_q uses them where they exist.
    assert ("flash_attn_ext_f16" in kernels) == (gpus in WITH_MATRIX_INSTRUCTIONS)


@pytest.mark.parametrize("runtime", [OURS, AMD_6_4])
def test_smollm2(launcher, runtime, tmp_path):
    text, kernels = check_tokens(launcher, runtime, "gfx1100", SMOLLM2, tmp_path)
    assert text.startswith(" Paris.")
    assert "mul_mat_q" in kernels


@pytest.mark.parametrize(
    "gpus, model", [("gfx906", TINY), ("gfx90a,gfx1100", TINY), ("gfx1100", SMOLLM2)]
)
def test_has_no_findings(launcher, gpus, model, tmp_path):
    check_tokens(launcher.checking(), OURS, gpus, model, tmp_path)
