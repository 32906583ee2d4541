"""Builds the benchmark's programs and code objects, and keeps each until its inputs change."""

import re
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from tests.harness import bundles
from tests.harness.builds import Toolchain
from tests.harness.built import kept
from tests.harness.cargo import cargo, target_folder
from tests.harness.parts import HSA_HEADERS, ROOT, call, require

BENCH = Path(__file__).resolve().parent.parent
CLIENT, METER, PROGRAMS = BENCH / "client", BENCH / "meter", BENCH / "programs"

CC = ["cc", "-std=gnu11", "-D_GNU_SOURCE", "-O2", "-Wall", "-Wno-unused-result", "-Werror"]
CLANG = ["clang-19", "--target=amdgcn-amd-amdhsa", "-nogpulib", "-nostdlib"]


class Unavailable(Exception):
    """A row's program or library does not exist for this card or this reference."""


def cached(name: str, inputs: list[Path], make: Callable[[Path], object]) -> Path:
    return kept(f"bench-{name}", [Path(__file__), *inputs], make)


def compiled(name: str, sources: list[Path], *flags: str | Path) -> Path:
    """A host program or library. The headers beside its sources count as inputs."""
    headers = [*METER.glob("*.h"), *sources[0].parent.glob("*.h")]
    command = [*CC, f"-I{METER}", *sources, *flags, "-o"]
    return cached(name, sources + headers, lambda output: call(*command, output))


def release(packages: list[str]) -> Path:
    """Builds packages of the workspace, and returns the folder that holds them."""
    cargo("build", "--release", *(f"--package={package}" for package in packages))
    return target_folder() / "release"


@cache
def meter() -> Path:
    """It is known by its SONAME, so that the preloaded one serves the programs that link it."""
    sources = [METER / name for name in ("meter.c", "counts.c", "topology.c")]
    return compiled("meter", sources, "-shared", "-fPIC", "-Wl,-soname,libmeter.so")


@cache
def call_timer() -> Path:
    """Waits are left out, with the loads that clients poll with: that time is the GPU's."""
    listed = ROOT / "runtime/capi/symbols.txt"
    names = re.findall(r"^hsa_\w+", listed.read_text(), re.MULTILINE)
    timed = [name for name in names if not re.search(r"_wait|(signal|queue)_load_", name)]

    def make(output: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "timed.h").write_text("".join(f"TIMED({name})\n" for name in timed))
            call(*CC, f"-I{scratch}", "-shared", "-fPIC", METER / "calls.c", "-o", output)

    return cached("calls", [listed, METER / "calls.c", METER / "meter.h"], make)


@cache
def stopwatch(name: str) -> Path:
    """A library to preload, which starts and stops the meter in a program that is not ours."""
    return compiled(name, [PROGRAMS / f"{name}.c"], "-shared", "-fPIC")


@cache
def launcher() -> Path:
    return compiled("launch", [METER / "launch.c"])


@cache
def client() -> Path:
    require("hsa-headers")
    flags = [f"-isystem{HSA_HEADERS}/include", "-pthread"]
    return compiled("client", sorted(CLIENT.glob("*.c")), meter(), *flags)


def offloading(toolchain: Toolchain, name: str, target: str) -> Path:
    for part in toolchain.parts:
        require(part)
    source, tools = PROGRAMS / name, toolchain.retarget(target)
    there = tools.root.mounted if tools.root else []

    def make(output: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            unlinked = Path(scratch, "program.o")
            call(*there, *tools.compile, f"-I{METER}", "-c", source, "-o", unlinked)
            # The meter's file has no suffix by which a compiler would know it.
            call(*there, *tools.link, unlinked, f"-Wl,{meter()}", *tools.libraries, "-o", output)

    return kept(f"bench-{source.stem}-{target}", [source, METER / "meter.h"], make, tools)


@cache
def kernel(target: str, name: str = "work") -> Path:
    require("clang")
    source = PROGRAMS / f"{name}.cl"
    command = [*CLANG, f"-mcpu={target}", "-O2", str(source), "-o"]
    return cached(f"{name}-{target}", [source], lambda output: call(*command, output))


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
                raise Unavailable(f"rocSPARSE has no code for {target}")
            shutil.copy(max(objects, key=lambda path: path.stat().st_size), output)

    return cached(f"rocsparse-{target}", [], make)
