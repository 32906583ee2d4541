"""What the tests of one pytest run share."""

import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

import pytest
from _pytest.mark import MarkMatcher
from _pytest.mark.expression import Expression
from _pytest.mark.structures import ParameterSet

from .cargo import cargo, target_folder
from .parts import lock_file
from .releases import USUAL

T = TypeVar("T")


@cache
def hsa_under_test(config: pytest.Config) -> Path:
    """The given command, or the checkout's with its libraries."""
    if given := config.option.hsa:
        return Path(given).resolve(strict=True)
    cargo("build", "--workspace")
    # Some tests run cargo, which replaces these files while other tests use them.
    folder = tempfile.TemporaryDirectory(prefix="under-test-", dir=target_folder())
    config.add_cleanup(folder.cleanup)
    for name in (
        "hsa",
        "hsa-vgpu-card",
        "libhsa_runtime64.so",
        "libhsa_vgpu_shim.so",
        "libhsa_redirect.so",
    ):
        os.link(target_folder() / "debug" / name, Path(folder.name, name))
    return Path(folder.name, "hsa").resolve()


def row(*values: object, sample: bool) -> ParameterSet:
    """The parameters of one test, which is marked `long` unless CI's sample has it."""
    return pytest.param(*values, marks=() if sample else pytest.mark.long)


def runs_on_chosen_rocm(test: pytest.Item) -> bool:
    """A test runs with the releases that its `rocm` marker names, and as a rule the usual one."""
    marker = test.get_closest_marker("rocm") or pytest.mark.rocm().mark
    chosen = test.config.option.rocm
    return chosen in marker.args or (chosen == USUAL.name and not marker.kwargs.get("only"))


def is_wanted(metafunc: pytest.Metafunc, *more: pytest.MarkDecorator) -> bool:
    """Whether the options keep a test with `more` markers. If not, its cases need no listing."""
    if not runs_on_chosen_rocm(metafunc.definition):
        return False
    markers = MarkMatcher.from_markers(
        [*metafunc.definition.iter_markers(), *(it.mark for it in more)]
    )
    expression = metafunc.config.option.markexpr
    return not expression or Expression.compile(expression).evaluate(markers)


@dataclass(frozen=True)
class Results:
    """Lets a test judge a whole suite, in any order and on any worker, with no case run twice."""

    folder: Path

    def once(self, name: str, compute: Callable[[], T]) -> T:
        file = self.folder / hashlib.sha256(name.encode()).hexdigest()
        with lock_file(file.with_suffix(".lock")):
            if not file.exists():
                file.write_bytes(pickle.dumps(compute()))
            return cast(T, pickle.loads(file.read_bytes()))
