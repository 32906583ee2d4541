"""Clients on the families that the other suites leave out, and on machines that mix chips."""

import re

import pytest

from tests.harness.builds import CLIENTS, HIP_5, HIP_6, OPENCL, clang_openmp
from tests.harness.launch import AMD, OURS, RUNTIMES
from tests.harness.session import row

from .support import listings, programs

RAVEN_AND_POLARIS = "gfx902,gfx803"
THREE_GENERATIONS = "gfx906,gfx1102,gfx1032"
CARDS = ("gfx803", "gfx900,gfx908,gfx90a", "gfx942", "gfx1010,gfx1201", THREE_GENERATIONS)
HIP_PROGRAMS = ("saxpy", "copies", "scratch", "shared_memory", "printf", "assert")

on_both = pytest.mark.parametrize("runtime", [OURS, row(AMD, sample=False)])


@pytest.mark.long
@pytest.mark.parametrize("gpus", CARDS)
def test_rocminfo_as_on_amds(launcher, gpus):
    """An APU's listing differs from AMD's on purpose, in its sizes."""
    listings.check_rocminfo(launcher, "rocminfo-6", gpus)
    listings.check_info(launcher, gpus, {})


@on_both
@pytest.mark.parametrize("gpus", [RAVEN_AND_POLARIS, THREE_GENERATIONS])
def test_rocminfo(launcher, runtime, gpus):
    listings.listing(launcher, "rocminfo-6", runtime, gpus)


@on_both
@pytest.mark.parametrize(
    "gpus, toolchain, program",
    [
        row(RAVEN_AND_POLARIS, HIP_5, CLIENTS / "chips/relay.hip", sample=False),
        row(THREE_GENERATIONS, HIP_6, CLIENTS / "chips/relay.hip", sample=False),
        ("gfx1035", OPENCL, CLIENTS / "opencl/coo_to_dense.c"),
        (RAVEN_AND_POLARIS, OPENCL, CLIENTS / "opencl/coo_to_dense.c"),
    ],
)
def test_each_gpu_is_used(launcher, runtime, gpus, toolchain, program):
    """The program names each GPU that it uses, in a line that starts with "on"."""
    command = programs.command_for(toolchain.retarget(*gpus.split(",")), program)
    outcome = launcher.run(runtime, gpus, command, programs.VARIABLES)
    outcome.expect_ok()
    used = re.findall(r"^on (gfx\w+)", outcome.output, re.MULTILINE)
    assert sorted(used) == sorted(gpus.split(","))


@on_both
@pytest.mark.parametrize("name", [row(it, sample=it == "saxpy") for it in HIP_PROGRAMS])
@pytest.mark.parametrize(
    "target, toolchain",
    [("gfx803", HIP_5), *(row(it, HIP_6, sample=False) for it in ("gfx90a", "gfx942", "gfx1201"))],
)
def test_hip(launcher, runtime, target, toolchain, name):
    program = CLIENTS / f"hip/{name}.hip"
    programs.check(launcher, toolchain.retarget(target), program, runtime, target)


# clang 19 has no OpenMP library for gfx12. The driver refuses ROCr 6.3.3's queues on gfx1151 (Q8).
@pytest.mark.long
@pytest.mark.parametrize("name", ["reductions", "mapping"])
@pytest.mark.parametrize(
    "target, runtime",
    [
        *((target, it) for it in RUNTIMES for target in ("gfx803", "gfx90a", "gfx942")),
        ("gfx1151", OURS),
    ],
)
def test_openmp(launcher, runtime, target, name):
    toolchain = clang_openmp("-O2").retarget(target)
    programs.check(launcher, toolchain, CLIENTS / f"openmp/{name}.c", runtime, target)
