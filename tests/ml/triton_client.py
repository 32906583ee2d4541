"""Runs Triton kernels without PyTorch, and compares their results with NumPy's.

For each case named on the command line it prints the matrix instructions, transposing loads and
scaled conversions in the compiled kernel. It ends with `ok`.
"""

import ctypes
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils

HIP = ctypes.CDLL("libamdhip64.so", mode=ctypes.RTLD_GLOBAL)
RANDOM = np.random.default_rng(1)
SIZE, DEPTH, STEP = 64, 256, 128
TYPES = {
    "f64": (np.float64, tl.float64),
    "f32": (np.float32, tl.float32),
    "f16": (np.float16, tl.float16),
    "bf16": (ml_dtypes.bfloat16, tl.bfloat16),
    "fp8": (ml_dtypes.float8_e4m3fn, tl.float8e4nv),
    "bf8": (ml_dtypes.float8_e5m2, tl.float8e5),
    "fp8z": (ml_dtypes.float8_e4m3fnuz, tl.float8e4b8),
    "bf8z": (ml_dtypes.float8_e5m2fnuz, tl.float8e5b16),
    "i8": (np.int8, tl.int8),
    "i32": (np.int32, tl.int32),
    "u8": (np.uint8, tl.uint8),
}


class Driver(HIPDriver):
    """Triton asks PyTorch only for the device and the stream."""

    def __init__(self) -> None:
        self.utils, self.launcher_cls = HIPUtils(), HIPLauncher

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0


def hip(function: str, *arguments: object) -> None:
    if status := getattr(HIP, function)(*arguments):
        sys.exit(f"{function} failed with {status}")


class Tensor:
    """A copy of an array on the GPU."""

    def __init__(self, values: Any, kind: str) -> None:
        host_type, self.dtype = TYPES[kind]
        self.host = np.ascontiguousarray(values.astype(host_type))
        self.address, self.size = ctypes.c_void_p(), ctypes.c_size_t(self.host.nbytes)
        hip("hipMalloc", ctypes.byref(self.address), self.size)
        hip("hipMemcpyHtoD", self.address, ctypes.c_void_p(self.host.ctypes.data), self.size)

    def data_ptr(self) -> int | None:
        return self.address.value

    def read(self) -> Any:
        hip("hipMemcpyDtoH", ctypes.c_void_p(self.host.ctypes.data), self.address, self.size)
        return self.host.astype(np.float64)


@triton.jit
def tile(start: tl.tensor, rows: tl.constexpr, columns: tl.constexpr, pitch: tl.constexpr) -> Any:
    return start + tl.arange(0, rows)[:, None] * pitch + tl.arange(0, columns)[None, :]


@triton.jit
def dot_kernel(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    size: tl.constexpr,
    depth: tl.constexpr,
    step: tl.constexpr,
) -> None:
    sums = tl.load(tile(c, size, size, size))
    for k in range(0, depth, step):
        rows = tl.load(tile(a + k, size, step, depth))
        columns = tl.load(tile(b + k * size, step, size, size))
        sums = tl.dot(rows, columns, sums, input_precision="ieee", out_dtype=sums.dtype)
    tl.store(tile(c, size, size, size), sums)


def dot(a_kind: str, b_kind: str, c_kind: str, instruction_size: int) -> Any:
    """Small whole numbers make every sum exact, in whatever order it is taken."""
    a, b, c = (
        RANDOM.integers(-4, 5, shape) for shape in [(SIZE, DEPTH), (DEPTH, SIZE), (SIZE, SIZE)]
    )
    result = Tensor(c, c_kind)
    step = STEP // np.dtype(TYPES[a_kind][0]).itemsize
    kernel = dot_kernel[(1,)](
        Tensor(a, a_kind),
        Tensor(b, b_kind),
        result,
        SIZE,
        DEPTH,
        step,
        matrix_instr_nonkdim=instruction_size,
    )
    np.testing.assert_array_equal(result.read(), a @ b + c)
    return kernel


