"""The releases of ROCm whose clients run on our runtime, and whose runtime ours is compared with."""

from dataclasses import dataclass

from .builds import HIP_6, HIP_6_4, HIP_7_2, OPENCL, OPENCL_6_4, OPENCL_7_2, Toolchain
from .launch import AMD, AMD_6_4, AMD_7_2, Runtime
from .parts import ROCM_6_4, ROCM_7_2, DebianRoot


@dataclass(frozen=True)
class Release:
    name: str
    runtime: Runtime
    hip: Toolchain
    opencl: Toolchain
    # Where its programs run, if not on this system.
    root: DebianRoot | None = None


# conda-forge has no OpenCL to go with its HIP, so that is Debian 13's, of ROCm 5.7.
USUAL = Release("6.3", AMD, HIP_6, OPENCL)

RELEASES = {
    release.name: release
    for release in (
        USUAL,
        Release("6.4", AMD_6_4, HIP_6_4, OPENCL_6_4, ROCM_6_4),
        Release("7.2", AMD_7_2, HIP_7_2, OPENCL_7_2, ROCM_7_2),
    )
}
