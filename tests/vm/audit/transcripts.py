"""Compares two transcripts of `driver-audit`, and matches their differences with their reasons."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

EXPLANATIONS = Path(__file__).with_name("differences.toml")
ABSENT = "(absent)"
OBJECTION = re.compile(r"hsa: the software GPU objects: (?:([A-Z]\d+): )?(.*) \(GPU \d+\)")


@dataclass(frozen=True)
class Line:
    call: str
    outcome: str


# The lines of each case, by label.
Transcript = dict[str, dict[str, Line]]


def parse(text: str) -> Transcript:
    cases: Transcript = {}
    for line in text.splitlines():
        columns = line.split("\t")
        assert len(columns) == 4, f"not a line of a transcript: {line!r}"
        case, label, call, outcome = columns
        if objection := OBJECTION.fullmatch(outcome):
            outcome = f"objection {objection[1] or objection[2]}"
        lines = cases.setdefault(case, {})
        assert label not in lines, f"{case} has two lines labelled {label!r}"
        lines[label] = Line(call, outcome)
    return cases


@dataclass(frozen=True)
class Difference:
    place: str
    call: str
    real: str
    imitated: str

    def __str__(self) -> str:
        return (
            f"{self.place}: {self.call}\n    real:     {self.real}\n    imitated: {self.imitated}"
        )


def compare(real: Transcript, imitated: Transcript) -> Iterator[Difference]:
    """An objection ends its case, as does any difference in a random sequence."""
    assert list(real) == list(imitated), "the transcripts have different cases"
    absent = Line("", ABSENT)
    for case in real:
        for label in imitated[case] | real[case]:
            first, second = (it[case].get(label, absent) for it in (real, imitated))
            if first.outcome != second.outcome:
                call = first.call or second.call
                yield Difference(f"{case}/{label}", call, first.outcome, second.outcome)
                if second.outcome.startswith("objection") or case.startswith("random."):
                    break


@dataclass(frozen=True)
class Explanation:
    """An entry of differences.toml, which describes the fields."""

    case: str
    labels: list[str]
    reason: str
    real: str = ".*"
    imitated: str = ".*"
    linux: list[str] = field(default_factory=list)
    gpus: list[str] = field(default_factory=list)

    def holds_on(self, linux: str, gpu: str) -> bool:
        return linux in (self.linux or [linux]) and gpu in (self.gpus or [gpu])

    def covers(self, label: str, difference: Difference) -> bool:
        patterns = (f"{re.escape(self.case)}/(?:{label})", self.real, self.imitated)
        texts = (difference.place, difference.real, difference.imitated)
        return all(map(re.fullmatch, patterns, texts))


def explanations() -> list[Explanation]:
    return [Explanation(**it) for it in tomllib.loads(EXPLANATIONS.read_text())["difference"]]


def problems(real: Transcript, imitated: Transcript, known: list[Explanation]) -> list[str]:
    """The differences that have no explanation, and the explanations that have no difference."""
    differences = list(compare(real, imitated))
    listed = [(it, label) for it in known if it.case in real for label in it.labels]
    unexplained = [
        str(difference)
        for difference in differences
        if not any(it.covers(label, difference) for it, label in listed)
    ]
    stale = [
        f"{it.case}/{label}: listed in {EXPLANATIONS.name}, but there is no such difference"
        for it, label in listed
        if not any(it.covers(label, difference) for difference in differences)
    ]
    return unexplained + stale
