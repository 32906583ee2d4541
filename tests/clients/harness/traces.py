"""Checks the timelines that `hsa trace` makes of real clients."""

import json
import os
import re
import signal
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from .builds import CLIENTS, HIP_6, OPENCL, build, clang_openmp
from .jobs import Job, Selection, single
from .launch import OURS, Launcher, Outcome, from_debian_13
from .programs import VARIABLES
from .tools import STEPS, TWO_STREAMS, client, tool

Event = dict[str, Any]

FIRST_STREAM = 3 * ["void scale<2>(int*)"] + ["void scale<5>(int*)"]
SECOND_STREAM = 3 * ["demo::negate(int*)"] + ["add(int*, int const*)"]


@dataclass(frozen=True)
class Trace:
    outcome: Outcome
    events: list[Event]

    def rows(self, category: str) -> dict[str, list[Event]]:
        """The events of a category by the name of their row, in the order of time."""
        labels = [event for event in self.events if event["name"] == "thread_name"]
        names = {label["tid"]: label["args"]["name"] for label in labels}
        rows = defaultdict(list)
        for event in sorted(self.of(category), key=lambda event: event["ts"]):
            rows[names[event["tid"]]].append(event)
        return rows

    def of(self, category: str) -> list[Event]:
        return [event for event in self.events if event.get("cat") == category]

    def expect(self, what: str, found: object, wanted: object) -> None:
        if found != wanted:
            raise self.outcome.fail(f"{what}: {found}, not {wanted}")


def end(event: Event) -> Decimal:
    return Decimal(event["ts"] + event["dur"])


def expect_nesting(trace: Trace) -> None:
    """Perfetto drops a slice that overlaps another of its row and does not lie inside it."""
    stacks: dict[int, list[Event]] = defaultdict(list)
    slices = [event for event in trace.events if event["ph"] == "X"]
    for event in sorted(slices, key=lambda event: (event["ts"], -event["dur"])):
        stack = stacks[event["tid"]]
        while stack and end(stack[-1]) <= event["ts"]:
            stack.pop()
        if stack and end(stack[-1]) < end(event):
            raise trace.outcome.fail(f"{event} overlaps {stack[-1]}")
        stack.append(event)


def record(
    launcher: Launcher, target: str, command: Sequence[str | Path], **variables: str
) -> Trace:
    with tempfile.TemporaryDirectory(prefix="hsa-traced-") as folder:
        file = Path(folder, "trace.json")
        verb = ["trace", "-o", str(file)]
        outcome = launcher.run(OURS, target, command, VARIABLES | variables, verb=verb)
        trace = Trace(outcome, json.loads(file.read_text(), parse_float=Decimal))
    expect_nesting(trace)
    return trace


def expect_two_streams(trace: Trace) -> None:
    # HIP has kernels of its own, for fills and some copies.
    queues = [
        [it for it in row if "rocclr" not in it["name"]] for row in trace.rows("kernel").values()
    ]
    queues = sorted((row for row in queues if row), key=lambda row: row[0]["name"], reverse=True)
    names = [[event["name"] for event in row] for row in queues]
    trace.expect("the kernels by queue", names, [FIRST_STREAM, SECOND_STREAM])
    first, second = queues
    trace.expect("a shape", second[0]["args"], {"grid": [256, 1, 1], "group": [128, 1, 1]})
    copies = {
        row: sorted(events, key=lambda it: -it["args"]["bytes"])
        for row, events in trace.rows("copy").items()
    }
    large = {
        row: [it for it in events if it["args"]["bytes"] >= 1 << 18]
        for row, events in copies.items()
    }
    uploads = [
        it for row, events in large.items() if row.startswith("host to GPU 0") for it in events
    ]
    uploads.sort(key=lambda it: -it["args"]["bytes"])
    trace.expect("the uploads", [it["name"] for it in uploads], ["copy 1 MiB", "copy 512 KiB"])
    downloads = large.get("GPU 0 to host", [])
    trace.expect("the downloads", [it["args"]["bytes"] for it in downloads], [1 << 18])
    # Translated, the times of two clock samples can disagree by this many microseconds.
    slack = 50
    for chain in [uploads[0], *first, second[-1], *downloads], [uploads[1], *second]:
        for before, after in pairwise(chain):
            if before["dur"] <= 0 or end(before) > after["ts"] + slack:
                raise trace.outcome.fail(f"{before} does not precede {after}")
    elapsed = re.search(r"^elapsed (\S+)", trace.outcome.output, re.MULTILINE)
    if elapsed and Decimal(elapsed[1]) + slack < end(first[-1]) - first[0]["ts"]:
        raise trace.outcome.fail("HIP's events lie closer than the kernels between them")
    calls = Counter(event["name"] for event in trace.of("call"))
    trace.expect("calls of hsa_init", calls["hsa_init"], 1)
    trace.outcome.expect_text(r"^ +3 .* void scale<2>\(int\*\)$")
    trace.outcome.expect_text(r"^ +\d+ .* hsa_\w+$")


