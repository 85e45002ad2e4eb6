"""The phrases and the excerpts of source that the text and the page have in common."""

from __future__ import annotations

import ast
import linecache
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from clearwing.tools.explain.findings import Findings, Rewritten
from clearwing.tools.explain.lines import Callee, LineFacts, Place
from clearwing.tools.explain.loops import Running
from clearwing.tools.figures import duration

_PACKAGES = f"{os.sep}site-packages{os.sep}"
_WORTH_A_ROW = 0.005  # Of the run time.
_WORTH_A_WARNING = 0.05  # Of the run time.
_LONGEST_WHOLE = 60  # Of a longer function, only the statements that became code are shown.

Note = tuple[str, str]
"""The kind of a remark, which the page has a style for, and its text."""


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.005 else "<1%"


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


def scaled(number: float, units: Sequence[str]) -> str:
    """A number in the largest of the units that it fills, each of which is a thousand of the one before."""
    power = max((power for power in range(len(units)) if number >= 999.5 * 1000 ** (power - 1)), default=0)
    return f"{number / 1000**power:.3g}{units[power]}"


def file_title(file: str) -> str:
    """Its path within the installed packages or the current folder, if it is there."""
    return file.rpartition(_PACKAGES)[2].removeprefix(os.path.join(os.getcwd(), ""))


def is_library(file: str) -> bool:
    return _PACKAGES in file


def where(places: Iterable[Place]) -> str:
    """Such as `model.py:3-5, 9`."""
    parts = []
    for file, members in groupby(sorted(places), key=lambda place: place.file):
        runs = [list(run) for _, run in groupby(enumerate(members), key=lambda pair: pair[1].line - pair[0])]
        ranges = (dict.fromkeys(str(place.line) for _, place in (run[0], run[-1])) for run in runs)
        parts.append(f"{os.path.basename(file)}:{', '.join(map('-'.join, ranges))}")
    return "; ".join(parts)


def saving(rewrite: Rewritten) -> str:
    before, after = (scaled(cost, ("", "k", "M", "G", "T")) for cost in (rewrite.cost_before, rewrite.cost_after))
    factor = rewrite.cost_before / max(rewrite.cost_after, 1)
    return f"about {factor:,.{int(factor < 10)}f} times less work ({before} to {after} multiply-adds)"


def summary(findings: Findings) -> Iterator[tuple[str, str]]:
    """The headline figures, each with its label."""
    if findings.refusal is not None:
        return
    yield "Run time", duration(findings.seconds) if findings.seconds else f"not measured: {findings.unmeasured}"
    yield "Compile time", duration(sum(findings.compile_seconds.values()))
    if findings.has_loops:
        yield "Arrays allocated", f"{findings.buffers[1]}, to NumPy's {findings.buffers[0]}"


def steps(findings: Findings) -> list[tuple[str, float, list[Place], list[Note]]]:
    """Each loop and each call, with its share, its lines, and how it runs. The longest come first."""
    lines = findings.lines
    rows = [(f"loop {loop.number}", loop.share, loop.places, manner(loop.running, loop.share)) for loop in lines.loops]
    rows += [("call", share, [place], [callee_note(callee, share)]) for (place, callee), share in lines.calls.items()]
    return sorted((row for row in rows if row[1] >= _WORTH_A_ROW or not findings.has_shares), key=lambda row: -row[1])


def callee_note(callee: Callee, share: float) -> Note:
    return (_drawback(share), f"host call: {callee.name}") if callee.is_host else ("fast", callee.name)


def _drawback(share: float) -> str:
    return "slow" if share >= _WORTH_A_WARNING else "plain"


def manner(running: Running, share: float) -> list[Note]:
    """Whether some work runs as vectors and on threads, or why not."""
    scalar, serial = running.scalar_reason, running.serial_reason
    if scalar and scalar == serial:
        return [(_drawback(share), f"scalar, on one thread: {scalar}")]
    return [
        (_drawback(share), f"scalar: {scalar}") if scalar else ("fast", f"{running.lanes} lanes"),
        ("plain", f"one thread: {serial}") if serial else ("fast", "threaded"),
    ]


def notes(facts: LineFacts, has_loops: bool) -> list[list[Note]]:
    """What became of a line, as rows of remarks."""
    ways = defaultdict(list)
    for loop, running in facts.loops.items():
        ways[running].append(str(loop.number))
    rows = [
        [
            ("loop", f"loop{'s' * (len(numbers) > 1)} {', '.join(numbers)}"),
            *manner(running, facts.share),
        ]
        for running, numbers in ways.items()
    ]
    others = [callee_note(callee, facts.share) for callee in facts.callees]
    if facts.removed:
        size = scaled(facts.removed_bytes, (" B", " kB", " MB", " GB", " TB"))
        others.append(("plain", f"{counted(facts.removed, 'temporary', 'temporaries')} removed ({size})"))
    if facts.kept:
        others.append(("plain", f"{counted(facts.kept, 'array')} stored"))
    if has_loops and not facts.has_code:
        others.append(("plain", "no code of its own"))
    if len(rows) == 1:
        return [rows[0] + others]
    return rows + [others] * bool(others)


def excerpts(places: Iterable[Place]) -> dict[str, dict[int, str]]:
    """The text of the functions that hold these places, by file and line. Files come in the order of the places."""
    wanted: dict[str, set[int]] = defaultdict(set)
    for file, line in places:
        wanted[file].add(line)
    shown = {}
    for file, numbers in wanted.items():
        lines = linecache.getlines(file)
        around = sorted(numbers.union(*_surroundings("".join(lines), numbers, whole=not is_library(file))))
        shown[file] = {number: lines[number - 1].rstrip("\r\n") if number <= len(lines) else "" for number in around}
    return shown


def _surroundings(text: str, numbers: set[int], whole: bool) -> Iterator[range]:
    """The statements at some lines, the heads of those around them, and with `whole`, their short functions."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt) and not numbers.isdisjoint(lines := _lines_of(node)):
            body = getattr(node, "body", None)
            if body is None or (whole and _is_short_and_innermost(node, lines, numbers)):
                yield lines
            elif not isinstance(node, ast.ClassDef):
                yield range(node.lineno, body[0].lineno)


def _lines_of(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or 0) + 1)


def _is_short_and_innermost(function: ast.stmt, lines: range, numbers: set[int]) -> bool:
    if not isinstance(function, ast.FunctionDef):
        return False
    inner = [node for node in ast.walk(function) if isinstance(node, ast.FunctionDef | ast.Lambda)][1:]
    own = numbers.difference(*map(_lines_of, inner))
    return len(lines) <= _LONGEST_WHOLE and not own.isdisjoint(lines)
