"""Runs one measurement in a new process, and checks who served it."""

import json
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import builds
from .machines import Card
from .programs import Command
from .references import Reference
from .rows import Case, Row, Rust, Work

Reading = dict[str, float]


class Failure(Exception):
    """A measurement is no evidence."""


@dataclass(frozen=True)
class Bench:
    """`built` has the release build."""

    built: Path
    reference: Reference
    machine: Card
    scratch: Path

    @property
    def ours(self) -> Path:
        return self.built / "libhsa_runtime64.so"

    def command(self, work: Work, target: str, runtime: Path) -> Command:
        if isinstance(work, Case):
            code = [work.code(target)] if work.code else []
            return Command([builds.client(), runtime, work.name, str(work.number), *code])
        if isinstance(work, Rust):
            return Command([self.built / "hsa-bench-dispatch", builds.kernel(target), work.job])
        return work(self.reference, target).preloading(runtime)

    def output(self, row: Row, work: Work, runtime: Path) -> str:
        target = self.machine.target(row.emulated_chip)
        command = self.command(work, target, runtime)
        root = command.root or self.reference.root
        timer = [builds.call_timer()] if row.quantity == "in_runtime" else []
        preloads = [builds.meter(), *self.machine.preloads(), *timer, *command.preloads]
        words = [builds.launcher(), ":".join(map(str, preloads)), *command.words]
        with tempfile.TemporaryDirectory(dir=self.scratch) as scratch:
            variables = {**self.machine.variables(target, row.gpus), **command.variables}
            if row.is_traced:
                variables["HSA_TRACE_FOLDER"] = scratch
            if command.opens_runtime_by_name:
                Path(scratch, "libhsa-runtime64.so").symlink_to(runtime)
                variables["LD_LIBRARY_PATH"] = scratch
            ending = self.machine.run([*(root.mounted if root else []), *words], variables)
            has_journal = any(Path(scratch).iterdir())

        def fail(reason: str) -> Failure:
            return Failure(f"{row.title}, on {runtime}: {reason}\n{ending.output}")

        if ending.status != 0:
            raise fail(f"it ended with status {ending.status}")
        loaded = {Path(it) for it in re.findall(r"^runtime (.*)$", ending.output, re.MULTILINE)}
        expected = set() if isinstance(work, Rust) else {runtime.resolve()}
        if loaded != expected and (loaded or work != row.floor):
            raise fail(f"it loaded {sorted(map(str, loaded))}")
        if row.is_traced and not has_journal:
            raise fail("it was not traced")
        # The C client waits for its own kernels.
        is_proven = ending.has_dispatched or re.search(
            self.machine.PROOF, ending.output, re.MULTILINE
        )
        if not isinstance(work, Case) and not is_proven:
            raise fail("the GPU did not do the work")
        return ending.output

    def read(self, row: Row, work: Work, runtime: Path) -> Reading:
        lines = self.output(row, work, runtime).splitlines()
        reading: Reading = json.loads(next(it for it in lines if it.startswith('{"resident"')))
        if not reading[row.quantity if row.quantity != "load" else "wall"]:
            raise Failure(f"{row.title}, on {runtime}: nothing was measured")
        return {**reading, "load": reading["all_cpu"] / reading["wall"]}

    def alternate(self, runs: Sequence[tuple[Row, Work, Path]], rounds: int) -> list[list[Reading]]:
        """Each run's readings. They take turns, and take turns at going first."""
        readings: list[list[Reading]] = [[] for _ in runs]
        for number in range(rounds):
            for place in range(len(runs))[:: -1 if number % 2 else 1]:
                readings[place].append(self.read(*runs[place]))
        return readings
