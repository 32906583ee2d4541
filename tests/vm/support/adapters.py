"""The launcher of the client suites and the conformance runner, with their commands in a guest."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tests.conformance.runner import machines
from tests.conformance.runner.cases import Suite
from tests.harness.launch import Launcher, Outcome
from tools.guest.machine import Machine

from .guests import Guests


@dataclass(frozen=True, kw_only=True)
class GuestLauncher(Launcher):
    guests: Guests
    machine: Machine
    # What kernel-log.txt calls the test.
    case: str

    def machine_flags(self, gpus: str) -> list[str]:
        assert tuple(gpus.split(",")) == self.machine.gpus
        return []

    def execute(
        self,
        command: Sequence[str | Path],
        variables: Mapping[str, str],
        folder: Path,
        progress: bytes | None,
    ) -> Outcome:
        ending = self.guests.run(self.machine, self.case, command, variables, self.timeout, folder)
        return Outcome(ending.status, ending.output + ending.messages, ending.counters)


@dataclass(frozen=True, kw_only=True)
class GuestSuite(Suite):
    guests: Guests
    machine: Machine
    case: str
    # What the card has done for all the processes that this has started.
    counters: Counter[str] = field(default_factory=Counter)

    def start(
        self,
        library: Path,
        machine: machines.Machine,
        arguments: list[str],
        variables: dict[str, str],
    ) -> tuple[int | None, str, str]:
        # Going through `hsa run` would double what a case costs an emulated processor.
        variables = {"LD_PRELOAD": str(library), **variables}
        command = [str(self.program), *arguments]
        ending = self.guests.run(self.machine, self.case, command, variables, self.timeout)
        self.counters.update(ending.counters)
        return ending.status, ending.output, ending.messages
