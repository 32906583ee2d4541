"""Runs one measurement in a new process, and checks who served it."""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.harness.parts import call

from . import builds
from .rows import Case, Program, Row

Reading = dict[str, float]
TIMEOUT = 120


class Failure(Exception):
    """A measurement is no evidence."""


@dataclass(frozen=True)
class Bench:
    """`built` has the release build. `card` is the real GPU's target, or None to emulate one."""

    built: Path
    reference: Path
    card: str | None
    scratch: Path

    @property
    def ours(self) -> Path:
        return self.built / "libhsa_runtime64.so"

    @property
    def emulator(self) -> Path:
        return self.built / "libhsa_vgpu_shim.so"

    def topology(self, target: str, gpus: int) -> Path:
        """A copy of an emulated machine's files."""
        copy = self.scratch / f"{target}-{gpus}"
        if not copy.exists():
            machine = [f"LD_PRELOAD={self.emulator}", f"HSA_VGPU={','.join([target] * gpus)}"]
            script = Path(__file__).with_name("copy_topology.py")
            call("env", *machine, "HSA_VGPU_OPTIONS=", sys.executable, script, copy)
        return copy

    def output(self, row: Row, work: Case | Program, runtime: Path) -> str:
        target = self.card or row.emulated_chip
        preload, expected = [builds.meter()], {runtime.resolve()}
        if self.card is None:
            preload.append(self.emulator)
        command: list[str | Path]
        if isinstance(work, Case):
            code = [work.code(target)] if work.code else []
            command = [builds.client(), runtime, work.name, str(work.number), *code]
        elif work.build:
            command = [work.build(target), *work.arguments]
            preload.append(runtime)
        else:
            command, expected = [self.built / "hsa-bench-dispatch", builds.kernel(target)], set()
        with tempfile.TemporaryDirectory(dir=self.scratch) as scratch:
            # libomptarget opens this name, which no preload answers to.
            Path(scratch, "libhsa-runtime64.so").symlink_to(runtime)
            counters = Path(scratch, "counters")
            variables = {
                "HSA_VGPU": ",".join([target] * row.gpus),
                "HSA_VGPU_OPTIONS": "fast",
                "HSA_VGPU_COUNTERS": str(counters),
                "OMP_TARGET_OFFLOAD": "MANDATORY",
            }
            if self.card is None:
                variables["BENCH_TOPOLOGY"] = str(self.topology(target, row.gpus))
            if isinstance(work, Program):
                inherited = filter(None, [os.environ.get("LD_LIBRARY_PATH")])
                variables["LD_LIBRARY_PATH"] = ":".join([scratch, *inherited])
            done = subprocess.run(
                [builds.launcher(), ":".join(map(str, preload)), *command],
                env={**os.environ, **variables},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                timeout=TIMEOUT,
                check=False,
            )
            evidence = done.stdout + (counters.read_text() if counters.exists() else "")

        def fail(reason: str) -> Failure:
            return Failure(f"{row.title}, on {runtime}: {reason}\n{done.stdout}")

        if done.returncode != 0:
            raise fail(f"it ended with status {done.returncode}")
        loaded = {Path(path) for path in re.findall(r"^runtime (.*)$", evidence, re.MULTILINE)}
        if loaded != expected and (loaded or work != row.floor):
            raise fail(f"it loaded {sorted(map(str, loaded))}")
        # A fast software GPU completes kernels and computes nothing. The client waits for its own.
        proof = r"^result 7$" if self.card else r"^dispatches [1-9]"
        if isinstance(work, Program) and not re.search(proof, evidence, re.MULTILINE):
            raise fail("the GPU did not do the work")
        return done.stdout

    def read(self, row: Row, work: Case | Program, runtime: Path) -> Reading:
        lines = self.output(row, work, runtime).splitlines()
        reading: Reading = json.loads(next(line for line in lines if line.startswith("{")))
        return {**reading, "load": reading["all_cpu"] / reading["wall"]}

    def alternate(
        self, runs: list[tuple[Row, Case | Program, Path]], rounds: int
    ) -> list[list[Reading]]:
        """Each run's readings. They take turns, and take turns at going first."""
        readings: list[list[Reading]] = [[] for _ in runs]
        for number in range(rounds):
            for place in range(len(runs))[:: -1 if number % 2 else 1]:
                readings[place].append(self.read(*runs[place]))
        return readings
