"""HIP, OpenMP and OpenCL programs, a peer copy, and processes that share memory."""

import pytest

from tests.clients.support.programs import check, programs
from tests.harness.builds import CLIENTS, HIP_6, OPENCL, build, clang_openmp
from tests.harness.launch import AMD, OURS, RUNTIMES
from tests.harness.session import hsa_under_test

from .support.adapters import GuestLauncher
from .support.cells import FOR_CLIENTS, SAMPLE, SAMPLE_PAIR, cell, on

# HIP and OpenCL compile kernels of their own as they start, which is slow on an emulated processor.
# So only the programs that ask most of the driver run here, and the first of each list more widely.
CHOSEN = {
    "hip": "saxpy assert cooperative copies device_malloc fault host_memory printf scratch".split(),
    "openmp": "reductions mapping nowait recursion synchronisation teams".split(),
    "opencl": ["coo_to_dense", "images"],
    "sharing": ["ipc", "virtual_memory"],
}
# Otherwise ROCr uses calls that only AMD's own kernel has.
MAINLINE = {"HSA_ENABLE_IPC_MODE_LEGACY": "0"}


def each_program(folder, sample):
    """`sample` has the runtimes on which CI runs the first program."""
    by_name = {path.stem: path for path in programs(folder)}
    first, *others = (by_name[name] for name in CHOSEN[folder])
    rows = [
        on(machine, first, runtime, group="clients", sample=runtime in sample)
        for machine in FOR_CLIENTS
        for runtime in RUNTIMES
    ]
    rows += [on(SAMPLE, program, OURS, group="clients", sample=False) for program in others]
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


@each_program("hip", sample=[OURS])
def test_hip(launcher, machine, program, runtime):
    check(launcher, HIP_6, program, runtime, *machine.gpus)


@each_program("openmp", sample=RUNTIMES)
def test_openmp(launcher, machine, program, runtime):
    # Optimising would remove the calls that the recursion program is about.
    toolchain = clang_openmp("-O0" if program.stem == "recursion" else "-O2")
    check(launcher, toolchain, program, runtime, *machine.gpus)


@each_program("opencl", sample=[OURS])
def test_opencl(launcher, machine, program, runtime):
    check(launcher, OPENCL, program, runtime, *machine.gpus)


@each_program("sharing", sample=[])
def test_sharing(launcher, machine, program, runtime):
    launcher.run(runtime, *machine.gpus, [build(HIP_6, program)], MAINLINE).expect_ok()


@pytest.mark.parametrize(
    "machine, are_peers, program, runtime",
    [
        on(machine, are_peers, CLIENTS / "multi_gpu/peers.hip", runtime, sample=False)
        for machine, are_peers, runtime in [
            (SAMPLE_PAIR, "1", OURS),
            # No security processor counts the hive's hops, and ROCr ignores a link of none.
            (SAMPLE_PAIR, "0", AMD),
            (cell("newest", "gfx942,gfx942"), "1", OURS),
            (cell("6.12", "gfx906,gfx906"), "0", OURS),
        ]
    ],
)
def test_two_gpus(launcher, machine, are_peers, program, runtime):
    executable = build(HIP_6.retarget(machine.gpus[0]), program)
    launcher.run(runtime, ",".join(machine.gpus), [executable, are_peers]).expect_ok()
