"""Runs tools that are written against AMD's hsa_api_trace.h on both runtimes, and compares them."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from .builds import CLIENTS, HIP_6, Toolchain, build
from .jobs import Job, Selection, single
from .launch import AMD, OURS, Failure, Launcher, Outcome
from .parts import ROCM, require

SOURCES = CLIENTS / "tools"
TWO_STREAMS = CLIENTS / "trace/two_streams.hip"
TABLES = {
    "CORE": "CoreApiTable",
    "AMD_EXT": "AmdExtTable",
    "FINALIZER_EXT": "FinalizerExtTable",
    "IMAGE_EXT": "ImageExtTable",
    "PC_SAMPLING_EXT": "PcSamplingExtTable",
}
HEADERS = f"-isystem{ROCM}/include"
STEPS = 150

CLIENT = Toolchain(
    "tools",
    ["rocm"],
    ["cc", "-O1", "-Wno-deprecated-declarations", HEADERS],
    ["cc", "-Wl,--allow-shlib-undefined"],
    [str(AMD.path)],
)


@cache
def functions() -> dict[str, list[str]]:
    """The functions of each table, as the header lists them."""
    require("rocm")
    header = (ROCM / "include/hsa/hsa_api_trace.h").read_text()
    bodies = dict(re.findall(r"^struct (\w+) \{(.*?)^\};", header, re.DOTALL | re.MULTILINE))
    return {macro: re.findall(r"(\w+)_fn;", bodies[table]) for macro, table in TABLES.items()}


def tool(name: str) -> Path:
    lists = [f"-D{m}(X)={' '.join(f'X({f})' for f in names)}" for m, names in functions().items()]
    compiler = ["clang++-19", "-std=c++17", "-fPIC", "-DAMD_INTERNAL_BUILD", HEADERS, *lists]
    # ROCr closes a tool while its wrapper of hsa_shut_down still runs.
    linker = ["clang++-19", "-shared", "-Wl,-z,nodelete"]
    return build(Toolchain("tools", ["clang", "rocm"], compiler, linker), SOURCES / f"{name}.cpp")


def client(target: str) -> list[Path]:
    clang = ["clang-19", "--target=amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", "-O2"]
    kernel = build(Toolchain("tools", ["clang"], clang, clang), SOURCES / "kernel.c")
    return [build(CLIENT, SOURCES / "client.c"), kernel]


def on_both(
    launcher: Launcher, target: str, tools: str, command: Sequence[str | Path]
) -> tuple[Outcome, Outcome]:
    amd, ours = (launcher.run(it, target, command, {"HSA_TOOLS_LIB": tools}) for it in (AMD, OURS))
    amd.expect_success()
    ours.expect_success()
    return amd, ours


def lines(outcome: Outcome, pattern: str) -> list[str]:
    """What matches at the start of each line."""
    return re.findall(f"^(?:{pattern})", outcome.output, re.MULTILINE)


def expect_equal(amd: Outcome, ours: Outcome, pattern: str, least: int) -> None:
    """The lines that match are the same on both runtimes, and not too few."""
    found = lines(amd, pattern), lines(ours, pattern)
    if difference := list(difflib.unified_diff(*found, "amd", "ours", lineterm="")):
        raise Failure("\n".join(difference[:40]))
    if len(found[1]) < least:
        raise ours.fail(f"only {len(found[1])} lines match {pattern!r}")


def check_slots(launcher: Launcher, target: str) -> None:
    amd, ours = on_both(launcher, target, str(tool("slots")), client(target))
    expect_equal(amd, ours, "(?!hsa: warning).+", 10)
    in_table_only = len(lines(ours, "only the table has"))
    variables = {"HSA_TOOLS_LIB": str(tool("slots")), "CHECK_SAMPLING": "1"}
    ours = launcher.run(OURS, target, client(target), variables)
    ours.expect_text(f"^{sum(map(len, functions().values())) - in_table_only} functions reach")
    if lines(ours, ".* is (?:wrong|empty)$"):
        raise ours.fail("the table is not the header's")


def check_client(launcher: Launcher, target: str) -> None:
    tools = f"absent.so {tool('tool')}"
    # When the ring overflows, ROCr hangs if the read index lags (A3). So only ours gets a small one.
    amd, roomy = on_both(launcher, target, tools, [*client(target), "512"])
    cramped = launcher.run(OURS, target, client(target), {"HSA_TOOLS_LIB": tools})
    for ours in roomy, cramped:
        # Packets may be handled on another thread, so their place among the calls is open.
        expect_equal(amd, ours, "(?:call|tool) .*|ok$", 2 * STEPS)
        expect_equal(amd, ours, "(?:packet|dispatch) .*", 4 * STEPS)
        expect_equal(amd, ours, "marker .* right place", STEPS)
    for outcome in amd, roomy, cramped:
        outcome.expect_success()
        outcome.expect_text("^own queue, status 0$")
        outcome.expect_text("^tool hears that absent.so failed$")
        outcome.expect_dispatches()


def check_hip(launcher: Launcher, target: str) -> None:
    """HIP's calls and barriers depend on timing, so only its dispatches are compared."""
    amd, ours = on_both(launcher, target, str(tool("tool")), [build(HIP_6, TWO_STREAMS)])
    expect_equal(amd, ours, "dispatch .*: _Z.*|ok$", 9)


def jobs(selection: Selection) -> Iterator[Job]:
    if OURS not in selection.runtimes:
        return
    checks: dict[str, Callable[[Launcher, str], None]] = {
        "slots": check_slots,
        "client": check_client,
        "hip": check_hip,
    }
    for name, check in checks.items():
        for target in selection.targets[: 1 if selection.sample or name == "slots" else None]:
            run = partial(check, selection.launcher, target)
            yield from single(selection, f"tools/{name}", OURS, target, run)
