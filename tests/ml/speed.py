"""Times the software GPU on rocBLAS and llama.cpp, as gfx1030. See docs/results/tools.md."""

import argparse
import contextlib
import io
import re
import statistics
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tests.harness.launch import OURS, Launcher
from tests.harness.parts import ROCM_6_4, ROCM_7_2, DebianRoot

from .libraries import rocblas_gemm
from .llama import Model

PRODUCTS = {"sgemm": "f32:NN:512x512x512", "hgemm": "f16-sums:NN:512x512x512"}
TOKEN_TIME = r" eval time = .* runs +\( *([\d.]+) ms per token"


def on_software_gpu(hsa: Path, root: DebianRoot, command: Sequence[str | Path]) -> str:
    with contextlib.redirect_stdout(io.StringIO()):
        outcome = Launcher(hsa, timeout=600).inside(root).run(OURS, "gfx1030", command)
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
    arguments = parser.parse_args()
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
