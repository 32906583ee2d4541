"""Compiles client programs, and keeps each result until its sources or commands change."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .built import kept
from .parts import (
    CACHE,
    DEVICE_LIBS,
    HIP_HEADERS,
    ROCM,
    ROCM_6_4,
    ROCM_7_2,
    ROOT,
    TRIXIE,
    DebianRoot,
    call,
    require,
)

CLIENTS = ROOT / "tests/clients"
TARGETS = ("gfx906", "gfx1030", "gfx1100")

HOST_CC = ["cc", "-std=gnu11", "-D_GNU_SOURCE", "-g", "-Wall", "-Wno-enum-conversion", "-Werror"]
EVERY_TARGET = [f"--offload-arch={target}" for target in TARGETS]
DEVICE_LIBRARIES = f"--rocm-device-lib-path={DEVICE_LIBS}/lib/amdgcn/bitcode"


@dataclass(frozen=True)
class Toolchain:
    """Compiles each source with `compile`, then links the objects with `link` and `libraries`."""

    name: str
    parts: Sequence[str]
    compile: Sequence[str]
    link: Sequence[str]
    libraries: Sequence[str] = ()
    root: DebianRoot | None = None
    targets: Sequence[str] = TARGETS

    def retarget(self, *targets: str) -> "Toolchain":
        """The same toolchain for other GPUs."""

        def flags(command: Sequence[str]) -> list[str]:
            others = [word for word in command if word not in EVERY_TARGET]
            offloads = len(others) < len(command)
            return others + [f"--offload-arch={target}" for target in targets if offloads]

        return replace(self, compile=flags(self.compile), link=flags(self.link), targets=targets)


HIP_6 = Toolchain(
    "hip",
    ["clang", "rocm", "device-libs", "hip-headers"],
    ["clang++-19", "-xhip", "-O2", *EVERY_TARGET, DEVICE_LIBRARIES, f"--rocm-path={HIP_HEADERS}"]
    + [f"--hip-path={HIP_HEADERS}", f"-isystem{HIP_HEADERS}/include"],
    ["clang++-19", f"-Wl,--allow-shlib-undefined,-rpath,{ROCM}/lib"],
    [f"{ROCM}/lib/libamdhip64.so"],
)

HIP_5 = Toolchain(
    "hip-5",
    ["hip-5"],
    ["hipcc", "-std=c++17", "-O2", *EVERY_TARGET],
    ["hipcc", *EVERY_TARGET],
    root=TRIXIE,
)

OPENCL = Toolchain("opencl", ["opencl"], ["gcc", "-O2"], ["gcc"], ["-lOpenCL"], root=TRIXIE)

HIP_6_4 = replace(HIP_5, name="hip-6.4", parts=["rocm-6.4"], root=ROCM_6_4)
HIP_7_2 = replace(HIP_5, name="hip-7.2", parts=["rocm-7.2"], root=ROCM_7_2)
OPENCL_6_4 = replace(OPENCL, name="opencl-6.4", parts=["rocm-6.4"], root=ROCM_6_4)
OPENCL_7_2 = replace(OPENCL, name="opencl-7.2", parts=["rocm-7.2"], root=ROCM_7_2)

# Debian's LLVM 22 has no device library for OpenMP, so it builds only bare kernels.
CLANG_22 = ["clang-22", "-O2", "-fopenmp", "-fopenmp-extensions", "--no-offloadlib", *EVERY_TARGET]
OPENMP_22 = Toolchain(
    "openmp-22",
    ["openmp-22"],
    CLANG_22,
    [*CLANG_22, "-Wl,-rpath,/usr/lib/llvm-22/lib"],
    ["-lomptarget"],
    ROCM_7_2,
)


def clang_openmp(level: str) -> Toolchain:
    clang = ["clang-19", "-fopenmp", *EVERY_TARGET, DEVICE_LIBRARIES]
    # clang 19 crashes when it links device code below -O2.
    link = [*clang, "-O2", "-Wl,-rpath,/usr/lib/llvm-19/lib"]
    return Toolchain("openmp", ["clang", "device-libs"], [*clang, level], link, ["-lm"])


def gcc_openmp(version: int, level: str, target: str) -> Toolchain:
    name = f"gcc-{version}"
    gcc = [name, level, "-fopenmp", "-foffload=amdgcn-amdhsa", "-fcf-protection=none"]
    gcc += ["-fno-stack-protector", f"-foffload-options=amdgcn-amdhsa=-march={target}"]
    return Toolchain(
        name, [name], gcc, gcc, ["-lm"], root=TRIXIE if version > 12 else None, targets=[target]
    )


def sources(program: Path) -> list[Path]:
    """A program is one file, or a folder of C files."""
    return sorted(program.glob("*.c")) if program.is_dir() else [program]


def build(toolchain: Toolchain, program: Path) -> Path:
    """Returns the executable of a program."""
    for part in toolchain.parts:
        require(part)
    headers = [CLIENTS / "check.h", *sorted(program.parent.rglob("*.h"))]
    inputs = {path.relative_to(ROOT): path.read_bytes() for path in sources(program) + headers}

    def make(executable: Path) -> None:
        # With a copy of the sources, the result is the same for every checkout.
        (CACHE / "tmp").mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE / "tmp") as scratch:
            for name, contents in inputs.items():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).write_bytes(contents)
            there = [
                *(toolchain.root.mounted if toolchain.root else []),
                "env",
                f"--chdir={scratch}",
            ]
            objects = {path.relative_to(ROOT): f"{path.stem}.o" for path in sources(program)}
            for source, output in objects.items():
                call(*there, *toolchain.compile, "-c", source, "-o", output)
            if toolchain.link:
                output = "program"
                call(*there, *toolchain.link, *objects.values(), *toolchain.libraries, "-o", output)
            shutil.move(Path(scratch, output), executable)

    return kept(f"{toolchain.name}-{program.stem}", [], make, (toolchain, inputs))


def build_code_object(toolchain: Toolchain, source: Path) -> Path:
    """Returns the bundle of a HIP file's kernels, as `hipcc --genco` makes it."""
    device_only = [*toolchain.compile, "--cuda-device-only"]
    return build(replace(toolchain, compile=device_only, link=()), source)
