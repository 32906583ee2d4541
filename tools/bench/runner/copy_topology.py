"""Copies the driver's topology into the given folder. It runs on the software GPU."""

import sys
from pathlib import Path


def copy(source: Path, target: Path) -> None:
    if source.is_dir():
        target.mkdir()
        for child in source.iterdir():
            copy(child, target / child.name)
    else:
        target.write_bytes(source.read_bytes())


if __name__ == "__main__":
    copy(Path("/sys/class/kfd/kfd/topology"), Path(sys.argv[1]))
