"""rocRAND's own tests, as Debian packages them."""

import re

import pytest

from tests.harness.launch import OURS, RUNTIMES, from_debian_13
from tests.harness.parts import DEBIAN_13, require
from tests.harness.session import is_wanted

from .support.gtest import list_cases, run_cases

BINARIES = DEBIAN_13 / "usr/libexec/rocm/librocrand1-tests"

# The binaries that CI keeps: quick ones, of different generators.
SAMPLE = re.compile(r"test_rocrand_(kernel_(xorwow|philox4x32_10|sobol32|sobol64)|mtgp32_prng)$")

# The binaries that test only host code.
HOST_ONLY = re.compile(r".*_(distribution|linkage|generator_type)$")


def pytest_generate_tests(metafunc):
    if "binary" not in metafunc.fixturenames:
        return
    require("rocrand")
    rows = []
    for binary in sorted(BINARIES.iterdir()):
        for runtime in RUNTIMES:
            marks = [] if SAMPLE.match(binary.name) and runtime == OURS else [pytest.mark.long]
            if is_wanted(metafunc, *marks):
                cases = list_cases(binary)
                group = pytest.mark.xdist_group(f"{binary.name}-{runtime.name}")
                rows += [pytest.param(binary, it, runtime, marks=[group, *marks]) for it in cases]
    metafunc.parametrize("binary, case, runtime", rows)


def selected_cases(request, binary, runtime):
    rows = (it.callspec.params for it in request.session.items if it.function is request.function)
    return [it["case"] for it in rows if (it["binary"], it["runtime"]) == (binary, runtime)]


# The first case of a binary runs the others too, each with the launcher's limit.
@pytest.mark.timeout(0)
def test_packaged(request, launcher, results, binary, case, runtime):
    def run():
        cases = selected_cases(request, binary, runtime)
        uses_gpu = set(cases) == set(list_cases(binary)) and not HOST_ONLY.match(binary.name)
        return dict(run_cases(launcher, runtime, "gfx1030", binary, cases, uses_gpu))

    if failure := results.once(f"{binary} {runtime.name}", run)[case]:
        pytest.fail(failure, pytrace=False)


@pytest.mark.long
@pytest.mark.parametrize("gpu", ["gfx906", "gfx1030"])
def test_sample_has_no_findings(launcher, gpu):
    require("rocrand")
    binaries = [it for it in sorted(BINARIES.iterdir()) if SAMPLE.match(it.name)]
    assert len(binaries) == 5
    for binary in binaries:
        outcome = launcher.checking().run(OURS, gpu, from_debian_13(binary), progress=b"\n")
        outcome.expect_success()
        outcome.expect_dispatches()
