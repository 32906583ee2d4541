"""What these suites install into the cache, beside the parts of the other suites."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.harness.bundles import keep_only
from tests.harness.parts import (
    CACHE,
    ROCM_6_4,
    TRIXIE,
    call,
    debian_mirror,
    folder,
    require,
)

BACKPORTED_GGML = CACHE / "ggml-backport"
BACKPORTED_LIBRARIES = BACKPORTED_GGML / "usr/lib/x86_64-linux-gnu"
BACKPORTED_BACK_ENDS = BACKPORTED_LIBRARIES / "ggml/backends0"
MODEL_TOOLS = CACHE / "model-tools"
TRITON = CACHE / "triton"

LLAMA_TARGETS = ("gfx906", "gfx908", "gfx90a", "gfx1030", "gfx1100", "gfx1102")
SAMPLE_TARGETS = ("gfx90a", "gfx1100")


def install_llama() -> None:
    """llama.cpp and ggml, in the root of ROCm 6.4. rocBLAS gets only our targets' kernels."""
    require("rocm-6.4")
    filters = ["--path-exclude=*/rocblas/*gfx*"]
    filters += [f"--path-include=*/rocblas/*{target}*" for target in LLAMA_TARGETS]
    ROCM_6_4.install("llama.cpp-tools", "libggml0-backend-hip", dpkg_options=filters)


def unpack_backported_ggml() -> None:
    """Without what it depends on: Debian 13's root has HIP, and the BLAS libraries take 3.7 GB."""
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        Path(scratch, "lists/partial").mkdir(parents=True)
        Path(scratch, "sources.list").write_text(f"deb {debian_mirror()} trixie-backports main\n")
        places = {"Etc::SourceList": "sources.list", "State::Lists": "lists", "Cache": "."}
        apt = ["env", f"--chdir={scratch}", "apt-get", "--option=Dir::Etc::SourceParts=-"]
        apt += [f"--option=Dir::{name}={scratch}/{path}" for name, path in places.items()]
        apt += [f"--option=Dir::Etc::TrustedParts={TRIXIE.path}/etc/apt/trusted.gpg.d"]
        call(*apt, "update", "--error-on=any")
        call(*apt, "download", "libggml0", "libggml0-backend-hip")
        for archive in Path(scratch).glob("*.deb"):
            call("dpkg-deb", "--extract", archive, BACKPORTED_GGML)
    keep_only(BACKPORTED_BACK_ENDS / "libggml-hip.so", SAMPLE_TARGETS)


def install_backported_ggml() -> None:
    require("hip-5")
    folder(BACKPORTED_GGML, unpack_backported_ggml)


def install_wheels(path: Path, requirements: str) -> None:
    """Installs a list from this folder into `path`, which is for PYTHONPATH."""
    listed = Path(__file__).with_name(requirements)
    options = ["--no-deps", "--no-compile", f"--target={path}", f"--requirement={listed}"]
    folder(path, partial(call, sys.executable, "-m", "pip", "install", *options))


install_model_tools = partial(install_wheels, MODEL_TOOLS, "model-requirements.txt")
install_triton = partial(install_wheels, TRITON, "requirements.txt")
