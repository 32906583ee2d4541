"""Runs one case on one runtime, and gathers what it printed and what served it."""

import os
import re
import signal
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tests.harness import families
from tests.harness.launch import from_debian_13
from tests.harness.parts import DEBIAN_13, SetupError

from . import build
from .machines import Machine
from .trace import EMPTY, read_trace

# How often a case is run again, each time without one more step that killed it.
MOST_CRASHES = 12
HANGS = "hangs"
# The loader ends each line with a second write, so a forked child's binding can share the line.
BINDING = re.compile(r"binding file (.+?) \[0\] to (.+?) \[0\]: normal symbol `([^']+)'")


@dataclass
class Outcome:
    lines: dict[str, str] = field(default_factory=dict)
    # Checks that failed and steps that crashed. AMD's runtime may have these; they are compared.
    failures: list[str] = field(default_factory=list)
    # Reasons why the run is no evidence for either runtime.
    flaws: list[str] = field(default_factory=list)
    called: set[str] = field(default_factory=set)
    messages: str = ""


def number_repeats(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    seen: Counter[str] = Counter()
    lines = {}
    for key, value in pairs:
        seen[key] += 1
        lines[key if seen[key] == 1 else f"{key} #{seen[key]}"] = value
    return lines


def ending(status: int | None, messages: str) -> str:
    if status is None:
        return HANGS
    if status < 0:
        return "aborts" if status == -signal.SIGABRT else "crashes"
    if objection := re.search(r"the software GPU objects: ([A-Z]\d+):", messages, re.MULTILINE):
        return f"breaks {objection[1]}"
    return "is missing" if "undefined symbol" in messages else f"exits with {status}"


@dataclass(frozen=True)
class Suite:
    hsa: Path
    program: Path
    timeout: float
    # The words before `hsa` in each command.
    prefix: Sequence[str] = ()
    # Where each case gets a folder of its own, if not among the temporary files.
    scratch_parent: Path | None = None

    def start(
        self, library: Path, machine: Machine, arguments: list[str], variables: dict[str, str]
    ) -> tuple[int | None, str, str]:
        """Returns the exit status, or None after a time-out, then the output and the messages."""
        environment = dict(os.environ)
        if machine.emulated:
            kept = (name for name in os.environ if not name.startswith(("HSA_", "ROCR_")))
            environment = {name: os.environ[name] for name in kept}
            environment["HSA_VGPU_OPTIONS"] = machine.options
        emulate = (
            [f"--emulate={machine.description or machine.targets}"] if machine.emulated else []
        )
        command: list[str | Path] = [self.hsa, "run", *emulate, f"--runtime={library}", "--"]
        is_foreign = library.is_relative_to(DEBIAN_13)
        command += from_debian_13(self.program) if is_foreign else [self.program]
        with families.start(
            [*self.prefix, *command, *arguments],
            env=environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="backslashreplace",
        ) as process:
            try:
                output, messages = process.communicate(timeout=self.timeout)
            except subprocess.TimeoutExpired:
                families.end(process)
                return None, *process.communicate()
        return process.returncode, output, messages

    def ask(self, library: Path, machine: Machine, question: str) -> list[str]:
        status, output, messages = self.start(library, machine, [question], {})
        if status != 0 or not output:
            raise SetupError(f"the suite could not answer {question}:\n{output}{messages}")
        return output.splitlines()

    def note_bindings(self, outcome: Outcome, library: Path, logs: Iterable[Path]) -> None:
        log = "".join(path.read_text(errors="replace") for path in logs)
        for user, provider, function in BINDING.findall(log):
            if user == str(self.program) and function.startswith("hsa_"):
                outcome.called.add(function)
                if not Path(provider).samefile(library):
                    outcome.flaws.append(f"{provider} answered {function}, not {library}")
        if "hsa_init" not in outcome.called:
            outcome.flaws.append(f"{library} was never called")

    def run(self, library: Path, machine: Machine, case: str) -> Outcome:
        outcome = Outcome()
        crashes: dict[int, str] = {}
        while True:
            with tempfile.TemporaryDirectory(prefix="hsa-case-", dir=self.scratch_parent) as name:
                scratch = Path(name)
                variables = {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": f"{scratch}/bindings"}
                is_traced = case.startswith("hardware")
                if is_traced:
                    variables["HSA_VGPU_LOG"] = f"{scratch}/log"
                words = [case, str(build.kernels(machine)), machine.targets, *map(str, crashes)]
                status, output, outcome.messages = self.start(library, machine, words, variables)
                self.note_bindings(outcome, library, scratch.glob("bindings.*"))
                logs = [path.read_text() for path in scratch.glob("log")]
            *finished, unfinished = output.split("\n")
            if not unfinished or status is None or len(crashes) == MOST_CRASHES:
                break
            crashes[len(finished) + 1] = ending(status, outcome.messages)

        pairs = []
        for step, line in enumerate(finished, start=1):
            key, value, *expected = line.split("\t") if "\t" in line else (line, "", "a value")
            pairs.append((key, crashes.get(step, value)))
            if step in crashes:
                outcome.failures.append(f"{key}: {crashes[step]}")
            elif expected:
                outcome.failures.append(f"{key}: {value}, expected {expected[0]}")
        # The program's status is 1 after a failed check, and 0 otherwise.
        if unfinished or status != int(any(line.count("\t") > 1 for line in finished)):
            pairs.append((unfinished.strip() or "the process", ending(status, outcome.messages)))
            outcome.failures.append(": ".join(pairs[-1]))
        for log in logs:
            pairs += read_trace(log, machine.targets.split(","))
        outcome.lines = number_repeats(pairs)
        outcome.failures += [f"{key}: {value}" for key, value in pairs if value == EMPTY]
        if not pairs:
            outcome.flaws.append("the case printed nothing")
        return outcome

    def run_reference(self, library: Path, machine: Machine, case: str) -> Outcome:
        """Before KFD 1.14, ROCr now and then loses a wake-up (E6). That says nothing about ours."""
        outcome = self.run(library, machine, case)
        return self.run(library, machine, case) if HANGS in outcome.lines.values() else outcome
