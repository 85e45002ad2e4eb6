"""Spans for code that runs natively during capture, read from Python's own stack."""

from __future__ import annotations

import functools
import sys
from types import CodeType, FrameType

from clearwing.support.spans import Span, Spans
from clearwing.support.tracebacks import is_own_file


def running_spans(base: FrameType | None, outer: Spans) -> Spans:
    """The expression that is running now, called through each frame above `base`, and before those from `outer`."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame is not base:
        if not is_own_file(frame.f_code.co_filename):
            frames.append(frame)
        frame = frame.f_back
    span = outer[0] if outer else None
    for frame in reversed(frames):
        code = frame.f_code
        line, end_line, column, end_column = _positions(code)[frame.f_lasti // 2]
        if line and end_line and column is not None and end_column is not None:
            span = Span(code.co_filename, line, column, end_line, end_column, code.co_name, span)
    return (span,) if span else ()


@functools.lru_cache(maxsize=256)
def _positions(code: CodeType) -> tuple[tuple[int | None, int | None, int | None, int | None], ...]:
    return tuple(code.co_positions())
