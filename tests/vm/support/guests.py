"""Keeps one guest from test to test, and checks what each command leaves in the kernel's log."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.harness.launch import OBJECTION_STATUS
from tools.guest.guest import PLAIN_ENVIRONMENT, Guest
from tools.guest.machine import Machine

from .kernel_log import unlisted


@dataclass(frozen=True)
class Ending:
    """A command's end as the software GPU would show it: an objection is a status and a message."""

    # None after a time-out, and negative after a signal.
    status: int | None
    output: str
    messages: str
    counters: Counter[str]


class Guests:
    """A worker has at most one guest at a time."""

    def __init__(self, writable: Path, card: Path | None) -> None:
        self.writable = writable
        self._card = card
        self._running = ExitStack()
        self._guest: Guest | None = None

    def of(self, machine: Machine) -> Guest:
        if not self._guest or self._guest.machine != machine:
            self.close()
            self._guest = self._running.enter_context(
                Guest(machine, self.writable, card=self._card)
            )
        return self._guest

    def close(self) -> None:
        self._guest = None
        self._running.close()

    def run(
        self,
        machine: Machine,
        case: str,
        command: Sequence[str | Path],
        variables: Mapping[str, str],
        timeout: float,
        folder: Path | None = None,
    ) -> Ending:
        """It is a failure if the kernel logs a line that kernel-log.txt does not list for `case`."""
        try:
            result = self.of(machine).run(
                command,
                environment=PLAIN_ENVIRONMENT | dict(variables),
                folder=folder,
                timeout=timeout,
            )
        except BaseException:
            self.close()
            raise
        status = None if result.timed_out else result.status
        output = result.stdout.decode(errors="backslashreplace")
        messages = result.stderr.decode(errors="backslashreplace")
        if result.objections:
            status = OBJECTION_STATUS
            messages += "".join(f"the software GPU objects: {it}\n" for it in result.objections)
        if lines := unlisted(machine, case, result.kernel_log):
            # The driver may be in any state now, and the next test is not to blame.
            self.close()
            print(f"It ended with status {status}:", output[-2000:], messages[-2000:], sep="\n")
            raise AssertionError("\n".join(["the kernel logged:", *lines[:40]]))
        return Ending(status, output, messages, Counter(result.counters))
