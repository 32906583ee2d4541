"""Trains a small network with JAX, on the GPU and on the CPU, and compares. It ends with `ok`."""

from typing import Any

import jax
import numpy as np

RANDOM = np.random.default_rng(1)
WEIGHTS = [RANDOM.normal(0, 0.2, shape).astype(np.float32) for shape in [(32, 64), (64, 16)]]
INPUTS = RANDOM.normal(0, 1, (32, 32)).astype(np.float32)
LABELS = np.eye(16, dtype=np.float32)[RANDOM.integers(0, 16, 32)]


def loss(weights: Any, inputs: Any, labels: Any) -> Any:
    scores = jax.nn.gelu(inputs @ weights[0]) @ weights[1]
    return -(jax.nn.log_softmax(scores) * labels).sum(axis=1).mean()


def step(weights: Any, inputs: Any, labels: Any) -> Any:
    value, gradients = jax.value_and_grad(loss)(weights, inputs, labels)
    return [weight - gradient / 2 for weight, gradient in zip(weights, gradients)], value


def train(platform: str) -> list[Any]:
    """Returns each step's loss, and then the last weights."""
    device = jax.devices(platform)[0]
    weights, inputs, labels = jax.device_put((WEIGHTS, INPUTS, LABELS), device)
    compiled, losses = jax.jit(step), []
    for _ in range(3):
        weights, value = compiled(weights, inputs, labels)
        assert value.devices() == {device}
        losses.append(float(value))
    print(f"{platform}: the losses are {losses}", flush=True)
    return [losses, *weights]


if __name__ == "__main__":
    for actual, expected in zip(train("rocm"), train("cpu"), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
    print("ok")
