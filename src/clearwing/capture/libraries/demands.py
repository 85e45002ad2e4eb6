"""The trace that a library runs under, which decides what to do when the library needs a real value."""

from __future__ import annotations

import ast
import inspect
import itertools
import math
from types import FrameType
from typing import Any

import numpy as np

from clearwing.array.namespace.protocol import StandardTrace
from clearwing.array.scalars import NumpyScalar, PythonScalar
from clearwing.array.trace import Trace
from clearwing.capture.source import find_definition
from clearwing.ir.graph import Value
from clearwing.support.errors import Unsupported


class LibraryTrace(StandardTrace):
    """Integers and booleans become guards. A float cannot, since no two runs need agree on its last bits.

    One float is allowed: that of `return float(x)`, which stays traced if each caller returns it untouched.
    `base` is the frame that calls the library.
    """

    def __init__(self, outer: Trace, base: FrameType | None) -> None:
        super().__init__(outer.builder)
        self.outer = outer
        self.is_for_cpu, self.tokens = outer.is_for_cpu, outer.tokens
        self.base = base
        self.has_seen_data = False
        self.returned: Value | None = None
        self.refusal: Unsupported | None = None

    def lift(self, array: np.ndarray[Any, Any]) -> Any:
        return self.outer.lift(array)

    def slice_bound(self, bound: Any) -> Any:
        """A computed bound is typically a rank, which seldom changes, and all that follows gains from fixed shapes."""
        return bound.concrete() if isinstance(bound, NumpyScalar) and bound.element.kind in "iu" else bound

    def assume(self, holds: Value, reason: str) -> bool:
        return self.outer.assume(holds, reason)

    def demand(self, value: Value) -> Any:
        try:
            if value.dtype.kind in "biu":
                with self.outer.active():
                    found = self.outer.demand(value)
                self.has_seen_data = True
                return found
            if self.returned is None and value.is_scalar and _is_returned_at_once(self.base):
                self.returned = value
                return np.float64(np.nan)
            raise Unsupported("the library computes with a Python float that depends on the data")
        except Unsupported as refusal:
            self.refusal = refusal
            raise

    def finish(self, result: Any) -> Any:
        """The library's result. It counts for nothing if the library caught a refusal and went another way."""
        if self.refusal is not None:
            raise self.refusal
        if self.returned is None:
            return result
        if type(result) is not float or not math.isnan(result):
            raise Unsupported("the library changes a float that depends on the data")
        return PythonScalar(self.returned)


def _is_returned_at_once(base: FrameType | None) -> bool:
    """Whether the library is in `return float(x)`, and each of its callers in `return f(...)`."""
    frames = []
    frame = inspect.currentframe()
    while frame is not None and frame is not base:
        if not str(frame.f_globals.get("__name__")).startswith("clearwing."):
            frames.append(frame)
        frame = frame.f_back
    calls = [_returned_call(frame) for frame in frames]
    return bool(calls) and None not in calls and ast.unparse(calls[0].func) == "float"  # type: ignore[union-attr]


def _returned_call(frame: FrameType) -> ast.Call | None:
    """The call that a frame is making, if it is the whole of a `return` statement."""
    *_, last_line, _, last_column = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    for node in ast.walk(find_definition(frame.f_code, frame.f_globals)):
        match node:
            case ast.Return(ast.Call() as call) if (call.end_lineno, call.end_col_offset) == (last_line, last_column):
                return call
    return None
