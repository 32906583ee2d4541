"""The fixtures of the client suites."""

import pytest

from tests.harness.launch import OURS, RUNTIMES, Launcher, Runtime
from tests.harness.releases import Release


@pytest.fixture(params=RUNTIMES)
def runtime(request: pytest.FixtureRequest, rocm: Release) -> Runtime:
    """Ours, and then AMD's of the chosen release."""
    return OURS if request.param == OURS else rocm.runtime


@pytest.fixture(scope="session")
def launcher(launcher: Launcher, rocm: Release) -> Launcher:
    """Runs clients where the chosen release is installed."""
    if not rocm.root:
        return launcher
    rocm.runtime.install()
    return launcher.inside(rocm.root)
