"""What these suites install into the cache, beside the parts of the other suites."""

import sys
from functools import partial
from pathlib import Path

from tests.harness.parts import (
    AS_ROOT,
    CACHE,
    DebianRoot,
    call,
    debian_mirror,
    folder,
    host_packages,
)

GGML = DebianRoot(CACHE / "ggml", ("trixie", "trixie-backports"))
TRITON = CACHE / "triton"


def install_ggml() -> None:
    """Nothing in it needs setting up, so it is only unpacked. With rocBLAS it takes 5.4 GB."""
    wanted = "--include=libggml0/trixie-backports,libggml0-backend-hip/trixie-backports"
    sources = [f"deb {debian_mirror()} {suite} main" for suite in GGML.suites]
    host_packages("mmdebstrap", "debian-archive-keyring")
    unpack = ["mmdebstrap", "--variant=extract", wanted, GGML.suites[0], str(GGML.path), *sources]
    folder(GGML.path, partial(call, *AS_ROOT, *unpack), AS_ROOT)


def install_triton() -> None:
    requirements = Path(__file__).with_name("requirements.txt")
    options = ["--no-deps", "--no-compile", f"--target={TRITON}", f"--requirement={requirements}"]
    folder(TRITON, partial(call, sys.executable, "-m", "pip", "install", *options))