def check_two_streams(launcher: Launcher, target: str) -> None:
    trace = record(launcher, target, [build(HIP_6, TWO_STREAMS)])
    trace.outcome.expect_ok()
    expect_two_streams(trace)
    trace.expect("unfinished work", trace.of("unfinished"), [])


def check_kill(launcher: Launcher, target: str) -> None:
    trace = record(launcher, target, [build(HIP_6, TWO_STREAMS), "kill"])
    trace.expect("the status", trace.outcome.status, 128 + signal.SIGKILL)
    expect_two_streams(trace)


def check_fault(launcher: Launcher, target: str) -> None:
    trace = record(launcher, target, [build(HIP_6, TWO_STREAMS), "fault"])
    trace.expect("the status", trace.outcome.status, 128 + signal.SIGABRT)
    expect_two_streams(trace)
    trace.expect(
        "unfinished", [it["name"] for it in trace.of("unfinished")], ["void scale<7>(int*)"]
    )
    trace.outcome.expect_text(r"did not finish.*\n +void scale<7>\(int\*\) \(GPU 0, queue \d+\)$")


def check_program(
    launcher: Launcher, target: str, command: Sequence[str | Path], kernel: str
) -> None:
    trace = record(launcher, target, command)
    trace.outcome.expect_ok()
    if not any(re.search(kernel, event["name"]) for event in trace.of("kernel")):
        raise trace.outcome.fail(f"no kernel is named like {kernel}")


def check_openmp(launcher: Launcher, target: str) -> None:
    program = build(clang_openmp("-O2"), CLIENTS / "openmp/nowait.c")
    check_program(launcher, target, [program], r"__omp_offloading_\w+_main_l\d+")


def check_opencl(launcher: Launcher, target: str) -> None:
    program = from_debian_13(build(OPENCL, CLIENTS / "opencl/coo_to_dense.c"))
    check_program(launcher, target, program, "^scatter$")


def check_processes(launcher: Launcher, target: str) -> None:
    """Two processes at once, each with a tool of its own that overflows the GPU's ring."""
    script = '"$@" >/dev/null & "$@" >/dev/null && wait $!'
    command: list[str | Path] = ["sh", "-c", script, "sh", *client(target)]
    trace = record(launcher, target, command, HSA_TOOLS_LIB=str(tool("tool")))
    trace.outcome.expect_success()
    by_process = defaultdict(list)
    for event in sorted(trace.of("kernel"), key=lambda event: event["ts"]):
        by_process[event["pid"]].append((event["name"], event["args"]["grid"][0]))
    wanted = [("step", 1 + k) for k in range(STEPS)]
    trace.expect("the kernels", list(by_process.values()), [wanted, wanted])


def check_command(launcher: Launcher, target: str) -> None:
    """The exit statuses, and a signal that is sent to the command."""
    trace = record(launcher, target, ["sh", "-c", "kill $PPID; exec sleep 600"])
    trace.expect("after SIGTERM", (trace.outcome.status, trace.events), (128 + signal.SIGTERM, []))
    trace.outcome.expect_text("no process has called")
    with tempfile.TemporaryDirectory(prefix="hsa-traced-") as folder:
        kept = Path(folder, "kept.json")
        kept.write_text("earlier")
        cases: list[tuple[str | Path, Sequence[str | Path], int, str]] = [
            (os.devnull, ["sh", "-c", "exit 3"], 3, "wrote"),
            (kept, ["./absent"], 127, "cannot run"),
            (Path(folder, "new.json"), ["./absent"], 127, "cannot run"),
            (folder, ["true"], 125, "cannot write .*directory"),
            ("/dev/full", client(target), 125, "(?s)^ok$.*step.*cannot write .*No space"),
        ]
        for file, program, status, text in cases:
            done = launcher.call("trace", f"--emulate={target}", "-o", file, "--", *program)
            outcome = Outcome(done.returncode, done.stdout + done.stderr, Counter())
            outcome.expect_text(text)
            Trace(outcome, []).expect("the status", outcome.status, status)
        trace.expect("an earlier trace", kept.read_text(), "earlier")
        trace.expect("the files", os.listdir(folder), [kept.name])


def jobs(selection: Selection) -> Iterator[Job]:
    if OURS not in selection.runtimes:
        return
    checks: dict[str, Callable[[Launcher, str], None]] = {
        "two-streams": check_two_streams,
        "kill": check_kill,
        "fault": check_fault,
        "openmp": check_openmp,
        "opencl": check_opencl,
        "processes": check_processes,
        "command": check_command,
    }
    for name, check in checks.items():
        for target in selection.targets[: None if name == "two-streams" else 1]:
            run = partial(check, selection.launcher, target)
            yield from single(selection, f"trace/{name}", OURS, target, run)
