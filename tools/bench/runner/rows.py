"""What is measured, and the target of each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import builds

# Given the GPU's target, it builds a file.
Built = Callable[[str], Path]


@dataclass(frozen=True)
class Case:
    """One of the C client's."""

    name: str
    number: int = 0
    code: Built | None = None


@dataclass(frozen=True)
class Program:
    """A program that finds the runtime by itself. Without `build` it is the Rust one."""

    build: Built | None
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Row:
    """`quantity` is a key of the meter's report, or `load`: the process's CPU time over the wall's.

    `speedup` is the target. At 1, it is met unless this runtime is slower beyond the noise.
    """

    title: str
    work: Case | Program
    speedup: float | None = None
    quantity: str = "wall"
    most_ioctls: int | None = None
    most: float | None = None
    floor: Case | None = None
    ours: Program | None = None
    gpus: int = 1
    emulated_chip: str = "gfx1100"
    most_rounds: int = 1000


def copies(count: int) -> Built:
    return partial(builds.kernels, count=count)


NO_RUNTIME = Case("no_runtime")

ROWS = [
    Row(
        "Process start to first kernel complete",
        Case("first_kernel", code=builds.kernel),
        5,
        most_ioctls=50,
        floor=NO_RUNTIME,
    ),
    Row("`hsa_init`, 1 GPU", Case("init", 1), 5),
    Row("`hsa_init`, 8 GPUs", Case("init", 1), 10, gpus=8),
    Row("Resident memory after `hsa_init`", Case("init", 1), 2, "resident", floor=NO_RUNTIME),
    Row("HIP program, start to first result", Program(builds.hip), most_rounds=7),
    Row("OpenMP program, start to first result", Program(builds.openmp)),
    Row("Create and destroy a queue", Case("queues"), 3, most_ioctls=8),
    Row("Create and destroy a signal, 1 thread", Case("signals", 1), 2),
    Row("Create and destroy a signal, 2 threads", Case("signals", 2), 5),
    Row("Allocate and free 4 KiB of VRAM", Case("vram_allocations", 4096), 3),
    Row("Allocate and free 2 MiB of VRAM", Case("vram_allocations", 2 << 20), 2),
    Row("Allocate and free 4 KiB of host memory", Case("host_allocations", 4096), 10),
    Row("Pointer info among 100 allocations", Case("pointer_info", 100), 2),
    Row("Pointer info among 100,000 allocations", Case("pointer_info", 100_000), 2),
    Row(
        "Load, freeze and destroy 5,000 kernels",
        Case("loads", 1, copies(5000)),
        2,
        floor=Case("loads_floor", 1, copies(5000)),
    ),
    Row(
        "Load rocSPARSE's largest object, likewise",
        Case("loads", 1, builds.rocsparse),
        floor=Case("loads_floor", 1, builds.rocsparse),
        emulated_chip="gfx906",
    ),
    Row(
        "Handler latency, 1,000 pending",
        Case("handler_latency", 1000),
        1.5,
        floor=Case("handler_latency_floor", 1000),
    ),
    Row(
        "Idle CPU, 5,000 signals and a handler",
        Case("idle", 5000),
        quantity="load",
        most=0.01,
        most_rounds=3,
    ),
    Row("Signal store", Case("stores"), 1, floor=Case("stores_floor")),
    Row("Satisfied wait", Case("satisfied_waits"), 1),
    Row(
        "Dispatch round trip",
        Case("round_trips", code=builds.kernel),
        1,
        floor=Case("round_trips_floor", code=builds.kernel),
    ),
    Row("Start an asynchronous copy of 4 KiB", Case("async_copies", 4096), 1),
    Row("Lock and unlock 64 KiB", Case("locks", 64 << 10), 1),
    Row("Find a kernel among 5,000", Case("symbols", 5000, copies(5000)), 1),
    Row(
        "Rust dispatch against a HIP launch, host CPU",
        Program(builds.hip, ("launches",)),
        20,
        "cpu",
        floor=Case("dispatches_floor", code=builds.kernel),
        ours=Program(None),
        most_rounds=7,
    ),
]


@dataclass(frozen=True)
class Growth:
    """This runtime's cost for each of `count` things, and for each of ten times as many."""

    title: str
    count: int
    row: Callable[[int], Row]


def among(case: str) -> Callable[[int], Row]:
    return lambda count: Row(case, Case(case, count))


def with_kernels(case: str) -> Callable[[int], Row]:
    return lambda count: Row(case, Case(case, count, copies(count)))


GROWTH = [
    Growth("Signals: create all, then destroy all", 10_000, among("many_signals")),
    Growth("Allocations of 4 KiB: make all, then free all", 10_000, among("many_allocations")),
    Growth("Allocations: pointer info", 10_000, among("pointer_info")),
    Growth("Handlers: add all, then run all", 1000, among("many_handlers")),
    Growth("Handlers pending: latency of one more", 1000, among("handler_latency")),
    Growth("Kernels: load, freeze and destroy", 5000, with_kernels("loads")),
    Growth("Kernels: find by name", 5000, with_kernels("symbols")),
    Growth("GPUs: `hsa_init`", 6, lambda count: Row("init", Case("init", count), gpus=count)),
]
