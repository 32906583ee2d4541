"""The driver never stops our queues more often than ROCr's. With -rP these print the counts."""

from dataclasses import replace

import pytest

from tests.harness.launch import AMD, OURS
from tests.harness.session import hsa_under_test

from .driver_cases import SLOW_CLOCK, Cases, shown
from .support.cells import SAMPLE, cell, on, on_each

KERNELS = [cell(linux, "gfx906") for linux in ("6.1", "6.12", "newest")]
TWO_NODES = [replace(it, numa=True) for it in KERNELS[1:]]


@pytest.fixture
def stops(pytestconfig, guests, machine, seconds):
    cases = Cases(hsa_under_test(pytestconfig), guests, machine, seconds)

    def count(case, runtime, **variables):
        return int(shown(cases.run(f"stops.{case}", runtime, variables), "stops"))

    return count


@pytest.mark.parametrize("machine", on_each(KERNELS))
@pytest.mark.parametrize("case", ["spawn", "fork"])
def test_a_child_stops_nothing(stops, case):
    assert stops(case, OURS) == 0


@pytest.mark.parametrize("machine", [on(it, sample=False) for it in KERNELS])
def test_children_stop_amds_queues_at_least_as_often(stops, machine):
    # On the older kernels each child stops them, which also shows that stops are counted at all.
    least = 0 if machine.linux == "newest" else 3
    assert stops("spawn", AMD) >= least and stops("fork", AMD) >= least
    assert 0 < stops("fork_with_lock", OURS) <= stops("fork_with_lock", AMD)


@pytest.mark.parametrize("machine", [on(SAMPLE)])
def test_render_nodes_that_are_not_private_are_inherited(stops):
    assert stops("spawn", OURS, HSA_PRIVATE_RENDER_NODES="0") == 3


@pytest.mark.parametrize("machine", [on(it, group="numa") for it in TWO_NODES])
def test_numa_balancing(stops):
    assert 0 == stops("numa_balancing", OURS) <= stops("numa_balancing", AMD)
    assert stops("numa_balancing_with_lock", OURS) > 0


@pytest.mark.parametrize("machine", [on(SLOW_CLOCK, group="slow-clock")])
def test_vram_pressure(stops):
    assert 0 < stops("vram_pressure", OURS) <= stops("vram_pressure", AMD)


@pytest.mark.parametrize("machine", [on(it, sample=False) for it in KERNELS])
def test_compaction(stops):
    # Where a small page lands is chance, and it may then be moved. A buffer of them always is.
    amds = stops("compaction", AMD)
    assert any(stops("compaction", OURS) <= amds for _ in range(3))
