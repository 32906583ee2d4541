"""Lists and runs the cases of a GoogleTest program from Debian."""

import re
from collections.abc import Iterator
from pathlib import Path

from tests.harness.launch import Launcher, Runtime, from_debian_13
from tests.harness.parts import DebianRoot, call

STARTED = "[ RUN      ] "
ENDED = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] .* \(\d+ ms\)$", re.MULTILINE)


def list_cases(binary: Path, root: DebianRoot | None = None) -> list[str]:
    command = [*root.mounted, binary] if root else from_debian_13(binary)
    cases, group = [], ""
    for line in call(*command, "--gtest_list_tests").splitlines():
        if match := re.match(r"(\S+\.)( +#|$)", line):
            group = match[1]
        elif match := re.match(r"  (\S+)", line):
            cases.append(group + match[1])
    return cases


def run_cases(
    launcher: Launcher, runtime: Runtime, gpus: str, binary: Path, cases: list[str], uses_gpu: bool
) -> Iterator[tuple[str, str | None]]:
    """Yields each case with its failure. One process runs them all, as starting HIP is slow. After
    a crash or a time-out, which fails the case that was running, another goes on with the rest."""
    left = list(cases)
    while left:
        options = ["--gtest_also_run_disabled_tests", f"--gtest_filter={':'.join(left)}"]
        command = [*from_debian_13(binary), *options]
        try:
            outcome = launcher.run(runtime, gpus, command, progress=STARTED.encode())
            outcome.expect_text(re.escape(STARTED))
            if uses_gpu and left == cases and outcome.status == 0:
                outcome.expect_dispatches()
        except AssertionError as error:
            yield from [(case, str(error)) for case in left]
            return
        reports = outcome.output.split(STARTED)[1:]
        for report in reports:
            case, _, printed = report.partition("\n")
            left.remove(case)
            ended = ENDED.search(printed)
            # Status 1 reports failed cases. Anything else went wrong after the last one.
            if not ended or (report is reports[-1] and outcome.status not in (0, 1)):
                yield case, f"{outcome.ending}\n{printed[-2000:]}"
            else:
                yield case, None if ended[1] == "OK" else printed[: ended.end()][-2000:]
