"""Branches and loops, for the functions that whole-array operations cannot express."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from clearwing.array.checks import as_value, decided
from clearwing.array.convert import as_tensor
from clearwing.array.scalars import NumpyScalar, python_int
from clearwing.array.trace import builder
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer, new_array
from clearwing.ir import ops
from clearwing.ir.graph import Node, Value
from clearwing.symbolic import Dim, IndexMap, Symbol, axis, hint, maximum


def either(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then() if condition else otherwise()`, for NumPy scalars, fresh arrays or tuples of them, of one type."""
    holds = decided(condition.read())
    if isinstance(holds, bool):
        return then() if holds else otherwise()
    with builder().block() as block:
        given = then()
        models = _parts(given)
        passed = partial(_passed, is_lone=len(models) == 1)
        first = block.finish(list(map(passed, models, models)))
    with builder().block() as block:
        second = block.finish(list(map(passed, _parts(otherwise()), models)))
    node = builder().emit(ops.If(), [holds], [value.type for value in first.results], [first, second])
    chosen = tuple(
        Tracer(value, True, model.order) if isinstance(model, Tracer) else NumpyScalar(value)
        for value, model in zip(node.outputs, models, strict=True)
    )
    return chosen if isinstance(given, tuple) else chosen[0]


def _parts(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _passed(result: Traced, model: Traced, is_lone: bool) -> Value:
    """A lone array that the branch has made and written itself needs no copy."""
    if not isinstance(model, Tracer):
        return result.read()
    assert isinstance(result, Tracer)
    is_own = _is_made_in(builder().blocks[-1].nodes, result.ref, ops.Allocate(tuple(model.order)))
    return result.ref if is_lone and is_own and result.dtype.isnative else new_array(result.read(), model.order).ref


def _is_made_in(nodes: Sequence[Node], ref: Value, allocate: ops.Allocate) -> bool:
    if ref.node is None or ref.node not in nodes:
        return False
    if isinstance(ref.op, ops.If) and len(ref.node.outputs) == 1:
        return all(_is_made_in(region.nodes, region.results[0], allocate) for region in ref.node.regions)
    return ref.op == allocate


def mended(result: Tracer, is_right: Any, redo: Callable[[], Any]) -> Tracer:
    """A fresh array, which `redo()` overwrites in the rare case that it is not right."""

    def overwrite() -> tuple[()]:
        result[...] = redo()
        return ()

    either(is_right, lambda: (), overwrite)
    return result


def for_each(count: Dim, step: Callable[..., Sequence[Traced] | None], *state: Any) -> list[Any]:
    """`for index in range(count): state = step(index, *state)`, for a state of NumPy scalars."""
    if count == 0:
        return [NumpyScalar(as_tensor(item)) for item in state]
    index = Symbol("i", 0, count - 1, hint(count) // 2)
    always = as_value(True)

    def trip(*current: Any) -> list[Value]:
        return [always, *(item.read() for item in step(python_int(index), *current) or ())]

    return _loop(ops.Loop(index, maximum(count, 0)), always, trip, state)


def window(array: Tracer, start: Any, length: Dim) -> Tracer:
    """`array[start : start + length]` with no clamping. It must lie inside, or be made in a branch where it does."""
    first = builder().bind(as_tensor(start), Symbol("start", 0, array.dims[0]))
    others = map(axis, range(1, array.ndim))
    return array.reindexed(IndexMap((length, *array.dims[1:]), (first + axis(0), *others)))


def repeat_while(test: Callable[..., Traced], step: Callable[..., Sequence[Traced]], *state: Any) -> list[Any]:
    """`while test(*state): state = step(*state)`, for a state of NumPy scalars."""

    def trip(*current: Any) -> list[Value]:
        following = step(*current)
        return [item.read() for item in (test(*following), *following)]

    return _loop(ops.Loop(), as_tensor(test(*state)), trip, state)


def _loop(op: ops.Loop, proceed: Value, trip: Callable[..., list[Value]], state: Sequence[Any]) -> list[Any]:
    initial = list(map(as_tensor, state))
    parameters = [Value(value.type) for value in initial]
    with builder().block() as body:
        region = body.finish(trip(*map(NumpyScalar, parameters)), parameters)
    node = builder().emit(op, [proceed, *initial], [value.type for value in initial], [region])
    return [NumpyScalar(output) for output in node.outputs]
