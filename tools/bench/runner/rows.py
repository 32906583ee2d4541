"""What is measured, and the target of each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import builds, programs

# Given the GPU's target, it builds a file.
Built = Callable[[str], Path]


@dataclass(frozen=True)
class Case:
    """One of the C client's."""

    name: str
    number: int = 0
    code: Built | None = None


@dataclass(frozen=True)
class Rust:
    """One of the Rust program's jobs."""

    job: str


Work = Case | Rust | programs.Program


@dataclass(frozen=True)
class Row:
    title: str
    work: Work
    # The ratio to reach. At 1, it is met unless this runtime is slower beyond the noise.
    speedup: float | None = None
    # A key of the meter's report, or `load`: the process's CPU time over the wall's.
    quantity: str = "wall"
    most_ioctls: int | None = None
    most: float | None = None
    floor: Case | None = None
    # The share by which it may exceed its floor.
    most_above_floor: float | None = None
    # What this runtime does instead of `work`.
    ours: Work | None = None
    # What one turn of its steady loop is, if it has one whose counts are compared.
    turn: str | None = None
    on_real_driver: bool = False
    # Whether it takes in the start of a program with hundreds of megabytes of libraries.
    loads_libraries: bool = False
    is_traced: bool = False
    gpus: int = 1
    emulated_chip: str = "gfx1100"
    most_rounds: int = 1000


def copies(count: int) -> Built:
    return partial(builds.kernels, count=count)


NO_RUNTIME = Case("no_runtime")
FIRST_KERNEL = Case("first_kernel", code=builds.kernel)

# The rows in which the driver has a part. The others would only time the guest's emulated CPU.
WithDriver = partial(Row, on_real_driver=True)

OPERATIONS = [
    WithDriver(
        "Process start to first kernel complete", FIRST_KERNEL, 10, most_ioctls=50, floor=NO_RUNTIME
    ),
    WithDriver("`hsa_init`, 1 GPU", Case("init", 1), 5),
    Row("`hsa_init`, 8 GPUs", Case("init", 1), 10, gpus=8),
    Row("Resident memory after `hsa_init`", Case("init", 1), 2, "resident", floor=NO_RUNTIME),
    WithDriver(
        "Resident memory after the first kernel", FIRST_KERNEL, 1.5, "resident", floor=NO_RUNTIME
    ),
    Row("HIP program, start to first result", programs.hip(), most_rounds=5),
    Row("OpenMP program, start to first result", programs.openmp, most_rounds=7),
    WithDriver("Create and destroy a queue", Case("queues"), 3, most_ioctls=8),
    Row("Create and destroy a signal, 1 thread", Case("signals", 1), 2),
    Row("Create and destroy a signal, 2 threads", Case("signals", 2), 5),
    Row("Allocate and free 4 KiB of VRAM", Case("vram_allocations", 4096), 3),
    Row("Allocate and free 4 KiB of VRAM, 2 threads", Case("allocations_in_threads", 2), 10),
    WithDriver("Allocate and free 2 MiB of VRAM", Case("vram_allocations", 2 << 20), 2),
    WithDriver("Allocate and free 4 KiB of host memory", Case("host_allocations", 4096), 10),
    WithDriver(
        "Allocate, touch and free 2 MiB of host memory",
        Case("touched_host_allocations", 2 << 20),
        2,
        turn="2 MiB of host memory",
    ),
    Row("Pointer info among 100 allocations", Case("pointer_info", 100), 2),
    Row("Pointer info among 100,000 allocations", Case("pointer_info", 100_000), 2),
    WithDriver(
        "Load, freeze and destroy 5,000 kernels",
        Case("loads", 1, copies(5000)),
        floor=Case("loads_floor", 1, copies(5000)),
        most_above_floor=0.15,
    ),
    Row(
        "Load rocSPARSE's largest object, likewise",
        Case("loads", 1, builds.rocsparse),
        floor=Case("loads_floor", 1, builds.rocsparse),
        emulated_chip="gfx906",
    ),
    Row("Find a kernel among 5,000", Case("symbols", 5000, copies(5000)), 1),
    Row("Iterate over 5,000 symbols, as HIP 6 does", Case("iterations", 5000, copies(5000)), 2),
    Row(
        "Handler latency, 1,000 pending",
        Case("handler_latency", 1000),
        floor=Case("handler_latency_floor", 1000),
        most_above_floor=0.15,
    ),
    Row(
        "Idle CPU, 5,000 signals and a handler",
        Case("idle", 5000),
        quantity="load",
        most=0.01,
        most_rounds=3,
    ),
    Row("Signal store", Case("stores"), floor=Case("stores_floor"), most_above_floor=0.15),
    Row("Satisfied wait", Case("satisfied_waits"), 1),
    Row(
        "Dispatch round trip",
        Case("round_trips", code=builds.kernel),
        1,
        floor=Case("round_trips_floor", code=builds.kernel),
        turn="A dispatch and its wait",
    ),
    Row(
        "Round trip with 1 KiB of scratch, on gfx942",
        Case("round_trips_with_scratch", code=partial(builds.kernel, name="scratch")),
        1,
        turn="The same with scratch",
        emulated_chip="gfx942",
    ),
    Row(
        "Start an asynchronous copy of 4 KiB",
        Case("async_copies", 4096),
        1,
        turn="An asynchronous copy",
    ),
    WithDriver("Lock and unlock 64 KiB", Case("locks", 64 << 10), 1, turn="A lock and an unlock"),
    Row(
        "Rust dispatch against a HIP launch, host CPU",
        programs.hip("launches"),
        25,
        "cpu",
        floor=Case("dispatches_floor", code=builds.kernel),
        ours=Rust("dispatches"),
        turn="A Rust dispatch against a HIP launch",
        most_rounds=7,
    ),
    Row(
        "Rust graph of 1,000 kernels against HIP's, host CPU",
        programs.hip("graph"),
        3,
        "cpu",
        ours=Rust("graph"),
        turn="A Rust graph's replay against HIP's",
        most_rounds=7,
    ),
]

