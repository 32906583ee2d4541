"""A home folder outside the checkout, in which to build crates as a user does."""

import hashlib
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .cargo import target_folder
from .parts import AS_ROOT, DEBIAN_13, ROOT, DebianRoot, call, locked, require


@contextmanager
def new_home() -> Iterator[Path]:
    """It has the checkout as `hsa`, and lies where Debian 13's compilers see it.

    Its name lasts, so that cargo builds the project's crates once for all who use it.
    """
    require("hip-5")
    folder = DEBIAN_13 / "tmp" / f"reader-{hashlib.sha256(bytes(ROOT)).hexdigest()[:8]}"
    with locked(folder.name):
        call(*AS_ROOT, "rm", "-rf", folder)
        (folder / "bin").mkdir(parents=True)
        (folder / "hsa").symlink_to(ROOT)
        try:
            yield folder
        finally:
            shutil.rmtree(folder)


def environment(home: Path) -> dict[str, str]:
    rust = {"CARGO_HOME": f"{Path.home()}/.cargo", "RUSTUP_HOME": f"{Path.home()}/.rustup"}
    others = ("XDG_", "HIP_", "ROCM_", "HSA_BUILD_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(others)}
    own = {"HOME": str(home), "PATH": f"{home}/bin:{os.environ['PATH']}"}
    return rust | inherited | own | {"BUILDS": str(target_folder() / "getting-started")}


def install_script(home: Path, name: str, script: str) -> Path:
    """Puts a command in the user's PATH."""
    path = home / "bin" / name
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def install_from(root: DebianRoot, home: Path, name: str) -> Path:
    """Puts a command of another Debian system in the user's PATH."""
    return install_script(home, name, f'exec {shlex.join(root.mounted)} /usr/bin/{name} "$@"')
