"""Rules for reductions, whose order is free."""

from __future__ import annotations

import numpy as np

from clearwing.ir import ops
from clearwing.ir.builder import Builder, constant_of
from clearwing.ir.elementwise import identity_of
from clearwing.ir.graph import Value
from clearwing.simplify.folding.broadcasts import keep_axes, varying_axes
from clearwing.symbolic import at_most

_IDEMPOTENT = ("maximum", "minimum", "fmax", "fmin", "bitwise_and", "bitwise_or")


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


def of_widened(builder: Builder, op: ops.Reduce, tensor: Value) -> Value | None:
    """The extreme of some integers is found before they are widened."""
    if op.combiner not in ("minimum", "maximum") or not isinstance(tensor.op, ops.Cast):
        return None
    (source,) = tensor.operands
    is_widened = {source.dtype.kind, tensor.dtype.kind} <= {"i", "u"} and np.can_cast(source.dtype, tensor.dtype)
    if not is_widened or not all(at_most(1, tensor.shape[k]) for k in op.axes):
        return None
    return builder.cast(builder.apply(op, source), tensor.dtype)
