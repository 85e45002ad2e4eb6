"""Draws a run's speed-ups as an SVG dot chart: a row for each program, on a logarithmic axis."""

import math
from collections.abc import Iterator

from benchmarks.report import Report

# Colours that stay distinct under colour blindness, in drawing order: Clearwing's dot lies on top.
COLOURS = {"numba": "#cc79a7", "jax": "#009e73", "port": "#e69f00", "clearwing": "#0072b2"}
WIDTH, LEFT, RIGHT, TOP, ROW = 820, 180, 30, 64, 18


def chart(report: Report) -> str:
    return "\n".join(_elements(report)) + "\n"


def _elements(report: Report) -> Iterator[str]:
    shown = [contender for name in COLOURS for contender in report.contenders if contender.name == name]
    dots = [
        (row, contender, speed_up)
        for row, program in enumerate(report.programs)
        for contender in shown
        if (speed_up := report.speed_up(program, contender))
    ]
    exponents = [0, 1, *(math.log10(speed_up) for *_, speed_up in dots)]
    lowest, highest = math.floor(min(exponents)), math.ceil(max(exponents))
    bottom = TOP + ROW * len(report.programs)

    def x(exponent: float) -> int:
        return round(LEFT + (exponent - lowest) / (highest - lowest) * (WIDTH - LEFT - RIGHT))

    def y(row: int) -> int:
        return TOP + ROW * row + ROW // 2

    size = f'viewBox="0 0 {WIDTH} {bottom + 30}" width="{WIDTH}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield f'<text x="{LEFT}" y="22" font-size="14">Speed-up over NumPy (no dot: no right answer, or no port)</text>'
    for index, contender in enumerate(reversed(shown)):
        yield f'<circle cx="{LEFT + 5 + 120 * index}" cy="44" r="5" fill="{COLOURS[contender.name]}"/>'
        yield f'<text x="{LEFT + 15 + 120 * index}" y="48">{contender.label}</text>'
    for row, program in enumerate(report.programs):
        yield f'<path d="M{LEFT} {y(row)}H{WIDTH - RIGHT}" stroke="#eee"/>'
        yield f'<text x="{LEFT - 10}" y="{y(row) + 4}" text-anchor="end">{program.name}</text>'
    for exponent in range(lowest, highest + 1):
        yield f'<path d="M{x(exponent)} {TOP}V{bottom}" stroke="{"#ccc" if exponent else "#333"}"/>'
        yield f'<text x="{x(exponent)}" y="{bottom + 18}" text-anchor="middle">{10**exponent:g}x</text>'
    for row, contender, speed_up in dots:
        yield f'<circle cx="{x(math.log10(speed_up))}" cy="{y(row)}" r="5" fill="{COLOURS[contender.name]}"/>'
    yield "</svg>"
