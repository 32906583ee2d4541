"""ROCm 7.2's maths libraries, whose results our programs compare with the CPU's."""

import re

import pytest

from tests.harness.launch import AMD_7_2, OURS
from tests.harness.parts import ROCM_7_2, require

from .libraries import hipblaslt_gemm, miopen_convolution, rocblas_gemm

pytestmark = [
    pytest.mark.long,
    pytest.mark.ml,
    pytest.mark.parametrize("runtime", [OURS, AMD_7_2]),
]

TYPES = ["f64", "f32", "f16", "bf16", "i8"]
NARROW_TYPES = ["f16", "bf16", "i8"]
# Each layout has kernels of its own. The sizes fill whole tiles, or leave a part of one on each side.
SHAPES = ["NN:100x72x136", "NT:128x128x64", "TN:67x133x75", "TT:64x40x96"]

# For each chip, the types in which the library has kernels with matrix instructions.
ROCBLAS = {
    "gfx90a": TYPES,
    "gfx942": TYPES,
    "gfx1100": NARROW_TYPES,
    "gfx1151": NARROW_TYPES,
    "gfx1201": [],
}
HIPBLASLT = {
    "gfx90a": TYPES,
    "gfx1100": NARROW_TYPES,
    "gfx1151": NARROW_TYPES,
    "gfx1201": NARROW_TYPES,
}
# Makes both libraries print the name of each kernel that they start.
NAME_KERNELS = {"TENSILE_DB": "0x8000"}


def check_products(launcher, runtime, gpu, program, types, matrix_types):
    cases = [f"{kind}:{shape}" for kind in types for shape in SHAPES]
    command = [program, *cases]
    outcome = launcher.inside(ROCM_7_2).run(runtime, gpu, command, NAME_KERNELS, progress=b"\n")
    outcome.expect_ok()
    assert re.findall(r"^(\S+) is right$", outcome.output, re.MULTILINE) == cases
    # A kernel's name has the shape of the matrix instruction in its main loop.
    for kind in matrix_types:
        outcome.expect_text(rf"^Running kernel: \w+_MI\d+x\d+\w+\n{kind}:")


@pytest.mark.parametrize("gpu", ROCBLAS)
def test_rocblas(launcher, gpu, runtime):
    check_products(launcher, runtime, gpu, rocblas_gemm(), [*TYPES, "f16-sums"], ROCBLAS[gpu])


@pytest.mark.parametrize("gpu", HIPBLASLT)
def test_hipblaslt(launcher, gpu, runtime):
    check_products(launcher, runtime, gpu, hipblaslt_gemm(), TYPES, HIPBLASLT[gpu])


@pytest.mark.parametrize("gpu", ["gfx90a", "gfx1100"])
def test_miopen(launcher, gpu, runtime, tmp_path):
    command = [miopen_convolution()]
    # Debian leaves out the kernels that are in assembly.
    variables = {"HOME": str(tmp_path), "MIOPEN_DEBUG_GCN_ASM_KERNELS": "0"}
    launcher.inside(ROCM_7_2).run(runtime, gpu, command, variables, progress=b"\n").expect_ok()


def errors_in_benchmark(launcher, runtime, gpu, command):
    """AMD's benchmarks find the card in sysfs. They print each product's distance from the CPU's."""
    require("blas-benchmarks")
    words = f"/usr/libexec/rocm/{command} -m 96 -n 72 -k 136 --beta 2 -i 1 -j 0".split()
    outcome = launcher.inside(ROCM_7_2).run(runtime, gpu, words, progress=b"\n")
    outcome.expect_success()
    outcome.expect_dispatches()
    tables = re.findall(r"^(.*),norm_error.*\n(.*)$", outcome.output, re.MULTILINE)
    return [float(row.split(",")[len(before.split(","))]) for before, row in tables]


def test_rocblas_bench(launcher, runtime):
    command = "librocblas5-bench/rocblas-bench -f gemm -v 1"
    (error,) = errors_in_benchmark(launcher, runtime, "gfx1100", command)
    assert error < 1e-5


@pytest.mark.parametrize(
    "gpu, layout, kernels", [("gfx90a", "TN", 1043), ("gfx1100", "NT", 51), ("gfx1201", "NN", 319)]
)
def test_every_hipblaslt_kernel(launcher, gpu, layout, kernels, runtime):
    command = "libhipblaslt1-bench/hipblaslt-bench -r f16_r -v --algo_method all"
    command += f" --transA {layout[0]} --transB {layout[1]}"
    # The last table repeats the fastest.
    *errors, _ = errors_in_benchmark(launcher, runtime, gpu, command)
    assert len(errors) == kernels
    assert all(error < 1e-3 for error in errors)
