"""Runs a Debian 13 program with loopback as its only network: `apart.py ROOT PROGRAM...`.

UCX and Open MPI find their plugins and helpers by fixed paths, so ROOT's /usr and /etc take the
place of the host's. `command` gives it the namespaces for that.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

SET_FLAGS, UP = 0x8914, 1

AS_ROOT = ["--map-root-user"] if os.geteuid() else []
# With its own process ids, nothing that it starts outlives it.
NAMESPACES = ["unshare", *AS_ROOT, "--net", "--mount-proc", "--pid", "--kill-child"]


def command(root: Path, *words: str | Path) -> list[str | Path]:
    return [*NAMESPACES, sys.executable, "-I", __file__, root, *words]


def main(root: str, *words: str) -> None:
    if os.getpid() != 1 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("apart.py needs namespaces of its own, with no network device but loopback")
    with socket.socket() as probe:
        fcntl.ioctl(probe, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    # UCX takes its list of devices from there.
    subprocess.run(["mount", "-t", "sysfs", "sysfs", "/sys"], check=True)
    for folder in ("etc", "usr"):
        subprocess.run(["mount", "--bind", f"{root}/{folder}", f"/{folder}"], check=True)
    os.execvp(words[0], words)


if __name__ == "__main__":
    main(*sys.argv[1:])
