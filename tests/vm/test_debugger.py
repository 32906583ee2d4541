"""AMD's debugger library attaches through the driver, and finds the queues and the code objects."""

import re
from pathlib import Path

import pytest

from tests.harness.builds import Toolchain, build
from tests.harness.launch import RUNTIMES, from_debian_13
from tests.harness.parts import TRIXIE
from tests.harness.session import hsa_under_test

from .driver_cases import Cases, shown
from .support.cells import cell, on

# Linux 6.1 has no interface for debuggers.
MACHINES = [cell("6.12", "gfx906"), cell("newest", "gfx906"), cell("newest", "gfx1100")]
DBGAPI = Toolchain("dbgapi", [], ["gcc"], ["gcc"], ["-lrocm-dbgapi"], root=TRIXIE)


@pytest.mark.parametrize("machine", [on(it, sample=False) for it in MACHINES])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_library_follows_a_program(pytestconfig, guests, seconds, machine, runtime):
    TRIXIE.install("amd-dbgapi-dev", "gcc", "libc6-dev")
    debugger = from_debian_13(build(DBGAPI, Path(__file__).with_name("debugger.c")))
    cases = Cases(hsa_under_test(pytestconfig), guests, machine, seconds)
    outcome = cases.run("debugged.program", runtime, under=debugger)

    outcome.expect_text(f"^queue at {shown(outcome, 'ring')}$")
    outcome.expect_text(f"^code object memory://.* at {shown(outcome, 'code')}$")
    story = re.findall(r"^(?:runtime|code objects:) (\w+)$", outcome.output, re.MULTILINE)
    assert story == ["loaded", "1", "0", "unloaded"]
