"""The unit of work that the suites hand to the runner."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .launch import Failure, Launcher, Runtime
from .parts import SetupError


@dataclass(frozen=True)
class Selection:
    """What the user asked for. `sample` keeps the long suites to the part that CI runs."""

    launcher: Launcher
    runtimes: Sequence[Runtime]
    targets: Sequence[str]
    sample: bool
    only: re.Pattern[str]


@dataclass(frozen=True)
class Result:
    case: str
    seconds: float
    failure: str | None = None


@dataclass(frozen=True)
class Job:
    """One or more cases for one runtime and target."""

    name: str
    runtime: Runtime
    target: str
    run: Callable[[], Iterator[Result]]


def single(
    selection: Selection, name: str, runtime: Runtime, target: str, check: Callable[[], None]
) -> Iterator[Job]:
    """The job of one case, if it is selected. It passes unless `check` raises."""

    def run() -> Iterator[Result]:
        start, failure = time.monotonic(), None
        try:
            check()
        except (Failure, SetupError) as error:
            failure = str(error)
        yield Result(name, time.monotonic() - start, failure)

    if selection.only.search(name):
        yield Job(name, runtime, target, run)
