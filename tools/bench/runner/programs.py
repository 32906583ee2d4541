"""The commands of whole programs, which find their runtime by themselves."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tests.harness.parts import ROCM_6_4, DebianRoot
from tests.ml.libraries import rocblas_gemm
from tests.ml.llama import TINY

from . import builds
from .references import NEWEST, Reference


@dataclass(frozen=True)
class Command:
    """It runs in `root`, if it needs another than the reference's."""

    words: Sequence[str | Path]
    preloads: Sequence[Path] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    root: DebianRoot | None = None
    # It asks for `libhsa-runtime64.so`, which no preload answers to.
    opens_runtime_by_name: bool = False

    def preloading(self, library: Path) -> "Command":
        return replace(self, preloads=[*self.preloads, library])


# Given the reference and the GPU's target, it builds or installs what it needs.
Program = Callable[[Reference, str], Command]


def hip(*arguments: str) -> Program:
    return lambda reference, target: Command(
        [builds.offloading(reference.hip, "work.hip", target), *arguments]
    )


def openmp(reference: Reference, target: str) -> Command:
    program = builds.offloading(reference.openmp, "offload.c", target)
    return Command(
        [program], variables={"OMP_TARGET_OFFLOAD": "MANDATORY"}, opens_runtime_by_name=True
    )


def require_newest(reference: Reference) -> None:
    if reference != NEWEST:
        raise builds.Unavailable(f"It needs the system of ROCr {NEWEST.name}")


def rocblas(reference: Reference, target: str) -> Command:
    require_newest(reference)
    return Command([rocblas_gemm(), "f32:NN:8x8x8"], [builds.stopwatch("rocblas")])


def llama(**variables: str) -> Program:
    """Debian has it only for ROCm 6.4, whose system can also run ROCr 7.2.4."""

    def command(reference: Reference, target: str) -> Command:
        require_newest(reference)
        # A fast software GPU computes nothing, so any token may come.
        words = [*replace(TINY, tokens=200).completion(on_gpu=True), "--ignore-eos"]
        return Command(words, [builds.stopwatch("llama")], variables, ROCM_6_4)

    return command
