"""rocprofiler-register is loaded and given the table if a profiler asks, and only then."""

import pytest

from tests.harness.launch import OURS
from tests.harness.parts import ROCM_7_2, require

from .mocks import HERE, Mocks

GPU = "gfx1100"
REGISTER = "librocprofiler-register.so.0"
TRACED = "got 1 table of hsa\ntraced hsa_system_get_info(0)\nregister is loaded\n"


@pytest.fixture(scope="module")
def mocks(tmp_path_factory):
    """The files are laid out as in /opt/rocm."""
    mocks = Mocks(tmp_path_factory.mktemp("rocm"))
    profiler = mocks.library("lib/rocprofiler-sdk/libtool.so", "profiler.c")
    flags = [f'-DPROFILER="{profiler}"', f"-Wl,-soname,{REGISTER}"]
    mocks.library(f"lib/{REGISTER}", "register.c", *flags)
    mocks.library("elsewhere/lib/libtool.so", "profiler.c")
    mocks.program("plain", "profiled.c")
    mocks.program("linked", "profiled.c", profiler)
    mocks.program("bin/built-in", "profiled.c", HERE / "profiler.c", "-rdynamic")
    return mocks


def output(launcher, mocks, program, settings):
    variables = dict(it.split("=") for it in settings.replace("@", str(mocks.folder)).split())
    variables = {"ROCM_PATH": str(mocks.folder / "absent"), **variables}
    outcome = launcher.run(OURS, GPU, [mocks.folder / program], variables)
    outcome.expect_success()
    return outcome.output.removesuffix("ok\n")


@pytest.mark.parametrize(
    "program, settings",
    [
        ("linked", ""),
        ("bin/built-in", "LD_LIBRARY_PATH=@/lib"),
        ("plain", "ROCP_TOOL_LIBRARIES=libother.so:@/lib/rocprofiler-sdk/libtool.so"),
        ("plain", "ROCPROFILER_REGISTER_LIBRARY=@/lib/librocprofiler-sdk.so"),
        ("plain", "ROCPROFILER_REGISTER_FORCE_LOAD=1 LD_LIBRARY_PATH=@/lib"),
        ("plain", "ROCP_TOOL_ATTACH=1 ROCM_PATH=@"),
    ],
)
def test_a_profiler_asks(launcher, mocks, program, settings):
    assert output(launcher, mocks, program, settings) == TRACED


@pytest.mark.parametrize(
    "program, settings",
    [
        ("plain", ""),
        ("plain", "ROCP_TOOL_LIBRARIES= ROCP_TOOL_ATTACH=0"),
        ("plain", "ROCP_TOOL_LIBRARIES=libtool.so ROCPROFILER_REGISTER_FORCE_LOAD=0"),
        ("linked", "ROCPROFILER_REGISTER_ENABLED=0"),
        ("linked", "HSA_TOOLS_DISABLE_REGISTER=1"),
    ],
)
def test_none_asks(launcher, mocks, program, settings):
    assert output(launcher, mocks, program, f"LD_LIBRARY_PATH=@/lib {settings}") == ""


def test_a_missing_register_is_reported(launcher, mocks):
    said = output(launcher, mocks, "plain", "ROCP_TOOL_LIBRARIES=@/elsewhere/lib/libtool.so")
    assert said.startswith("hsa: a profiler asks") and f"{REGISTER}: cannot open" in said


@pytest.mark.long
@pytest.mark.real_register
def test_the_register_of_rocm_7(launcher, mocks):
    require("rocprofiler-register")
    launcher = launcher.inside(ROCM_7_2)
    assert output(launcher, mocks, "plain", "") == ""
    named = "ROCPROFILER_REGISTER_LIBRARY=@/elsewhere/lib/libtool.so"
    for program, settings in [("bin/built-in", ""), ("plain", named)]:
        assert output(launcher, mocks, program, settings) == TRACED + "C++ is loaded\n"
