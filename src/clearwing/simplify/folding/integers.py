"""Rules that keep arithmetic on indices symbolic, where ranges decide comparisons and overflow."""

from __future__ import annotations

import operator
from collections.abc import Callable

from clearwing.analysis.magnitudes import bounds_of, combined
from clearwing.analysis.ranges import any_position
from clearwing.ir import ops
from clearwing.ir.builder import Builder, constant_of, dim_of, primitive_of
from clearwing.ir.elementwise import ORDERINGS, identity_of
from clearwing.ir.graph import Value
from clearwing.ir.types import INT64
from clearwing.symbolic import Dim, IndexMap, Shape, floor_divide, interval, maximum, minimum, modulo, nonnegative
from clearwing.symbolic.expr import INT64_MAX, INT64_MIN, key_of

_LONGEST = 400  # Characters in an expression's key. Products of sums grow without bound.

_EXACT: dict[str, Callable[..., Dim]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "minimum": minimum,
    "maximum": maximum,
    "floor_divide": floor_divide,
    "remainder": modulo,
}


def on_indices(builder: Builder, op: ops.Elementwise, *operands: Value) -> Value | None:
    if operands[0].dtype != INT64:
        return None
    dims = [dim for operand in operands if (dim := expression_of(operand)) is not None]
    if len(dims) < len(operands) or all(isinstance(dim, int) for dim in dims):
        return None
    shape = max((operand.shape for operand in operands), key=len)
    if op.name in ORDERINGS:
        truth = _compare(op.name, _anywhere(dims[0] - dims[1], shape))
        return None if truth is None else builder.broadcast(builder.constant(truth), shape)
    exact = _EXACT.get(op.name.removesuffix("_overflows"))
    if exact is None or (exact in (floor_divide, modulo) and not nonnegative(_anywhere(dims[1], shape) - 1)):
        return None
    result = exact(*dims)
    low, high = interval(_anywhere(result, shape))
    if low < INT64_MIN or high > INT64_MAX or len(key_of(result)) > _LONGEST:
        return None
    if op.name.endswith("_overflows"):
        return builder.broadcast(builder.constant(False), shape)
    return builder.apply(ops.Iota(IndexMap(shape, (result,))))


def within_bounds(builder: Builder, op: ops.Elementwise, *operands: Value) -> Value | None:
    """Python's integers cannot overflow if they are known to be small, as those of a constant table are."""
    if not op.name.endswith("_overflows") or operands[0].dtype != INT64:
        return None
    result = combined(op.name.removesuffix("_overflows"), *map(bounds_of, operands))
    if result is None or result[0] < INT64_MIN or result[1] > INT64_MAX:
        return None
    return builder.broadcast(builder.constant(False), max((operand.shape for operand in operands), key=len))


def on_extremes(builder: Builder, op: ops.Elementwise, *operands: Value) -> Value | None:
    """A bound that holds for every element holds for the extreme that comes nearest to it."""
    limit = dim_of(operands[1]) if op.name in ORDERINGS else None
    if limit is None or max(map(abs, interval(limit))) >= INT64_MAX:  # The extreme of no elements is that far out.
        return None
    extreme, nearest = operands[0], "minimum" if ORDERINGS[op.name][0] > 0 else "maximum"
    if not isinstance(extreme.op, ops.Reduce) or extreme.op.combiner != nearest:
        return None
    (source,) = extreme.operands
    is_masked = primitive_of(source) == "where" and constant_of(source.operands[2]) == identity_of(nearest, INT64)
    source = source.operands[1] if is_masked else source.operands[0] if isinstance(source.op, ops.Compress) else source
    if (index := expression_of(source)) is None or not _compare(op.name, _anywhere(index - limit, source.shape)):
        return None
    return builder.broadcast(builder.constant(True), extreme.shape)


def expression_of(value: Value) -> Dim | None:
    """Each element of a tensor of integers in terms of its axes, if that is known."""
    if isinstance(value.op, ops.Iota):
        return value.op.map.targets[0]
    number = constant_of(value.operands[0] if isinstance(value.op, ops.Reindex) else value)
    return None if number is None else int(number)


def _anywhere(dim: Dim, shape: Shape) -> Dim:
    return any_position(IndexMap(shape, (dim,)))[0] if shape else dim


def _compare(name: str, gap: Dim) -> bool | None:
    sign, slack = ORDERINGS[name]
    margin = sign * gap - slack
    return True if nonnegative(margin) else False if nonnegative(-margin - 1) else None
