"""Rules for reductions, whose order is free."""

from __future__ import annotations

from clearwing.analysis.magnitudes import bounds_of
from clearwing.ir import ops
from clearwing.ir.builder import Builder, constant_of, primitive_of
from clearwing.ir.elementwise import identity_of
from clearwing.ir.graph import Value
from clearwing.ir.types import INT64
from clearwing.simplify.folding.broadcasts import keep_axes, varying_axes
from clearwing.simplify.sizes import is_small
from clearwing.symbolic import at_most

_IDEMPOTENT = ("maximum", "minimum", "fmax", "fmin", "bitwise_and", "bitwise_or")
_UNDOING = {"add": "subtract", "subtract": "add"}
_MOST_SHIFTS = 3


def of_reshape(builder: Builder, op: ops.Reduce, tensor: Value) -> Value | None:
    """A reduction of every element does not care about the shape."""
    if not isinstance(tensor.op, ops.Reshape) or len(op.axes) < len(tensor.shape):
        return None
    (source,) = tensor.operands
    return builder.apply(ops.Reduce(op.combiner, tuple(range(len(source.shape)))), source)


def product_of_reshapes(builder: Builder, op: ops.Contract, *operands: Value) -> Value | None:
    """Nor does an inner product, which can then fuse with the loops that make its operands."""
    shapes = {value.operands[0].shape for value in operands if isinstance(value.op, ops.Reshape)}
    is_inner = not op.result and len(set(op.operands)) == 1 and len(op.operands[0]) == 1
    if not is_inner or len(shapes) != 1 or len(shape := shapes.pop()) < 2:
        return None
    whole = ops.Contract((tuple(range(len(shape))),) * len(operands), ())
    return builder.apply(whole, *(builder.apply(ops.Reshape(shape), value) for value in operands))


def of_broadcast(builder: Builder, op: ops.Reduce, tensor: Value) -> Value | None:
    """Repeats change nothing for an idempotent combiner, and for any combiner if they are of its identity."""
    if not isinstance(tensor.op, ops.Reindex):
        return None
    (source,) = tensor.operands
    if constant_of(source) == identity_of(op.combiner, tensor.dtype) and tensor.dtype.kind in "biu":
        return builder.broadcast(source, tuple(n for k, n in enumerate(tensor.shape) if k not in op.axes))
    varying = varying_axes(tensor)
    kept = [k for k, n in enumerate(tensor.shape) if k in varying or k not in op.axes or not at_most(1, n)]
    if op.combiner not in _IDEMPOTENT or len(kept) == len(tensor.shape):
        return None
    axes = tuple(position for position, k in enumerate(kept) if k in op.axes)
    return builder.apply(ops.Reduce(op.combiner, axes), keep_axes(builder, tensor, kept))


def of_shifted_indices(builder: Builder, op: ops.Reduce, tests: Value) -> Value | None:
    """Whether some `x + k` is out of range shows in the extremes of `x`, so the checks for all `k` read it once.

    A sum that wraps around is far out of range, and so is its `x`.
    """
    if op.combiner != "bitwise_or" or primitive_of(tests) != "bitwise_or" or len(op.axes) < len(tests.shape):
        return None
    if tuple(map(primitive_of, tests.operands)) != ("less", "greater_equal") or is_small(tests):
        return None
    (indices, low), (again, high) = (test.operands for test in tests.operands)
    if indices is not again or not _is_modest(low) or not _is_modest(high):
        return None
    for _ in range(_MOST_SHIFTS):
        if (name := primitive_of(indices)) not in _UNDOING:
            break
        base, shift = indices.operands[:: -1 if name == "add" and indices.operands[0].is_scalar else 1]
        if not _is_modest(shift):
            break
        indices, (low, high) = base, (builder.elementwise(_UNDOING[str(name)], end, shift) for end in (low, high))
    if indices is again:
        return None
    least, most = (builder.apply(ops.Reduce(name, op.axes), indices) for name in ("minimum", "maximum"))
    is_under, is_over = builder.elementwise("less", least, low), builder.elementwise("greater_equal", most, high)
    return builder.elementwise("bitwise_or", is_under, is_over)


def _is_modest(value: Value) -> bool:
    return value.is_scalar and value.dtype == INT64 and max(map(abs, bounds_of(value))) <= 2**60
