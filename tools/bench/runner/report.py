"""Turns readings into figures, and those into the tables of docs/results/performance.md."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median, quantiles

from .measure import Reading
from .rows import Growth, Row

# "No slower" allows this much, or the spread if that is more.
NOISE = 0.05

# The counts of a steady loop. This runtime's may be a tenth higher, and one in a hundred turns.
COUNTS = {
    "all_ioctls": "ioctls",
    "sleeps": "Sleeps",
    "page_faults": "Page faults",
    "interrupts": "Interrupts",
}
COUNT_NOISE, STRAY_COUNT = 0.1, 0.01


def significant(number: float) -> str:
    return (
        f"{number:,.0f}"
        if number >= 99.95
        else f"{number:#.3g}"
        if number >= 1
        else f"{number:#.2g}"
    )


def amount(quantity: str, value: float) -> str:
    if quantity in ("resident", "peak"):
        return f"{significant(value / 2**20)} MiB"
    if quantity == "load":
        return f"{significant(value * 100)}%"
    scale, unit = next(
        it for it in [(1e6, "ms"), (1e3, "µs"), (1, "ns")] if value >= it[0] or it[0] == 1
    )
    return f"{significant(value / scale)} {unit}"


def count(value: float) -> str:
    return f"{round(max(0, value), 2 if value < 1 else 1 if value < 100 else 0):,g}"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def middle(readings: Sequence[Reading], quantity: str) -> float:
    return median(reading[quantity] for reading in readings)


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def heading(*titles: str) -> str:
    return line(titles) + "\n" + line(["---"] + ["--:"] * (len(titles) - 1))


@dataclass(frozen=True)
class Comparison:
    row: Row
    theirs: Sequence[Reading]
    ours: Sequence[Reading]
    floor: Sequence[Reading] = ()

    HEADING = heading("Case", "ROCr", "This", "Floor", "Ratio", "Spread", "ioctls", "Target")

    @property
    def ratios(self) -> list[float]:
        """The quartiles of the rounds' ratios."""
        key = self.row.quantity
        each = [theirs[key] / max(ours[key], 1e-9) for theirs, ours in zip(self.theirs, self.ours)]
        return quantiles(each, method="inclusive") if len(each) > 1 else each * 3

    @property
    def is_met(self) -> bool:
        row, (_, ratio, high) = self.row, self.ratios
        best = max(high, ratio * (1 + NOISE)) if row.speedup == 1 else ratio
        return (
            best >= (row.speedup or 0)
            and (row.most is None or middle(self.ours, row.quantity) < row.most)
            and (row.most_ioctls is None or middle(self.ours, "ioctls") <= row.most_ioctls)
            and (row.most_above_floor is None or self.above_floor <= row.most_above_floor)
        )

    @property
    def above_floor(self) -> float:
        key = self.row.quantity
        return median(ours[key] / floor[key] for ours, floor in zip(self.ours, self.floor)) - 1

    def both(self, key: str) -> str:
        """ROCr's figure, and then this runtime's."""
        form = count if key in COUNTS or key == "ioctls" else partial(amount, key)
        return " / ".join(form(middle(side, key)) for side in (self.theirs, self.ours))

    def target(self) -> str:
        row = self.row
        parts = [
            row.speedup and ("no slower" if row.speedup == 1 else f"{row.speedup:g}×"),
            row.most and f"under {row.most:.0%}",
            row.most_ioctls and f"{row.most_ioctls} ioctls",
            row.most_above_floor and f"floor + {row.most_above_floor:.0%}",
        ]
        text = ", ".join(part for part in parts if part)
        return text and f"{text}: {verdict(self.is_met)}"

    def __str__(self) -> str:
        key, (low, ratio, high) = self.row.quantity, self.ratios
        sides = [self.theirs, self.ours]
        figures = [amount(key, middle(it, key)) if it else "" for it in [*sides, self.floor]]
        spread = f"{significant(low)}–{significant(high)}"
        cells = [f"{significant(ratio)}×", spread, "" if key == "resident" else self.both("ioctls")]
        return line([self.row.title, *figures, *cells, self.target()])


class WorkloadComparison(Comparison):
    HEADING = heading(
        "Workload", "Inside the runtime", "Ratio", "Whole", "ioctls", "Peak memory", "Target"
    )

    @property
    def is_met(self) -> bool:
        is_lean = middle(self.ours, "peak") <= middle(self.theirs, "peak")
        return super().is_met and (is_lean or not self.row.speedup)

    def __str__(self) -> str:
        inside, *others = map(self.both, ["in_runtime", "wall", "ioctls", "peak"])
        return line(
            [self.row.title, inside, f"{significant(self.ratios[1])}×", *others, self.target()]
        )


@dataclass(frozen=True)
class SteadyLoop:
    comparison: Comparison

    HEADING = heading("One turn", *COUNTS.values(), "No more than ROCr's")

    def __str__(self) -> str:
        it = self.comparison
        is_met = all(
            middle(it.ours, key) <= middle(it.theirs, key) * (1 + COUNT_NOISE) + STRAY_COUNT
            for key in COUNTS
        )
        return line([str(it.row.turn), *map(it.both, COUNTS), verdict(is_met)])


@dataclass(frozen=True)
class OnRealDriver:
    """`page` has the software GPU's ratios."""

    comparison: Comparison
    page: str

    HEADING = heading(
        "Case", "ROCr / this", "ioctls", "Peak memory", "Ratio", "On the software GPU"
    )

    def __str__(self) -> str:
        it = self.comparison
        key, title = it.row.quantity, it.row.title
        earlier = self.page.partition("<!-- real driver -->")[0]
        other = re.search(rf"^\| {re.escape(title)} \|.*? ([\d.,]+×) \|", earlier, re.MULTILINE)
        ioctls = "" if key == "resident" else it.both("ioctls")
        peak = it.both("peak") if key == "in_runtime" else ""
        ratios = [f"{significant(it.ratios[1])}×", other[1] if other else ""]
        return line([title, it.both(key), ioctls, peak, *ratios])


@dataclass(frozen=True)
class Scaling:
    growth: Growth
    few: Sequence[Reading]
    many: Sequence[Reading]

    HEADING = heading("Case", "Count", "Each", "Each, at ten times the count", "Change")

    def __str__(self) -> str:
        few, many = middle(self.few, "wall"), middle(self.many, "wall")
        figures = [amount("wall", few), amount("wall", many), f"{significant(many / few)}×"]
        return line([self.growth.title, f"{self.growth.count:,}", *figures])


def replace_section(page: str, name: str, text: str) -> str:
    """Replaces what stands between the page's two marks of this name."""
    pattern = rf"(<!-- {name} -->\n).*?(<!-- end of {name} -->)"
    page, count = re.subn(pattern, lambda it: f"{it[1]}{text}\n{it[2]}", page, flags=re.DOTALL)
    if count != 1:
        raise LookupError(f"the page has no marks for its {name}")
    return page
