"""Compiles the suite, and lists its cases."""

import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tests.harness.builds import CLIENTS, HOST_CC
from tests.harness.built import kept
from tests.harness.parts import HSA_HEADERS, ROOT, call, require

from . import exports

SUITE = Path(__file__).resolve().parent
SYMBOLS = ROOT / "runtime/capi/symbols.txt"


@dataclass(frozen=True)
class Case:
    name: str
    machine: str
    command: list[str | Path]
    # What it prints before it aborts, if it must.
    report: str = ""


def programs(library: Path) -> Path:
    """Returns the folder that holds them."""
    require("hsa-headers")
    include = HSA_HEADERS / "include"
    cc = [*HOST_CC, f"-I{SUITE}/support", f"-isystem{include}"]

    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        table = folder / "exports.c"
        table.write_text(exports.source(SYMBOLS, include))
        sources = [*sorted(SUITE.glob("*/*.c")), table]
        # Exported, the spy's functions come before the software GPU's and libc's.
        call(*cc, *sources, library, "-pthread", "-rdynamic", "-o", folder / "suite")
        call(*cc, SUITE / "reload.c", "-o", folder / "reload")
        call(*cc, SUITE / "tool.c", "-shared", "-fPIC", "-o", folder / "tool.so")

    scripts = [Path(__file__), Path(exports.__file__)]
    inputs = [*SUITE.rglob("*.[ch]"), *scripts, CLIENTS / "check.h", exports.NEWER, SYMBOLS]
    return kept("robustness", inputs, make, HOST_CC)


def cases(library: Path) -> Iterator[Case]:
    folder = programs(library)
    listing = subprocess.check_output([folder / "suite"], env={"LD_PRELOAD": library}, text=True)
    for line in reversed(listing.splitlines()):
        name, machines, report = line.split("\t")
        for machine in machines.split("|"):
            yield Case(name, machine, [folder / "suite", ROOT, name], report)
    yield Case("dlclose_and_reload", "gfx906", [folder / "reload"])
