"""ggml's own tests of its HIP back end, each of which it compares with its CPU back end."""

import json
import re
from pathlib import Path

import pytest

from tests.harness.builds import HOST_CC
from tests.harness.launch import AMD_6_4, OBJECTION_STATUS, OURS
from tests.harness.parts import ROCM_6_4, TRIXIE, call

from .backend_ops import PROGRAM, BackendOps, some_small
from .installed import (
    BACKPORTED_BACK_ENDS,
    BACKPORTED_GGML,
    BACKPORTED_LIBRARIES,
    SAMPLE_TARGETS,
    install_backported_ggml,
    install_llama,
)

# Products with a vector and with nine columns, which is the fewest that take matrix instructions.
PRODUCTS = r"MUL_MAT\(type_a=\w+,type_b=f32,m=16,n=(1|9),k=256,bs=\[1,1\],nr=\[1,1\],per=\[0,1,2,3"
ATTENTION = (
    r"FLASH_ATTN_EXT\(hsk=(64|128),hsv=\1,nh=4,(nr23=\[1,1\],kv=113|nr23=\[4,1\],kv=512),nb=(1|32),"
    r"mask=1,sinks=0,max_bias=0\.0+,logit_softcap=0\.0+,prec=f32,type_K=f16,type_V=f16,"
    r"permute=\[0,1,2,3\]"
)
# These fill none of rocBLAS's tiles, in any direction.
EDGES = r"MUL_MAT\(type_a=b?f\d+,type_b=f32,m=64,n=17,k=(7|33),"
# What needs rocBLAS, and what takes the CPU back end seconds to prepare.
NOT_IN_SAMPLE = r"MUL_MAT\w*\(type_a=b?f\d|OUT_PROD|SOLVE_TRI|CONV_[123]D|.*=iq[12]_|COUNT_EQUAL"


def chosen(supported, of_each_operation):
    cases = {case for its in supported.values() for case in some_small(its, of_each_operation)}
    for pattern in (PRODUCTS, EDGES, ATTENTION):
        found = [case for its in supported.values() for case in its if re.match(pattern, case)]
        assert found, f"no case is like {pattern}"
        cases.update(found)
    return sorted(cases)


def shared_library(source, path):
    call(*HOST_CC, "-shared", "-fPIC", "-o", path, Path(__file__).with_name(source))
    return str(path)


@pytest.fixture
def seeded(tmp_path):
    return {"LD_PRELOAD": shared_library("fixed_seeds.c", tmp_path / "seeds.so")}


def check_every_operation(launcher, gpu, runtime, variables, status=0):
    install_llama()
    program = BackendOps(launcher.inside(ROCM_6_4), gpu, "/" / PROGRAM, variables)
    cases = chosen(program.supported(), of_each_operation=4)
    assert len(cases) >= 380
    program.check(runtime, cases, status)


@pytest.mark.long
@pytest.mark.ml
@pytest.mark.parametrize("runtime", [OURS, AMD_6_4])
@pytest.mark.parametrize("gpu", ["gfx908", "gfx90a", "gfx1030", "gfx1100"])
def test_every_operation(launcher, gpu, runtime, seeded):
    check_every_operation(launcher, gpu, runtime, seeded)


@pytest.mark.long
@pytest.mark.ml
@pytest.mark.parametrize(
    "gpu, real",
    [
        # Its source has some rows of the group return before a `__syncthreads`.
        pytest.param("gfx90a", [("barrier", "void flash_attn_tile", 1020)] * 2, id="gfx90a"),
        pytest.param("gfx1100", [], id="gfx1100"),
    ],
)
def test_no_findings_but_real_ones(launcher, gpu, real, seeded, tmp_path):
    file, status = tmp_path / "findings.json", OBJECTION_STATUS if real else 0
    check_every_operation(launcher.checking("--json", file), gpu, OURS, seeded, status)
    found = [(it["kind"], it["sides"][0]) for it in json.loads(file.read_text())["findings"]]
    assert [(kind, it["kernel"].partition("<")[0], it["line"]) for kind, it in found] == real


@pytest.mark.parametrize("gpu", SAMPLE_TARGETS)
def test_sample(launcher, gpu, seeded, tmp_path):
    """Debian 13's backport, on HIP 5.7."""
    install_backported_ggml()
    shared_library("no_blas.c", tmp_path / "libhipblas.so.0")
    (tmp_path / "librocblas.so.0").symlink_to("libhipblas.so.0")
    variables = {"LD_LIBRARY_PATH": f"{tmp_path}:{BACKPORTED_LIBRARIES}", **seeded}
    program = BackendOps(
        launcher.inside(TRIXIE), gpu, BACKPORTED_GGML / PROGRAM, variables, BACKPORTED_BACK_ENDS
    )
    cases = chosen(program.supported(), of_each_operation=1)
    cases = [case for case in cases if not re.match(NOT_IN_SAMPLE, case)]
    assert len(cases) >= 140
    program.check(OURS, cases)
