"""rocrtst, AMD's own tests of its runtime, on ROCr 7.2.4 and on ours. Each gets a process."""

import os
import re
from dataclasses import replace
from functools import cache

import pytest

from tests.harness.built import kept
from tests.harness.launch import AMD_7_2, OURS
from tests.harness.parts import ROCM_7_2, ROCRTST, ROOT, call, require
from tests.harness.session import is_wanted

pytestmark = [pytest.mark.long, pytest.mark.rocrtst]

FOLDER = ROCRTST / "usr/libexec/rocm/libhsa-runtime64-tests"
PROGRAM = FOLDER / "rocrtst64"
TARGETS = ["gfx906", "gfx1100"]
CASE_COUNT = 62

# Its four threads spin until each in turn may count, millions of times.
NEEDS_FOUR_CORES = "Queue_CAS_Write_Index_ConcurrentTest"
# It calls hsa_init 2^31 times, and hsa_shut_down as often.
LONGER_SECONDS = {"Max_Reference_Count": 1700}

# The cases that cannot pass on any runtime, by target, with the output that shows why.
BEYOND_LDS = {"GroupMemoryAllocationTest": "writes to LDS at byte"}
HOPELESS = {
    "gfx906": BEYOND_LDS,
    # It reads too few bits of HW_ID1 to tell the units apart, and would next split their pairs.
    "gfx1100": {**BEYOND_LDS, "CU_Masking": "Expecting 96 CUs, found 32 "},
}

# What ROCr may fail besides. Nothing is asked of it in these.
FAULTS_OF_AMD = {
    "CU_Masking": "hsa_amd_queue_cu_get_mask does not give the mask that was set",
    "Queue_Validation_InvalidWorkGroupSize": "it drops an error if the queue is destroyed soon after",
    "Memory_Async_Copy_NUMA": "the case copies from host memory that it has not opened to the GPU",
}


@cache
def variables():
    def make(folder):
        folder.mkdir(exist_ok=True)
        call("cc", "-shared", "-fPIC", source, "-o", folder / "libamd_smi.so.26")

    require("rocrtst")
    source = ROOT / "tests/rocrtst/no_monitor.c"
    return {
        "LD_LIBRARY_PATH": str(kept("no-monitor", [source], make)),
        "ROCRTST_KERNELS_PATH": str(FOLDER),
    }


@cache
def all_cases():
    settings = [f"{name}={value}" for name, value in variables().items()]
    listing = call(*ROCM_7_2.mounted, "env", *settings, PROGRAM, "--gtest_list_tests")
    cases = re.findall(r"^  (?:DISABLED_)?(\w+)", listing, re.MULTILINE)
    assert len(set(cases)) == CASE_COUNT
    return cases


def pytest_generate_tests(metafunc):
    metafunc.parametrize("case", all_cases() if is_wanted(metafunc) else [])


def run(launcher, runtime, target, case):
    if case == NEEDS_FOUR_CORES and len(os.sched_getaffinity(0)) < 4:
        pytest.skip("with fewer than four cores, each of its steps takes a time slice")
    launcher = replace(launcher, timeout=LONGER_SECONDS.get(case, launcher.timeout))
    chosen = f"--gtest_filter=*.{case}:*.DISABLED_{case}"
    command = [PROGRAM, "--gtest_also_run_disabled_tests", chosen, "-i", "2"]
    # Some cases fill every pool, so those are small. The timed copies assume room for 512 MiB twice.
    sizes = "vram=2G,ram=4G" if case.startswith("Memory_Async_Copy") else "vram=128M,ram=2G"
    settings = {**variables(), "HSA_VGPU_OPTIONS": sizes}
    return launcher.inside(ROCM_7_2).run(runtime, target, command, settings)


def has_passed(outcome):
    return outcome.status == 0 and "[  PASSED  ] 1 test." in outcome.output


@pytest.mark.parametrize("target", TARGETS)
def test_ours(launcher, target, case):
    outcome = run(launcher, OURS, target, case)
    if reason := HOPELESS[target].get(case):
        assert not has_passed(outcome)
        outcome.expect_text(reason)
        assert not has_passed(run(launcher, AMD_7_2, target, case)), "it passes only on AMD's"
        pytest.xfail(reason)
    assert has_passed(outcome)


@pytest.mark.parametrize("target", TARGETS)
def test_amd(launcher, target, case):
    """That ROCr passes shows that the software GPU serves these cases as a card would."""
    passed = has_passed(run(launcher, AMD_7_2, target, case))
    if not passed and (reason := HOPELESS[target].get(case) or FAULTS_OF_AMD.get(case)):
        pytest.xfail(reason)
    assert passed
