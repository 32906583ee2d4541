"""Where a measurement runs: on the software GPU, on a card, or on Linux's driver in a guest."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.harness.parts import call
from tools.guest.guest import PLAIN_ENVIRONMENT, Guest

# Starting llama.cpp takes a guest on a busy host many minutes.
TIMEOUT = 900


@dataclass(frozen=True)
class Ending:
    status: int
    output: str
    # Whether the machine has seen a kernel. The meter's report or the result must show it otherwise.
    has_dispatched: bool = False


@dataclass(frozen=True)
class Card:
    """This computer's first GPU. The other machines differ from it where they say so."""

    card_target: str

    # What a program prints if the GPU has done its work. One that the meter only watches
    # prints no result, but has at least taken a slot in a queue.
    PROOF = r'^result 7$|"hsa_queue_add_write_index'

    def target(self, wanted: str) -> str:
        return self.card_target

    def preloads(self) -> list[Path]:
        return []

    def variables(self, target: str, gpus: int) -> dict[str, str]:
        return {}

    def run(self, command: Sequence[str | Path], variables: Mapping[str, str]) -> Ending:
        done = subprocess.run(
            command,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=TIMEOUT,
            check=False,
        )
        return Ending(done.returncode, done.stdout)


@dataclass(frozen=True)
class SoftwareGpu(Card):
    library: Path
    scratch: Path

    # A fast one completes kernels and computes nothing.
    PROOF = r'"all_dispatches": [1-9]'

    def target(self, wanted: str) -> str:
        return wanted

    def preloads(self) -> list[Path]:
        return [self.library]

    def variables(self, target: str, gpus: int) -> dict[str, str]:
        machine = ",".join([target] * gpus)
        topology = self.scratch / f"{target}-{gpus}"
        if not topology.exists():
            settings = [f"LD_PRELOAD={self.library}", f"HSA_VGPU={machine}", "HSA_VGPU_OPTIONS="]
            script = Path(__file__).with_name("copy_topology.py")
            call("env", *settings, sys.executable, script, topology)
        return {"HSA_VGPU": machine, "HSA_VGPU_OPTIONS": "fast", "BENCH_TOPOLOGY": str(topology)}


@dataclass(frozen=True)
class RealDriver(Card):
    guest: Guest

    def run(self, command: Sequence[str | Path], variables: Mapping[str, str]) -> Ending:
        environment = {**PLAIN_ENVIRONMENT, **variables}
        result = self.guest.run(command, environment=environment, timeout=TIMEOUT)
        output = (result.stdout + result.stderr).decode(errors="replace")
        status = result.status or len(result.objections)
        return Ending(
            status, output + "\n".join(result.objections), bool(result.counters["dispatches"])
        )
