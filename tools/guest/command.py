"""The command line of tools/vm."""

import argparse
import os
import signal
import sys
from pathlib import Path
from types import FrameType
from typing import NoReturn

from .card import Refused
from .guest import WRITABLE_PLACES, Guest
from .host import GuestError
from .install import KERNEL_SUITES
from .machine import Machine

BAD_USAGE = 2
OBJECTED = 86
TIMED_OUT = 124
FAILED = 125
# How long a command has to end after we pass a signal on to it.
GRACE_SECONDS = 10

ABOUT = """Boots Debian's kernel in QEMU, with the software GPU as the card of its amdgpu driver,
and runs a command there as root. The guest has no network. It sees the host's files at their own
paths, and can change only those under the current folder."""
STATUSES = f"""The exit status is the command's, or {OBJECTED} if the card objected, {TIMED_OUT} after
--timeout, and {FAILED} if the guest or the card failed. HSA_VGPU_OPTIONS applies to the card."""


def _parse() -> argparse.Namespace:
    usage = "tools/vm [OPTION...] -- COMMAND [ARG...]"
    parser = argparse.ArgumentParser("tools/vm", usage, ABOUT, STATUSES, allow_abbrev=False)
    default = Machine()
    add = parser.add_argument
    shown = "(default: %(default)s)"
    add("--linux", choices=KERNEL_SUITES, default=default.linux, help=shown)
    add("--gpu", metavar="GFX[,GFX...]", default=",".join(default.gpus), help=shown)
    add("--cpus", metavar="N", type=int, default=default.cpus, help=shown)
    add("--memory", metavar="MIB", type=int, default=default.memory_mib, help=shown)
    add("--numa", action="store_true", help="split processors and memory into two nodes")
    repeated = {"kernel": "for the kernel's command line", "module": "for amdgpu"}
    for name, purpose in repeated.items():
        add(f"--{name}-parameter", metavar="NAME=VALUE", action="append", default=[], help=purpose)
    add("--timeout", metavar="SECONDS", type=float, help="kill the command after this long")
    add("--console", action="store_true", help="copy the kernel's console to standard error")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        parser.error("a command is needed")
    if not 1 <= options.cpus <= 64:
        parser.error("--cpus must be from 1 to 64")
    if options.memory < 512:
        parser.error("--memory must be at least 512")
    if options.timeout is not None and not options.timeout > 0:
        parser.error("--timeout must be above 0")
    return options


class _Signalled(BaseException):
    """Unwinds through the guest's `with` block."""


class _Signals:
    """Passes the first signal that would end us on to the command, if one is running."""

    def __init__(self) -> None:
        self.guest: Guest | None = None
        self.first: int | None = None
        signal.signal(signal.SIGALRM, self._handle)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._handle)

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        is_first, self.first = self.first is None, self.first or number
        if not (is_first and self.guest):
            raise _Signalled
        self.guest.send_signal(number)
        signal.alarm(GRACE_SECONDS)

    def end_by_first(self) -> NoReturn:
        """A shell stops its script at Ctrl-C only if the program died of the signal."""
        assert self.first
        signal.signal(self.first, signal.SIG_DFL)
        signal.raise_signal(self.first)
        sys.exit(128 + self.first)


def _run(options: argparse.Namespace, signals: _Signals) -> int:
    machine = Machine(
        linux=options.linux,
        gpus=tuple(options.gpu.split(",")),
        cpus=options.cpus,
        memory_mib=options.memory,
        numa=options.numa,
        kernel_parameters=tuple(options.kernel_parameter),
        module_parameters=tuple(options.module_parameter),
        card_options=os.environ.get("HSA_VGPU_OPTIONS", ""),
    )
    with Guest(machine, Path.cwd(), show_console=options.console) as guest:
        signals.guest = guest
        result = guest.run(
            options.command,
            environment={**os.environ, **WRITABLE_PLACES},
            stdin=0,
            stdout=1,
            stderr=2,
            timeout=options.timeout,
        )
        signal.alarm(0)
    if guest.boot.objections or result.objections:
        print("tools/vm: the card objected", file=sys.stderr)
        return OBJECTED
    if result.timed_out:
        print(f"tools/vm: the command was killed after {options.timeout:g} s", file=sys.stderr)
        return TIMED_OUT
    if -result.status == signals.first:
        raise _Signalled
    return result.status if result.status >= 0 else 128 - result.status


def main() -> NoReturn:
    options = _parse()
    # A standard stream that is closed must not become one of our own files.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    signals = _Signals()
    try:
        sys.exit(_run(options, signals))
    except _Signalled:
        signals.end_by_first()
    except Refused:
        sys.exit(BAD_USAGE)
    except (GuestError, OSError) as error:
        print(f"tools/vm: {error}", file=sys.stderr)
        sys.exit(FAILED)
