"""piglit's OpenCL tests: what they are, how one is run, and why some do not pass."""

import ast
import gzip
import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from tests.harness.builds import CLIENTS
from tests.harness.launch import AMD, DEBIAN_13_LIBRARIES, Launcher, Outcome, Runtime
from tests.harness.parts import DEBIAN_13, PIGLIT, locked, require

from .programs import VARIABLES

LIBRARIES = PIGLIT / "usr/lib/x86_64-linux-gnu"
HOME = LIBRARIES / "piglit"
CAUSES = CLIENTS / "piglit-causes.txt"

PASS, FAIL, SKIP = "pass", "fail", "skip"


@dataclass(frozen=True)
class Test:
    name: str
    command: list[str]


def tests() -> list[Test]:
    """piglit's own `cl` profile."""
    require("piglit")
    found = []
    with gzip.open(HOME / "tests/cl.xml.gz") as profile:
        for test in ElementTree.parse(profile).getroot():
            options = {it.attrib["name"]: ast.literal_eval(it.attrib["value"]) for it in test}
            program, *rest = options.get("command") or ["cl-program-tester", options["filename"]]
            name = test.attrib["name"].replace("@", "/").replace(" ", "-")
            found.append(Test(name, [str(HOME / "bin" / program), *rest]))
    return found


def verdict_of(test: Test, outcome: Outcome, target: str) -> str:
    outcome.expect_success()
    outcome.expect_text(r'^PIGLIT: \{"result": "(pass|skip)" \}')
    if re.search(r'^PIGLIT: \{"result": "skip"', outcome.output, re.MULTILINE):
        return SKIP
    if test.name.startswith("program/execute/"):
        outcome.expect_text(rf"Device: {target}\b")
        outcome.expect_dispatches()
    return PASS


@cache
def header_overlay() -> Path:
    """Debian's precompiled OpenCL 2.0 header names a file that only the Debian 13 root has."""
    inside = "usr/lib/llvm-17"
    remap = {"name": f"/{inside}", "external-contents": str(DEBIAN_13 / inside)}
    text = json.dumps({"version": 0, "roots": [{"type": "directory-remap", **remap}]})
    path = PIGLIT / "overlay.json"
    with locked(path.name):
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
    return path


def run(launcher: Launcher, runtime: Runtime, target: str, test: Test) -> str:
    path = f"{HOME}/lib:{DEBIAN_13_LIBRARIES}:{LIBRARIES}"
    loader = [str(DEBIAN_13_LIBRARIES / "ld-linux-x86-64.so.2"), "--library-path", path]
    variables = VARIABLES | {"AMD_OCL_BUILD_OPTIONS_APPEND": f"-Wf,-ivfsoverlay{header_overlay()}"}
    if runtime == AMD:
        # Its images are tiled, which the software GPU does not execute.
        variables["HSA_DISABLE_IMAGE"] = "1"
    try:
        outcome = launcher.run(runtime, target, loader + test.command, variables, folder=HOME)
        return verdict_of(test, outcome, target)
    except AssertionError as failure:
        print(failure)
        return FAIL


def cause_of(verdict: str, runtime: Runtime, test: Test) -> str | None:
    """Why the test does not pass, if piglit-causes.txt says."""
    for paragraph in CAUSES.read_text().split("\n\n"):
        lines = [line for line in paragraph.splitlines() if not line.startswith("#")]
        for patterns in (line.split() for line in lines if line.startswith(" ")):
            if all(map(re.fullmatch, patterns, [verdict, runtime.name, test.name])):
                return " ".join(line for line in lines if not line.startswith(" "))
    return None
