"""A library with its own libhsakmt uses the driver beside the runtime."""

import pytest

from tests.harness.builds import CLIENTS, HIP_6, build
from tests.harness.cargo import cargo
from tests.harness.launch import OURS
from tests.harness.parts import ROCM, TRIXIE, require

from . import beside
from .mocks import Mocks

GPU = "gfx1100"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return beside.program(Mocks(tmp_path_factory.mktemp("beside")))


@pytest.fixture(scope="module")
def thunk(tmp_path_factory):
    return beside.static_thunk(Mocks(tmp_path_factory.mktemp("thunk")))


@pytest.mark.parametrize("order", beside.ORDERS)
def test_a_hidden_libhsakmt(launcher, program, thunk, order):
    launcher.run(OURS, GPU, [program, thunk, *beside.ORDERS[order].split()]).expect_ok()


@pytest.mark.parametrize("order", ["runtime-first", "thunk-first"])
def test_debians_libhsakmt(launcher, program, tmp_path, order):
    command = [program, beside.debian_thunk(Mocks(tmp_path)), *beside.ORDERS[order].split()]
    launcher.inside(TRIXIE).run(OURS, f"gfx906,{GPU}", command).expect_ok()


@pytest.mark.parametrize(
    "name, gpu, steps",
    [
        ("scratch", GPU, "thunk_event(), thunk_queue()"),
        ("printf", GPU, "thunk_event(), thunk_queue()"),
        ("assert", "gfx1030", "thunk_event(), thunk_queue()"),
        ("assert", GPU, "thunk_event()"),
        ("assert", GPU, "thunk_queue()"),
    ],
)
def test_hip_after_libhsakmt(launcher, tmp_path, name, gpu, steps):
    """The first event takes the page of events, and the first queue prevents the kernel's reports."""
    first = beside.static_thunk(Mocks(tmp_path), f"-DBEFORE_MAIN={steps}")
    command = ["sh", "-c", 'LD_PRELOAD=$LD_PRELOAD:$0 exec "$1"', first]
    outcome = launcher.run(OURS, gpu, [*command, build(HIP_6, CLIENTS / f"hip/{name}.hip")])
    if name == "assert":
        outcome.expect_failure()
        outcome.expect_text("HSA_STATUS_ERROR_EXCEPTION")
    else:
        outcome.expect_ok()


def test_the_runtime_never_loads_libdrm(launcher, program):
    variables = {"LD_LIBRARY_PATH": f"{ROCM}/lib"}
    steps = ["start", "work", "libdrm_is_absent"]
    launcher.run(OURS, GPU, [program, "", *steps], variables).expect_ok()


def test_a_gpu_that_cannot_be_shared_is_refused(launcher, program, thunk):
    outcome = launcher.run(OURS, "gfx803", [program, thunk, "load", "thunk_start", "is_refused"])
    outcome.expect_success()
    outcome.expect_text("another HSA runtime or libhsakmt in this process has the GPU")


def test_libdrm_lets_no_second_runtime_in():
    require("rocm")
    libdrm = f"{ROCM}/lib/libdrm_amdgpu.so.1"
    tests = ["--test=library", "rust_api"]
    assert "2 passed" in cargo("test", "--workspace", *tests, HSA_TEST_LIBDRM=libdrm)
