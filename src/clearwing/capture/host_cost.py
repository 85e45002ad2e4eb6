"""Weighs what plain Python takes for a graph's work against the cost of crossing between it and compiled code.

Times are rough, in microseconds. They only have to tell a loop over a dict from a time loop that logs, and a helper
that adds two numbers from one that is worth calling.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sized
from heapq import nlargest
from itertools import filterfalse, groupby
from random import Random
from typing import Any

import numpy as np

from clearwing.analysis.magnitudes import bounds_of
from clearwing.capture.boundary import Boundary, Captured
from clearwing.capture.boundary.sources import Converted
from clearwing.capture.callees import CONTAINER_METHODS, Invoke, qualified_name
from clearwing.ir import ops
from clearwing.ir.builder import primitive_of
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.private import Private, stack_column
from clearwing.ir.types import Opaque, Ref, Tensor
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Symbol, evaluate, free_symbols, hint

_ENTRY, _GUARD = 0.1, 0.015
_LISTED_ITEM = 0.02  # To copy it into an array, at each call.
_ROUND_TRIP = 0.15
_ASSEMBLY = 0.4  # More for a call with operands inside a tuple or a list, which Python has to put together.
_SMALL_STEP = 0.025  # Python's time for an operation on numbers or on a container.
_ELEMENT_ACCESS = 0.06
_ARRAY_STEP, _ELEMENT = 0.4, 0.0005
_NUMPY_CALL, _OTHER_CALL = 1.0, 50.0
_FEW_CALLS = 1000
_TOLERATED = 0.1  # A loss, as a share of Python's time.
_CHANCE = 0.3  # Of each side of a branch. It is under a half, since a side with host calls is often the rare one.
_LONGEST_PERIOD = 1 << 30
_FEW_TRIPS, _MANY_TRIPS = 4, 32

_QUICK_MODULES = ("builtins.", "_operator.", "_heapq.", "_bisect.", "math.", "cmath.", "clearwing.capture.")
_DRAWS = {name for kind in (np.random.Generator, np.random.RandomState, Random) for name in dir(kind) if name[0] != "_"}
_ACCESSES = (operator.getitem, operator.setitem)
_SHOWING = (print, open, format, next)  # `next` also advances a progress bar.


def time_saved(captured: Captured) -> float:
    """What a call of the compiled code gains on plain Python, or loses. A size that varies is taken to be large."""
    body = captured.graph.body
    sizes = {symbol: max(hint(symbol), _MANY_TRIPS) for symbol in body.symbols}
    copies = (value.type for value, source in zip(body.parameters, captured.sources) if isinstance(source, Converted))
    copied = sum(hint(copy.size) for copy in copies if isinstance(copy, Ref))
    entry = _ENTRY + _GUARD * len(captured.guards) + _LISTED_ITEM * copied
    return sum(times * _gain(node) for times, node in _runs(body, sizes, 1.0, _MANY_TRIPS)) - entry


def refuse_if_slower(graph: Graph, boundary: Boundary) -> None:
    """Refuses a graph whose loops would lose more in calling the host than they gain on the rest of their work."""
    lengths = (_length(value) for value in boundary.values.values())
    runs = list(_runs(graph.body, boundary.symbols, 1.0, max([_FEW_TRIPS, *lengths])))
    loss = -sum(times * _gain(node) for times, node in runs)
    calls = sum(times for times, node in runs if isinstance(node.op, ops.Call))
    if calls > _FEW_CALLS and loss > _TOLERATED * sum(times * _plain_time(node) for times, node in runs):
        _, worst = min(runs, key=lambda run: run[0] * _gain(run[1]))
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
    for node in _steps(region):
        yield times, node
        match node.op:
            case ops.Loop(Symbol() as index, count) if count is not None and free_symbols(count) <= known.keys():
                trips = max(evaluate(count, known.__getitem__), 0)
                rest = max(unknown // max(trips, 1), _FEW_TRIPS)
                yield from _runs(node.regions[0], {**known, index: trips // 2}, times * trips, rest)
            case ops.Loop():
                yield from _runs(node.regions[0], known, times * unknown, _FEW_TRIPS)
            case ops.If():
                for side, chance in zip(node.regions, _chances(node.inputs[0]), strict=True):
                    yield from _runs(side, known, times * chance, unknown)


def _chances(test: Value) -> tuple[float, float]:
    """Of the two sides of a branch. `step % 100 == 0` is known to be rare."""
    name = primitive_of(test)
    low, high = bounds_of(test.operands[0]) if name in ("equal", "not_equal") else (0, 0)
    if not low == 0 < high < _LONGEST_PERIOD:
        return _CHANCE, _CHANCE
    rare = min(1 / (high + 1), _CHANCE)
    return (rare, _CHANCE) if name == "equal" else (_CHANCE, rare)


def _steps(region: Region) -> Iterator[Node]:
    """The nodes that stand for Python's steps. One step on numbers makes a run of them, with its checks and tables."""
    for _, grouped in groupby(region.nodes, lambda node: node.spans):
        run = list(grouped)
        if any(isinstance(node.op, ops.Read) and node.output.is_scalar for node in run):
            run = [node for node in run if not isinstance(node.op, ops.Reindex | ops.Concatenate | ops.Allocate)]
        yield from filterfalse(_is_small, run)
        yield from nlargest(1, filter(_is_small, run), _plain_time)


