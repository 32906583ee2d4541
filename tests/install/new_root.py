"""A new Debian system that holds only this machine's Rust toolchain and a C linker."""

import os
import shutil
import ssl
from dataclasses import dataclass
from pathlib import Path

from tests.harness.parts import SetupError, call, host_packages

ABSENT = ["python3", "make", "git", "c++", "clang", "pkg-config"]

# The mounts end with their namespace, so the folder is safe to delete afterwards.
ENTER = """
set -e
root=$1 toolchain=$2 shared=$3
shift 3
mkdir -p "$root$toolchain" "$root$shared"
mount --bind -o ro "$toolchain" "$root$toolchain"
mount --bind "$shared" "$root$shared"
for folder in /dev /proc /sys; do mount --rbind $folder "$root$folder"; done
exec /usr/sbin/chroot "$root" "$@"
"""


@dataclass(frozen=True)
class NewRoot:
    """`toolchain` and `shared` keep their paths inside, so a build serves on both sides."""

    path: Path
    toolchain: Path
    shared: Path

    def prefix(self) -> list[str | Path]:
        """What runs a command inside."""
        folders = [self.path, self.toolchain, self.shared]
        return ["unshare", "--mount", "sh", "-c", ENTER, "enter", *folders]

    def variables(self) -> dict[str, str]:
        """The whole environment inside. It keeps the way to the registry, and nothing else."""
        kept = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(("CARGO_HTTP_", "CARGO_REGISTR")) or name.lower().endswith("_proxy")
        }
        kept["CARGO_HTTP_CAINFO"] = str(self.shared / "certificates")
        return kept | {"HOME": "/root", "PATH": f"{self.toolchain}/bin:/usr/bin:/bin"}

    def create(self) -> None:
        if not (self.path / "usr/bin/cc").is_symlink():
            host_packages("debootstrap")
            fields = ["--format=$(CODENAME) $(REPO_URI)", "Origin: Debian", "Label: Debian"]
            suite, mirror = min(call("apt-get", "indextargets", *fields).splitlines()).split()
            options = ["--variant=minbase", "--include=gcc,libc6-dev"]
            call("/usr/sbin/debootstrap", *options, suite, self.path, mirror)
        shutil.copy(ssl.get_default_verify_paths().cafile, self.shared / "certificates")
        if found := [name for name in ABSENT if os.path.lexists(self.path / "usr/bin" / name)]:
            raise SetupError(f"the new root has {found}")
