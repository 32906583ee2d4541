"""Each case of cases/ on each machine, and what only all of them together can show."""

import re

import pytest

from tests.harness.parts import ROOT
from tests.harness.session import runs_on_chosen_rocm

from .runner.build import SUITE
from .runner.differences import compare, entries_for, read_entries
from .runner.machines import WITNESSED
from .runner.plan import is_whole, plan_for

pytestmark = pytest.mark.rocm("7.2")


def pytest_generate_tests(metafunc):
    runs = plan_for(metafunc.config).runs if runs_on_chosen_rocm(metafunc.definition) else []
    if metafunc.function is test_case:
        names = [f"{case}-{machine.name}" for case, machine in runs]
        metafunc.parametrize("case, machine", runs, ids=names)
    elif metafunc.function is test_older_rocr:
        runs = [(case, machine) for case, machine in runs if WITNESSED.match(case)]
        runs = [(case, machine, it) for case, machine in runs for it in machine.witnesses]
        names = [f"{case}-{machine.name}-{rocr.name}" for case, machine, rocr in runs]
        metafunc.parametrize("case, machine, rocr", runs, ids=names)
    elif not is_whole(metafunc.config):
        metafunc.parametrize("plan", [])


@pytest.fixture
def plan(pytestconfig):
    return plan_for(pytestconfig)


@pytest.fixture(scope="module")
def entries(rocm):
    return read_entries(SUITE / "differences.txt", rocm.name)


def expect_none(problems):
    """Whole lines, so that a difference can be copied into differences.txt."""
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)


def problems_of(outcome):
    problems = [f"check: {failure}" for failure in outcome.failures] + outcome.flaws
    if outcome.failures:
        problems += [f"stderr: {ascii(line)[1:-1]}" for line in outcome.messages.splitlines()[-5:]]
    return problems


def differences(case, machine, ours, amd):
    if not amd:
        return []
    return compare(f"{machine.name} | {case}", amd.lines, ours.lines)


def test_case(plan, results, entries, case, machine):
    ours, amd = plan.outcomes(results, case, machine)
    for name, outcome in ("amd", amd), ("ours", ours):
        for key, value in outcome.lines.items() if outcome else ():
            print(f"{name}: {key} = {value}")
    problems = problems_of(ours)
    if amd:
        found = differences(case, machine, ours, amd)
        problems += [line for line in found if not entries_for(line, entries)] + amd.flaws
    expect_none(problems)


@pytest.mark.rocm()
def test_older_rocr(plan, case, machine, rocr):
    rocr.install()
    expect_none(problems_of(plan.suite.run_reference(rocr.path, machine, case)))


def test_every_implemented_function_is_called(plan, results):
    implemented = r"^\| `(hsa_\w+)` \| [a-zA-Z ]+ \|"
    page = (ROOT / "docs/reference/symbols.md").read_text()
    wanted = re.findall(implemented, page, re.MULTILINE)
    assert wanted, "docs/reference/symbols.md lists no implemented function"
    called = {name for run in plan.runs for name in plan.outcomes(results, *run)[0].called}
    expect_none([f"no case calls {name}" for name in wanted if name not in called])


def test_every_listed_difference_occurs(plan, results, entries):
    found = [line for run in plan.runs for line in differences(*run, *plan.outcomes(results, *run))]
    used = {entry for line in found for entry in entries_for(line, entries)}
    expect_none([f"differences.txt:{it.number}: {it.text}" for it in entries if it not in used])
