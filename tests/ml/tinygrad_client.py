"""Runs tinygrad's HIP back end, and compares its results with NumPy's. It ends with `ok`."""

import numpy as np
from tinygrad import Tensor

RANDOM = np.random.default_rng(1)


def check_product() -> None:
    """tinygrad lays out the operands of the matrix instructions itself. The sums are exact."""
    a, b = RANDOM.integers(-3, 4, (2, 64, 64)).astype(np.float16)
    product = Tensor(a, device="HIP") @ Tensor(b, device="HIP")
    np.testing.assert_array_equal(product.numpy(), a @ b)


def check_gradient() -> None:
    inputs, weights = RANDOM.uniform(-1, 1, (2, 32, 32)).astype(np.float32)
    variable = Tensor(weights, device="HIP")
    (gradient,) = (Tensor(inputs, device="HIP") @ variable).tanh().sum().gradient(variable)
    expected = inputs.T @ (1 - np.tanh(inputs @ weights) ** 2)
    np.testing.assert_allclose(gradient.numpy(), expected, atol=1e-4)


if __name__ == "__main__":
    check_product()
    check_gradient()
    print("ok")
