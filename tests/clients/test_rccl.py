"""RCCL on two emulated GPUs: an all-reduce of our own, and the tests that Debian packages."""

import re

import pytest

from tests.harness.builds import CLIENTS, Toolchain, build
from tests.harness.launch import RUNTIMES, from_debian_13
from tests.harness.parts import DEBIAN_13, TRIXIE, require
from tests.harness.session import is_wanted

from .support.gtest import list_cases

pytestmark = [pytest.mark.long, pytest.mark.rccl, pytest.mark.parametrize("runtime", RUNTIMES)]

TESTS = DEBIAN_13 / "usr/libexec/rocm/librccl1-tests/UnitTests"
GPUS = "gfx1030,gfx1030"

TOOLCHAIN = Toolchain(
    "rccl",
    ["rccl"],
    ["g++", "-O2", "-D__HIP_PLATFORM_AMD__"],
    ["g++"],
    ["-lrccl", "-lamdhip64"],
    root=TRIXIE,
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

# The tests' sizes are fixed. These leave each of them at least one type and one operation.
FEWER_CASES = {"UT_DATATYPES": "ncclUint8,ncclInt8,ncclFloat32", "UT_REDOPS": "sum,max"}


def command(program, *arguments):
    """RCCL opens the runtime by its unversioned name, which `hsa run` puts on the library path."""
    loader, _, libraries, _ = from_debian_13(program)
    script = 'libraries=$1; shift; exec "$0" --library-path "$LD_LIBRARY_PATH:$libraries" "$@"'
    return ["sh", "-c", script, loader, libraries, program, *arguments]


@pytest.mark.parametrize(
    "gpus, variables, route",
    [
        pytest.param(GPUS, {}, "SHM", id="host-memory"),
        pytest.param(GPUS, OVER_PCIE, "P2P", id="pcie"),
        pytest.param("gfx90a,gfx90a", {**DIRECT, "HSA_VGPU_OPTIONS": "xgmi"}, "P2P", id="xgmi"),
    ],
)
def test_all_reduce(launcher, runtime, gpus, variables, route):
    program = command(build(TOOLCHAIN, CLIENTS / "multi_gpu/all_reduce.cpp"))
    outcome = launcher.run(
        runtime, gpus, program, {**VARIABLES, "HSA_VGPU_OPTIONS": "", **variables}
    )
    outcome.expect_ok()
    outcome.expect_text(f" via {route}/")


def run_packaged(launcher, runtime, case, **variables):
    require("rccl-tests")
    program = command(TESTS, "--gtest_also_run_disabled_tests", f"--gtest_filter={case}")
    outcome = launcher.run(runtime, GPUS, program, VARIABLES | FEWER_CASES | variables)
    outcome.expect_success()
    outcome.expect_text(rf"OK \] {re.escape(case)} ")
    outcome.expect_text("Total executed cases: [1-9]")
    outcome.expect_dispatches()
    return outcome


def pytest_generate_tests(metafunc):
    if metafunc.function is test_packaged and is_wanted(metafunc):
        require("rccl-tests")
        metafunc.parametrize("case", list_cases(TESTS))


def test_packaged(launcher, runtime, case):
    run_packaged(launcher, runtime, case)


def test_a_process_for_each_gpu(launcher, runtime):
    outcome = run_packaged(
        launcher, runtime, "AllReduce.OutOfPlace", **OVER_PCIE, UT_PROCESS_MASK="2"
    )
    outcome.expect_text(" via P2P/IPC")
