"""The stages that kernels and device functions share, and how their errors reach the user."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from clearwing.capture.boundary import Captured, History, ProgramRaises
from clearwing.driver.fallback import Report
from clearwing.driver.pipeline import Compilation, trace
from clearwing.ir.graph import Graph
from clearwing.kernels.tracing import require_device_code
from clearwing.simplify import simplify
from clearwing.simplify.induction import bound_carried_integers
from clearwing.support.errors import Unsupported
from clearwing.support.tracebacks import located


def trace_device_code(compilation: Compilation, entry: Any, arguments: Sequence[Any], history: History) -> Captured:
    """Captures a call of a `Staged` entry, which notes whether the code has `forked` on the type of a value."""
    captured = trace(compilation, entry, arguments, {}, history)
    require_device_code(captured.graph, entry.forked)
    return captured


def simplified(graph: Graph) -> Graph:
    graph = simplify(graph)
    bounded = bound_carried_integers(graph)
    return graph if bounded is graph else simplify(bounded)


@contextmanager
def reporting(function: Any) -> Iterator[None]:
    """Device code has no plain function to fall back to, so whatever stops its compilation is raised."""
    try:
        yield
    except Unsupported as refusal:
        raise Report(function, refusal).error() from refusal.__cause__
    except ProgramRaises as signal:
        error, span = signal.__cause__ or signal, getattr(signal, "span", None)
        raise located(error.with_traceback(None), (span,) if span else ()) from None
