"""Takes code objects out of programs and libraries."""

import mmap
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from .launch import DEBIAN_13_LIBRARIES

ROCSPARSE = DEBIAN_13_LIBRARIES / "librocsparse.so.0"
BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"


def entries(data: mmap.mmap, target: str) -> Iterator[tuple[bool, slice]]:
    """Where each entry of each plain bundle is, and whether its target matches the pattern."""
    end = 0
    while (start := data.find(BUNDLE_MAGIC, end)) >= 0:
        (count,) = struct.unpack_from("<Q", data, start + len(BUNDLE_MAGIC))
        at = end = start + len(BUNDLE_MAGIC) + 8
        for _ in range(count):
            offset, size, length = struct.unpack_from("<3Q", data, at)
            at += 24 + length
            end = max(end, start + offset + size)
            matches = re.search(rf"--({target})(:|$)", data[at - length : at].decode())
            yield bool(matches), slice(start + offset, start + offset + size)


def extract(file: Path, target: str, folder: Path) -> list[Path]:
    """Writes out the target's entry of each plain bundle in a file, without using our code."""
    paths: list[Path] = []
    with open(file, "rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as data:
        for matches, place in entries(data, target):
            if matches:
                paths.append(folder / f"{len(paths)}.co")
                paths[-1].write_bytes(data[place])
    return paths


def keep_only(file: Path, targets: Sequence[str]) -> None:
    """Turns other targets' code into holes, which take no disk. Nothing in the file moves."""
    with open(file, "rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as data:
        file.unlink()
        with open(file, "wb") as sparse:
            for matches, place in entries(data, "|".join(targets)):
                if not matches:
                    sparse.write(data[sparse.tell() : place.start])
                    sparse.seek(place.stop)
            sparse.write(data[sparse.tell() :])
