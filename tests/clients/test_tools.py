"""Runs tools that are written against AMD's hsa_api_trace.h on both runtimes, and compares them."""

import re

import pytest

from tests.harness.builds import HIP_6, TARGETS, build
from tests.harness.launch import AMD, OURS
from tests.harness.session import row

from .support.tools import STEPS, TWO_STREAMS, client, functions, tool

on_each_target = pytest.mark.parametrize(
    "target", [row(it, sample=it == TARGETS[0]) for it in TARGETS]
)


def on_both(launcher, target, tools, command):
    amd, ours = (launcher.run(it, target, command, {"HSA_TOOLS_LIB": tools}) for it in (AMD, OURS))
    amd.expect_success()
    ours.expect_success()
    return amd, ours


def lines(outcome, pattern):
    """What matches at the start of each line."""
    return re.findall(f"^(?:{pattern})", outcome.output, re.MULTILINE)


def expect_equal(amd, ours, pattern, least):
    """The lines that match are the same on both runtimes, and not too few."""
    assert lines(ours, pattern) == lines(amd, pattern)
    assert len(lines(ours, pattern)) >= least


def test_slots(launcher):
    target = TARGETS[0]
    amd, ours = on_both(launcher, target, str(tool("slots")), client(target))
    expect_equal(amd, ours, "(?!hsa: warning).+", 10)
    in_table_only = len(lines(ours, "only the table has"))
    variables = {"HSA_TOOLS_LIB": str(tool("slots")), "CHECK_SAMPLING": "1"}
    ours = launcher.run(OURS, target, client(target), variables)
    ours.expect_text(f"^{sum(map(len, functions().values())) - in_table_only} functions reach")
    assert not lines(ours, ".* is (?:wrong|empty)$"), "the table is not the header's"


@on_each_target
def test_client(launcher, target):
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


@on_each_target
def test_hip(launcher, target):
    """HIP's calls and barriers depend on timing, so only its dispatches are compared."""
    amd, ours = on_both(launcher, target, str(tool("tool")), [build(HIP_6, TWO_STREAMS)])
    expect_equal(amd, ours, "dispatch .*: _Z.*|ok$", 9)
