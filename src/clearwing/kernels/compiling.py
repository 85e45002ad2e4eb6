"""The stages that kernels and device functions share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clearwing.capture.boundary import Captured, History
from clearwing.driver.pipeline import Compilation, trace
from clearwing.driver.reporting import refuse_handlers
from clearwing.ir.graph import Graph
from clearwing.kernels.limits import require_device_code
from clearwing.simplify import simplify
from clearwing.simplify.induction import bound_carried_integers


def trace_device_code(compilation: Compilation, entry: Any, arguments: Sequence[Any], history: History) -> Captured:
    """Captures a call of a `Staged` entry, which notes whether the code has `forked` on the type of a value."""
    captured = trace(compilation, entry, arguments, {}, history)
    require_device_code(captured.graph, entry.forked)
    refuse_handlers(captured.graph)
    return captured


def simplified(graph: Graph) -> Graph:
    graph = simplify(graph)
    bounded = bound_carried_integers(graph)
    return graph if bounded is graph else simplify(bounded)
