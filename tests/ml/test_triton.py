"""Triton's matrix products on ROCm 7.2, which `triton_client.py` compares with NumPy's."""

import sys
from pathlib import Path

import pytest

from tests.harness.launch import AMD_7_2, OURS
from tests.harness.parts import ROCM_7_2, require

from .installed import TRITON, install_triton

pytestmark = [pytest.mark.long, pytest.mark.ml]

# Each chip's cases, with the instructions that each is there for.
CASES = {
    "gfx942": {
        "f64": ["v_mfma_f64"],
        "f32": ["v_mfma_f32_32x32x2_f32"],
        "f16": ["v_mfma_f32_16x16x16_f16"],
        "bf16": ["v_mfma_f32_32x32x8_bf16"],
        "i8": ["v_mfma_i32_16x16x32_i8"],
        "fp8z": ["v_mfma_f32_32x32x16_"],
        "attention": ["v_mfma"],
    },
    "gfx950": {
        "f16": ["v_mfma_f32_16x16x32_f16", "ds_read_b64_tr_b16"],
        "i8": ["v_mfma_i32_16x16x64_i8", "ds_read_b64_tr_b8"],
        "scaled-fp8-fp4": ["v_mfma_scale_f32_16x16x128"],
        "scaled-fp4-bf8": ["v_mfma_scale_f32_32x32x64"],
        "scaled-transposed-fp4": ["ds_read_b64_tr_b4"],
        "scaled-bf16-fp4": ["v_cvt_scalef32_pk_bf16_fp4"],
        "scaled-bf16-fp8": ["v_cvt_scalef32_pk_bf16_fp8"],
        "attention": ["v_mfma"],
    },
    "gfx1100": {
        "f16": ["v_wmma_f32_16x16x16_f16"],
        "bf16": ["v_wmma_f32_16x16x16_bf16"],
        "i8": ["v_wmma_i32_16x16x16_iu8"],
        "attention": ["v_wmma"],
    },
    "gfx1201": {
        "f16": ["v_wmma_f32_16x16x16_f16"],
        "i8": ["v_wmma_i32_16x16x16_iu8"],
        "fp8": ["v_wmma_f32_16x16x16_(fp8_bf8|bf8_fp8)"],
        "attention": ["v_wmma"],
    },
}


@pytest.mark.parametrize("runtime", [OURS, AMD_7_2])
@pytest.mark.parametrize("gpu", CASES)
def test_products(launcher, gpu, runtime):
    require("rocm-7.2")
    install_triton()
    variables = {"PYTHONPATH": str(TRITON), "TRITON_HOME": str(TRITON)}
    command = [sys.executable, Path(__file__).with_name("triton_client.py"), *CASES[gpu]]
    outcome = launcher.inside(ROCM_7_2).run(runtime, gpu, command, variables, progress=b"\n")
    outcome.expect_ok()
    for case, instructions in CASES[gpu].items():
        for instruction in instructions:
            outcome.expect_text(f"^{case}:.* {instruction}")


@pytest.mark.parametrize("gpu", CASES)
def test_products_have_no_findings(launcher, gpu):
    test_products(launcher.checking(), gpu, OURS)
