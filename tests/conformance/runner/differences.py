"""Finds the lines on which the runtimes differ, and holds them against differences.txt."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tests.harness.parts import SetupError

ABSENT = "-"


@dataclass(frozen=True)
class Entry:
    number: int
    text: str
    pattern: re.Pattern[str]


def compile_pattern(text: str) -> re.Pattern[str]:
    """`*` matches any text inside one column, and `{a;b}` either word."""
    pieces = {"*": r"(?:(?! \| ).)*", "{": "(?:", ";": "|", "}": ")"}
    return re.compile("".join(pieces.get(letter) or re.escape(letter) for letter in text))


def read_entries(path: Path, release: str) -> list[Entry]:
    """Those that hold for a release of ROCr: the ones that name it, and the ones that name none."""
    entries = []
    has_reason = False
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        if not line.startswith(" "):
            has_reason = bool(line) and not line.startswith("#")
        elif not has_reason or line.count(" | ") != 4:
            raise SetupError(f"{path}:{number}: an entry needs five columns, and a reason above it")
        else:
            named = re.match(r" +(\d+\.\d+): ", line)
            if not named or named[1] == release:
                text = line[named.end() :] if named else line.strip()
                entries.append(Entry(number, text, compile_pattern(text)))
    return entries


def compare(place: str, amd: Mapping[str, str], ours: Mapping[str, str]) -> Iterator[str]:
    for key in {**amd, **ours}:
        if amd.get(key) != ours.get(key):
            yield " | ".join([place, key, amd.get(key, ABSENT), ours.get(key, ABSENT)])


def entries_for(difference: str, entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.pattern.fullmatch(difference)]
