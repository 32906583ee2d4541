"""Which cases run on which machines, and against which of AMD's runtimes."""

import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pytest

from tests.harness.launch import our_runtime
from tests.harness.parts import SetupError
from tests.harness.releases import RELEASES
from tests.harness.session import Results, hsa_under_test

from . import build
from .cases import Outcome, Suite
from .machines import MACHINES, PER_FAMILY, Machine


@dataclass(frozen=True)
class Plan:
    suite: Suite
    ours: Path
    reference: Path | None
    runs: list[tuple[str, Machine]]
    # The releases that the suite installs lack what the newer cases call.
    compares_newer: bool

    def outcomes(
        self, results: Results, case: str, machine: Machine
    ) -> tuple[Outcome, Outcome | None]:
        """That of our runtime, and that of the reference if there is one."""

        def run() -> tuple[Outcome, Outcome | None]:
            ours = self.suite.run(self.ours, machine, case)
            if not self.reference or (case.startswith("newer_") and not self.compares_newer):
                return ours, None
            return ours, self.suite.run_reference(self.reference, machine, case)

        return results.once(f"conformance {case} {machine.name}", run)


def is_whole(config: pytest.Config) -> bool:
    """Whether all cases run on all of the suite's machines, against a known release."""
    option = config.option
    return not (option.only or option.machine or option.card or option.reference)


@cache
def plan_for(config: pytest.Config) -> Plan:
    option, hsa = config.option, hsa_under_test(config)
    ours, reference = our_runtime(hsa), option.reference
    rocm = RELEASES[option.rocm]
    if not (reference or option.card) or rocm.root:
        rocm.runtime.install()
        reference = reference or rocm.runtime.path
    prefix = rocm.root.mounted if rocm.root else []
    suite = Suite(hsa, build.program(ours), option.client_timeout or 40, prefix)

    def with_its_targets(machine: Machine) -> Machine:
        return replace(machine, targets=",".join(suite.ask(ours, machine, "--targets")))

    if option.card:
        machines = [with_its_targets(Machine("card", "", emulated=False))]
    else:
        usual = [name for name, machine in MACHINES.items() if machine.suits(rocm)]
        machines = [
            MACHINES.get(name)
            or with_its_targets(Machine(name, "", cases=PER_FAMILY, description=name))
            for name in dict.fromkeys(option.machine or usual)
        ]

    listed = dict(line.split() for line in suite.ask(ours, machines[0], "--cases"))
    cases = [name for name, place in listed.items() if place == "anywhere" or not option.card]
    cases = sorted(name for name in cases if re.search(option.only or "", name))
    if not cases:
        raise SetupError("no case matches")
    runs = [(case, it) for case in cases for it in machines]
    runs = [(case, it) for case, it in runs if option.every_case or it.usually_runs(case)]
    if not runs:
        raise SetupError("these machines get those cases only with --every-case")
    return Plan(suite, ours, reference, runs, compares_newer=bool(option.reference))
