"""Our programs on the maths libraries of ROCm 7.2. Each function builds one, and returns it."""

from pathlib import Path

from tests.harness.builds import Toolchain, build
from tests.harness.parts import ROCM_7_2

PROGRAMS = Path(__file__).with_name("programs")


def linked_to(part: str, library: str, source: str) -> Path:
    """The programs have no kernels of their own, so one build serves every chip."""
    compiler = ["g++", "-std=c++23", "-O2", "-D__HIP_PLATFORM_AMD__"]
    libraries = [f"-l{library}", "-lamdhip64"]
    toolchain = Toolchain(part, [part], compiler, ["g++"], libraries, root=ROCM_7_2)
    return build(toolchain, PROGRAMS / source)


def rocblas_gemm() -> Path:
    return linked_to("rocblas", "rocblas", "rocblas_gemm.cpp")


def hipblaslt_gemm() -> Path:
    return linked_to("hipblaslt", "hipblaslt", "hipblaslt_gemm.cpp")


def miopen_convolution() -> Path:
    return linked_to("miopen", "MIOpen", "miopen_convolution.cpp")
