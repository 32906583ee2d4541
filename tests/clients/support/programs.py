"""Runs our own HIP, OpenMP and OpenCL programs.

A program checks its own results and prints "ok". Comments in it can ask for more:

    // prints: LINE                 the output has this line
    // gcc prints: LINE             likewise, if GCC built it
    // fails with: REGEX            the runtime ends the program, and the output matches
    // hip-7.2 fails with: REGEX    what it matches instead, if that toolchain built it
    // amd stops with: REGEX        on AMD's runtime the software GPU objects, and the output matches
"""

import re
from pathlib import Path

from tests.harness.builds import CLIENTS, Toolchain, build, sources
from tests.harness.launch import OBJECTION_STATUS, OURS, Launcher, Runtime, from_debian_13
from tests.harness.parts import TRIXIE, DebianRoot


def variables_in(root: DebianRoot | None) -> dict[str, str]:
    vendors = (root or TRIXIE).path / "etc/OpenCL/vendors"
    return {"OMP_TARGET_OFFLOAD": "mandatory", "OCL_ICD_VENDORS": str(vendors)}


VARIABLES = variables_in(TRIXIE)


def programs(folder: str) -> list[Path]:
    return sorted(path for path in (CLIENTS / folder).iterdir() if path.suffix != ".h")


def command_in(root: DebianRoot | None, executable: Path) -> list[str | Path]:
    """Debian 13's programs run outside their root. For the other roots, the launcher is inside."""
    return from_debian_13(executable) if root == TRIXIE else [executable]


def command_for(toolchain: Toolchain, program: Path) -> list[str | Path]:
    return command_in(toolchain.root, build(toolchain, program))


def check(
    launcher: Launcher,
    toolchain: Toolchain,
    program: Path,
    runtime: Runtime,
    target: str,
) -> None:
    command = command_for(toolchain, program)
    outcome = launcher.run(runtime, target, command, variables_in(toolchain.root))

    text = "".join(source.read_text() for source in sources(program))
    prints = "(?:gcc )?prints" if toolchain.name.startswith("gcc") else "prints"
    for line in re.findall(f"^// {prints}: (.*)", text, re.MULTILINE):
        outcome.expect_text(f"^{re.escape(line)}$")
    if runtime != OURS and (objection := re.search("^// amd stops with: (.*)", text, re.MULTILINE)):
        assert outcome.status == OBJECTION_STATUS, outcome.ending
        outcome.expect_text(objection[1])
    elif failures := re.findall(f"^// (?:{toolchain.name} )?fails with: (.*)", text, re.MULTILINE):
        outcome.expect_failure()
        outcome.expect_text(failures[-1])
    else:
        outcome.expect_ok()
