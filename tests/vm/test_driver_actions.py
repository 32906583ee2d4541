"""Programs go on, or are told, when the driver evicts them, moves their pages or resets the GPU."""

from dataclasses import replace

import pytest

from tests.harness.launch import RUNTIMES
from tests.harness.session import hsa_under_test

from .driver_cases import SLOW_CLOCK, Cases, shown
from .support.cells import SAMPLE_PAIR, cell, on, on_each

KERNELS = [cell(linux, "gfx906") for linux in ("6.1", "6.12", "newest")]
# The second family has a scheduler of another kind.
FAMILIES = [*KERNELS, cell("6.12", "gfx1100"), cell("newest", "gfx1100")]
SMALL_VRAM = [replace(it, card_options="vram=256M") for it in FAMILIES]
# Behind a small BAR the driver writes the page tables with a copy engine.
SMALL_VRAM.append(cell("6.12", "gfx906", "small-bar,vram=512M"))


@pytest.fixture
def cases(pytestconfig, guests, machine, seconds):
    return Cases(hsa_under_test(pytestconfig), guests, machine, seconds)


@pytest.mark.parametrize("machine", on_each(SMALL_VRAM))
def test_work_survives_eviction_by_another_client(cases):
    cases.run("eviction.by_another_client")


@pytest.mark.parametrize("machine", [on(SLOW_CLOCK, group="slow-clock")])
def test_work_survives_eviction_of_everything(cases):
    cases.run("eviction.of_everything")


@pytest.mark.parametrize("machine", [on(cell("newest", "gfx90a"))])
@pytest.mark.parametrize("case", ["malloc", "migration"])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_xnack(cases, case, runtime):
    cases.run(f"xnack.{case}", runtime, {"HSA_XNACK": "1"})


@pytest.mark.parametrize("machine", [on(it, sample=False) for it in FAMILIES])
def test_a_reset_reaches_the_handler_and_a_new_process_works(cases, guests):
    try:
        cases.run("reset.reaches_the_handler")
        cases.run("reset.new_process")
    finally:
        guests.close()


@pytest.mark.parametrize("machine", on_each(KERNELS))
def test_copies_from_memory_that_cannot_be_pinned(cases):
    cases.run("host_memory.read_only")
    cases.run("host_memory.replaced_while_locked")


@pytest.mark.parametrize("machine", on_each(KERNELS))
def test_a_process_ends_with_its_last_thread(cases):
    cases.run("life_cycle.last_thread_exits").expect_text("buffered")


@pytest.mark.parametrize("machine", [on(SAMPLE_PAIR, sample=False)])
def test_a_peer_uses_an_attachment_that_the_driver_has_moved_to_system_memory(cases):
    assert shown(cases.run("peers.attachment"), "moved") == "yes"
