"""What needs clang: the checked-in binaries, every build of the suite, and generated kernels."""

import pytest

from tests.harness.cargo import cargo
from tests.harness.launch import DEBIAN_13_LIBRARIES
from tests.harness.parts import ROOT, call, require
from tests.harness.session import row

FAMILIES = "gfx803,gfx90a,gfx942,gfx950,gfx1010,gfx1151,gfx1201"


@pytest.fixture(autouse=True)
def compilers():
    require("clang")
    require("llvm-21")


def test_binaries_are_what_their_sources_build():
    call(ROOT / "tools/build-kernels", "--check")


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    "arguments",
    [
        "matrix",
        "random --count 30",
        f"random --count 10 --targets {FAMILIES}",
        row("matrix --all", sample=False),
        row("random --all --count 300", sample=False),
    ],
)
def test_results_equal_the_hosts(arguments):
    print(cargo("run", "--bin=kernel-tests", "--", *arguments.split()))


@pytest.mark.parametrize(
    "arguments",
    [
        "--deletions 20 --targets gfx942,gfx1201",
        row("--targets gfx803,gfx906,gfx942,gfx1030,gfx1100,gfx1201", sample=False),
    ],
)
def test_checker_finds_bugs_and_only_those(arguments):
    print(cargo("run", "--bin=kernel-tests", "--", "checker", *arguments.split()))


@pytest.mark.long
def test_checker_reports_clang_19s_code_for_gfx12():
    print(cargo("run", "--bin=kernel-tests", "--", "clang-19", "--every-build"))


def test_a_missing_barrier_or_atomic_gives_a_wrong_result():
    print(cargo("run", "--bin=kernel-tests", "--", "order", "--targets=gfx906,gfx1201"))


@pytest.mark.parametrize("name, version", [("rocrand", 1), row("rocsparse", 0, sample=False)])
def test_decoder_agrees_with_llvm(name, version):
    require(name)
    library = DEBIAN_13_LIBRARIES / f"lib{name}.so.{version}"
    targets = ["--targets", "gfx803,gfx90a,gfx1100"]
    print(cargo("run", "--example=check_decoder", "--", *targets, library))
