"""The imitated driver answers as Linux's own does, but for the differences that have a reason."""

import shutil

import pytest

from ..support.cells import SAMPLE, cell, on
from .program import audit_program, on_imitation
from .transcripts import explanations, parse, problems

AUDITED = [
    cell("6.1", "gfx906"),
    *(cell(linux, gpu) for linux in ("6.12", "newest") for gpu in ("gfx906", "gfx90a", "gfx1100")),
]
# Debian builds only its newest kernel with SVM.
KERNELS = {"6.1": "kfd=1.11,no-svm", "6.12": "kfd=1.17,no-svm", "newest": "kfd=newest"}
NO_64_BIT_ATOMICS = 8
# CI leaves out the cases that take a guest longest.
QUICK = "--seeds=1 topology setup memory events render sharing svm access random".split()


def options_like(linux, topology):
    vram, ram = (topology[f"nodes/{node}/mem_banks/0 size_in_bytes"].outcome for node in (1, 0))
    lacks_atomics = int(topology["nodes/1/io_links/0 flags"].outcome) & NO_64_BIT_ATOMICS
    return f"{KERNELS[linux]},vram={vram},ram={ram}" + (",no-atomics" if lacks_atomics else "")


@pytest.mark.parametrize(
    ("machine", "arguments"),
    [on(SAMPLE, QUICK), *(on(it, ["--seeds=8"], sample=False) for it in AUDITED)],
    ids=lambda it: ("quick" if it is QUICK else "whole") if isinstance(it, list) else None,
)
def test_audit(pytestconfig, launcher, guests, seconds, machine, arguments):
    # The guest would not notice a new build of a file that it has cached.
    program = shutil.copy(audit_program(pytestconfig), guests.writable)
    try:
        result = guests.of(machine).run([program, *arguments], timeout=seconds)
    finally:
        # The driver logs many of the calls, and no later test is to be blamed for a line.
        guests.close()
    assert (result.status, result.objections) == (0, []), result.stderr
    log = "\n".join(map(str, result.kernel_log))
    assert "Call Trace" not in log, log
    real = parse(result.stdout.decode())
    unfinished = {case: lines for case, lines in real.items() if lines["end"].outcome != "status 0"}
    assert not unfinished

    [gpu] = machine.gpus
    options = options_like(machine.linux, real["topology.tree"])
    imitated = on_imitation(launcher, gpu, options, [program, *arguments])
    known = [it for it in explanations() if it.holds_on(machine.linux, gpu)]
    found = problems(real, imitated, known)
    assert not found, "\n".join(found)
    print(f"{len(real)} cases, {sum(map(len, real.values()))} lines")
