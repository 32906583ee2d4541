"""A saved guest that has booted and loaded its modules, but has seen no card and no host file.

Loading amdgpu takes an emulated processor half a minute, since the kernel's function tracer searches
all of its symbols for each of its functions. Resuming from a snapshot takes about a second.
"""

import hashlib
import json
import os
import select
import shutil
import socket
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO

from . import install
from .initramfs import write_initramfs
from .machine import Machine, file_options, hardware_options
from .qemu import Qemu

_BOOT_SECONDS = 600
# The snapshots that were used last are kept.
_KEPT = 24
_BOOT = Path(__file__).with_name("boot.sh")


def snapshot(machine: Machine, card_parameters: Sequence[str]) -> BinaryIO:
    """Opens the snapshot, which it makes if the cache has none."""
    parameters = " ".join((*card_parameters, *machine.module_parameters))
    # Reading the unused pages of shared memory would allocate them all.
    options = hardware_options(machine, shared_memory=False)
    inputs = [parameters, options, _BOOT.read_text()]
    inputs += [
        str(path.stat().st_mtime) for path in (install.qemu(), install.kernel(machine.linux))
    ]
    digest = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:16]

    def fill(folder: Path, scratch: Path) -> None:
        _forget_old()
        with open(scratch / "initramfs", "wb") as archive:
            write_initramfs(archive, _files(machine.linux, parameters))
        first_boot = [*options, *file_options(scratch), "-initrd", archive.name]
        _boot_and_save(machine.linux, first_boot, folder / "state")

    folder = install.cached(f"snapshot-{machine.linux}-{digest}", fill)
    with suppress(OSError):  # A cache that is read-only still serves.
        os.utime(folder)
    return open(folder / "state", "rb")


def _forget_old() -> None:
    saved = [state.parent for state in install.CACHE.glob("snapshot-*/state")]
    with suppress(FileNotFoundError):  # Another run is doing the same.
        for folder in sorted(saved, key=os.path.getmtime, reverse=True)[_KEPT - 1 :]:
            shutil.rmtree(folder)


def _files(linux: str, parameters: str) -> dict[str, bytes]:
    paths = {"init": _BOOT, "bin/busybox": install.qemu() / "usr/bin/busybox"}
    paths |= {f"modules/{path.name}": path for path in install.kernel(linux).glob("modules/*")}
    files = {name: path.read_bytes() for name, path in paths.items()}
    return files | {"parameters": os.fsencode(parameters) + b"\n"}


def _boot_and_save(linux: str, options: Sequence[str], state: Path) -> None:
    ours, theirs = socket.socketpair()
    with theirs:
        control = ["-chardev", f"socket,id=qmp,fd={theirs.fileno()}", "-qmp", "chardev:qmp"]
        qemu = Qemu(linux, [*options, *control], theirs.fileno())
    with ours, closing(qemu), ours.makefile("rw") as monitor:
        for _ in range(_BOOT_SECONDS * 4):
            qemu.check_running()
            if select.select([qemu.port], [], [], 0.25)[0]:
                if qemu.port.recv(1):
                    break
                time.sleep(0.25)  # QEMU is exiting.
        else:
            raise qemu.failure(f"the guest has not booted in {_BOOT_SECONDS} s")

        def ask(name: str, arguments: dict[str, object]) -> Any:
            print(json.dumps({"execute": name, "arguments": arguments}), file=monitor, flush=True)
            for answer in map(json.loads, monitor):
                if "error" in answer:
                    raise qemu.failure(f"QEMU cannot save the guest: {answer['error']['desc']}")
                if "return" in answer:
                    return answer["return"]
            raise qemu.failure("QEMU stopped while it saved the guest")

        ours.settimeout(_BOOT_SECONDS)
        ask("qmp_capabilities", {})
        ask("migrate-set-parameters", {"max-bandwidth": 1 << 40})
        ask("migrate", {"uri": f"file:{state}"})
        while (progress := ask("query-migrate", {}))["status"] != "completed":
            if progress["status"] == "failed":
                raise qemu.failure(f"QEMU cannot save the guest: {progress.get('error-desc')}")
            time.sleep(0.05)