def _is_small(node: Node) -> bool:
    return not node.regions and not isinstance(node.op, ops.Call) and _plain_time(node) < _ARRAY_STEP


def _gain(node: Node) -> float:
    """Native work takes next to no time, and a host call takes Python's and a round trip."""
    if not isinstance(op := node.op, ops.Call):
        return _plain_time(node)
    if _may_be_native(op) and not any(isinstance(value.type, Opaque) for value in node.outputs):
        return 0.0
    direct = sum(isinstance(argument, ops.Operand) for argument in (*op.arguments, *op.keywords.values()))
    return -_ROUND_TRIP - _ASSEMBLY * (direct < len(node.inputs))


def _may_be_native(op: ops.Call) -> bool:
    """The back end has its own random draws, and its own routines for some of NumPy's functions."""
    if isinstance(op.function, Invoke):
        return op.function.name in _DRAWS
    return not op.effects and _is_numpy(op.function)


def _plain_time(node: Node) -> float:
    values = [value for value in (*node.inputs, *node.outputs) if not isinstance(value.type, Opaque)]
    if isinstance(node.op, ops.Call):
        function = _callee(node.op, node)
        if not _is_quick(function) and not isinstance(function, np.ufunc):
            return _NUMPY_CALL if not values and _is_numpy(function) else _OTHER_CALL
        if function in _ACCESSES or isinstance(function, Private):
            return _SMALL_STEP
    if isinstance(node.op, ops.Constant | ops.Check | ops.Bind | ops.Cast | ops.Undefined):
        return 0.0
    sizes = [hint(value.type.size) for value in values if isinstance(value.type, Tensor) and value.shape]
    if sizes:
        return _ARRAY_STEP + _ELEMENT * max(sizes)
    return _ELEMENT_ACCESS if isinstance(node.op, ops.Read | ops.Write) else _SMALL_STEP


def _callee(op: ops.Call, call: Node) -> Any:
    """A method of an object of unknown type is fetched by one host call, and called by the next."""
    match call.inputs[0].op if op.function == Invoke("__call__") and call.inputs else None:
        case ops.Call(function, (_, str(name))) if function is getattr:
            return Invoke(name)
    return op.function


def _is_numpy(function: Any) -> bool:
    if isinstance(function, Invoke):
        return hasattr(np.ndarray, function.name)
    return qualified_name(function).startswith("numpy.")


def _is_quick(function: Any) -> bool:
    if isinstance(function, Invoke):
        return function.name in CONTAINER_METHODS and function.name != "__call__"
    if isinstance(function, Private):
        return function is not stack_column
    return (
        function not in _SHOWING and function is not str.format and qualified_name(function).startswith(_QUICK_MODULES)
    )
