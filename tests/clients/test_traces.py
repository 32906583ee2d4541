"""The timelines that `hsa trace` makes of real clients."""

import json
import os
import re
import signal
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import pytest

from tests.harness.builds import CLIENTS, HIP_6, OPENCL, TARGETS, build, clang_openmp
from tests.harness.launch import OURS, Outcome

from .support.programs import VARIABLES, command_for
from .support.tools import STEPS, TWO_STREAMS, client, tool

TARGET = TARGETS[0]
FIRST_STREAM = 3 * ["void scale<2>(int*)"] + ["void scale<5>(int*)"]
SECOND_STREAM = 3 * ["demo::negate(int*)"] + ["add(int*, int const*)"]


@dataclass(frozen=True)
class Trace:
    outcome: Outcome
    events: list[dict]

    def rows(self, category):
        """The events of a category by the name of their row, in the order of time."""
        labels = [event for event in self.events if event["name"] == "thread_name"]
        names = {label["tid"]: label["args"]["name"] for label in labels}
        rows = defaultdict(list)
        for event in sorted(self.of(category), key=lambda event: event["ts"]):
            rows[names[event["tid"]]].append(event)
        return rows

    def of(self, category):
        return [event for event in self.events if event.get("cat") == category]


def end(event):
    return Decimal(event["ts"] + event["dur"])


def expect_nesting(trace):
    """Perfetto drops a slice that overlaps another of its row and does not lie inside it."""
    stacks = defaultdict(list)
    slices = [event for event in trace.events if event["ph"] == "X"]
    for event in sorted(slices, key=lambda event: (event["ts"], -event["dur"])):
        stack = stacks[event["tid"]]
        while stack and end(stack[-1]) <= event["ts"]:
            stack.pop()
        assert not stack or end(stack[-1]) >= end(event), f"{event} overlaps {stack[-1]}"
        stack.append(event)


def record(launcher, target, command, **variables):
    with tempfile.TemporaryDirectory(prefix="hsa-traced-") as folder:
        file = Path(folder, "trace.json")
        verb = ["trace", "-o", str(file)]
        outcome = launcher.run(OURS, target, command, VARIABLES | variables, verb=verb)
        trace = Trace(outcome, json.loads(file.read_text(), parse_float=Decimal))
    expect_nesting(trace)
    return trace


def expect_two_streams(trace):
    # HIP has kernels of its own, for fills and some copies.
    queues = [
        [it for it in row if "rocclr" not in it["name"]] for row in trace.rows("kernel").values()
    ]
    queues = sorted((row for row in queues if row), key=lambda row: row[0]["name"], reverse=True)
    names = [[event["name"] for event in row] for row in queues]
    assert names == [FIRST_STREAM, SECOND_STREAM]
    first, second = queues
    assert second[0]["args"] == {"grid": [256, 1, 1], "group": [128, 1, 1]}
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
    assert [it["name"] for it in uploads] == ["copy 1 MiB", "copy 512 KiB"]
    downloads = large.get("GPU 0 to host", [])
    assert [it["args"]["bytes"] for it in downloads] == [1 << 18]
    # Translated, the times of two clock samples can disagree by this many microseconds.
    slack = 50
    for chain in [uploads[0], *first, second[-1], *downloads], [uploads[1], *second]:
        for before, after in pairwise(chain):
            assert before["dur"] > 0, before
            assert end(before) <= after["ts"] + slack, f"{before} does not precede {after}"
    elapsed = re.search(r"^elapsed (\S+)", trace.outcome.output, re.MULTILINE)
    # HIP's events must not lie closer than the kernels between them.
    assert not elapsed or Decimal(elapsed[1]) + slack >= end(first[-1]) - first[0]["ts"]
    calls = Counter(event["name"] for event in trace.of("call"))
    assert calls["hsa_init"] == 1
    trace.outcome.expect_text(r"^ +3 .* void scale<2>\(int\*\)$")
    trace.outcome.expect_text(r"^ +\d+ .* hsa_\w+$")


@pytest.mark.parametrize("target", TARGETS)
def test_two_streams(launcher, target):
    trace = record(launcher, target, [build(HIP_6, TWO_STREAMS)])
    trace.outcome.expect_ok()
    expect_two_streams(trace)
    assert trace.of("unfinished") == []


def test_kill(launcher):
    trace = record(launcher, TARGET, [build(HIP_6, TWO_STREAMS), "kill"])
    assert trace.outcome.status == 128 + signal.SIGKILL
    expect_two_streams(trace)


def test_fault(launcher):
    trace = record(launcher, TARGET, [build(HIP_6, TWO_STREAMS), "fault"])
    assert trace.outcome.status == 128 + signal.SIGABRT
    expect_two_streams(trace)
    assert [it["name"] for it in trace.of("unfinished")] == ["void scale<7>(int*)"]
    trace.outcome.expect_text(r"did not finish.*\n +void scale<7>\(int\*\) \(GPU 0, queue \d+\)$")


@pytest.mark.parametrize(
    "toolchain, program, kernel",
    [
        (clang_openmp("-O2"), "openmp/nowait.c", r"__omp_offloading_\w+_main_l\d+"),
        (OPENCL, "opencl/coo_to_dense.c", "^scatter$"),
    ],
    ids=["openmp", "opencl"],
)
def test_kernels_have_their_names(launcher, toolchain, program, kernel):
    trace = record(launcher, TARGET, command_for(toolchain, CLIENTS / program))
    trace.outcome.expect_ok()
    assert any(re.search(kernel, event["name"]) for event in trace.of("kernel"))


def test_processes(launcher):
    """Two processes at once, each with a tool of its own that overflows the GPU's ring."""
    script = '"$@" >/dev/null & "$@" >/dev/null && wait $!'
    command = ["sh", "-c", script, "sh", *client(TARGET)]
    trace = record(launcher, TARGET, command, HSA_TOOLS_LIB=str(tool("tool")))
    trace.outcome.expect_success()
    by_process = defaultdict(list)
    for event in sorted(trace.of("kernel"), key=lambda event: event["ts"]):
        by_process[event["pid"]].append((event["name"], event["args"]["grid"][0]))
    wanted = [("step", 1 + k) for k in range(STEPS)]
    assert list(by_process.values()) == [wanted, wanted]


def test_a_signal_to_the_command(launcher):
    trace = record(launcher, TARGET, ["sh", "-c", "kill $PPID; exec sleep 600"])
    assert (trace.outcome.status, trace.events) == (128 + signal.SIGTERM, [])
    trace.outcome.expect_text("no process has called")


def test_exit_statuses(launcher, tmp_path):
    kept = tmp_path / "kept.json"
    kept.write_text("earlier")
    for file, program, status, text in [
        (os.devnull, ["sh", "-c", "exit 3"], 3, "wrote"),
        (kept, ["./absent"], 127, "cannot run"),
        (tmp_path / "new.json", ["./absent"], 127, "cannot run"),
        (tmp_path, ["true"], 125, "cannot write .*directory"),
        ("/dev/full", client(TARGET), 125, "(?s)^ok$.*step.*cannot write .*No space"),
    ]:
        done = launcher.call("trace", f"--emulate={TARGET}", "-o", file, "--", *program)
        assert re.search(text, done.stdout + done.stderr, re.MULTILINE)
        assert done.returncode == status
    assert kept.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [kept]
