"""Rules for reductions, whose order is free."""

from __future__ import annotations

import numpy as np

from clearwing.ir import ops
from clearwing.ir.builder import Builder, constant_of
from clearwing.ir.elementwise import identity_of
from clearwing.ir.graph import Value
from clearwing.ir.types import FLOAT64, INT64
from clearwing.simplify.folding.broadcasts import keep_axes, varying_axes
from clearwing.symbolic import at_most, hint, product

_LONG_SUM = 4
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
    is_widened = source.dtype.kind in "iu" and tensor.dtype.kind in "iuf" and np.can_cast(source.dtype, tensor.dtype)
    if not is_widened or not all(at_most(1, tensor.shape[k]) for k in op.axes):
        return None
    return builder.cast(builder.apply(op, source), tensor.dtype)


def of_small_integers(builder: Builder, op: ops.Reduce, tensor: Value) -> Value | None:
    """Truths and pixels add up exactly as doubles, as in their mean, and in fewer registers as integers."""
    if op.combiner != "add" or tensor.op != ops.Cast(FLOAT64) or (source := tensor.operands[0]).dtype.kind not in "biu":
        return None
    is_long = hint(product(tensor.shape[k] for k in op.axes)) >= _LONG_SUM
    if source.dtype.itemsize > 2 or not is_long:
        return None
    return builder.cast(builder.apply(op, builder.cast(source, INT64)), FLOAT64)
