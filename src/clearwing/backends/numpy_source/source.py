"""The text of a module, with the place in the user's code that each piece of it came from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from clearwing.backends.numpy_source.code import (
    Assign,
    Branch,
    Code,
    Do,
    Part,
    Repeat,
    Statement,
    Variable,
    joined,
    unary,
)
from clearwing.backends.numpy_source.naming import Names
from clearwing.support.frozen import frozen
from clearwing.support.spans import Spans


@frozen(slots=True)
class Mapped:
    """A statement or an expression within one line. Lines start at 1, and columns count characters from 0."""

    line: int
    column: int
    end_column: int
    spans: Spans


@frozen(slots=True)
class Source:
    """A module that defines the `function`, which takes the graph's parameters and then some of its symbols.

    `symbols` are the positions of those. `objects` are globals that no source can spell, or that replace the
    module's stand-ins once it has run. In `mapped`, each piece comes before the pieces within it.
    """

    text: str
    function: str
    symbols: tuple[int, ...]
    objects: Mapping[str, Any]
    mapped: tuple[Mapped, ...]

    def __str__(self) -> str:
        return self.text


class Writer:
    def __init__(self, name: Callable[[Variable], str]) -> None:
        self.name = name
        self.lines: list[str] = []
        self.mapped: list[Mapped] = []

    def line(self, depth: int, *parts: Part, spans: Spans = ()) -> None:
        pieces: list[Mapped] = []
        self.lines.append(self._append("    " * depth, Code(parts, spans=spans), pieces))
        self.mapped += pieces

    def block(self, depth: int, body: Sequence[Statement], names: Names) -> bool:
        """Writes the statements that do something, and says whether there were any."""
        start = len(self.lines)
        for statement in body:
            match statement:
                case Assign() if statement in names.needed:
                    self._assignment(depth, statement)
                case Do(code, spans):
                    self.line(depth, code, spans=spans)
                case Repeat(index, over, inner, spans):
                    self.line(depth, *(("for ", index, " in ") if index else ("while ",)), over, ":", spans=spans)
                    self._suite(depth + 1, inner, names)
                case Branch(test, first, second, spans) if second and self._is_empty(first, names):
                    self.line(depth, "if ", unary("not ", test), ":", spans=spans)
                    self._suite(depth + 1, second, names)
                case Branch(test, first, second, spans):
                    self.line(depth, "if ", test, ":", spans=spans)
                    self._suite(depth + 1, first, names)
                    self.line(depth, "else:")
                    if not self.block(depth + 1, second, names):
                        self.lines.pop()
        return len(self.lines) > start

    def _is_empty(self, body: Sequence[Statement], names: Names) -> bool:
        return all(isinstance(each, Assign) for each in body) and not Writer(self.name).block(0, body, names)

    def _suite(self, depth: int, body: Sequence[Statement], names: Names) -> None:
        if not self.block(depth, body, names):
            self.line(depth, "pass")

    def _assignment(self, depth: int, statement: Assign) -> None:
        targets, sources = statement.targets, statement.sources
        if len(targets) == len(sources):
            pairs = zip(targets, sources, strict=True)
            kept = [(x, y) for x, y in pairs if y.variable is None or self.name(y.variable) != self.name(x)]
            targets, sources = tuple(x for x, _ in kept), tuple(y for _, y in kept)
        if targets:
            self.line(depth, joined(targets), " = ", joined(sources), spans=statement.spans)

    def _append(self, line: str, part: Part, pieces: list[Mapped]) -> str:
        if not isinstance(part, Code):
            return line + (part if isinstance(part, str) else self.name(part))
        start, position = len(line), len(pieces)
        for inner in part.parts:
            line = self._append(line, inner, pieces)
        if part.spans:
            pieces.insert(position, Mapped(len(self.lines) + 1, start, len(line), part.spans))
        return line
