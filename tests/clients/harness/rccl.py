"""RCCL on two emulated GPUs: an all-reduce of our own, and the tests that Debian packages."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .builds import Toolchain, build
from .jobs import Job, Selection, single
from .launch import Launcher, Runtime, from_debian_13
from .multi_gpu import FOLDER, Case
from .parts import DEBIAN_13, require
from .rocrand import list_cases

TESTS = DEBIAN_13 / "usr/libexec/rocm/librccl1-tests/UnitTests"
GPUS = "gfx1030,gfx1030"

TOOLCHAIN = Toolchain(
    "rccl",
    ["rccl"],
    ["g++", "-O2", "-D__HIP_PLATFORM_AMD__"],
    ["g++"],
    ["-lrccl", "-lamdhip64"],
    debian_13=True,
)

VARIABLES = {
    # Nothing may leave this machine.
    "NCCL_SOCKET_IFNAME": "=lo",
    "NCCL_IB_DISABLE": "1",
    "NCCL_NET": "Socket",
    "NCCL_DEBUG": "INFO",
    "HSA_ENABLE_IPC_MODE_LEGACY": "0",
}

# RCCL finds no PCI tree here, so it must be told that peers are near enough.
DIRECT = {"NCCL_P2P_LEVEL": "SYS"}
OVER_PCIE = {**DIRECT, "HSA_FORCE_FINE_GRAIN_PCIE": "1"}

# A case expects RCCL to use its peer's VRAM, or else host memory.
ALL_REDUCES = [
    Case("host-memory", "all_reduce.cpp", GPUS, expected=False),
    Case("pcie", "all_reduce.cpp", GPUS, variables=OVER_PCIE),
    Case("xgmi", "all_reduce.cpp", "gfx90a,gfx90a", "xgmi", variables=DIRECT),
]

# The tests' sizes are fixed. These leave each of them at least one type and one operation.
FEWER_CASES = {"UT_DATATYPES": "ncclUint8,ncclInt8,ncclFloat32", "UT_REDOPS": "sum,max"}


def command(program: Path, *arguments: str) -> list[str | Path]:
    """RCCL opens the runtime by its unversioned name, which `hsa run` puts on the library path."""
    loader, _, libraries, _ = from_debian_13(program)
    script = 'libraries=$1; shift; exec "$0" --library-path "$LD_LIBRARY_PATH:$libraries" "$@"'
    return ["sh", "-c", script, loader, libraries, program, *arguments]


def check_all_reduce(launcher: Launcher, case: Case, runtime: Runtime) -> None:
    program = command(build(TOOLCHAIN, FOLDER / case.program))
    variables = {**VARIABLES, "HSA_VGPU_OPTIONS": case.options, **case.variables}
    outcome = launcher.run(runtime, case.gpus, program, variables)
    outcome.expect_ok()
    outcome.expect_text(" via P2P/" if case.expected else " via SHM/")


def all_reduce(selection: Selection) -> Iterator[Job]:
    for case in () if selection.sample else ALL_REDUCES:
        for runtime in selection.runtimes:
            run = partial(check_all_reduce, selection.launcher, case, runtime)
            yield from single(selection, f"rccl/{case.name}", runtime, case.gpus, run)


def check_test(launcher: Launcher, test: str, runtime: Runtime, by_ipc: bool = False) -> None:
    program = command(TESTS, "--gtest_also_run_disabled_tests", f"--gtest_filter={test}")
    one_process_each = {**OVER_PCIE, "UT_PROCESS_MASK": "2"} if by_ipc else {}
    outcome = launcher.run(runtime, GPUS, program, {**VARIABLES, **FEWER_CASES, **one_process_each})
    outcome.expect_success()
    if by_ipc:
        outcome.expect_text(" via P2P/IPC")
    outcome.expect_text(rf"OK \] {re.escape(test)} ")
    outcome.expect_text("Total executed cases: [1-9]")
    outcome.expect_dispatches()


def packaged_tests(selection: Selection) -> Iterator[Job]:
    if selection.sample:
        return
    require("rccl-tests")
    for test in list_cases(TESTS):
        for runtime in selection.runtimes:
            run = partial(check_test, selection.launcher, test, runtime)
            yield from single(selection, f"rccl-tests/{test}", runtime, GPUS, run)
    for runtime in selection.runtimes:
        run = partial(check_test, selection.launcher, "AllReduce.OutOfPlace", runtime, by_ipc=True)
        yield from single(selection, "rccl-tests/by-ipc", runtime, GPUS, run)
