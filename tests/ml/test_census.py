"""The interpreter has every instruction in the libraries' code, for each target that they have."""

import re

import pytest

from tests.harness.cargo import cargo
from tests.harness.parts import LLVM_21, ROCM_6_4, ROCM_7_2, require

from .installed import install_llama

pytestmark = [pytest.mark.long, pytest.mark.ml]


def ggml():
    install_llama()
    return list(ROCM_6_4.libraries.glob("ggml/*/libggml-hip.so"))


def with_kernel_files(name):
    require(name)
    kernels = sorted((ROCM_7_2.libraries / name).rglob("*co"))
    assert kernels
    return [ROCM_7_2.libraries / f"lib{name}.so", *kernels]


LIBRARIES = {
    "ggml": ggml,
    "rocblas": lambda: with_kernel_files("rocblas"),
    "hipblaslt": lambda: with_kernel_files("hipblaslt"),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_census(library):
    require("llvm-21")
    options = ["--forms", f"--llvm-mc={LLVM_21}/bin/llvm-mc-21"]
    files = LIBRARIES[library]()
    report = cargo("run", "--release", "--example=check_decoder", "--", *options, *files)
    print(report)
    assert {"gfx90a", "gfx1100"} <= set(re.findall(r"^(gfx\w+) wave", report, re.MULTILINE))
