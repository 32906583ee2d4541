"""Puts QEMU, Debian's kernels and the guest's agent into the cache, unless they are there."""

import fcntl
import hashlib
import lzma
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from .debian import Archive
from .host import GuestError, call

_CLIENTS_CACHE = os.environ.get("HSA_CLIENTS_CACHE") or Path.home() / ".cache/hsa-clients"
CACHE = Path(_CLIENTS_CACHE).resolve() / "vm"
BACKPORTS = ("trixie", "trixie-backports")
KERNEL_SUITES = {"6.1": ("bookworm",), "6.12": ("trixie",), "newest": BACKPORTS}

MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay", "amdgpu")


def cached(name: str, fill: Callable[[Path, Path], None]) -> Path:
    """The named folder of the cache. `fill(folder, scratch)` makes it, and it appears whole."""
    finished = CACHE / name
    if finished.exists():
        return finished
    finished.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{finished}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            print(f"tools/vm: making {finished}", file=sys.stderr, flush=True)
            scratch = Path(f"{finished}.partial")
            shutil.rmtree(scratch, ignore_errors=True)
            (scratch / "result").mkdir(parents=True)
            try:
                fill(scratch / "result", scratch)
                (scratch / "result").rename(finished)
            finally:
                shutil.rmtree(scratch)
    return finished


def qemu() -> Path:
    """A root with QEMU, its libraries and busybox. Debian 13's own QEMU has no vfio-user."""

    def fill(folder: Path, scratch: Path) -> None:
        archive = Archive(BACKPORTS, scratch)
        archive.unpack(archive.with_dependencies("qemu-system-x86", "busybox-static"), folder)

    return cached("qemu", fill)


def kernel(linux: str) -> Path:
    """A folder with `vmlinux` and `modules`, which are numbered in the order of loading.

    All are decompressed here, which takes an emulated processor many times as long.
    """

    def fill(folder: Path, scratch: Path) -> None:
        archive = Archive(KERNEL_SUITES[linux], scratch)
        needed = archive.with_dependencies("linux-image-amd64")
        parts = [name for name in needed if re.match(r"linux-(image|binary|modules)-\d", name)]
        root = scratch / "root"
        archive.unpack(parts, root)
        image = next(path for path in root.rglob("vmlinuz*") if not path.is_symlink())
        _decompress_kernel(image, folder / "vmlinux")
        _copy_modules(root, folder / "modules")

    return cached(f"kernel-{linux}", fill)


def agent() -> Path:
    """The program that runs commands in the guest."""
    source = Path(__file__).with_name("agent.c")

    def fill(folder: Path, _scratch: Path) -> None:
        call("cc", "-static", "-O2", "-s", "-o", folder / "agent", source)

    return cached(f"agent-{hashlib.sha256(source.read_bytes()).hexdigest()[:16]}", fill) / "agent"


def _decompress_kernel(image: Path, output: Path) -> None:
    """The header's fields are those of Linux's Documentation/arch/x86/boot.rst."""
    data = image.read_bytes()
    setup_sectors = data[0x1F1]
    offset, length = (int.from_bytes(data[at : at + 4], "little") for at in (0x248, 0x24C))
    start = (setup_sectors + 1) * 512 + offset
    # The payload ends with four bytes that give its decompressed size.
    payload = data[start : start + length - 4]
    # apt decompresses by a file's suffix, and a new machine has no `zstd` command.
    packed = output.with_suffix(".xz" if payload.startswith(b"\xfd7zXZ") else ".zst")
    packed.write_bytes(payload)
    call("sh", "-c", '/usr/lib/apt/apt-helper cat-file "$0" > "$1"', packed, output)
    packed.unlink()


def _copy_modules(root: Path, folder: Path) -> None:
    paths = {path.name.split(".")[0].replace("-", "_"): path for path in root.rglob("*.ko*")}
    if "amdgpu" not in paths:
        raise GuestError("Debian's kernel packages hold no amdgpu module")
    copied: list[str] = []

    def copy(name: str) -> None:
        # A module that has no file is built into the kernel.
        if name in copied or name not in paths:
            return
        data = paths[name].read_bytes()
        if paths[name].suffix == ".xz":
            data = lzma.decompress(data)
        dependencies = data.partition(b"\0depends=")[2].partition(b"\0")[0].decode()
        for dependency in dependencies.replace("-", "_").split(","):
            copy(dependency)
        copied.append(name)
        (folder / f"{len(copied):02}-{name}.ko").write_bytes(data)

    folder.mkdir()
    for name in MODULES:
        copy(name)