# A workload with a target must also have no higher peak of memory.
Workload = partial(WithDriver, quantity="in_runtime", most_rounds=5)

WORKLOADS = [
    Workload("llama.cpp, start to first token", programs.llama(), 5, loads_libraries=True),
    Workload(
        "llama.cpp, each later token",
        programs.llama(BENCH_LATER_TOKENS="1"),
        turn="A token of llama.cpp",
    ),
    Workload(
        "rocBLAS, start to first product", programs.rocblas, 5, loads_libraries=True, most_rounds=3
    ),
    Workload(
        "Replay a HIP graph of 1,000 kernels", programs.hip("graph"), turn="A HIP graph's replay"
    ),
    Workload("Upload 128 MiB from a mapped file", programs.hip("upload")),
]


@dataclass(frozen=True)
class Growth:
    """This runtime's cost for each of `count` things, and for each of ten times as many."""

    title: str
    count: int
    row: Callable[[int], Row]


def among(case: str, code: Built | None = None, is_traced: bool = False) -> Callable[[int], Row]:
    return lambda count: Row(case, Case(case, count, code), is_traced=is_traced)


def with_kernels(case: str, is_traced: bool = False) -> Callable[[int], Row]:
    return lambda count: Row(case, Case(case, count, copies(count)), is_traced=is_traced)


GROWTH = [
    Growth("Signals: create all, then destroy all", 10_000, among("many_signals")),
    Growth("Allocations of 4 KiB: make all, then free all", 10_000, among("many_allocations")),
    Growth("Allocations: pointer info", 10_000, among("pointer_info")),
    Growth("Locks: make all, then end all", 1000, among("many_locks")),
    Growth("Locks: pointer info", 1000, among("lock_info")),
    Growth("Exports: share each allocation, then free all", 100, among("many_exports")),
    Growth("Handlers: add all, then run all", 1000, among("many_handlers")),
    Growth("Handlers pending: latency of one more", 1000, among("handler_latency")),
    Growth("Kernels: load, freeze and destroy", 5000, with_kernels("loads")),
    Growth("Kernels: find by name", 5000, with_kernels("symbols")),
    Growth(
        "Executables: load all, then destroy all", 200, among("many_executables", builds.kernel)
    ),
    Growth("Executables: find by address", 200, among("address_queries", builds.kernel)),
    Growth(
        "Traces: first launch of each kernel", 500, with_kernels("first_launches", is_traced=True)
    ),
    Growth(
        "Traces: launches that are all pending",
        300,
        among("pending_launches", builds.kernel, is_traced=True),
    ),
    Growth("GPUs: `hsa_init`", 6, lambda count: Row("init", Case("init", count), gpus=count)),
]
