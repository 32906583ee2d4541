"""The kernels and cards that the suite boots. Each combination is a cell of the matrix."""

from collections.abc import Iterable

import pytest
from _pytest.mark.structures import ParameterSet

from tools.guest.machine import Machine

CHIPS = ("gfx906", "gfx90a", "gfx1030", "gfx1100", "gfx942", "gfx1201")


def cell(linux: str, gpus: str, options: str = "") -> Machine:
    return Machine(linux, tuple(gpus.split(",")), card_options=options)


def name_of(machine: Machine) -> str:
    return "-".join(filter(None, [machine.linux, "+".join(machine.gpus), machine.card_options]))


MATRIX = [cell("6.1", "gfx906"), *(cell(linux, it) for linux in ("6.12", "newest") for it in CHIPS)]
# CI's kernel and chip, alone and as two peers. Both resume the same snapshot.
SAMPLE = cell("6.12", "gfx906")
SAMPLE_PAIR = cell("6.12", "gfx906,gfx906", "xgmi")
# For programs that are slow in a guest. The second has SVM, and a scheduler of another kind.
FOR_CLIENTS = [SAMPLE, cell("newest", "gfx1100")]


def on(machine: Machine, *values: object, group: str = "", sample: bool = True) -> ParameterSet:
    """The parameters of one test, starting with its `machine`.

    The tests of a machine and a group share a worker, and so a guest. Only the sample's machines
    can be in CI's sample.
    """
    marks = [pytest.mark.xdist_group(f"{name_of(machine)}{group and '-'}{group}")]
    if not (sample and machine in (SAMPLE, SAMPLE_PAIR)):
        marks.append(pytest.mark.long)
    return pytest.param(machine, *values, marks=marks)


def on_each(machines: Iterable[Machine]) -> list[ParameterSet]:
    return [on(machine) for machine in machines]
