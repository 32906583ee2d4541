"""The driver starts each card without complaint, and the self-test passes on it."""

import re

import pytest

from tests.harness.session import hsa_under_test

from .support.cells import MATRIX, SAMPLE_PAIR, on_each
from .support.kernel_log import WARNING, unlisted

RELEASES = {"6.1": r"6\.1\.", "6.12": r"6\.12\.", "newest": r"(?!6\.12?\.)"}


@pytest.mark.parametrize("machine", on_each([*MATRIX, SAMPLE_PAIR]))
def test_boot(guests, machine):
    boot = guests.of(machine).boot
    assert re.match(f"Linux version {RELEASES[machine.linux]}.*Debian", boot.kernel_log[0].text)
    complaints = [line for line in boot.kernel_log if line.level <= WARNING]
    assert not (lines := unlisted(machine, "boot", complaints)), "\n".join(lines)
    assert not boot.objections


@pytest.mark.parametrize("machine", on_each(MATRIX))
def test_selftest(pytestconfig, guests, seconds, machine):
    ending = guests.run(
        machine, "selftest", [hsa_under_test(pytestconfig), "selftest"], {}, seconds
    )
    print(ending.output, ending.messages)
    assert ending.status == 0
    assert "driver: the kernel's amdgpu" in ending.output
    assert f"GPU 0: {machine.gpus[0]}" in ending.output
    assert re.search(r"^[1-9]\d* passed, 0 failed$", ending.output, re.MULTILINE)
    assert ending.counters["dispatches"] and ending.counters["sdma_bytes"]
