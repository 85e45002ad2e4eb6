"""Weighs what plain Python takes for a graph's work against the cost of crossing between it and compiled code.

Times are rough, in microseconds. They only have to tell a loop over a dict from a time loop that logs.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Iterator, Mapping, Sized
from typing import Any

import numpy as np

from clearwing.capture.boundary import Boundary
from clearwing.capture.callees import Invoke, qualified_name
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region
from clearwing.ir.private import Private, stack_column
from clearwing.ir.types import Opaque, Tensor
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Symbol, evaluate, free_symbols, hint

_ENTRY, _ROUND_TRIP = 2.0, 1.0
_OWN_ROUND_TRIP = 0.4  # For an item of a list that the compiled code keeps.
_SMALL_STEP = 0.06  # Python's time for an operation on numbers or on a container.
_ARRAY_STEP, _ELEMENT = 0.4, 0.0005
_OTHER_CALL = 20.0
_NOTICEABLE, _TOLERATED = 1000.0, 1.5
_CHANCE = 0.3  # Of each side of a branch. It is under a half, since a side with host calls is often the rare one.
_FEW_TRIPS = 4

_QUICK_MODULES = ("builtins.", "_operator.", "_heapq.", "_bisect.", "math.", "cmath.", "clearwing.capture.")
_QUICK_METHODS = {name for kind in (list, dict, set, deque, str) for name in dir(kind)} - {"update"}
_ACCESSES = (operator.getitem, operator.setitem)
_SHOWING = (print, open, format, next)  # `next` also advances a progress bar.


def is_trivial(graph: Graph) -> bool:
    """Whether Python does the graph's work in less time than a call of compiled code takes."""
    nodes = list(graph.body.walk())
    return (
        not any(isinstance(node.op, ops.Loop) for node in nodes)
        and sum(map(_plain_time, nodes)) < _ENTRY
        and all(value.is_scalar for node in nodes for value in node.outputs if isinstance(value.type, Tensor))
    )


def refuse_if_slower(graph: Graph, boundary: Boundary) -> None:
    """Refuses a graph whose loops would spend longer calling the host than plain Python takes in all."""
    lengths = (_length(value) for value in boundary.values.values())
    runs = list(_runs(graph.body, boundary.symbols, 1.0, max([_FEW_TRIPS, *lengths])))
    calls = [(times, node) for times, node in runs if isinstance(node.op, ops.Call)]
    compiled = sum(times * (_round_trip(node) + _plain_time(node)) for times, node in calls)
    plain = sum(times * _plain_time(node) for times, node in runs)
    if compiled > _TOLERATED * plain + _NOTICEABLE:
        _, worst = max(calls, key=lambda run: run[0] / _plain_time(run[1]))
        raise Unsupported(
            "a loop works on Python objects in so many small steps that compiled code would be slower",
            worst.spans[0] if worst.spans else None,
            "Use arrays in place of dicts, sets and other objects within the loop.",
        )


def _length(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.size
    return len(value) if type(value).__module__ in ("builtins", "collections") and isinstance(value, Sized) else 0


def _runs(region: Region, known: Mapping[Symbol, int], times: float, unknown: int) -> Iterator[tuple[float, Node]]:
    """Each node, with about how often it runs. A loop whose length depends on the data has `unknown` trips."""
    for node in region.nodes:
        yield times, node
        match node.op:
            case ops.Loop(Symbol() as index, count) if count is not None and free_symbols(count) <= known.keys():
                trips = max(evaluate(count, known.__getitem__), 0)
                rest = max(unknown // max(trips, 1), _FEW_TRIPS)
                yield from _runs(node.regions[0], {**known, index: trips // 2}, times * trips, rest)
            case ops.Loop():
                yield from _runs(node.regions[0], known, times * unknown, _FEW_TRIPS)
            case ops.If():
                for side in node.regions:
                    yield from _runs(side, known, times * _CHANCE, unknown)


def _round_trip(call: Node) -> float:
    return _OWN_ROUND_TRIP if isinstance(call.op, ops.Call) and isinstance(call.op.function, Private) else _ROUND_TRIP


def _plain_time(node: Node) -> float:
    values = [value for value in (*node.inputs, *node.outputs) if not isinstance(value.type, Opaque)]
    if isinstance(node.op, ops.Call):
        function = _callee(node.op, node)
        if not _is_quick(function) and not isinstance(function, np.ufunc):
            return _OTHER_CALL
        if function in _ACCESSES or isinstance(function, Private):
            return _SMALL_STEP
    if isinstance(node.op, ops.Constant | ops.Check | ops.Bind | ops.Cast | ops.Undefined):
        return 0.0
    sizes = [hint(value.type.size) for value in values if isinstance(value.type, Tensor) and value.shape]
    return _ARRAY_STEP + _ELEMENT * max(sizes) if sizes else _SMALL_STEP


def _callee(op: ops.Call, call: Node) -> Any:
    """A method of an object of unknown type is fetched by one host call, and called by the next."""
    match call.inputs[0].op if op.function == Invoke("__call__") and call.inputs else None:
        case ops.Call(function, (_, str(name))) if function is getattr:
            return Invoke(name)
    return op.function


def _is_quick(function: Any) -> bool:
    if isinstance(function, Invoke):
        return function.name in _QUICK_METHODS and function.name != "__call__"
    if isinstance(function, Private):
        return function is not stack_column
    return (
        function not in _SHOWING and function is not str.format and qualified_name(function).startswith(_QUICK_MODULES)
    )
