"""A guest that boots once and runs many commands, one at a time."""

import os
import re
import select
import shlex
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from . import install
from .card import Card, card_program
from .channel import Channel, Kind
from .host import GuestError, ending
from .machine import Machine, card_options, file_options, hardware_options
from .qemu import Qemu
from .result import LogLine, Result
from .snapshot import snapshot
from .streams import Input, deliver

# How long the agent may be silent. These count only the time that we spend waiting for it, so
# neither a slow reader of the output nor Ctrl-Z looks like a guest that hangs.
BOOT_SECONDS = 180
SILENT_SECONDS = 60
_POLL_SECONDS = 0.25

# The host's folders for these are read-only in the guest.
WRITABLE_PLACES = {"TMPDIR": "/tmp", "XDG_CACHE_HOME": "/dev/shm/cache"}
PLAIN_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", **WRITABLE_PLACES}


class Guest:
    """Boots on entering a `with` block. It also ends with the thread that entered the block.

    The guest may write in the folder `writable`, and sees the host's changes there. It caches all
    other files, so make those before it first looks for them. After a `GuestError` it is of no use.
    """

    def __init__(
        self,
        machine: Machine,
        writable: Path,
        *,
        card: Path | None = None,
        show_console: bool = False,
    ) -> None:
        """`card` is the card's program, if not the checkout's."""
        self._card_program = card
        self.machine = machine
        self.writable = writable.resolve()
        if self.writable.parts[1:2] in [(), ("proc",), ("sys",)] or self.writable == Path("/dev"):
            raise GuestError(f"the guest's writable folder cannot be {self.writable}")
        self._show_console = show_console
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            # Not under TMPDIR, since a socket's path must be short.
            with tempfile.TemporaryDirectory(prefix="hsa-vm-", dir="/tmp") as folder:
                self._start(Path(folder), resources)
                # The kernel's log and the card's report up to the first command.
                self.boot = self._collect(Result(), silence=BOOT_SECONDS)
            for line in self.boot.kernel_log:
                # The kernel would carry on without it.
                if unknown := re.match(r"amdgpu: unknown parameter ('.*') ignored", line.text):
                    raise GuestError(f"amdgpu has no parameter {unknown[1]}")
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._resources.close()

    def run(
        self,
        command: Sequence[str | Path],
        *,
        environment: Mapping[str, str] = PLAIN_ENVIRONMENT,
        folder: Path | None = None,
        stdin: bytes | int = b"",
        stdout: int | None = None,
        stderr: int | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Runs a command as root, and then kills whatever it has left running.

        A stream that is given as a descriptor passes through. Other output is in the result.
        """
        variables = [f"{name}={value}" for name, value in environment.items()]
        request = [str(len(command)), folder or self.writable, *command, *variables]
        words = [os.fsencode(word) for word in request]
        if not command or any(b"\0" in word for word in words):
            raise ValueError("a command needs a program, and cannot hold a zero byte")
        self._channel.send(Kind.RUN, b"".join(word + b"\0" for word in words))
        return self._collect(Result(), stdin, stdout, stderr, timeout)

    def send_signal(self, number: int) -> None:
        """Signals the running command's process group. A signal handler may call this."""
        self._channel.send(Kind.SIGNAL, bytes([number]))

    def _start(self, folder: Path, resources: ExitStack) -> None:
        self._card = Card(self._card_program or card_program(), self.machine, folder)
        resources.callback(self._card.close)
        card_sockets, parameters = self._card.greeting()
        self._gather_files(folder)
        with snapshot(self.machine, parameters) as saved:
            options = hardware_options(self.machine, shared_memory=True)
            options += [*file_options(self.writable), *card_options(card_sockets)]
            options += ["-incoming", f"file:/proc/self/fd/{saved.fileno()}"]
            self._qemu = Qemu(self.machine.linux, options, saved.fileno())
        resources.callback(self._qemu.close)
        # The card goes first, or it would complain of losing QEMU.
        resources.callback(self._card.close)
        # The line that boot.sh waits for.
        self._qemu.port.sendall(f"{folder}\n".encode())
        self._channel = Channel(self._qemu.port)

    def _gather_files(self, folder: Path) -> None:
        """Makes the folder that boot.sh copies into its own root."""
        files = folder / "guest"
        shutil.copytree(folder / "firmware", files / "lib/firmware")
        shutil.copy(install.agent(), files)
        shutil.copy(Path(__file__).with_name("resume.sh"), files)
        settings = f"writable={shlex.quote(str(self.writable))} gpus={len(self.machine.gpus)}"
        # Warnings and errors are enough to explain a guest that stops.
        settings += f" console_level={8 if self._show_console else 5}\n"
        (files / "settings").write_bytes(os.fsencode(settings))

    def _collect(
        self,
        result: Result,
        stdin: bytes | int = b"",
        stdout: int | None = None,
        stderr: int | None = None,
        timeout: float | None = None,
        silence: float = SILENT_SECONDS,
    ) -> Result:
        """Serves the agent until it says that the command, or the boot, is done."""
        source = Input(self._channel, stdin)
        deadline = None if timeout is None else time.monotonic() + timeout
        for kind, payload in self._messages(source, silence):
            if kind == Kind.DONE:
                result.status = os.waitstatus_to_exitcode(int.from_bytes(payload, "little"))
                break
            if kind == Kind.STDOUT:
                deliver(self._channel, 1, payload, result.stdout if stdout is None else stdout)
            elif kind == Kind.STDERR:
                deliver(self._channel, 2, payload, result.stderr if stderr is None else stderr)
            elif kind == Kind.WANT_INPUT:
                source.wanted()
            elif kind == Kind.LOG:
                result.kernel_log.append(LogLine.parse(payload))
            if deadline is not None and time.monotonic() > deadline:
                if result.timed_out:
                    raise self._qemu.failure("the command timed out, and cannot be killed")
                self.send_signal(signal.SIGKILL)
                result.timed_out, deadline = True, time.monotonic() + SILENT_SECONDS
        result.counters, result.objections = self._card.report()
        return result

    def _messages(self, source: Input, silence: float) -> Iterator[tuple[Kind, bytes]]:
        """The agent's messages, for as long as the card, QEMU and the guest are alive."""
        port = self._channel.port.fileno()
        waited = 0.0
        while waited < silence:
            self._qemu.check_running()
            if (status := self._card.process.poll()) is not None:
                raise self._qemu.failure(f"the card {ending(status)}")
            unsent = [port] if self._channel.flush() else []
            readable, writable, _ = select.select(
                [port, *source.awaited], unsent, [], _POLL_SECONDS
            )
            if self._show_console:
                sys.stderr.write(self._qemu.unseen_console())
            if set(readable) - {port}:
                source.readable()
            waited = 0 if readable or writable else waited + _POLL_SECONDS
            yield from self._channel.receive()
        raise self._qemu.failure(f"the guest has not answered for {silence} s")
