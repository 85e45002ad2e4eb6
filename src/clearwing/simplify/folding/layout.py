"""Rules for the ops that only move elements."""

from __future__ import annotations

from collections.abc import Sequence

from clearwing.analysis.ranges import any_position, disjoint, in_range, position_in_patch, within
from clearwing.ir import ops
from clearwing.ir.builder import Builder
from clearwing.ir.evaluate import compute_reindex
from clearwing.ir.graph import Value
from clearwing.ir.types import Ref
from clearwing.simplify.folding.broadcasts import varying_axes
from clearwing.simplify.folding.integers import expression_of
from clearwing.simplify.sizes import SMALL
from clearwing.symbolic import (
    Dim,
    IndexMap,
    Shape,
    at_most,
    axis,
    free_symbols,
    hint,
    minimum,
    nonnegative,
    product,
    wrap,
)

_FEW_STRETCHES = 3


def needless_stretch(builder: Builder, op: ops.Reindex, source: Value) -> Value | None:
    """An extent that might have been broadcast has turned out to be the one that it would be broadcast to."""
    own = {minimum(extent - 1, 1) * axis(k): axis(k) for k, extent in enumerate(op.map.shape) if free_symbols(extent)}
    targets = tuple(own.get(target, target) for target in op.map.targets)
    return None if targets == op.map.targets else builder.reindex(source, IndexMap(op.map.shape, targets))


def part_of_constant(builder: Builder, op: ops.Reindex, source: Value) -> Value | None:
    if not isinstance(source.op, ops.Constant) or source.is_scalar or op.map.symbols:
        return None
    size = hint(product(op.map.shape))
    repeats = len(free_symbols(*op.map.targets)) < sum(extent != 1 for extent in op.map.shape)
    if repeats or not 0 < size <= min(SMALL, source.op.array.size) or not in_range(op.map, source.shape):
        return None
    return builder.constant(compute_reindex(op.map, source.op.array))


def part_of_update(builder: Builder, op: ops.Reindex, source: Value) -> Value | None:
    start = source
    while isinstance(source.op, ops.Update) and disjoint(op.map, source.op.map):
        source = source.operands[0]
    if isinstance(source.op, ops.Update) and (inside := position_in_patch(op.map, source.op.map)) is not None:
        return builder.reindex(source.operands[1], inside)
    return None if source is start else builder.reindex(source, op.map)


def part_of_concatenation(builder: Builder, op: ops.Reindex, source: Value) -> Value | None:
    if not isinstance(source.op, ops.Concatenate) or len(source.operands) > SMALL:
        return None
    along, targets = source.op.axis, op.map.targets
    position = any_position(op.map)[along]
    start: Dim = 0
    for part in source.operands:
        if within(position, start, start + part.shape[along]):
            view = IndexMap(op.map.shape, (*targets[:along], targets[along] - start, *targets[along + 1 :]))
            if isinstance(part.op, ops.Concatenate) and part.op.axis != along:
                return part_of_concatenation(builder, ops.Reindex(view), part)  # All taps of a stencil read one copy.
            return builder.reindex(part, view)
        start += part.shape[along]
    return None


def with_unit_axes(builder: Builder, source: Value, shape: Shape) -> Value | None:
    """A reshape that only adds or drops axes of one element, as a `Reindex`."""
    if [extent for extent in source.shape if extent != 1] != [extent for extent in shape if extent != 1]:
        return None
    axes = (axis(k) for k, extent in enumerate(shape) if extent != 1)
    return builder.reindex(source, IndexMap(shape, tuple(0 if extent == 1 else next(axes) for extent in source.shape)))


def reshape(builder: Builder, op: ops.Reshape, source: Value) -> Value | None:
    if (view := with_unit_axes(builder, source, op.shape)) is not None:
        return view
    match source.op:
        case ops.Reshape():
            return builder.apply(op, source.operands[0])
        case ops.Constant(dtype, _, data) if not free_symbols(*op.shape):
            return builder.apply(ops.Constant(dtype, tuple(map(hint, op.shape)), data))
        case ops.Reindex(index_map) | ops.Iota(index_map) if not varying_axes(source):
            return builder.apply(type(source.op)(IndexMap(op.shape, index_map.targets)), *source.operands)
    return None


def reinterpret(builder: Builder, op: ops.Reinterpret, source: Value) -> Value | None:
    if source.dtype == op.dtype:
        return source
    if isinstance(source.op, ops.Reinterpret) and source.operands[0].dtype == op.dtype:
        return None if isinstance(source.type, Ref) else source.operands[0]
    return None


def concatenate(builder: Builder, op: ops.Concatenate, *parts: Value) -> Value | None:
    kept = [part for part in parts if part.shape[op.axis] != 0]
    return builder.apply(op, *kept) if 0 < len(kept) < len(parts) else None


def update(builder: Builder, op: ops.Update, base: Value, patch: Value) -> Value | None:
    if 0 in patch.shape or (patch.op == ops.Reindex(op.map) and patch.operands[0] is base):
        return base
    if (everything := position_in_patch(IndexMap.identity(base.shape), op.map)) is not None:
        return builder.reindex(patch, everything)
    return builder.apply(op, base.operands[0], patch) if base.op == op else None


def gather(builder: Builder, op: ops.Gather, source: Value, *indices: Value) -> Value | None:
    """A gather by indices that are known expressions, and known to be in range, is a `Reindex`."""
    picked = picking_map(source.shape, indices)
    return None if picked is None else builder.reindex(source, picked)


def gather_in_stretches(builder: Builder, op: ops.Gather, source: Value, *indices: Value) -> Value | None:
    """So is each stretch of a table such as `np.r_[1:n, 0]`."""
    stretches = _stretches(builder, indices[0]) if len(indices) == 1 and len(indices[0].shape) == 1 else []
    maps = [picked for part in stretches if (picked := picking_map(source.shape, [part]))]
    if not 1 < len(maps) == len(stretches) <= _FEW_STRETCHES:
        return None
    return builder.apply(ops.Concatenate(0), *(builder.reindex(source, picked) for picked in maps))


def _stretches(builder: Builder, vector: Value) -> list[Value]:
    """The parts of a vector that was joined, or that was changed at its ends."""
    match vector.op:
        case ops.Concatenate():
            return list(vector.operands)
        case ops.Update(IndexMap((), (at,))) if at in (0, vector.shape[0] - 1) and at_most(1, vector.shape[0]):
            base, element = vector.operands
            end = builder.broadcast(element, (1,))
            rest = builder.reindex(base, IndexMap((base.shape[0] - 1,), (axis(0) + (at == 0),)))
            return [end, rest] if at == 0 else [rest, end]
    return []


def picking_map(shape: Shape, indices: Sequence[Value]) -> IndexMap | None:
    """What indices pick from an array, if they are known expressions and known to be in range."""
    leading = indices[0].shape
    targets = []
    for index, extent in zip(indices, shape, strict=False):
        if (target := expression_of(index)) is None:
            return None
        (position,) = any_position(IndexMap(leading, (target,)))
        if not within(position, -extent, extent):
            return None
        targets.append(target if nonnegative(position) else wrap(target, extent))
    rest = shape[len(indices) :]
    return IndexMap(leading + rest, (*targets, *(axis(len(leading) + k) for k in range(len(rest)))))
