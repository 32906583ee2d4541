"""Compiles the suite and its kernels, and keeps each result until its inputs change."""

import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.built import kept
from harness.parts import HSA_HEADERS, call, require

SUITE = Path(__file__).resolve().parent.parent

HOST_FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-g", "-Wall", "-Wno-enum-conversion", "-Werror"]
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
    return kept(f"conformance-{name}", [Path(__file__), *inputs], make)


def program(library: Path) -> Path:
    """Links lazily, so that a function is bound, and logged as bound, only when it is called."""
    require("hsa-headers")
    headers = list((SUITE / "support").glob("*.h"))
    includes = [f"-I{SUITE}/support", f"-isystem{HSA_HEADERS}/include"]

    def compile_one(source: Path) -> Path:
        command = ["cc", *HOST_FLAGS, *includes, "-c", str(source), "-o"]
        return cached(source.stem, [source, *headers], lambda output: call(*command, output))

    with ThreadPoolExecutor() as pool:
        objects = list(pool.map(compile_one, sorted(SUITE.glob("[cs]*/*.c"))))
    flags = ["-pthread", "-Wl,-z,lazy,--allow-shlib-undefined", "-o"]
    return cached("program", objects, lambda output: call("cc", *objects, library, *flags, output))


def kernels(targets: Iterable[str], folder: Path) -> None:
    """Puts NAME-TARGET.hsaco into the folder, for every code object and target."""
    sources = list((SUITE / "kernels").iterdir())

    def compile_one(name: str, target: str) -> None:
        source, flags = CODE_OBJECTS[name]
        if target == "gfx803" and source == "scratch.c":
            # Later versions take the scratch aperture from hidden arguments, which are left zero.
            flags = [*flags, "-mcode-object-version=4"]
        command = [
            "clang-19",
            *KERNEL_FLAGS,
            f"-mcpu={target}",
            *flags,
            f"{SUITE}/kernels/{source}",
        ]
        built = cached(f"{name}-{target}", sources, lambda output: call(*command, "-o", output))
        shutil.copy(built, folder / f"{name}-{target}.hsaco")

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(compile_one, name, t) for name in CODE_OBJECTS for t in set(targets)]
    for job in jobs:
        job.result()
