"""The conformance cases that `--card` runs, on our runtime and on AMD's."""

import re
from functools import cache

import pytest

from tests.conformance.runner import build
from tests.conformance.runner.differences import compare, entries_for, read_entries
from tests.conformance.runner.machines import Machine as Targets
from tests.harness.launch import AMD, OURS, our_runtime
from tests.harness.parts import call, require
from tests.harness.releases import USUAL
from tests.harness.session import hsa_under_test

from .support.adapters import GuestSuite
from .support.cells import MATRIX, SAMPLE, SAMPLE_PAIR, cell, on

# What the card must have counted, by the names of the cases.
WORK = {
    "dispatches": r"dispatch\.(every_gpu|around_the_ring|fine_grained|scratch)|errors\.\w*trap"
    r"|copies\.fills|executables\.(life|reloaded)|image_formats\.all|images\.transfers|ipc\.memory"
    r"|peers\.kernels|pointers\.locked$|queues\.(cooperative|cu_masks)|symbols\.(linking|variables)",
    "sdma_bytes": r"copies\.(asynchronous|dependencies|engines|large)|rectangles\.directions"
    r"|peers\.engines|profiling\.copies",
}
# AMD's runtime takes an emulated processor seconds to start. It gets these, without --every-case.
FOR_AMD = r"agents\.attributes|copies\.dependencies|dispatch\.(every_gpu|scratch)$"
FOR_AMD += r"|errors\.(trap|too_much_scratch|memory_fault)$"
# The cases that a second GPU changes.
BETWEEN_GPUS = r"peers\.|copies\.(asynchronous|engines)|pools\.(links|access)"


@cache
def program(config):
    return build.program(our_runtime(hsa_under_test(config)))


@cache
def cases(config):
    preload = f"LD_PRELOAD={our_runtime(hsa_under_test(config))}"
    listed = map(str.split, call("env", preload, program(config), "--cases").splitlines())
    names = sorted(name for name, place in listed if place == "anywhere")
    return [name for name in names if re.search(config.option.only or "", name)]


def pytest_generate_tests(metafunc):
    names = cases(metafunc.config)
    if metafunc.function is test_ours:
        rows = [on(machine, case) for machine in MATRIX for case in names]
        rows += [on(SAMPLE_PAIR, case) for case in names if re.match(BETWEEN_GPUS, case)]
    else:
        every_case = metafunc.config.option.every_case
        rows = [on(SAMPLE, it, group="amd") for it in names if every_case or re.match(FOR_AMD, it)]
    metafunc.parametrize("machine, case", rows)


@pytest.fixture
def run(pytestconfig, guests, seconds, machine, case):
    """Runs the case on a runtime, which must be the one that answers and must use the card."""
    require("clang")
    hsa = hsa_under_test(pytestconfig)

    def run(runtime):
        runtime.install()
        suite = GuestSuite(
            hsa,
            program(pytestconfig),
            seconds,
            scratch_parent=guests.writable,
            guests=guests,
            machine=machine,
            case=f"{runtime.name} {case}",
        )
        targets = Targets("card", ",".join(machine.gpus), emulated=False)
        outcome = suite.run(runtime.path or our_runtime(hsa), targets, case)
        print(*(f"{key} = {value}" for key, value in list(outcome.lines.items())[-40:]), sep="\n")
        print(outcome.messages[-2000:])
        assert not outcome.flaws
        has_nothing_to_do = case.startswith("peers.") and len(machine.gpus) == 1
        # This chip has no images.
        has_nothing_to_do |= case.startswith("image") and machine.gpus == ("gfx942",)
        # This kernel gives this chip no barriers between work-groups.
        has_nothing_to_do |= (case, machine) == ("queues.cooperative", cell("6.12", "gfx1201"))
        for counter, names in () if has_nothing_to_do else WORK.items():
            assert suite.counters[counter] or not re.match(names, case), f"no {counter} on the card"
        return outcome

    return run


def test_ours(run):
    assert not (failures := run(OURS).failures), "\n".join(failures)


def test_amd(run, case):
    """The runtimes differ only as they do on the software GPU's gfx906, which here has no SVM."""
    entries = read_entries(build.SUITE / "differences.txt", USUAL.name)
    found = compare(case, run(AMD).lines, run(OURS).lines)
    unlisted = [
        line
        for line in found
        if not any(entries_for(f"{like} | {line}", entries) for like in ("gfx906", "no-atomics"))
    ]
    assert not unlisted, "\n".join(unlisted)
