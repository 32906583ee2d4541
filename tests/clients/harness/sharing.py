"""The suites in which processes share memory: by HIP's calls, and through UCX and Open MPI."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from . import apart
from .builds import CLIENTS, HIP_6, Toolchain, build
from .jobs import Job, Selection, single
from .launch import OURS, Launcher, Outcome, Runtime
from .parts import DEBIAN_13, require
from .programs import programs

UCX = Toolchain(
    "ucx", ["ucx"], ["gcc", "-O2"], ["gcc"], ["-lucp", "-lucs", "-lhsa-runtime64"], debian_13=True
)
MPI = Toolchain(
    "mpi", ["ucx", "openmpi"], ["mpicc", "-O2"], ["mpicc"], ["-lhsa-runtime64"], debian_13=True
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

# UCX's transports, and whether buffers then pass between the processes as dmabufs.
ROUTES = {"ipc": ("self,posix,rocm_copy,rocm_ipc", True), "tcp": ("self,tcp,rocm_copy", False)}

LARGEST_MESSAGE = 2 << 20

MPIRUN = ["mpirun", "--allow-run-as-root", "--host", "localhost:4", "-n", "4", "--bind-to", "none"]
ONLY_UCX = ["--mca", "pml", "ucx", "--mca", "btl", "self", "--mca", "mpi_yield_when_idle", "1"]
# Open MPI passes UCX over unless the machine has a network card that it favours.
ONLY_UCX += ["--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any"]


def expect_work(outcome: Outcome, shares: bool) -> None:
    outcome.expect_ok()
    if bool(imports := outcome.counters["imports"]) != shares:
        raise outcome.fail(f"{imports} dmabufs were imported")


def check_hip(program: Path, launcher: Launcher, runtime: Runtime, gpus: str) -> None:
    expect_work(launcher.run(runtime, gpus, [build(HIP_6, program)], MAINLINE), shares=True)


def run_apart(
    launcher: Launcher, runtime: Runtime, gpus: str, transports: str, *words: str | Path
) -> Outcome:
    command = apart.command(DEBIAN_13, *words)
    # ROCr's handle is an address and a process id. When new memory has an old address, UCX takes
    # it for the memory that it has attached already, and delivers what that held.
    no_reuse = {} if runtime == OURS else {"KEEP_BUFFERS": "1"}
    return launcher.run(runtime, gpus, command, {**LOCAL, **no_reuse, "UCX_TLS": transports})


def check_listing(launcher: Launcher, runtime: Runtime, gpus: str) -> None:
    require("ucx")
    outcome = run_apart(launcher, runtime, gpus, ROUTES["ipc"][0], "ucx_info", "-d")
    outcome.expect_success()
    outcome.expect_text(r"Transport: rocm_copy$")
    outcome.expect_text(r"Transport: rocm_ipc$")
    outcome.expect_text(r"memory types: .*rocm \(access,alloc,reg,cache,detect")


def check_route(
    route: str, launcher: Launcher, runtime: Runtime, gpus: str, *command: str | Path
) -> None:
    transports, shares = ROUTES[route]
    outcome = run_apart(launcher, runtime, gpus, transports, *command)
    expect_work(outcome, shares)
    # The programs' own copies are kernels. Taken for host memory, a buffer would need no engine.
    if outcome.counters["sdma_bytes"] < LARGEST_MESSAGE:
        raise outcome.fail("UCX did not have the GPU copy the buffers")


def check_exchange(route: str, launcher: Launcher, runtime: Runtime, gpus: str) -> None:
    check_route(route, launcher, runtime, gpus, build(UCX, CLIENTS / "ucx/exchange.c"))


def check_ring(route: str, launcher: Launcher, runtime: Runtime, gpus: str) -> None:
    program = build(MPI, CLIENTS / "ucx/ring.c")
    check_route(route, launcher, runtime, gpus, *MPIRUN, *ONLY_UCX, program)


Check = Callable[[Launcher, Runtime, str], None]


def jobs(selection: Selection, checks: Mapping[str, Check], copies: int) -> Iterator[Job]:
    """Each machine has `copies` GPUs of one target. A sample is one target, on our runtime."""
    for name, check in checks.items():
        for runtime in (it for it in selection.runtimes if it == OURS or not selection.sample):
            for target in selection.targets[:1] if selection.sample else selection.targets:
                run = partial(check, selection.launcher, runtime, ",".join([target] * copies))
                yield from single(selection, name, runtime, target, run)


def hip(selection: Selection) -> Iterator[Job]:
    checks = {f"sharing/{path.stem}": partial(check_hip, path) for path in programs("sharing")}
    return jobs(selection, checks, copies=1)


def ucx(selection: Selection) -> Iterator[Job]:
    checks: dict[str, Check] = {"ucx/listing": check_listing}
    for route in ROUTES:
        checks[f"ucx/exchange-{route}"] = partial(check_exchange, route)
        if not selection.sample:
            checks[f"ucx/mpi-ring-{route}"] = partial(check_ring, route)
    return jobs(selection, checks, copies=2)
