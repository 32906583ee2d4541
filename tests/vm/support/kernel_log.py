"""Holds the lines of a guest's kernel log against kernel-log.txt."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from tests.conformance.runner.differences import compile_pattern
from tests.harness.parts import SetupError
from tools.guest.machine import Machine
from tools.guest.result import LogLine

from .cells import name_of

LISTING = Path(__file__).parents[1] / "kernel-log.txt"
WARNING = 4


@cache
def _entries() -> list[re.Pattern[str]]:
    entries = []
    has_reason = False
    for number, line in enumerate(LISTING.read_text().splitlines(), start=1):
        if not line.startswith(" "):
            has_reason = bool(line) and not line.startswith("#")
        elif has_reason and line.count(" | ") == 2:
            entries.append(compile_pattern(line.strip()))
        else:
            raise SetupError(f"{LISTING}:{number}: an entry needs three columns and a reason above")
    return entries


def unlisted(machine: Machine, case: str, lines: Iterable[LogLine]) -> list[str]:
    """The lines that the file does not list, each once and in the form of its entries."""
    rows = (f"{name_of(machine)} | {case} | {line.text.replace(' | ', ' ')}" for line in lines)
    return [row for row in dict.fromkeys(rows) if not any(it.fullmatch(row) for it in _entries())]
