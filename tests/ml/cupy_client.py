"""Runs CuPy's arrays on the GPU, and the same code on NumPy's. It ends with `ok`."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

RANDOM = np.random.default_rng(1)
A, B = RANDOM.uniform(-1, 1, (2, 48, 48)).astype(np.float32)

# Each takes the module and two of its arrays. The first four compile kernels while they run.
CASES: dict[str, Callable[[Any, Any, Any], Any]] = {
    "elementwise": lambda xp, a, b: xp.tanh(a) * b,
    "reduction": lambda xp, a, b: a.sum(axis=0),
    "scan": lambda xp, a, b: xp.cumsum(a),
    "indexing": lambda xp, a, b: a[b.argmax(axis=1)],
    "Thrust's sort": lambda xp, a, b: xp.sort(a.ravel()),
    "rocBLAS's product": lambda xp, a, b: a @ b,
    "rocSOLVER's LU": lambda xp, a, b: xp.linalg.solve(
        a + 8 * xp.asarray(np.eye(48, dtype="f")), b
    ),
    "rocFFT": lambda xp, a, b: xp.fft.rfft(a[:4, :32]),
}

if __name__ == "__main__":
    for name, case in CASES.items():
        actual = case(cupy, cupy.asarray(A), cupy.asarray(B)).get()
        np.testing.assert_allclose(actual, case(np, A, B), rtol=1e-5, atol=1e-4, err_msg=name)
        print(f"{name} is right", flush=True)
    print("ok")
