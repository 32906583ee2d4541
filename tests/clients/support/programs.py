"""Runs our own HIP, OpenMP and OpenCL programs.

A program checks its own results and prints "ok". Comments in it can ask for more:

    // prints: LINE             the output has this line
    // gcc prints: LINE         likewise, if GCC built it
    // fails with: REGEX        the runtime ends the program, and the output matches
    // amd stops with: REGEX    on AMD's runtime the software GPU objects, and the output matches
"""

import re
from pathlib import Path

from tests.harness.builds import CLIENTS, Toolchain, build, sources
from tests.harness.launch import OBJECTION_STATUS, OURS, Launcher, Runtime, from_debian_13
from tests.harness.parts import DEBIAN_13, TRIXIE

VARIABLES = {
    "OMP_TARGET_OFFLOAD": "mandatory",
    "OCL_ICD_VENDORS": str(DEBIAN_13 / "etc/OpenCL/vendors"),
}


def programs(folder: str) -> list[Path]:
    return sorted(path for path in (CLIENTS / folder).iterdir() if path.suffix != ".h")


def command_for(toolchain: Toolchain, program: Path) -> list[str | Path]:
    executable = build(toolchain, program)
    return from_debian_13(executable) if toolchain.root == TRIXIE else [executable]


def check(
    launcher: Launcher, toolchain: Toolchain, program: Path, runtime: Runtime, target: str
) -> None:
    outcome = launcher.run(runtime, target, command_for(toolchain, program), VARIABLES)

    text = "".join(source.read_text() for source in sources(program))
    prints = "(?:gcc )?prints" if toolchain.name.startswith("gcc") else "prints"
    for line in re.findall(f"^// {prints}: (.*)", text, re.MULTILINE):
        outcome.expect_text(f"^{re.escape(line)}$")
    if runtime != OURS and (objection := re.search("^// amd stops with: (.*)", text, re.MULTILINE)):
        assert outcome.status == OBJECTION_STATUS, outcome.ending
        outcome.expect_text(objection[1])
    elif failure := re.search("^// fails with: (.*)", text, re.MULTILINE):
        outcome.expect_failure()
        outcome.expect_text(failure[1])
    else:
        outcome.expect_ok()
