"""Writes the guest's first file system, as a cpio archive in the "newc" format."""

import stat
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import BinaryIO

_EMPTY_FOLDERS = ("dev", "host", "lib", "scratch")


def write_initramfs(archive: BinaryIO, files: Mapping[str, bytes]) -> None:
    folders = {str(parent) for name in files for parent in PurePosixPath(name).parents[:-1]}
    for name in sorted({*folders, *_EMPTY_FOLDERS}):
        _add(archive, name, stat.S_IFDIR)
    for name, data in files.items():
        _add(archive, name, stat.S_IFREG, data)
    _add(archive, "TRAILER!!!", 0)


def _add(archive: BinaryIO, name: str, kind: int, data: bytes = b"") -> None:
    path = name.encode() + b"\0"
    inode = archive.tell()
    fields = (inode, kind | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(path), 0)
    for piece in (b"070701" + b"".join(b"%08x" % field for field in fields) + path, data):
        archive.write(piece)
        archive.write(bytes(-len(piece) % 4))
