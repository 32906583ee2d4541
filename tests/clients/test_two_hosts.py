"""The guide's jobs for two machines, between two network namespaces."""

import re
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.docs.pages import blocks
from tests.harness.builds import CLIENTS, Toolchain, build
from tests.harness.launch import our_runtime
from tests.harness.parts import ROOT, TRIXIE, require

from .support import apart, two_hosts
from .test_sharing import LARGEST_MESSAGE, MPI

pytestmark = [pytest.mark.long, pytest.mark.two_hosts]

RCCL_WITH_MPI = Toolchain(
    "rccl-mpi",
    ["rccl", "openmpi"],
    ["mpicxx", "-O2", "-D__HIP_PLATFORM_AMD__"],
    ["mpicxx"],
    ["-lrccl", "-lamdhip64"],
    root=TRIXIE,
)

PROFILE = """
export PRTE_MCA_plm_ssh_agent="$PWD/on" OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# The hosts share their cores with each other and with their GPUs.
export PRTE_MCA_hwloc_default_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1
# Other plugins would look for displays and other vendors' devices.
export UCX_MODULES=rocm HWLOC_PLUGINS_PATH=/nonexistent
export NCCL_DEBUG=INFO NCCL_IB_DISABLE=1
"""

# It stands for the installed command, and adds the host's own machine and the evidence.
HSA = """#!/bin/sh -e
shift
host=$(uname -n)
export HSA_VGPU_COUNTERS="$PWD/$host/counters" LD_DEBUG=files LD_DEBUG_OUTPUT="$PWD/$host/loader"
exec {hsa} run --emulate="$(cat "$host.gpus")" "$@"
"""


def command_in_guide(word):
    found = (it for block in blocks(ROOT / "docs/guide/sharing.md") for it in block.commands())
    (command,) = (it for it in found if it.startswith("mpirun --host") and word in it)
    return command


@pytest.fixture
def run_job(launcher, tmp_path):
    """Runs a job whose every host must receive `payload` bytes. Returns its output and counters."""

    def run(command, program, machines, payload):
        require("iproute2")
        (tmp_path / "program").symlink_to(program)
        (tmp_path / "profile").write_text(PROFILE)
        (tmp_path / "hsa").write_text(HSA.format(hsa=shlex.quote(str(launcher.hsa))))
        (tmp_path / "hsa").chmod(0o755)
        for host, gpus in zip(two_hosts.ADDRESSES, machines, strict=True):
            (tmp_path / f"{host}.gpus").write_text(gpus)
        script = [sys.executable, "-I", two_hosts.__file__, TRIXIE.path, tmp_path, command]
        done = subprocess.run(
            [*apart.NAMESPACES, *script],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=launcher.timeout,
            check=False,
        )
        print(done.stdout[-6000:])
        assert done.returncode == 0 and "ok" in done.stdout.splitlines()
        return done.stdout, [evidence(tmp_path / host, payload) for host in two_hosts.ADDRESSES]

    def evidence(home, payload):
        received = int((home / "received").read_text())
        print(f"{home.name} received {received} bytes")
        assert payload <= received < 2 * payload
        log = "".join(path.read_text(errors="replace") for path in home.glob("loader.*"))
        started = re.findall(r"calling init: (.*/libhsa.runtime64.*)", log)
        assert set(map(Path, started)) == {our_runtime(launcher.hsa)}
        counters = Counter()
        for line in (home / "counters").read_text().splitlines():
            counter, value = line.rsplit(maxsplit=1)
            counters[counter] += int(value)
        return counters

    return run


def test_mpi_ring(run_job):
    """In each of four steps, one of a host's two ranks hears from the other host."""
    program = build(MPI, CLIENTS / "ucx/ring.c")
    machines = ["gfx1030,gfx1030", "gfx906,gfx906"]
    _, hosts = run_job(command_in_guide("UCX_TLS"), program, machines, 4 * LARGEST_MESSAGE)
    for counters in hosts:
        assert counters["sdma_bytes"] >= LARGEST_MESSAGE, "the GPU did not copy the buffers"
        assert counters["imports"], "the ranks of one host did not share memory"


def test_rccl_all_reduce(run_job):
    program = build(RCCL_WITH_MPI, CLIENTS / "multi_gpu/all_reduce_ranks.cpp")
    output, hosts = run_job(command_in_guide("NCCL"), program, ["gfx1030"] * 2, 4 * 300001)
    for host, address in two_hosts.ADDRESSES.items():
        assert re.search(f"^{host}:.* NET/Socket : Using .*eth0:{address}", output, re.MULTILINE)
        assert re.search(f"^{host}:.* via NET/Socket", output, re.MULTILINE)
    assert all(counters["dispatches"] and not counters["imports"] for counters in hosts)
