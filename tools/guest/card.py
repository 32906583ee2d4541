"""The process that serves the software GPU to QEMU as PCI cards: tools/vgpu/card."""

import json
import os
import select
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from .host import ENDING_WITH_US, ROOT, GuestError, call, ending
from .machine import Machine

_ANSWER_SECONDS = 60


class Refused(GuestError):
    """The card does not have the GPUs or options asked for, and has said why on standard error."""


def card_program() -> Path:
    if given := os.environ.get("HSA_VGPU_CARD"):
        if not os.access(given, os.X_OK):
            raise GuestError(f"HSA_VGPU_CARD is {given!r}, which is not a program")
        return Path(given).resolve()
    # The whole workspace, since the command will want the runtime too.
    built = call("cargo", "build", "--message-format=json-render-diagnostics", folder=ROOT)
    for line in built.splitlines():
        program = json.loads(line).get("executable")
        if program and Path(program).name == "hsa-vgpu-card":
            return Path(program)
    raise GuestError("`cargo build` made no hsa-vgpu-card")


class Card:
    def __init__(self, program: Path, machine: Machine, folder: Path) -> None:
        """The card puts its sockets and a folder `firmware` into `folder`."""
        self.process = subprocess.Popen(
            [*ENDING_WITH_US, program, ",".join(machine.gpus), folder],
            env={**os.environ, "HSA_VGPU_OPTIONS": machine.card_options},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            # Ctrl-C is for the command, which needs the card while it ends.
            process_group=0,
        )

    def greeting(self) -> tuple[list[str], list[str]]:
        """Its sockets, and the parameters that the driver needs."""
        answer = self._answer()
        return answer["sockets"], answer["module_parameters"]

    def report(self) -> tuple[dict[str, int], list[str]]:
        """Its counters and objections since the last report."""
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(b"report\n")
        answer = self._answer()
        return answer["counters"], answer["objections"]

    def close(self) -> None:
        """Lets it end by itself, so that it can print what it has left to say."""
        assert self.process.stdin
        self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout=2)
        with self.process:
            self.process.kill()

    def _answer(self) -> Any:
        assert self.process.stdout
        line = b""
        while not line.endswith(b"\n"):
            if not select.select([self.process.stdout], [], [], _ANSWER_SECONDS)[0]:
                raise GuestError(f"the card has not answered for {_ANSWER_SECONDS} s")
            more = self.process.stdout.read(1 << 16)
            if not more:
                status = self.process.wait()
                raise (Refused if status == 2 else GuestError)(f"the card {ending(status)}")
            line += more
        return json.loads(line)
