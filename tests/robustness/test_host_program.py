"""Exceptions, `pthread_exit` and deep stacks in a C++ program's callbacks."""

import signal

import pytest

from tests.harness.builds import CLIENTS
from tests.harness.built import kept
from tests.harness.launch import OURS, our_runtime
from tests.harness.parts import HSA_HEADERS, ROOT, call, require

from .build import SUITE

CXX = ["c++", "-std=c++17", "-g", "-Wall", "-Werror", "-pthread"]


def run(launcher, part):
    require("hsa-headers")
    source, library = SUITE / "host_program.cpp", our_runtime(launcher.hsa)

    def make(program):
        call(*CXX, f"-isystem{HSA_HEADERS}/include", source, library, "-o", program)

    program = kept("host-program", [source, CLIENTS / "check.h"], make, CXX)
    command = [program, part, ROOT / "loader/tests/objects/sample-v5.hsaco"]
    return launcher.run(OURS, "gfx906", ["prlimit", f"--stack={8 << 20}", *command])


@pytest.mark.parametrize("part", ["exceptions", "thread_exit", "stacks"])
def test_part(launcher, part):
    outcome = run(launcher, part)
    outcome.expect_success()
    outcome.expect_text("^ok$")


def test_an_exception_that_nobody_catches_is_shown(launcher):
    outcome = run(launcher, "uncaught")
    assert outcome.status == -signal.SIGABRT
    outcome.expect_text("no use for it")
