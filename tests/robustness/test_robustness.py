"""Each case of cases/, in a process of its own, on each machine that it names."""

import signal
from dataclasses import replace

import pytest

from tests.harness.launch import OURS, our_runtime
from tests.harness.parts import require
from tests.harness.session import hsa_under_test

from .build import SUITE, cases

VALGRIND = [
    "valgrind",
    "--quiet",
    "--error-exitcode=99",
    "--fair-sched=yes",
    "--trace-children=yes",
    "--read-inline-info=no",
    f"--suppressions={SUITE}/valgrind.supp",
    "--leak-check=full",
    "--show-leak-kinds=definite",
    "--errors-for-leak-kinds=definite",
]
# These lose memory on purpose: what a GPU may still use.
KEEPERS = (
    "a_shutdown_that_cannot_stop_a_queue_keeps_all_memory",
    "a_shutdown_that_cannot_stop_a_copy_keeps_its_signals",
    "a_fault_after_such_a_shutdown_reaches_the_new_handler",
    "a_queue_that_timed_out_never_uses_its_id_again",
    # A forked child has none of the threads that hold the parent's memory.
    "a_child_keeps_the_host_pool_as_it_was",
    "children_leave_the_parent_unharmed",
    "a_fork_interrupts_another_threads_init",
    "threads_and_children_share_at_once",
    "a_waiting_prefetch_survives_a_fork_and_ends_with_the_runtime",
)
# Its 360 GiB are more address space than valgrind gives a program.
TOO_LARGE_FOR_VALGRIND = "a_copy_of_any_size_is_made"


def pytest_generate_tests(metafunc):
    listed = list(cases(our_runtime(hsa_under_test(metafunc.config))))
    if metafunc.function is test_soak:
        listed = [case for case in listed if case.name == "soak"]
    elif metafunc.function is test_under_valgrind:
        listed = [case for case in listed if case.name != TOO_LARGE_FOR_VALGRIND]
    names = [f"{case.name}-{case.machine.replace(' ', '-')}" for case in listed]
    metafunc.parametrize("case", listed, ids=names)


@pytest.fixture
def launcher(launcher, pytestconfig):
    return replace(launcher, timeout=pytestconfig.option.client_timeout or 300)


def run(launcher, case, wrapper=(), **variables):
    gpus, _, options = case.machine.partition(" ")
    # Blocks in a thread's cache would count as in use.
    variables |= {"HSA_VGPU_OPTIONS": options, "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    outcome = launcher.run(OURS, gpus, [*wrapper, *case.command], variables)
    assert outcome.status == (-signal.SIGABRT if case.report else 0), outcome.ending
    outcome.expect_text(f"^hsa: .*{case.report}" if case.report else "^ok$")


def test_case(launcher, case):
    run(launcher, case)


@pytest.mark.long
@pytest.mark.valgrind
def test_under_valgrind(launcher, case):
    require("valgrind")
    leaks = ["--leak-check=no"] if case.name in KEEPERS else []
    run(launcher, case, [*VALGRIND, *leaks], ROBUSTNESS_BRIEF="1")


@pytest.mark.long
@pytest.mark.soak
@pytest.mark.timeout(0)
def test_soak(launcher, case, pytestconfig):
    seconds = pytestconfig.option.seconds
    run(replace(launcher, timeout=launcher.timeout + seconds), case, SOAK_SECONDS=str(seconds))
