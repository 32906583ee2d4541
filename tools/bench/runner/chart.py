"""Draws the ratios as an SVG file."""

from collections.abc import Sequence
from html import escape
from math import ceil, floor, log10

from .report import Comparison, significant

WIDTH, LEFT, RIGHT, TOP, STEP = 900, 345, 840, 74, 23
INK, FAINT, GRID, MET, MISSED = "#1f2328", "#59636e", "#d8dee4", "#2f6fb3", "#d9822b"


def text(
    x: float, y: float, words: str, anchor: str = "start", colour: str = INK, size: int = 13
) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}" font-size="{size}">{escape(words)}</text>'


def box(left: float, top: float, width: float, height: float, colour: str) -> str:
    place = f'x="{left:.1f}" y="{top:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {place} fill="{colour}"/>'


def legend(y: float) -> list[str]:
    marks = [
        (box(0, y - 10, 18, 12, MET), "Median of the rounds"),
        (box(0, y - 10, 18, 12, MISSED), "Target missed"),
        (box(8, y - 13, 2, 18, INK), "Target"),
        (box(0, y - 4.5, 18, 1.5, INK), "Middle half of the rounds"),
    ]
    return [
        f'<g transform="translate({x} 0)">{mark}{text(24, y, words, colour=FAINT)}</g>'
        for x, (mark, words) in zip([16, 196, 336, 426], marks)
    ]


def draw(comparisons: Sequence[Comparison]) -> str:
    # Idle CPU is a share of a core. Its ratio would dwarf the others and say nothing.
    shown = [it for it in comparisons if it.row.quantity != "load"]
    least = min(0, floor(min(log10(it.ratios[0]) for it in shown) * 3) / 3)
    most = max(1, ceil(max(log10(it.ratios[2]) for it in shown) * 3) / 3)
    bottom = TOP + STEP * len(shown)

    def x(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (log10(ratio) - least) / (most - least)

    parts = [box(0, 0, WIDTH, bottom + 34, "#ffffff")]
    parts += [
        text(16, 27, "Host cost: ROCr's divided by this runtime's (log scale)", size=16),
        *legend(53),
    ]
    for tick in [digit * 10.0**power for power in range(-2, 5) for digit in (1, 2, 5)]:
        if LEFT - 1 <= x(tick) <= RIGHT + 1:
            parts.append(box(x(tick) - 0.5, TOP, 1, bottom - TOP, FAINT if tick == 1 else GRID))
            parts.append(text(x(tick), bottom + 18, f"{tick:g}×", "middle", FAINT))
    for index, comparison in enumerate(shown):
        y, (low, ratio, high) = TOP + STEP * (index + 0.5), comparison.ratios
        target = comparison.row.speedup or 1
        parts.append(text(LEFT - 10, y + 4.5, comparison.row.title.replace("`", ""), "end"))
        colour = MET if comparison.is_met else MISSED
        parts.append(box(x(min(ratio, 1)), y - 6, abs(x(ratio) - x(1)), 12, colour))
        parts.append(box(x(low), y - 0.75, x(high) - x(low), 1.5, INK))
        if comparison.row.speedup:
            parts.append(box(x(target) - 1, y - 9, 2, 18, INK))
        parts.append(text(x(max(high, target)) + 7, y + 4.5, f"{significant(ratio)}×"))
    size = f'width="{WIDTH}" height="{bottom + 34}" viewBox="0 0 {WIDTH} {bottom + 34}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="Helvetica, Arial, sans-serif">'
    return "\n".join([start, *parts, "</svg>\n"])
