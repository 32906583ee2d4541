"""RCCL on two emulated GPUs: an all-reduce of our own, and the tests that Debian packages."""

import re
from dataclasses import replace

import pytest

from tests.harness.builds import CLIENTS, Toolchain, build
from tests.harness.launch import OBJECTION_STATUS, OURS, from_debian_13
from tests.harness.parts import ROCM_7_2, TRIXIE, require
from tests.harness.releases import RELEASES
from tests.harness.session import is_wanted

from .support.gtest import list_cases

pytestmark = [pytest.mark.long, pytest.mark.rccl, pytest.mark.rocm("7.2")]

GPUS = "gfx1030,gfx1030"

TOOLCHAIN = Toolchain(
    "rccl",
    ["rccl"],
    ["g++", "-O2", "-D__HIP_PLATFORM_AMD__"],
    ["g++"],
    ["-lrccl", "-lamdhip64"],
    root=TRIXIE,
)
TOOLCHAINS = {"6.3": TOOLCHAIN, "7.2": replace(TOOLCHAIN, parts=["rccl-7.2"], root=ROCM_7_2)}

# The part that has each release's tests, and their program.
PACKAGED = {
    "6.3": ("rccl-tests", TRIXIE.path / "usr/libexec/rocm/librccl1-tests/UnitTests"),
    "7.2": ("rccl-7.2", ROCM_7_2.path / "usr/libexec/rocm/librccl1-tests/rccl-UnitTests"),
}

VARIABLES = {
    # Nothing may leave this machine.
    "NCCL_SOCKET_IFNAME": "=lo",
    "NCCL_IB_DISABLE": "1",
    "NCCL_NET": "Socket",
    "NCCL_DEBUG": "INFO",
    "HSA_ENABLE_IPC_MODE_LEGACY": "0",
}

# RCCL finds no `pci_bus` class here, so it must be told that peers are near enough.
DIRECT = {"NCCL_P2P_LEVEL": "SYS"}
OVER_PCIE = {**DIRECT, "HSA_FORCE_FINE_GRAIN_PCIE": "1"}

SETTINGS = {
    # The tests' sizes are fixed. These leave each of them at least one type and one operation.
    "6.3": {"UT_DATATYPES": "ncclUint8,ncclInt8,ncclFloat32", "UT_REDOPS": "sum,max"},
    # It otherwise gives each collective five seconds.
    "7.2": {"UT_TIMEOUT_US": "2000000000"},
}

# Between the collectives of a group, one wave overwrites the work in LDS that the others still read.
# A wave that runs ahead there makes the others end early, and the kernel hangs.
RACY = "AllReduce.GroupCall"
IN_STEP = {"HSA_VGPU_OPTIONS": "in-step"}

# RCCL 7.2's tests of its own bookkeeping.
NO_COLLECTIVE = ("Standalone.", "Recorder.", "ProxyTrace", "CollTrace")
# With fewer GPUs these pass without running anything.
FOR_EIGHT_GPUS = (".Channels", "UserBufferRegistration")


def command(rocm, program, *arguments):
    """RCCL opens the runtime by its unversioned name, which `hsa run` puts on the library path."""
    if rocm.root:
        return [program, *arguments]
    loader, _, libraries, _ = from_debian_13(program)
    script = 'libraries=$1; shift; exec "$0" --library-path "$LD_LIBRARY_PATH:$libraries" "$@"'
    return ["sh", "-c", script, loader, libraries, program, *arguments]


@pytest.mark.parametrize(
    "gpus, variables, route",
    [
        pytest.param(GPUS, {"NCCL_P2P_DISABLE": "1"}, "SHM", id="host-memory"),
        pytest.param(GPUS, OVER_PCIE, "P2P", id="pcie"),
        pytest.param("gfx90a,gfx90a", {**DIRECT, "HSA_VGPU_OPTIONS": "xgmi"}, "P2P", id="xgmi"),
    ],
)
def test_all_reduce(launcher, rocm, runtime, gpus, variables, route):
    program = command(rocm, build(TOOLCHAINS[rocm.name], CLIENTS / "multi_gpu/all_reduce.cpp"))
    outcome = launcher.run(
        runtime, gpus, program, {**VARIABLES, "HSA_VGPU_OPTIONS": "", **variables}
    )
    outcome.expect_ok()
    outcome.expect_text(f" via {route}/")


def run_packaged(launcher, rocm, runtime, case, **variables):
    part, tests = PACKAGED[rocm.name]
    require(part)
    program = command(rocm, tests, "--gtest_also_run_disabled_tests", f"--gtest_filter={case}")
    outcome = launcher.run(runtime, GPUS, program, VARIABLES | SETTINGS[rocm.name] | variables)
    outcome.expect_success()
    outcome.expect_text(rf"OK \] {re.escape(case)} ")
    outcome.expect_text("Total executed cases: [1-9]")
    outcome.expect_dispatches()
    return outcome


def pytest_generate_tests(metafunc):
    if metafunc.function is test_packaged and is_wanted(metafunc):
        rocm = RELEASES[metafunc.config.option.rocm]
        part, tests = PACKAGED[rocm.name]
        require(part)
        cases = [it for it in list_cases(tests, rocm.root) if not it.startswith(NO_COLLECTIVE)]
        metafunc.parametrize("case", [it for it in cases if not it.endswith(FOR_EIGHT_GPUS)])


def test_packaged(launcher, rocm, runtime, case):
    run_packaged(launcher, rocm, runtime, case, **(IN_STEP if case == RACY else {}))


def test_the_checker_finds_the_race_in_a_group_call(launcher):
    part, tests = PACKAGED["6.3"]
    require(part)
    program = command(RELEASES["6.3"], tests, f"--gtest_filter={RACY}")
    outcome = launcher.checking().run(OURS, GPUS, program, VARIABLES | SETTINGS["6.3"] | IN_STEP)
    assert outcome.status == OBJECTION_STATUS
    findings = re.findall("^hsa-check: (.*)", outcome.output, re.MULTILINE)
    assert findings and all(
        re.match(r"race: two waves use byte \d+ of the LDS", it) for it in findings
    )


def test_a_process_for_each_gpu(launcher, rocm, runtime):
    outcome = run_packaged(
        launcher, rocm, runtime, "AllReduce.OutOfPlace", **OVER_PCIE, UT_PROCESS_MASK="2"
    )
    outcome.expect_text(" via P2P/IPC")
