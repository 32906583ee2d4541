"""Takes code objects out of programs and libraries."""

import mmap
import re
import struct
from pathlib import Path

from .launch import DEBIAN_13_LIBRARIES

ROCSPARSE = DEBIAN_13_LIBRARIES / "librocsparse.so.0"
BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"


def extract(file: Path, target: str, folder: Path) -> list[Path]:
    """Writes out the target's entry of each plain bundle in a file, without using our code."""
    paths: list[Path] = []
    with open(file, "rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as data:
        end = 0
        while (start := data.find(BUNDLE_MAGIC, end)) >= 0:
            (count,) = struct.unpack_from("<Q", data, start + len(BUNDLE_MAGIC))
            at = end = start + len(BUNDLE_MAGIC) + 8
            for _ in range(count):
                offset, size, length = struct.unpack_from("<3Q", data, at)
                at += 24 + length
                end = max(end, start + offset + size)
                if re.search(rf"--{target}(:|$)", data[at - length : at].decode()):
                    paths.append(folder / f"{len(paths)}.co")
                    paths[-1].write_bytes(data[start + offset : start + offset + size])
    return paths
