"""Runs HIP kernels that print, assert and allocate, through the Rust API and with no HIP library."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .builds import CLIENTS, HIP_5, HIP_6, ROOT, Toolchain, build_code_object
from .jobs import Job, Selection, single
from .launch import OURS, Failure, Launcher
from .parts import call

EXAMPLES = ROOT / "runtime/examples"


def launch(launcher: Launcher, target: str, code: Path, *arguments: str) -> tuple[int, str, str]:
    with tempfile.TemporaryDirectory() as scratch:
        done = launcher.call("launch", f"--emulate={target}", code, *arguments, folder=scratch)
        result = Path(scratch, "result")
        if result.exists():
            words = memoryview(result.read_bytes()).cast("i").tolist()
            return done.returncode, f"{done.stdout}{words}", done.stderr
    return done.returncode, done.stdout, done.stderr


def check_launch(launcher: Launcher, toolchain: Toolchain, target: str) -> None:
    run = partial(
        launch, launcher, target, build_code_object(toolchain, CLIENTS / "host_calls.hip")
    )
    lines = [f"lane {i}: 0xff {i + 0.5:6.2f} {'long ' * 20}{(1 << 40) + i}\n" for i in (0, 69)]
    status, output, errors = run("report", "--grid=70", "--group=70", "out:result:8")
    expected = sorted([*lines, str([len(line) for line in lines])])
    if status != 0 or sorted(output.splitlines(keepends=True)) != expected:
        raise Failure(f"printf: {output}{errors}")

    status, output, errors = run("bounded", "--grid=64", "--group=64", "u32:63", "out:result:256")
    # gfx1100 skips traps, and clang 17 does not make up for that, so anything may follow (X3).
    has_ended = (status, output) == (1, "") or (toolchain is HIP_5 and target == "gfx1100")
    if not has_ended or "assertion `threadIdx.x < limit' failed" not in errors:
        raise Failure(f"assert: {output}{errors}")

    status, output, errors = run("allocate", "--grid=8", "--group=8", "out:result:32")
    if (status, output) != (0, str([sum(range(1 << 2 * i)) for i in range(8)])):
        raise Failure(f"malloc: {output}{errors}")


def check_example() -> None:
    code = build_code_object(HIP_6, EXAMPLES / "kernels/histogram.hip")
    example = ["cargo", "run", "--quiet", "--package=hsa-runtime", "--example=hip"]
    output = call("env", f"--chdir={ROOT}", *example, "--", code, "--emulate")
    if "the GPU counts in 4 blocks\n" not in output or "values[i] < 8" not in output:
        raise Failure(output)


def jobs(selection: Selection) -> Iterator[Job]:
    if OURS not in selection.runtimes:
        return
    for toolchain in (HIP_6, HIP_5):
        for target in selection.targets:
            run = partial(check_launch, selection.launcher, toolchain, target)
            yield from single(selection, f"host-calls/{toolchain.name}", OURS, target, run)
    yield from single(selection, "host-calls/example", OURS, "gfx1100", check_example)
