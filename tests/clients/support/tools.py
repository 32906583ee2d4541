"""Builds tools that are written against AMD's hsa_api_trace.h, and a client for them."""

import re
from functools import cache
from pathlib import Path

from tests.harness.builds import CLIENTS, Toolchain, build
from tests.harness.launch import AMD
from tests.harness.parts import ROCM, require

SOURCES = CLIENTS / "tools"
TWO_STREAMS = CLIENTS / "trace/two_streams.hip"
TABLES = {
    "CORE": "CoreApiTable",
    "AMD_EXT": "AmdExtTable",
    "FINALIZER_EXT": "FinalizerExtTable",
    "IMAGE_EXT": "ImageExtTable",
    "PC_SAMPLING_EXT": "PcSamplingExtTable",
}
HEADERS = f"-isystem{ROCM}/include"
STEPS = 150

CLIENT = Toolchain(
    "tools",
    ["rocm"],
    ["cc", "-O1", "-Wno-deprecated-declarations", HEADERS],
    ["cc", "-Wl,--allow-shlib-undefined"],
    [str(AMD.path)],
)


@cache
def functions() -> dict[str, list[str]]:
    """The functions of each table, as the header lists them."""
    require("rocm")
    header = (ROCM / "include/hsa/hsa_api_trace.h").read_text()
    bodies = dict(re.findall(r"^struct (\w+) \{(.*?)^\};", header, re.DOTALL | re.MULTILINE))
    return {macro: re.findall(r"(\w+)_fn;", bodies[table]) for macro, table in TABLES.items()}


def tool(name: str) -> Path:
    lists = [f"-D{m}(X)={' '.join(f'X({f})' for f in names)}" for m, names in functions().items()]
    compiler = ["clang++-19", "-std=c++17", "-fPIC", "-DAMD_INTERNAL_BUILD", HEADERS, *lists]
    # ROCr closes a tool while its wrapper of hsa_shut_down still runs.
    linker = ["clang++-19", "-shared", "-Wl,-z,nodelete"]
    return build(Toolchain("tools", ["clang", "rocm"], compiler, linker), SOURCES / f"{name}.cpp")


def client(target: str) -> list[Path]:
    clang = ["clang-19", "--target=amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", "-O2"]
    kernel = build(Toolchain("tools", ["clang"], clang, clang), SOURCES / "kernel.c")
    return [build(CLIENT, SOURCES / "client.c"), kernel]
