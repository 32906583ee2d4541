"""HIP, OpenMP and OpenCL programs, a peer copy, and processes that share memory."""

import pytest

from tests.clients.support.programs import check, programs
from tests.harness.builds import CLIENTS, HIP_6, OPENCL, build, clang_openmp
from tests.harness.launch import RUNTIMES
from tests.harness.session import hsa_under_test

from .support.adapters import GuestLauncher
from .support.cells import FOR_CLIENTS, SAMPLE, SAMPLE_PAIR, cell, on

# The first machine runs every program. CI and the others run these.
FEW = {"saxpy", "reductions", "images", "ipc"}
# Otherwise ROCr uses calls that only AMD's own kernel has.
MAINLINE = {"HSA_ENABLE_IPC_MODE_LEGACY": "0"}


def each_program(folder):
    rows = [
        on(machine, program, runtime, group="clients", sample=program.stem in FEW)
        for machine in FOR_CLIENTS
        for program in programs(folder)
        if machine == SAMPLE or program.stem in FEW
        for runtime in RUNTIMES
    ]
    return pytest.mark.parametrize("machine, program, runtime", rows)


@pytest.fixture
def launcher(pytestconfig, guests, seconds, machine, program, runtime):
    return GuestLauncher(
        hsa_under_test(pytestconfig),
        seconds,
        scratch_parent=guests.writable,
        guests=guests,
        machine=machine,
        case=f"{runtime.name} {program.parent.name}/{program.stem}",
    )


@each_program("hip")
def test_hip(launcher, machine, program, runtime):
    check(launcher, HIP_6, program, runtime, *machine.gpus)


@each_program("openmp")
def test_openmp(launcher, machine, program, runtime):
    # Optimising would remove the calls that the recursion program is about.
    toolchain = clang_openmp("-O0" if program.stem == "recursion" else "-O2")
    check(launcher, toolchain, program, runtime, *machine.gpus)


@each_program("opencl")
def test_opencl(launcher, machine, program, runtime):
    check(launcher, OPENCL, program, runtime, *machine.gpus)


@each_program("sharing")
def test_sharing(launcher, machine, program, runtime):
    launcher.run(runtime, *machine.gpus, [build(HIP_6, program)], MAINLINE).expect_ok()


@pytest.mark.parametrize(
    "machine, are_peers, program, runtime",
    [
        on(machine, are_peers, CLIENTS / "multi_gpu/peers.hip", runtime)
        for machine, are_peers in [
            (SAMPLE_PAIR, "1"),
            (cell("newest", "gfx942,gfx942"), "1"),
            (cell("6.12", "gfx1030,gfx1030", "small-bar"), "0"),
        ]
        for runtime in RUNTIMES
    ],
)
def test_two_gpus(launcher, machine, are_peers, program, runtime):
    executable = build(HIP_6.retarget(machine.gpus[0]), program)
    launcher.run(runtime, ",".join(machine.gpus), [executable, are_peers]).expect_ok()
