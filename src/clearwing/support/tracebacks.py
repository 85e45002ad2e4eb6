"""Gives an error from compiled code the traceback that the plain function would have had."""

from __future__ import annotations

import ast
import dis
import functools
import os
from types import CodeType, FunctionType, TracebackType
from typing import TypeVar

from clearwing.support.spans import Span, Spans

Error = TypeVar("Error", bound=BaseException)

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_own_file(file: str) -> bool:
    """Whether a file is part of Clearwing."""
    return file.startswith(_PACKAGE)


def visible_stack(span: Span) -> list[Span]:
    """A span and then its callers, without those in Clearwing itself."""
    return [at for at in span.stack() if not is_own_file(at.file)]


def located(error: Error, spans: Spans) -> Error:
    """The error, with a frame for each call of the first span put before the frames that it has."""
    for span in visible_stack(spans[0]) if spans else ():
        code, offset = _code_at(span)
        frame = FunctionType(code, {})().gi_frame  # A generator's frame keeps no caller, nor its arrays, alive.
        error.__traceback__ = TracebackType(error.__traceback__, frame, offset, span.line)
    return error


@functools.lru_cache(maxsize=256)
def _code_at(span: Span) -> tuple[CodeType, int]:
    """A generator's code, and the offset in it of an instruction that has the span's position."""
    tree = ast.parse("lambda: (yield here)", mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.expr):
            node.lineno, node.col_offset = span.line, span.column
            node.end_lineno, node.end_col_offset = span.end_line, span.end_column
    (code,) = (item for item in compile(tree, span.file, "eval").co_consts if isinstance(item, CodeType))
    offset = next(step.offset for step in dis.get_instructions(code) if step.argval == "here")
    return code.replace(co_name=span.function, co_qualname=span.function), offset
