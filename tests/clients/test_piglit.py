"""piglit's OpenCL tests, on both runtimes. See docs/internals/clients.md."""

import pytest

from tests.harness.launch import AMD, OURS, RUNTIMES
from tests.harness.session import is_wanted

from .support import piglit
from .support.piglit import FAIL, PASS, SKIP, cause_of

pytestmark = [pytest.mark.long, pytest.mark.piglit]


def pytest_generate_tests(metafunc):
    if metafunc.function is test_case and is_wanted(metafunc):
        metafunc.parametrize("test", piglit.tests(), ids=lambda test: test.name)


@pytest.fixture
def verdict_on(launcher, results, pytestconfig):
    target = pytestconfig.option.piglit_target
    return lambda runtime, test: results.once(
        f"piglit {runtime.name} {test.name}", lambda: piglit.run(launcher, runtime, target, test)
    )


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_case(verdict_on, runtime, test):
    verdict = verdict_on(runtime, test)
    if verdict != PASS:
        cause = cause_of(verdict, runtime, test)
        assert cause, f"piglit-causes.txt gives no cause for this {verdict}"
        assert verdict_on(AMD, test) != PASS, "it passes only on AMD's runtime"
        (pytest.xfail if verdict == FAIL else pytest.skip)(cause)


@pytest.mark.timeout(0)
def test_nine_in_ten_pass_on_ours(verdict_on):
    verdicts = [(verdict_on(OURS, test), test) for test in piglit.tests()]
    apply = [it for it, test in verdicts if it != SKIP or not cause_of(it, OURS, test)]
    assert apply.count(PASS) >= 0.9 * len(apply) > 0
