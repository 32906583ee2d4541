"""A QEMU process, with the guest's console and the socket of the agent's port."""

import os
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

from . import install
from .host import ENDING_WITH_US, GuestError, ending

# How many of the console's first lines, and of its last, an error quotes.
_QUOTED_LINES = 50


class Qemu:
    def __init__(self, linux: str, options: Sequence[str], descriptor: int) -> None:
        """The process inherits `descriptor`, which the options may name."""
        root, kernel = install.qemu(), install.kernel(linux)
        libraries = root / "usr/lib/x86_64-linux-gnu"
        command: list[str | Path] = [*ENDING_WITH_US]
        command += [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
        command += [root / "usr/bin/qemu-system-x86_64", "-kernel", kernel / "vmlinux"]
        command += ["-L", root / "usr/share/qemu", "-L", root / "usr/share/seabios"]
        command += ["-chardev", "stdio,id=console,signal=off"]

        self._console = os.memfd_create("console")
        self._console_seen = 0
        self.port, theirs = socket.socketpair()
        with theirs:
            command += ["-chardev", f"socket,id=agent,fd={theirs.fileno()}"]
            self._process = subprocess.Popen(
                [*command, *options],
                env={"PATH": os.defpath},
                stdin=subprocess.DEVNULL,
                stdout=self._console,
                stderr=self._console,
                pass_fds=[theirs.fileno(), descriptor],
                # Ctrl-C is for the command in the guest.
                process_group=0,
            )

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.port.close()
        os.close(self._console)

    def check_running(self) -> None:
        if (status := self._process.poll()) is not None:
            raise self.failure(f"QEMU {ending(status)}" if status else "the guest has stopped")

    def unseen_console(self) -> str:
        """What the guest's kernel and QEMU have printed since the last call."""
        unseen = os.fstat(self._console).st_size - self._console_seen
        data = os.pread(self._console, unseen, self._console_seen)
        self._console_seen += len(data)
        return data.decode(errors="replace").replace("\r", "")

    def failure(self, cause: str) -> GuestError:
        lines = self.unseen_console().splitlines()
        if len(lines) > 2 * _QUOTED_LINES:
            lines[_QUOTED_LINES:-_QUOTED_LINES] = ["..."]
        return GuestError("\n".join([f"{cause}. The console has:", *lines]) if lines else cause)