@triton.jit
def scaled_kernel(
    a: tl.tensor,
    a_scales: tl.tensor,
    b: tl.tensor,
    b_scales: tl.tensor,
    c: tl.tensor,
    a_format: tl.constexpr,
    b_format: tl.constexpr,
    packs_terms: tl.constexpr,
    size: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    a_width: tl.constexpr = depth // 2 if a_format == "e2m1" else depth
    b_height: tl.constexpr = depth // 2 if b_format == "e2m1" and packs_terms else depth
    b_width: tl.constexpr = size if packs_terms else size // 2
    rows = tl.load(tile(a, size, a_width, a_width))
    columns = tl.load(tile(b, b_height, b_width, b_width))
    row_scales = (
        None if a_format == "bf16" else tl.load(tile(a_scales, size, depth // 32, depth // 32))
    )
    column_scales = tl.load(tile(b_scales, size, depth // 32, depth // 32))
    sums = tl.dot_scaled(
        rows, row_scales, a_format, columns, column_scales, b_format, rhs_k_pack=packs_terms
    )
    tl.store(tile(c, size, size, size), sums)


def in_format(values: Any, name: str, axis: int) -> Tensor:
    """Two 4-bit elements that are neighbours along `axis` share a byte."""
    if name != "e2m1":
        return Tensor(values, {"e4m3": "fp8", "e5m2": "bf8", "bf16": "bf16"}[name])
    codes = values.astype(ml_dtypes.float4_e2m1fn).view(np.uint8).swapaxes(0, axis)
    return Tensor((codes[::2] | codes[1::2] << 4).swapaxes(0, axis), "u8")


def scaled(a_format: str, b_format: str, instruction_size: int, packs_terms: bool = True) -> Any:
    a, b = (
        RANDOM.integers(-4, 5, shape).astype(np.float32) for shape in [(SIZE, DEPTH), (DEPTH, SIZE)]
    )
    a_powers, b_powers = RANDOM.integers(-2, 3, (2, SIZE, DEPTH // 32))
    a_powers *= a_format != "bf16"
    result = Tensor(np.zeros((SIZE, SIZE)), "f32")
    kernel = scaled_kernel[(1,)](
        in_format(a, a_format, 1),
        Tensor(a_powers + 127, "u8"),
        in_format(b, b_format, 0 if packs_terms else 1),
        Tensor(b_powers + 127, "u8"),
        result,
        a_format,
        b_format,
        packs_terms,
        SIZE,
        DEPTH,
        matrix_instr_nonkdim=instruction_size,
    )
    a_factors, b_factors = (2.0 ** powers.repeat(32, axis=1) for powers in (a_powers, b_powers))
    np.testing.assert_array_equal(result.read(), (a * a_factors) @ (b * b_factors.T))
    return kernel


@triton.jit
def attention_kernel(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, size: tl.constexpr
) -> None:
    scores = tl.dot(tl.load(tile(q, size, size, size)), tl.load(tile(k, size, size, size)).T)
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    mixed = tl.dot(weights.to(tl.float16), tl.load(tile(v, size, size, size)))
    tl.store(tile(out, size, size, size), mixed / tl.sum(weights, 1)[:, None])


def attention() -> Any:
    """One product's result is the next one's factor, so their layouts must agree."""
    inputs = [Tensor(RANDOM.uniform(-1, 1, (SIZE, SIZE)), "f16") for _ in range(3)]
    result = Tensor(np.zeros((SIZE, SIZE)), "f32")
    kernel = attention_kernel[(1,)](*inputs, result, SIZE)
    q, k, v = (tensor.read() for tensor in inputs)
    weights = np.exp(q @ k.T)
    np.testing.assert_allclose(result.read(), weights @ v / weights.sum(1)[:, None], atol=1e-3)
    return kernel


CASES: dict[str, Callable[[], Any]] = {
    "f64": partial(dot, "f64", "f64", "f64", 16),
    "f32": partial(dot, "f32", "f32", "f32", 32),
    "f16": partial(dot, "f16", "f16", "f32", 16),
    "bf16": partial(dot, "bf16", "bf16", "f32", 0),
    "i8": partial(dot, "i8", "i8", "i32", 16),
    "fp8": partial(dot, "fp8", "bf8", "f32", 0),
    "fp8z": partial(dot, "fp8z", "bf8z", "f32", 0),
    "attention": attention,
    "scaled-fp8-fp4": partial(scaled, "e4m3", "e2m1", 16),
    "scaled-fp4-bf8": partial(scaled, "e2m1", "e5m2", 32),
    "scaled-transposed-fp4": partial(scaled, "e2m1", "e2m1", 16, packs_terms=False),
    "scaled-bf16-fp4": partial(scaled, "bf16", "e2m1", 16),
    "scaled-bf16-fp8": partial(scaled, "bf16", "e4m3", 16),
}

if __name__ == "__main__":
    triton.runtime.driver.set_active(Driver())
    for case in sys.argv[1:]:
        code = CASES[case]().asm["amdgcn"]
        used = re.findall(r"^\s*(\w*(?:mfma|wmma|_tr_|scalef32)\w*)", code, re.MULTILINE)
        print(f"{case}:", *sorted(set(used)), flush=True)
    print("ok")
