"""Two hosts, joined by a cable and by nothing else: `two_hosts.py ROOT FOLDER COMMAND`.

Each is a network namespace with a name, an identity and shared memory of its own, and with ROOT's
/usr and /etc. The shell command runs on the first, and `on HOST COMMAND` stands for ssh there. The
bytes that each host has received are then written to FOLDER/HOST/received.

All of it is made inside `apart.NAMESPACES`, so there is no route to
anywhere else, and nothing outlives this process.
"""

import os
import shlex
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

# These addresses are reserved for examples.
ADDRESSES = {"first": "192.0.2.1", "second": "192.0.2.2"}
DEVICE = "eth0"

BECOME_HOST = """
mount --bind "$1/etc" /etc
for file in hosts nsswitch.conf; do mount --bind "$2/$file" "/etc/$file"; done
mount --bind "$2/boot_id" /proc/sys/kernel/random/boot_id
mount -t tmpfs tmpfs /dev/shm
hostname "$3"
mount --bind "$1/usr" /usr
echo ready
exec sleep infinity
"""


def run(line: str) -> None:
    subprocess.run(line.split(), check=True)


def connect() -> None:
    first, second = ADDRESSES
    run("mount -t tmpfs tmpfs /run")
    for name in ADDRESSES:
        run(f"ip netns add {name}")
    run(f"ip link add {DEVICE} netns {first} type veth peer name {DEVICE} netns {second}")
    for name, address in ADDRESSES.items():
        # Without an IPv6 address, a device sends nothing of its own accord.
        run(f"ip -n {name} link set {DEVICE} addrgenmode none")
        run(f"ip -n {name} address add {address}/30 dev {DEVICE}")
        run(f"ip -n {name} link set {DEVICE} up")
        run(f"ip -n {name} link set lo up")
    for name in ADDRESSES:
        wait_for_link(name)


def wait_for_link(name: str) -> None:
    """The kernel reports a link as running up to a second late, and UCX ignores it until then."""
    for _ in range(100):
        if b"state UP" in subprocess.check_output(["ip", "-n", name, "link", "show", DEVICE]):
            return
        time.sleep(0.1)
    sys.exit(f"the link of the host {name} did not come up")


def boot(name: str, root: str, home: Path) -> int:
    """Returns the id of a process that holds the host's namespaces."""
    home.mkdir()
    (home / "boot_id").write_text(f"{uuid.uuid4()}\n")
    (home / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    names = {"localhost": "127.0.0.1", **ADDRESSES}
    (home / "hosts").write_text("".join(f"{address} {it}\n" for it, address in names.items()))
    apart = ["ip", "netns", "exec", name, "unshare", "--uts", "--ipc"]
    holder = subprocess.Popen(
        [*apart, "sh", "-ec", BECOME_HOST, "sh", root, str(home), name], stdout=subprocess.PIPE
    )
    if not holder.stdout or holder.stdout.readline() != b"ready\n":
        sys.exit(f"the host {name} did not start")
    return holder.pid


def write_login(script: Path, holders: dict[str, int]) -> None:
    """As with ssh, the command gets none of the caller's environment but what FOLDER/profile sets."""
    choices = "".join(f"{name}) holder={pid};; " for name, pid in holders.items())
    folder = shlex.quote(str(script.parent))
    script.write_text(f"""#!/bin/sh -e
case $1 in {choices}*) exit 255;; esac
home={folder}/$1
shift
exec nsenter --target $holder --net --uts --ipc --mount --wd={folder} \\
    env -i HOME="$home" TMPDIR="$home" PATH={folder}:/usr/bin sh -c ". ./profile; $*"
""")
    script.chmod(0o755)


def received_bytes(holder: int) -> str:
    lines = Path(f"/proc/{holder}/net/dev").read_text().replace(":", " ").splitlines()
    return next(words[1] for words in map(str.split, lines) if words[0] == DEVICE)


def main(root: str, name: str, command: str) -> int:
    if os.getpid() != 1 or [device for _, device in socket.if_nameindex()] != ["lo"]:
        sys.exit("two_hosts.py needs namespaces of its own, with no network device but loopback")
    os.environ["PATH"] += ":/usr/sbin"
    folder = Path(name)
    connect()
    holders = {host: boot(host, root, folder / host) for host in ADDRESSES}
    write_login(folder / "on", holders)
    status = subprocess.run([folder / "on", next(iter(ADDRESSES)), command], check=False).returncode
    for host, holder in holders.items():
        (folder / host / "received").write_text(received_bytes(holder))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
