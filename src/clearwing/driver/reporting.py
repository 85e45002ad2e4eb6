"""Raises what stops a compilation, for the callers that have no plain function to fall back to."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from clearwing.capture.boundary import ProgramRaises
from clearwing.capture.effects import CATCHING_ADVICE, Caught
from clearwing.driver.fallback import Report
from clearwing.ir import ops
from clearwing.ir.graph import Graph
from clearwing.ir.private import Private
from clearwing.support.errors import Rerun, Unsupported
from clearwing.support.tracebacks import located


@contextmanager
def reporting(function: Any) -> Iterator[None]:
    """Gives a refusal the user's file and line, and an error of the function's own a traceback that ends there."""
    try:
        yield
    except Unsupported as refusal:
        raise Report(getattr(function, "py_func", function), refusal).error() from refusal.__cause__
    except ProgramRaises as signal:
        error = signal.__cause__ or ValueError(f"the function raises an error: {signal}")
        span = getattr(signal, "span", None)
        raise located(error.with_traceback(None), (span,) if span else ()) from None


def refuse_handlers(graph: Graph) -> None:
    """Refuses a graph that leaves an `except` or a `finally` to a second run of the call in Python."""
    for node in graph.body.walk():
        match node.op:
            case ops.Check(error, reason) if error is Rerun:
                pass
            case ops.Call(Caught(reason=reason) | Private(function=Caught(reason=reason))):
                pass
            case _:
                continue
        raise Unsupported(f"{reason}, and here Python cannot take over", node.span, CATCHING_ADVICE)
