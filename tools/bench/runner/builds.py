"""Builds the benchmark's programs and code objects, and keeps each until its inputs change."""

import re
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from tests.harness import bundles
from tests.harness.builds import HIP_6, Toolchain, clang_openmp
from tests.harness.built import kept
from tests.harness.cargo import cargo, target_folder
from tests.harness.parts import HSA_HEADERS, call, require

BENCH = Path(__file__).resolve().parent.parent
CLIENT, PROGRAMS = BENCH / "client", BENCH / "programs"

CC = ["cc", "-std=gnu11", "-D_GNU_SOURCE", "-O2", "-Wall", "-Wno-unused-result", "-Werror"]
CLANG = ["clang-19", "--target=amdgcn-amd-amdhsa", "-nogpulib", "-nostdlib"]


class NoCode(Exception):
    """A library was not built for this card."""


def cached(name: str, inputs: list[Path], make: Callable[[Path], object]) -> Path:
    return kept(f"bench-{name}", [Path(__file__), *inputs], make)


def release(packages: list[str]) -> Path:
    """Builds packages of the workspace, and returns the folder that holds them."""
    cargo("build", "--release", *(f"--package={package}" for package in packages))
    return target_folder() / "release"


@cache
def meter() -> Path:
    """It is known by its SONAME, so that the preloaded one serves the programs that link it."""
    sources = map(str, CLIENT.glob("meter*.c"))
    command = [*CC, "-shared", "-fPIC", "-Wl,-soname,libmeter.so", *sources, "-o"]
    return cached("meter", sorted(CLIENT.glob("meter*")), lambda output: call(*command, output))


@cache
def launcher() -> Path:
    source = CLIENT / "launch.c"
    return cached("launch", [source], lambda output: call(*CC, source, "-o", output))


@cache
def client() -> Path:
    require("hsa-headers")
    sources = [it for it in CLIENT.glob("*.c") if not it.stem.startswith(("meter", "launch"))]
    command = [
        *CC,
        f"-isystem{HSA_HEADERS}/include",
        *map(str, [*sources, meter()]),
        "-pthread",
        "-o",
    ]
    return cached("client", sorted(CLIENT.iterdir()), lambda output: call(*command, output))


def offloading(toolchain: Toolchain, source: Path, target: str) -> Path:
    for part in toolchain.parts:
        require(part)

    def make(output: Path) -> None:
        compiler, linker = (
            [word for word in command if not word.startswith("--offload-arch=")]
            + [f"--offload-arch={target}"]
            for command in (toolchain.compile, toolchain.link)
        )
        with tempfile.TemporaryDirectory() as scratch:
            compiled = Path(scratch, "program.o")
            call(*compiler, f"-I{CLIENT}", "-c", source, "-o", compiled)
            call(*linker, compiled, meter(), *toolchain.libraries, "-o", output)

    return cached(f"{source.stem}-{toolchain.name}-{target}", [source, CLIENT / "meter.h"], make)


@cache
def hip(target: str) -> Path:
    return offloading(HIP_6, PROGRAMS / "work.hip", target)


@cache
def openmp(target: str) -> Path:
    return offloading(clang_openmp("-O2"), PROGRAMS / "offload.c", target)


@cache
def kernel(target: str) -> Path:
    require("clang")
    command = [*CLANG, f"-mcpu={target}", "-O2", str(PROGRAMS / "work.cl"), "-o"]
    return cached(f"work-{target}", [PROGRAMS / "work.cl"], lambda output: call(*command, output))


@cache
def kernels(target: str, count: int) -> Path:
    """Copies of that kernel, with their metadata. Copying its assembly is the quick way there."""
    require("clang")

    def make(output: Path) -> None:
        text = call(*CLANG, f"-mcpu={target}", "-O2", "-S", PROGRAMS / "work.cl", "-o", "-")
        text = re.sub(r"\s*;.*", "", text)
        parts = re.fullmatch(
            r"(.*?)(\t\.protected\twork\n.*?\.size\twork,[^\n]*\n)"
            r"(.*?amdhsa\.kernels:\n)(.*?)(amdhsa\.target.*)",
            text,
            re.DOTALL,
        )
        assert parts, "clang's assembly has changed its form"
        head, code, middle, metadata, tail = parts.groups()
        copies = [
            "".join(re.sub(r"\bwork\b|\.L\w+", rf"\g<0>_{index}", part) for index in range(count))
            for part in (code, metadata)
        ]
        with tempfile.NamedTemporaryFile("w", suffix=".s") as source:
            print(head, copies[0], middle, copies[1], tail, sep="", file=source, flush=True)
            call(*CLANG, f"-mcpu={target}", source.name, "-o", output)

    return cached(f"work-{count}-{target}", [PROGRAMS / "work.cl"], make)


@cache
def rocsparse(target: str) -> Path:
    """The library's largest code object."""

    def make(output: Path) -> None:
        require("rocsparse")
        with tempfile.TemporaryDirectory() as scratch:
            objects = bundles.extract(bundles.ROCSPARSE, target, Path(scratch))
            if not objects:
                raise NoCode(f"rocSPARSE has no code for {target}")
            shutil.copy(max(objects, key=lambda path: path.stat().st_size), output)

    return cached(f"rocsparse-{target}", [], make)
