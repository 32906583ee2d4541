"""What Oclgrind makes of the checker's buggy OpenCL kernels and their mended twins."""

import re
import subprocess

import pytest

from tests.harness.parts import ROOT, require

pytestmark = pytest.mark.long

BUGS = ROOT / "tests/kernels/bugs/bugs.cl"
# The arguments that the file's first comment describes. Oclgrind cannot be given a freed buffer.
SIMULATION = """{file}
{kernel}
1024 1 1
256 1 1
<size=4000 int fill=0>
<size=4000 int range=1:1:1000>
<size=4000 int noinit>
<size=4000 int noinit>
<size=4 int> 1000
"""
REPORTS = r"^(Invalid (?:read|write)|Uninitialized|Controlflow|\S+ data race|Work-group divergence)"

UNOPTIMISED = "-cl-opt-disable"


def portable_kernels():
    text = re.sub(r"#ifdef __AMDGCN__\nKERNEL.*?#endif", "", BUGS.read_text(), flags=re.DOTALL)
    names = re.findall(r"^KERNEL\((\w+)\)", text.partition("#ifdef __AMDGCN__")[0], re.MULTILINE)
    return {name for name in names if not name.startswith("freed_")}


def is_reported(kernel, flags, folder):
    (folder / "run.sim").write_text(SIMULATION.format(file=BUGS, kernel=kernel))
    command = ["oclgrind-kernel", "--data-races", "--uninitialized", "--max-errors", "1"]
    command += ["--build-options", f"-I{BUGS.parent} {flags}", folder / "run.sim"]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    # Oclgrind 21.10 cannot follow unwritten values through all that its own optimiser makes.
    if "Unsupported instruction" in ran.stderr and UNOPTIMISED not in flags:
        return is_reported(kernel, f"{flags} {UNOPTIMISED}", folder)
    report = re.search(REPORTS, ran.stderr, re.MULTILINE)
    assert report or (ran.returncode, ran.stderr) == (0, ""), f"{kernel}: {ran.stderr}"
    return bool(report)


def test_comparison(tmp_path):
    """The kernel suite shows that the checker finds all but those named `missed_`, and no twin."""
    require("oclgrind")
    kernels = portable_kernels()
    ours = {name for name in kernels if not name.startswith("missed_")}
    theirs = {name for name in kernels if is_reported(name, "-UMENDED", tmp_path)}
    false = {name for name in kernels if is_reported(name, "-DMENDED", tmp_path)}
    print(f"{len(kernels)} kernels, of which both find {len(ours & theirs)}")
    print("only hsa check:", *sorted(ours - theirs))
    print("only Oclgrind:", *sorted(theirs - ours))
    print("mended, and reported by Oclgrind:", *sorted(false))
    assert (len(kernels), len(ours), theirs, false) == (59, 55, kernels, set())
