"""Places in the user's source code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Span:
    """An expression or statement, and the call that led to it.

    Lines start at 1, and columns count UTF-8 bytes from 0, as in `ast`.
    """

    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    function: str
    caller: Span | None = None

    def stack(self) -> Iterator[Span]:
        """This span and then its callers, innermost first."""
        span: Span | None = self
        while span is not None:
            yield span
            span = span.caller

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


Spans = tuple[Span, ...]
"""Where a node came from: one expression, or all those that a rewrite replaced."""
