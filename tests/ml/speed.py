"""Times the software GPU on rocBLAS and llama.cpp, as gfx1030. See docs/results/tools.md."""

import argparse
import contextlib
import io
import re
import resource
import statistics
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from tests.harness.launch import OURS, Launcher
from tests.harness.parts import ROCM_6_4, ROCM_7_2, DebianRoot

from .libraries import rocblas_gemm
from .llama import Model

PRODUCTS = {"sgemm": "f32:NN:512x512x512", "hgemm": "f16-sums:NN:512x512x512"}
TOKEN_TIME = r" eval time = .* runs +\( *([\d.]+) ms per token"


Command = Sequence[str | Path]


def on_software_gpu(hsa: Path, root: DebianRoot, command: Command, options: str = "") -> str:
    variables = {"HSA_VGPU_OPTIONS": options} if options else {}
    with contextlib.redirect_stdout(io.StringIO()):
        outcome = Launcher(hsa, timeout=600).inside(root).run(OURS, "gfx1030", command, variables)
    assert outcome.status == 0, outcome.output
    outcome.expect_dispatches()
    return outcome.output


def figure(pattern: str, output: str) -> float:
    found = re.search(pattern, output)
    assert found, output
    return float(found[1])


def measure(hsa: Path) -> dict[str, float]:
    products = on_software_gpu(hsa, ROCM_7_2, [rocblas_gemm(), "--repeat", "4", *PRODUCTS.values()])
    figures = {
        f"{name}, GFLOP/s": figure(rf"{case}: ([\d.]+) GFLOP/s", products)
        for name, case in PRODUCTS.items()
    }
    on_gpu = Model("smollm2", "The", tokens=4).completion(on_gpu=True)
    figures["A token, ms"] = figure(TOKEN_TIME, on_software_gpu(hsa, ROCM_6_4, on_gpu))
    return figures


def cpu_seconds(
    hsa: Path, root: DebianRoot, command: Callable[[int], Command], options: str
) -> float:
    """Of one repeat. The difference between two runs leaves out the program's start."""
    readings = []
    for repeats in (2, 5):
        words, before = command(repeats), resource.getrusage(resource.RUSAGE_CHILDREN)
        on_software_gpu(hsa, root, words, options)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        readings.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return (readings[1] - readings[0]) / 3


def print_cost_of_checking(hsa: Path, rounds: int) -> None:
    def token(count: int) -> Command:
        return Model("smollm2", "The", tokens=count).completion(on_gpu=True)

    def sgemm(count: int) -> Command:
        return [rocblas_gemm(), "--repeat", str(4 * count), PRODUCTS["sgemm"]]

    for name, root, command in [("A token", ROCM_6_4, token), ("Four sgemm", ROCM_7_2, sgemm)]:
        readings = [
            [cpu_seconds(hsa, root, command, it) for it in ("", "check")] for _ in range(rounds)
        ]
        plain, checked = map(statistics.median, zip(*readings))
        print(
            f"{name}: {plain:.2f} CPU seconds, and {checked:.2f} checked: {checked / plain:.1f} times"
        )


def token_on_cpu() -> float:
    command = [*ROCM_6_4.mounted, *Model("smollm2", "The", tokens=32).completion(on_gpu=False)]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
    )
    return figure(TOKEN_TIME, done.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", nargs="+", type=Path, metavar="HSA", help="a release build's hsa")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--check", action="store_true", help="measure what the checker costs")
    arguments = parser.parse_args()
    if arguments.check:
        for hsa in arguments.builds:
            print_cost_of_checking(hsa.resolve(), arguments.rounds)
        return
    rounds = [
        (token_on_cpu(), [measure(hsa.resolve()) for hsa in arguments.builds])
        for _ in range(arguments.rounds)
    ]
    on_cpu = statistics.median(token for token, _ in rounds)
    print(f"A token on the CPU back end, ms: {on_cpu:.3g}")
    for index, hsa in enumerate(arguments.builds):
        readings = [builds[index] for _, builds in rounds]
        medians = {name: statistics.median(it[name] for it in readings) for name in readings[0]}
        medians["A token, in tokens of the CPU"] = medians["A token, ms"] / on_cpu
        print(hsa, *(f"  {name}: {value:.4g}" for name, value in medians.items()), sep="\n")


if __name__ == "__main__":
    main()
