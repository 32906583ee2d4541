"""Processes that share memory: by HIP's calls, and through UCX and Open MPI."""

import pytest

from tests.harness.builds import CLIENTS, TARGETS, Toolchain, build
from tests.harness.launch import OURS, RUNTIMES
from tests.harness.parts import DEBIAN_13, TRIXIE, require
from tests.harness.session import row

from .support import apart
from .support.programs import programs

pytestmark = pytest.mark.parametrize(
    "runtime, target",
    [
        row(it, target, sample=(it, target) == (OURS, TARGETS[0]))
        for it in RUNTIMES
        for target in TARGETS
    ],
    indirect=["runtime"],
)

UCX = Toolchain(
    "ucx", ["ucx"], ["gcc", "-O2"], ["gcc"], ["-lucp", "-lucs", "-lhsa-runtime64"], root=TRIXIE
)
MPI = Toolchain(
    "mpi", ["ucx", "openmpi"], ["mpicc", "-O2"], ["mpicc"], ["-lhsa-runtime64"], root=TRIXIE
)

# Otherwise ROCr uses calls that only AMD's own kernel has (I1).
MAINLINE = {"HSA_ENABLE_IPC_MODE_LEGACY": "0"}

LOCAL = {
    **MAINLINE,
    "UCX_NET_DEVICES": "lo",
    "UCX_MODULES": "rocm",
    "PRTE_MCA_if_include": "lo",
    "PMIX_MCA_ptl_tcp_if_include": "lo",
    # Its plugins would look for displays, and load OpenCL.
    "HWLOC_PLUGINS_PATH": "/nonexistent",
}

# UCX's transports. By the first route, buffers pass between the processes as dmabufs.
ROUTES = {"ipc": "self,posix,rocm_copy,rocm_ipc", "tcp": "self,tcp,rocm_copy"}

LARGEST_MESSAGE = 2 << 20

MPIRUN = ["mpirun", "--allow-run-as-root", "--host", "localhost:4", "-n", "4", "--bind-to", "none"]
ONLY_UCX = ["--mca", "pml", "ucx", "--mca", "btl", "self", "--mca", "mpi_yield_when_idle", "1"]
# Open MPI passes UCX over unless the machine has a network card that it favours.
ONLY_UCX += ["--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any"]


def expect_work(outcome, shares):
    outcome.expect_ok()
    assert bool(outcome.counters["imports"]) == shares


@pytest.mark.rocm("6.4", "7.2")
@pytest.mark.parametrize("program", programs("sharing"))
def test_hip(launcher, rocm, runtime, target, program):
    expect_work(launcher.run(runtime, target, [build(rocm.hip, program)], MAINLINE), shares=True)


@pytest.fixture
def run_apart(launcher, runtime, target, tmp_path):
    """Runs a command on two GPUs, with UCX held to a route."""

    def run(route, *words):
        # ROCr's handle is an address and a process id. When new memory has an old address, UCX
        # takes it for the memory that it has attached already, and delivers what that held.
        no_reuse = {} if runtime == OURS else {"KEEP_BUFFERS": "1"}
        # mpirun names its folder after its process id, which is 1 in every test.
        variables = {**LOCAL, **no_reuse, "UCX_TLS": ROUTES[route], "TMPDIR": str(tmp_path)}
        return launcher.run(
            runtime, f"{target},{target}", apart.command(DEBIAN_13, *words), variables
        )

    return run


def test_ucx_listing(run_apart):
    require("ucx")
    outcome = run_apart("ipc", "ucx_info", "-d")
    outcome.expect_success()
    outcome.expect_text(r"Transport: rocm_copy$")
    outcome.expect_text(r"Transport: rocm_ipc$")
    outcome.expect_text(r"memory types: .*rocm \(access,alloc,reg,cache,detect")


def expect_messages(outcome, route):
    expect_work(outcome, shares=route == "ipc")
    # The programs' own copies are kernels. Taken for host memory, a buffer would need no engine.
    assert outcome.counters["sdma_bytes"] >= LARGEST_MESSAGE, "the GPU did not copy the buffers"


@pytest.mark.parametrize("route", ROUTES)
def test_ucx_exchange(run_apart, route):
    expect_messages(run_apart(route, build(UCX, CLIENTS / "ucx/exchange.c")), route)


@pytest.mark.long
@pytest.mark.parametrize("route", ROUTES)
def test_ucx_mpi_ring(run_apart, route):
    program = build(MPI, CLIENTS / "ucx/ring.c")
    expect_messages(run_apart(route, *MPIRUN, *ONLY_UCX, program), route)
