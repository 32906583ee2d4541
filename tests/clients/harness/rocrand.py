"""rocRAND's own tests, as Debian packages them."""

import re
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .jobs import Job, Result, Selection
from .launch import Failure, Launcher, Runtime, from_debian_13
from .parts import DEBIAN_13, call, require

TARGET = "gfx1030"
STARTED = "[ RUN      ] "
ENDED = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] .* \((\d+) ms\)$", re.MULTILINE)

# The binaries that a sample keeps: quick ones, of different generators.
SAMPLE = re.compile(r"test_rocrand_(kernel_(xorwow|philox4x32_10|sobol32|sobol64)|mtgp32_prng)$")

# The binaries that test only host code.
HOST_ONLY = re.compile(r".*_(distribution|linkage|generator_type)$")


def list_cases(binary: Path) -> list[str]:
    cases, group = [], ""
    for line in call(*from_debian_13(binary), "--gtest_list_tests").splitlines():
        if match := re.match(r"(\S+\.)( +#|$)", line):
            group = match[1]
        elif match := re.match(r"  (\S+)", line):
            cases.append(group + match[1])
    return cases


def full_name(binary: Path, case: str) -> str:
    return f"rocrand/{binary.name}/{case}"


def run_cases(
    launcher: Launcher, binary: Path, cases: list[str], runtime: Runtime, uses_gpu: bool
) -> Iterator[Result]:
    """One process runs all the cases, as starting HIP is slow. After a crash or a time-out,
    which fails the case that was running, another goes on with the rest."""
    left = list(cases)

    def result(case: str, seconds: float, failure: str | None) -> Result:
        left.remove(case)
        return Result(full_name(binary, case), seconds, failure)

    while left:
        options = ["--gtest_also_run_disabled_tests", f"--gtest_filter={':'.join(left)}"]
        command = [*from_debian_13(binary), *options]
        start = time.monotonic()
        try:
            outcome = launcher.run(runtime, TARGET, command, progress=STARTED.encode())
            outcome.expect_text(re.escape(STARTED))
            if uses_gpu and left == cases and outcome.status == 0:
                outcome.expect_dispatches()
        except Failure as error:
            yield from [result(case, 0, str(error)) for case in list(left)]
            return
        unaccounted = time.monotonic() - start
        reports = outcome.output.split(STARTED)[1:]
        for report in reports:
            case, _, printed = report.partition("\n")
            if ended := ENDED.search(printed):
                seconds = int(ended[2]) / 1000
                unaccounted -= seconds
                failure = None if ended[1] == "OK" else printed[: ended.end()][-2000:]
                # Status 1 reports failed cases. Anything else went wrong after the last one.
                if report is reports[-1] and outcome.status not in (0, 1):
                    failure = str(outcome.fail(outcome.ending))
                yield result(case, seconds, failure)
            else:
                yield result(case, unaccounted, f"{outcome.ending}\n{printed[-2000:]}")


def rocrand(selection: Selection) -> Iterator[Job]:
    if TARGET not in selection.targets:
        return
    require("rocrand")
    for binary in sorted((DEBIAN_13 / "usr/libexec/rocm/librocrand1-tests").iterdir()):
        if selection.sample and not SAMPLE.match(binary.name):
            continue
        listed = list_cases(binary)
        if cases := [case for case in listed if selection.only.search(full_name(binary, case))]:
            uses_gpu = cases == listed and not HOST_ONLY.match(binary.name)
            for runtime in selection.runtimes:
                run = partial(run_cases, selection.launcher, binary, cases, runtime, uses_gpu)
                yield Job(f"rocrand/{binary.name}", runtime, TARGET, run)
