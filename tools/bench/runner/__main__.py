"""Runs the same programs on ROCr and on this runtime in turn, and compares what the host pays."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from tests.harness.launch import AMD
from tests.harness.parts import ROOT, SetupError, require

from . import builds, chart
from .measure import Bench, Failure
from .report import Comparison, Scaling, replace_section
from .rows import GROWTH, ROWS, Case, Growth, Row

PAGE = ROOT / "docs/results/performance.md"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/bench/run", description=__doc__)
    add = parser.add_argument
    add("--card", action="store_true", help="use this computer's first GPU, not the software GPU")
    add("--only", metavar="REGEX", type=re.compile, help="rows whose titles match")
    add("--rounds", type=int, default=11, help="runs of each side (default: %(default)s)")
    add("--reference", metavar="PATH", type=Path, help="a libhsa-runtime64.so.1 (default: 6.3.3)")
    add("--built", metavar="FOLDER", type=Path, help="a release build (default: make one)")
    add("--readings", metavar="FILE", type=Path, help="write every comparison's readings, as JSON")
    add("--update-docs", action="store_true", help="rewrite the figures in docs/results")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.update_docs and (arguments.only or arguments.card or arguments.reference):
        parser.error("the page has every row, on the software GPU, beside ROCr 6.3.3")
    return arguments


def prepare(arguments: argparse.Namespace, scratch: Path) -> Bench:
    if not arguments.reference:
        require("rocm")
    built = arguments.built or builds.release(["hsa-capi", "hsa-bench", "hsa-vgpu-shim"])
    reference = Path(arguments.reference or str(AMD.path)).resolve(strict=True)
    bench = Bench(built.resolve(), reference, None, scratch)
    if not arguments.card:
        return bench
    ask = Row("Finding the card", Case("print_target"))
    answer = replace(bench, card="unknown").output(ask, ask.work, bench.ours)
    return replace(bench, card=re.findall(r"^target (\w+)$", answer, re.MULTILINE)[0])


def compare(bench: Bench, row: Row, rounds: int) -> Comparison:
    runs = [(row, row.work, bench.reference), (row, row.ours or row.work, bench.ours)]
    runs += [(row, row.floor, bench.ours)] if row.floor else []
    return Comparison(row, *bench.alternate(runs, min(rounds, row.most_rounds)))


def scale(bench: Bench, growth: Growth, rounds: int) -> Scaling:
    rows = [growth.row(growth.count), growth.row(growth.count * 10)]
    runs = [(row, row.work, bench.ours) for row in rows]
    return Scaling(growth, *bench.alternate(runs, min(rounds, 5)))


def describe_host(rounds: int) -> str:
    names = re.findall(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    linux = ".".join(platform.release().split(".")[:2])
    host = f"{len(os.sched_getaffinity(0))} cores of {(names or [platform.machine()])[0]}"
    text = f"Measured on {host} under Linux {linux}, in up to {rounds} rounds."
    if (load := os.getloadavg()[0]) > len(os.sched_getaffinity(0)):
        text += f" **The machine was busy (load {load:.0f}), so long operations' times are noise.**"
    return text


def main(scratch: Path) -> None:
    arguments = parse_arguments()

    # A card's machine has the GPUs that it has.
    def is_chosen(title: str, row: Row) -> bool:
        named = not arguments.only or arguments.only.search(title)
        return bool(named) and (row.gpus == 1 or not arguments.card)

    rows = [row for row in ROWS if is_chosen(row.title, row)]
    growths = [it for it in GROWTH if is_chosen(it.title, it.row(it.count))]
    if not rows and not growths:
        raise Failure("no row's title matches")
    bench, host = prepare(arguments, scratch), describe_host(arguments.rounds)

    comparisons: list[Comparison] = []
    scalings: list[Scaling] = []
    print(host, "", Comparison.HEADING, sep="\n")
    for row in rows:
        try:
            comparisons.append(compare(bench, row, arguments.rounds))
            print(comparisons[-1], flush=True)
        except builds.NoCode as reason:
            print(f"| {row.title} | {reason} |")
    print("", Scaling.HEADING, sep="\n")
    for growth in growths:
        scalings.append(scale(bench, growth, arguments.rounds))
        print(scalings[-1], flush=True)

    if arguments.readings:
        sides = {
            it.row.title: {"rocr": it.theirs, "this": it.ours, "floor": it.floor}
            for it in comparisons
        }
        arguments.readings.write_text(json.dumps(sides, indent=1))
    if arguments.update_docs:
        table = "\n".join([host, "", Comparison.HEADING, *map(str, comparisons)])
        page = replace_section(PAGE.read_text(), "comparison", table)
        table = "\n".join([Scaling.HEADING, *map(str, scalings)])
        PAGE.write_text(replace_section(page, "scaling", table))
        PAGE.with_suffix(".svg").write_text(chart.draw(comparisons))


if __name__ == "__main__":
    try:
        # In memory, as sysfs is.
        with tempfile.TemporaryDirectory(prefix="hsa-bench-", dir="/dev/shm") as folder:
            main(Path(folder))
    except (OSError, LookupError, Failure, SetupError, subprocess.SubprocessError) as error:
        sys.exit(f"error: {error}")
