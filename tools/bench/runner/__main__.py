"""Runs the same programs on ROCr and on this runtime in turn, and compares what the host pays."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tests.harness.parts import ROOT, SetupError
from tools.guest.guest import Guest
from tools.guest.host import GuestError
from tools.guest.machine import Machine

from . import builds, chart, references
from .machines import Card, RealDriver, SoftwareGpu
from .measure import Bench, Failure
from .report import (
    Comparison,
    OnRealDriver,
    Scaling,
    SteadyLoop,
    WorkloadComparison,
    replace_section,
)
from .rows import GROWTH, OPERATIONS, WORKLOADS, Case, Growth, Row

PAGE = ROOT / "docs/results/performance.md"
# The only one of the guests' kernels that has SVM, as a distribution for ROCm does.
GUEST = Machine("newest", ("gfx1100",))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/bench/run", description=__doc__)
    add, add_machine = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add_machine("--card", action="store_true", help="use this computer's first GPU")
    add_machine("--real-driver", action="store_true", help="use Linux's driver, as tools/vm does")
    add("--only", metavar="REGEX", type=re.compile, help="rows whose titles match")
    add("--rounds", type=int, help="runs of each side (default: 11, or 3 on the real driver)")
    add("--reference", metavar="ROCR", help="7.2.4 (the default), 6.3.3, or a library's path")
    add("--built", metavar="FOLDER", type=Path, help="a release build (default: make one)")
    add("--readings", metavar="FILE", type=Path, help="write every comparison's readings, as JSON")
    add("--update-docs", action="store_true", help="rewrite this machine's figures in docs/results")
    arguments = parser.parse_args()
    if arguments.rounds is None:
        arguments.rounds = 3 if arguments.real_driver else 11
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.update_docs:
        if arguments.only or arguments.card or arguments.reference:
            parser.error(
                f"the page has every row, on no card, beside ROCr {references.NEWEST.name}"
            )
        arguments.reference = references.NEWEST.name
    return arguments


def prepare(arguments: argparse.Namespace, resources: ExitStack) -> Bench:
    reference = references.install(arguments.reference)
    packages = ["hsa-capi", "hsa-bench", "hsa-vgpu-shim", "hsa-vgpu-card"]
    built = (arguments.built or builds.release(packages)).resolve()
    # A copy of the topology must be in memory, as sysfs is. A guest has a /dev of its own.
    parent = None if arguments.real_driver else "/dev/shm"
    scratch = Path(resources.enter_context(tempfile.TemporaryDirectory("", "hsa-bench-", parent)))
    bench = Bench(built, reference, Card("unknown"), scratch)
    if arguments.real_driver:
        guest = resources.enter_context(Guest(GUEST, scratch, card=built / "hsa-vgpu-card"))
        return replace(bench, machine=RealDriver(GUEST.gpus[0], guest))
    if arguments.card:
        ask = Row("Finding the card", Case("print_target"))
        answer = bench.output(ask, ask.work, bench.ours)
        return replace(bench, machine=Card(re.findall(r"^target (\w+)$", answer, re.MULTILINE)[0]))
    return replace(bench, machine=SoftwareGpu("", built / "libhsa_vgpu_shim.so", scratch))


def compare(bench: Bench, row: Row, rounds: int) -> Comparison:
    runs = [(row, row.work, bench.reference.library), (row, row.ours or row.work, bench.ours)]
    is_workload, is_guest = row in WORKLOADS, isinstance(bench.machine, RealDriver)
    if row.floor and not is_guest:
        runs.append((row, row.floor, bench.ours))
    if is_workload and is_guest:
        # Each run takes an emulated processor many seconds.
        rounds = 1
    if row.loads_libraries and rounds == 1:
        # Otherwise the first side would pay for reading them into the page cache.
        bench.read(*runs[1])
    readings = bench.alternate(runs, min(rounds, row.most_rounds))
    return (WorkloadComparison if is_workload else Comparison)(row, *readings)


def scale(bench: Bench, growth: Growth, rounds: int) -> Scaling:
    rows = [growth.row(growth.count), growth.row(growth.count * 10)]
    runs = [(row, row.work, bench.ours) for row in rows]
    return Scaling(growth, *bench.alternate(runs, min(rounds, 5)))


def table(heading: str, rows: Iterable[object]) -> str:
    """Also prints it, a row at a time."""
    lines = [heading]
    for row in rows:
        print(f"\n{heading}\n{row}" if len(lines) == 1 else row, flush=True)
        lines.append(str(row))
    return "\n".join(lines)


def describe_host(reference: str, rounds: int) -> str:
    names = re.findall(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    linux = ".".join(platform.release().split(".")[:2])
    host = f"{len(os.sched_getaffinity(0))} cores of {(names or [platform.machine()])[0]}"
    text = (
        f"Measured beside ROCr {reference} on {host} under Linux {linux}, in up to {rounds} rounds."
    )
    if (load := os.getloadavg()[0]) > len(os.sched_getaffinity(0)):
        text += f" **The machine was busy (load {load:.0f}), so long operations' times are noise.**"
    return text


def main(resources: ExitStack) -> None:
    arguments = parse_arguments()

    def is_chosen(title: str, row: Row) -> bool:
        # A card's machine has the GPUs that it has.
        suits = row.on_real_driver if arguments.real_driver else row.gpus == 1 or not arguments.card
        return suits and bool(not arguments.only or arguments.only.search(title))

    operations, workloads = (
        [it for it in rows if is_chosen(it.title, it)] for rows in (OPERATIONS, WORKLOADS)
    )
    growths = [it for it in GROWTH if is_chosen(it.title, it.row(it.count))]
    if not operations + workloads and not growths:
        raise Failure("no row's title matches")
    bench = prepare(arguments, resources)
    host = describe_host(bench.reference.name, arguments.rounds)
    print(host)

    compared: list[Comparison] = []

    def compare_each(rows: list[Row]) -> Iterator[Comparison]:
        for row in rows:
            try:
                compared.append(compare(bench, row, arguments.rounds))
                yield compared[-1]
            except builds.Unavailable as reason:
                print(f"| {row.title} | {reason} |")

    if arguments.real_driver:
        rows = (OnRealDriver(it, PAGE.read_text()) for it in compare_each(operations + workloads))
        sections = {"real driver": f"{host}\n\n{table(OnRealDriver.HEADING, rows)}"}
    else:
        sections = {
            "comparison": f"{host}\n\n{table(Comparison.HEADING, compare_each(operations))}",
            "workloads": table(WorkloadComparison.HEADING, compare_each(workloads)),
        }
    loops = table(SteadyLoop.HEADING, [SteadyLoop(it) for it in compared if it.row.turn])
    sections["real driver's loops" if arguments.real_driver else "loops"] = loops
    if not arguments.real_driver:
        sections["scaling"] = table(
            Scaling.HEADING, (scale(bench, it, arguments.rounds) for it in growths)
        )

    if arguments.readings:
        sides = {
            it.row.title: {"rocr": it.theirs, "this": it.ours, "floor": it.floor} for it in compared
        }
        arguments.readings.write_text(json.dumps(sides, indent=1))
    if arguments.update_docs:
        page = PAGE.read_text()
        for name, text in sections.items():
            page = replace_section(page, name, text)
        PAGE.write_text(page)
        if not arguments.real_driver:
            PAGE.with_suffix(".svg").write_text(chart.draw(compared))


if __name__ == "__main__":
    try:
        with ExitStack() as held:
            main(held)
    except (
        OSError,
        LookupError,
        Failure,
        GuestError,
        SetupError,
        subprocess.SubprocessError,
    ) as error:
        sys.exit(f"error: {error}")
