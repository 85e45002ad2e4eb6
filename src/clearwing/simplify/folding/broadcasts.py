"""Rules that compute each distinct element once, and broadcast afterwards."""

from __future__ import annotations

from clearwing.ir import ops
from clearwing.ir.builder import Builder
from clearwing.ir.graph import Value
from clearwing.symbolic import Dim, IndexMap, axis, free_symbols


def uniform_constant(builder: Builder, op: ops.Constant) -> Value | None:
    first = op.data[: op.dtype.itemsize]
    if op.shape and first and op.data == first * (len(op.data) // len(first)):
        return builder.broadcast(builder.apply(ops.Constant(op.dtype, (), first)), op.shape)
    return None


def uniform_iota(builder: Builder, op: ops.Iota) -> Value | None:
    """Only a number is broadcast, since the builder turns the broadcast of any other index back into an `Iota`."""
    (target,) = op.map.targets
    return builder.broadcast(builder.index(target), op.map.shape) if op.map.shape and isinstance(target, int) else None


def varying_axes(tensor: Value) -> list[int]:
    """The axes along which a tensor is not known to repeat itself."""
    if not isinstance(tensor.op, ops.Reindex | ops.Iota) or 0 in tensor.shape:
        return list(range(len(tensor.shape)))
    used = free_symbols(*tensor.op.map.targets)
    return [k for k in range(len(tensor.shape)) if axis(k) in used]


def keep_axes(builder: Builder, tensor: Value, kept: list[int]) -> Value:
    """A tensor without the other axes, along which it repeats itself."""
    if len(kept) == len(tensor.shape) or tensor.is_scalar:
        return tensor
    targets: list[Dim] = [axis(kept.index(k)) if k in kept else 0 for k in range(len(tensor.shape))]
    return builder.reindex(tensor, IndexMap(tuple(tensor.shape[k] for k in kept), tuple(targets)))


def before_broadcasting(builder: Builder, op: ops.Elementwise | ops.Cast, *operands: Value) -> Value | None:
    arrays = {operand: varying_axes(operand) for operand in operands if operand.shape}
    if not arrays:
        return None
    shape = next(iter(arrays)).shape
    kept = sorted({k for axes in arrays.values() for k in axes})
    if len(kept) == len(shape) and all(arrays.values()):
        return None
    parts = [keep_axes(builder, operand, kept if arrays.get(operand) else []) for operand in operands]
    return builder.reindex(builder.apply(op, *parts), IndexMap(shape, tuple(axis(k) for k in kept)))
