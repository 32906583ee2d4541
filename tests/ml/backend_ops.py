"""Chooses and runs small cases of ggml's `test-backend-ops`, which has over 20,000."""

import csv
import math
import random
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.harness.launch import OURS, Launcher, Outcome, Runtime

PROGRAM = Path("usr/libexec/x86_64-linux-gnu/ggml/test-backend-ops")

SMALL = 1 << 15
# Parameters that are numbers, and say nothing of the work.
NO_SIZE = r"\b(per\w*|stride\w*|\w*offs\w*|n_ctx|n_dims|mode|max_period)=(\[.*?\]|[^,]*)"


def size(case: str) -> int:
    """Grows with the work. It only serves to compare the cases of one operation."""
    parameters = re.sub(NO_SIZE, "", case)
    return math.prod(int(n) or 1 for n in re.findall(r"(?<=[=\[,])\d+(?=[,\])])", parameters))


def some_small(cases: Sequence[str], count: int) -> list[str]:
    """A fixed choice among the small cases, or else the smallest ones."""
    limit = max(SMALL, min(map(size, cases)))
    small = [case for case in cases if size(case) <= limit]
    return random.Random(1).sample(small, min(count, len(small)))


@dataclass(frozen=True)
class BackendOps:
    """The program on one GPU. It looks for its back ends in `folder`, among other places."""

    launcher: Launcher
    gpu: str
    program: Path
    variables: Mapping[str, str]
    folder: Path | None = None

    def start(self, runtime: Runtime, *arguments: str) -> Outcome:
        command: list[str | Path] = [self.program, *arguments, "-b", "ROCm0"]
        return self.launcher.run(
            runtime, self.gpu, command, self.variables, progress=b"\n", folder=self.folder
        )

    def supported(self) -> dict[str, list[str]]:
        """The cases of each operation that the GPU's back end takes, as `OPERATION(parameters)`."""
        outcome = self.start(OURS, "support", "--output", "csv")
        outcome.expect_success()
        cases = defaultdict(set)
        rows = (line for line in outcome.output.splitlines() if line.startswith('"ROCm0"'))
        for _, operation, parameters, _, is_supported, *_ in csv.reader(rows):
            if is_supported == "1":
                cases[operation].add(f"{operation}({parameters})")
        return {operation: sorted(found) for operation, found in cases.items()}

    def check(self, runtime: Runtime, cases: Sequence[str], status: int = 0) -> None:
        """Each case must give the CPU's result. To ggml, one that did not run is no failure."""
        outcome = self.start(runtime, "test", "-o", ",".join(cases))
        passed = re.findall(r"^  (\w+\(.*\)): .*OK", outcome.output, re.MULTILINE)
        missing = sorted(set(cases) - set(passed))
        assert not missing, f"it {outcome.ending}, and these did not pass:\n" + "\n".join(missing)
        assert outcome.status == status, outcome.ending
        outcome.expect_dispatches()
        print(f"{len(set(passed))} cases passed")
