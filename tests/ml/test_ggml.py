"""ggml's own tests of its HIP back end, each of which it compares with its CPU back end."""

import re

import pytest

from tests.harness.launch import OURS

from .installed import GGML, install_ggml

pytestmark = [pytest.mark.long, pytest.mark.ml]

TYPES = "f32|f16|bf16|q4_0|q5_1|q8_0|q2_K|q4_K|q6_K|iq4_xs|mxfp4"
PLAIN_ATTENTION = (
    r"nb=32,mask=1,sinks=0,max_bias=0\.0+,logit_softcap=0\.0+,"
    r"prec=f32,type_K=f16,type_V=f16,permute=\[0,1,2,3\]"
)
# Patterns of the cases' parameters. With more than eight columns, products use matrix instructions.
CASES = [
    rf"^type_a=({TYPES}),type_b=f32,m=16,n=9,k=256,bs=\[1,1\]",
    rf"^hsk=(64|128),hsv=(64|128),nh=4,nr23=\[1,1\],kv=113,{PLAIN_ATTENTION}",
    rf"^hsk=64,hsv=64,nh=4,nr23=\[4,1\],kv=512,{PLAIN_ATTENTION}",
]
OPERATIONS = {"MUL_MAT": 11, "FLASH_ATTN_EXT": 3}


@pytest.mark.parametrize("gpu, runtime", [("gfx1100", OURS)])
def test_backend_ops(launcher, gpu, runtime):
    """One process runs them all, since rocBLAS loads all of its kernels as it starts."""
    install_ggml()
    command = ["/usr/libexec/x86_64-linux-gnu/ggml/test-backend-ops", "test", "-b", "ROCm0"]
    command += ["-o", ",".join(OPERATIONS), "-p", "|".join(CASES)]
    outcome = launcher.inside(GGML).run(runtime, gpu, command, progress=b"\n")
    outcome.expect_success()
    outcome.expect_dispatches()
    # A case that the back end does not support is no failure to ggml.
    for operation, count in OPERATIONS.items():
        assert len(re.findall(rf"^  {operation}\(.*OK", outcome.output, re.MULTILINE)) == count
