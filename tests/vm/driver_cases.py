"""Builds and runs the cases in tests/vm/cases, which need Linux's own driver."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.conformance.runner import build, machines
from tests.harness.builds import HOST_CC
from tests.harness.built import kept
from tests.harness.launch import OURS, Outcome, Runtime, our_runtime
from tests.harness.parts import HSA_HEADERS, call, require
from tools.guest.machine import Machine

from .support.adapters import GuestLauncher
from .support.guests import Guests

CASES = Path(__file__).with_name("cases")
SUPPORT = build.SUITE / "support"
# The kernel takes the processor for about ten times as fast as it is, and so its clock is slow. An
# eviction is then over before the driver starts to bring things back, even on a busy host.
SLOW_CLOCK = Machine(kernel_parameters=("tsc_early_khz=30000000",), card_options="vram=256M")


def program(library: Path) -> Path:
    require("hsa-headers")
    files = [*CASES.iterdir(), *SUPPORT.iterdir()]
    command = [*HOST_CC, f"-I{SUPPORT}", f"-isystem{HSA_HEADERS}/include", "-pthread"]
    command.append("-Wl,--allow-shlib-undefined")
    inputs = [*(it for it in files if it.suffix == ".c"), library]
    return kept("vm-cases", files, lambda output: call(*command, *inputs, "-o", output), command)


def kernels(target: str) -> Path:
    return build.kernels(machines.Machine(target, target))


@dataclass(frozen=True)
class Cases:
    hsa: Path
    guests: Guests
    machine: Machine
    seconds: float

    def run(
        self,
        case: str,
        runtime: Runtime = OURS,
        variables: Mapping[str, str] | None = None,
        under: Sequence[str | Path] = (),
    ) -> Outcome:
        """Fails unless the case passes. `under` is a command that is given the case's to run."""
        launcher = GuestLauncher(
            self.hsa,
            self.seconds,
            scratch_parent=self.guests.writable,
            guests=self.guests,
            machine=self.machine,
            case=f"{runtime.name} {case}",
        )
        gpus = ",".join(self.machine.gpus)
        command = [
            *under,
            program(our_runtime(self.hsa)),
            case,
            kernels(self.machine.gpus[0]),
            gpus,
        ]
        outcome = launcher.run(runtime, gpus, command, variables)
        outcome.expect_success()
        outcome.expect_dispatches()
        return outcome


def shown(outcome: Outcome, key: str) -> str:
    """The value in a case's line."""
    (value,) = (
        it.split("\t")[1] for it in outcome.output.splitlines() if it.startswith(f"{key}\t")
    )
    return value
