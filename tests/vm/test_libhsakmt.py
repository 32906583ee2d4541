"""A library with its own libhsakmt shares the real driver with the runtime."""

import pytest

from tests.harness.launch import OURS
from tests.harness.session import hsa_under_test
from tests.loading import beside
from tests.loading.mocks import Mocks

from .support.adapters import GuestLauncher
from .support.cells import SAMPLE, on


@pytest.fixture(scope="module")
def command(guests):
    mocks = Mocks(guests.writable / "beside")
    return [beside.program(mocks), beside.static_thunk(mocks)]


@pytest.mark.parametrize("machine, order", [on(SAMPLE, it, sample=False) for it in beside.ORDERS])
def test_libhsakmt(pytestconfig, guests, seconds, command, machine, order):
    launcher = GuestLauncher(
        hsa_under_test(pytestconfig),
        seconds,
        scratch_parent=guests.writable,
        guests=guests,
        machine=machine,
        case=f"libhsakmt/{order}",
    )
    launcher.run(OURS, *machine.gpus, [*command, *beside.ORDERS[order].split()]).expect_ok()
