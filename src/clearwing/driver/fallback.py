"""Tells the user why a function was not compiled, at the line of theirs that is the cause."""

from __future__ import annotations

import inspect
import linecache
import re
import sys
import unicodedata
import warnings
from collections.abc import Hashable
from types import FrameType
from typing import Any

from clearwing.capture.routines import is_installed
from clearwing.support.errors import FallbackWarning, Unsupported
from clearwing.support.spans import Span
from clearwing.support.tracebacks import is_own_file


class Report:
    """A refusal, placed in the user's code. Reports with one `key` say the same but for their numbers."""

    def __init__(self, function: Any, refusal: Unsupported) -> None:
        self.refusal = refusal
        self.name = getattr(function, "__name__", type(function).__name__)
        self.span = _users_span(refusal.span) if refusal.span else _definition(function)
        self.key: Hashable = str(self.span), re.sub(r"\d+", "", refusal.reason)

    def text(self, outcome: str = "") -> str:
        place = f"{self.span}: " if self.span else ""
        lines = [f"{place}cannot compile `{self.name}`: {self.refusal.reason.rstrip('.')}."]
        lines += _excerpt(self.span) if self.span else []
        return "\n".join([*lines, f"{outcome} {self.refusal.advice}".strip()]).rstrip()

    def error(self) -> Unsupported:
        """The refusal itself, now with the whole report as its message."""
        self.refusal.args = (self.text(),)
        self.refusal.span = self.refusal.span or self.span
        return self.refusal.with_traceback(None)

    def warn(self) -> None:
        frame: FrameType | None = sys._getframe()
        level = 1
        while frame is not None and is_own_file(frame.f_code.co_filename):
            frame, level = frame.f_back, level + 1
        warnings.warn(self.text("Running it as plain NumPy."), FallbackWarning, stacklevel=level)


def _users_span(span: Span) -> Span:
    """The innermost place that is not in a library, or else the outermost."""
    stack = list(span.stack())
    return next((at for at in stack if not is_installed(at.file) and not is_own_file(at.file)), stack[-1])


def _definition(function: Any) -> Span | None:
    """The `def` of a function, below its decorators."""
    function = inspect.unwrap(getattr(function, "func", function))
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    if code is None:
        return None
    lines = linecache.getlines(code.co_filename)
    header = re.compile(rf"\b(def\s+{re.escape(code.co_name)}|lambda)\b")
    for number, line in enumerate(lines[code.co_firstlineno - 1 :][:32], code.co_firstlineno):
        if found := header.search(line):
            start, end = (len(line[:at].encode()) for at in found.span())
            return Span(code.co_filename, number, start, number, end, code.co_name)
    return Span(code.co_filename, code.co_firstlineno, 0, code.co_firstlineno, 0, code.co_name)


def _excerpt(span: Span) -> list[str]:
    """The span's first line, and carets under its part of that."""
    line = linecache.getline(span.file, span.line).rstrip().encode(errors="replace")
    before = line[: span.column].decode(errors="ignore").lstrip()
    marked = line[span.column : span.end_column if span.end_line == span.line else None].decode(errors="ignore")
    if not marked:
        return []
    return ["    " + line.decode().lstrip(), "    " + " " * _width(before) + "^" * _width(marked)]


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
