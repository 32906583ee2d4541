"""The releases of ROCm to compare with. Both runtimes run in the same system, with the same clients."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

from tests.harness.builds import HIP_6, HIP_7_2, OPENMP_22, Toolchain, clang_openmp
from tests.harness.launch import AMD, AMD_7_2, Runtime
from tests.harness.parts import ROCM_7_2, DebianRoot, SetupError


@dataclass(frozen=True)
class Reference:
    """Programs run in `root`, if it has one, and otherwise in this machine's system."""

    name: str
    runtime: Runtime
    root: DebianRoot | None
    hip: Toolchain
    openmp: Toolchain

    @property
    def library(self) -> Path:
        return Path(str(self.runtime.path)).resolve(strict=True)


_OPENMP_19 = clang_openmp("-O2")
_BARE_OPENMP_19 = replace(_OPENMP_19, compile=[*_OPENMP_19.compile, "-fopenmp-extensions"])

NEWEST = Reference("7.2.4", AMD_7_2, ROCM_7_2, HIP_7_2, OPENMP_22)
OLDER = Reference("6.3.3", AMD, None, HIP_6, _BARE_OPENMP_19)


def install(choice: str | None) -> Reference:
    """`choice` is a release's name or a library's path. The default is the newest to be had."""
    if choice is None:
        try:
            return install(NEWEST.name)
        except SetupError as error:
            print(f"{error}\nComparing with ROCr {OLDER.name} instead.", file=sys.stderr)
            return install(OLDER.name)
    given = replace(OLDER, name=f"at {choice}", runtime=Runtime(choice, Path(choice)))
    reference = {it.name: it for it in (NEWEST, OLDER)}.get(choice, given)
    reference.runtime.install()
    return reference
