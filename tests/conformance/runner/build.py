"""Compiles the suite and its kernels, and keeps each result until its inputs change."""

import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path

from tests.harness.builds import HOST_CC
from tests.harness.built import kept
from tests.harness.parts import HSA_HEADERS, LLVM_21, call, require

from .machines import SIBLINGS, Machine

SUITE = Path(__file__).resolve().parent.parent

KERNEL_FLAGS = ["--target=amdgcn-amd-amdhsa", "-nogpulib", "-nostdlib", "-O2", "-Wall", "-Werror"]

# Each code object's source, and the flags that set it apart.
CODE_OBJECTS = {
    **{path.stem: (path.name, []) for path in (SUITE / "kernels").glob("*.c")},
    "basic-v4": ("basic.c", ["-mcode-object-version=4"]),
    "scratch-wave64": ("scratch.c", ["-mwavefrontsize64"]),
    "consumer": ("consumer.c", ["-Wl,-z,undefs"]),
    # For a GPU that no runtime supports any more.
    "foreign": ("basic.c", ["-mcpu=gfx802"]),
}


def cached(name: str, inputs: Iterable[Path], make: Callable[[Path], object]) -> Path:
    return kept(f"conformance-{name}", [Path(__file__), *inputs], make, HOST_CC)


def program(library: Path) -> Path:
    """Links lazily, so that a function is bound, and logged as bound, only when it is called."""
    require("hsa-headers")
    headers = list((SUITE / "support").glob("*.h"))
    includes = [f"-I{SUITE}/support", f"-isystem{HSA_HEADERS}/include"]

    def compile_one(source: Path) -> Path:
        command = [*HOST_CC, *includes, "-c", str(source), "-o"]
        return cached(source.stem, [source, *headers], lambda output: call(*command, output))

    with ThreadPoolExecutor() as pool:
        objects = list(pool.map(compile_one, sorted(SUITE.glob("[cs]*/*.c"))))
    flags = ["-pthread", "-Wl,-z,lazy,--allow-shlib-undefined", "-o"]
    return cached("program", objects, lambda output: call("cc", *objects, library, *flags, output))


@cache
def kernels(machine: Machine) -> Path:
    """A folder with NAME-TARGET.hsaco, for every code object and each of the machine's targets."""
    if machine.emulated:
        require("clang")
    targets = set(machine.targets.split(","))
    if "gfx950" in targets:
        require("llvm-21")
    targets |= {SIBLINGS[it] for it in targets if it in SIBLINGS and machine.emulated}
    sources = list((SUITE / "kernels").iterdir())

    def compile_one(name: str, target: str) -> Path:
        source, flags = CODE_OBJECTS[name]
        if target == "gfx803" and source == "scratch.c":
            # Later versions take the scratch aperture from hidden arguments, which are left zero.
            flags = [*flags, "-mcode-object-version=4"]
        compiler = "clang-19"
        if target == "gfx950":
            compiler = f"{LLVM_21}/bin/clang-21"
        command = [
            compiler,
            *KERNEL_FLAGS,
            f"-mcpu={target}",
            *flags,
            f"{SUITE}/kernels/{source}",
        ]
        return cached(f"{name}-{target}", sources, lambda output: call(*command, "-o", output))

    def gather(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for name, target in product(CODE_OBJECTS, targets):
            shutil.copy(compile_one(name, target), folder / f"{name}-{target}.hsaco")

    return cached(f"kernels-{'-'.join(sorted(targets))}", sources, gather)
