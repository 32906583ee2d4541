"""The fixtures of the suite. A test that has a parameter `machine` runs its commands there."""

from collections.abc import Iterator

import pytest

from tests.harness.session import hsa_under_test
from tools.guest.machine import Machine

from .support.cells import name_of
from .support.guests import Guests


def pytest_make_parametrize_id(val: object) -> str | None:
    return name_of(val) if isinstance(val, Machine) else None


@pytest.fixture(scope="package")
def guests(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Guests]:
    card = hsa_under_test(pytestconfig).with_name("hsa-vgpu-card")
    guests = Guests(tmp_path_factory.mktemp("guest").resolve(), card if card.exists() else None)
    yield guests
    guests.close()


@pytest.fixture
def seconds(pytestconfig: pytest.Config) -> float:
    """How long a program may take."""
    return float(pytestconfig.option.client_timeout or 300)
