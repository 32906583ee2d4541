"""Keeps what a suite has built until its inputs change."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

from .parts import CACHE, locked


def kept(
    name: str, inputs: Iterable[Path], make: Callable[[Path], object], recipe: object = ""
) -> Path:
    """Returns what `make` writes to the path that it is given. `recipe` counts as an input."""
    digest = hashlib.sha256(repr(recipe).encode())
    for path in sorted(inputs):
        digest.update(path.name.encode() + path.read_bytes())
    result = CACHE / "built" / f"{name}-{digest.hexdigest()[:16]}"
    with locked(result.name):
        if not result.exists():
            result.parent.mkdir(exist_ok=True)
            make(result.with_suffix(".partial"))
            result.with_suffix(".partial").rename(result)
    return result
