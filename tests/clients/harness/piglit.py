"""piglit's OpenCL tests: what they are, how one is run, and the record of results."""

import ast
import gzip
import json
import re
import threading
import time
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from .builds import CLIENTS
from .launch import AMD, DEBIAN_13_LIBRARIES, Failure, Launcher, Outcome, Runtime
from .parts import DEBIAN_13, PIGLIT, locked, require
from .programs import VARIABLES

LIBRARIES = PIGLIT / "usr/lib/x86_64-linux-gnu"
HOME = LIBRARIES / "piglit"
CAUSES = CLIENTS / "piglit-causes.txt"

PASS, FAIL, SKIP = "pass", "fail", "skip"


@dataclass(frozen=True)
class Test:
    name: str
    command: list[str]


@dataclass(frozen=True)
class Result:
    test: str
    runtime: str
    verdict: str
    seconds: float
    dispatches: int
    detail: str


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


def run(launcher: Launcher, runtime: Runtime, target: str, test: Test) -> Result:
    path = f"{HOME}/lib:{DEBIAN_13_LIBRARIES}:{LIBRARIES}"
    loader = [str(DEBIAN_13_LIBRARIES / "ld-linux-x86-64.so.2"), "--library-path", path]
    variables = VARIABLES | {"AMD_OCL_BUILD_OPTIONS_APPEND": f"-Wf,-ivfsoverlay{header_overlay()}"}
    if runtime == AMD:
        # Its images are tiled, which the software GPU does not execute.
        variables["HSA_DISABLE_IMAGE"] = "1"
    start, dispatches = time.monotonic(), 0
    try:
        outcome = launcher.run(runtime, target, loader + test.command, variables, folder=HOME)
        dispatches = outcome.counters["dispatches"]
        verdict = verdict_of(test, outcome, target)
        detail = "\n".join(outcome.output.splitlines()[-4:]) if verdict == SKIP else ""
    except Failure as failure:
        verdict, detail = FAIL, str(failure)
    seconds = round(time.monotonic() - start, 1)
    return Result(test.name, runtime.name, verdict, seconds, dispatches, detail)


class Record:
    """Results by runtime and test. Each is a line of JSON at once, and a later line wins."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, threading.Lock()
        self.results: dict[tuple[str, str], Result] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        # A run that was killed may have left half a line.
        whole, _, _ = path.read_text().rpartition("\n")
        for line in whole.splitlines():
            result = Result(**json.loads(line))
            self.results[result.runtime, result.test] = result
        with path.open("r+") as file:
            file.truncate(len(whole) + bool(whole))

    def add(self, result: Result) -> None:
        with self.lock, self.path.open("a") as file:
            file.write(json.dumps(asdict(result)) + "\n")
            self.results[result.runtime, result.test] = result

    def verdict(self, runtime: Runtime, test: Test) -> str | None:
        result = self.results.get((runtime.name, test.name))
        return result.verdict if result else None


@dataclass(frozen=True)
class Cause:
    """Why tests do not pass. `columns` are their verdict, runtime and name, as patterns."""

    reason: str
    columns: list[str]

    def explains(self, result: Result) -> bool:
        values = [result.verdict, result.runtime, result.test]
        return all(map(re.fullmatch, self.columns, values))


def causes() -> list[Cause]:
    found = []
    for paragraph in CAUSES.read_text().split("\n\n"):
        lines = [line for line in paragraph.splitlines() if not line.startswith("#")]
        reason = " ".join(line for line in lines if not line.startswith(" "))
        found += [Cause(reason, line.split()) for line in lines if line.startswith(" ")]
    return found
