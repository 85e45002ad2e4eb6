"""Which axes of its operands each axis of an op follows, and the chunks that this gives it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from clearwing.analysis.ranges import is_patch
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.symbolic import Dim, IndexMap, Shape, axis, free_symbols

Cuts: TypeAlias = tuple[int, ...]
"""The extents of the chunks along one axis."""

Chunks: TypeAlias = tuple[Cuts | None, ...]
"""The cuts of each axis, or None where no Dask array has a say."""

Follows: TypeAlias = tuple[int | None, ...]

_SLIVER = 8  # A chunk that is less than one part in this many of the largest is not worth a task.


@dataclass(frozen=True, slots=True)
class Alignment:
    """An op's loops are the axes of its result, and then those that it `reduces`.

    `operands` has the loop that each axis of each operand follows, or None if the op needs all of that axis.
    It can make the axes in `whole` only all at once.
    """

    operands: tuple[Follows, ...]
    whole: frozenset[int] = frozenset()
    reduces: int = 0


def is_split(cuts: Cuts | None) -> bool:
    return cuts is not None and len(cuts) > 1


def alignment(value: Value) -> Alignment | None:
    """None if the op never fuses."""
    rank, operands = len(value.shape), value.operands
    axes: Follows = tuple(range(rank))
    match value.op:
        case ops.Constant() | ops.Iota() | ops.Elementwise() | ops.Cast():
            return Alignment(tuple(axes if operand.shape else () for operand in operands))
        case ops.Reindex(index_map):
            return Alignment((followed(index_map, operands[0].shape),))
        case ops.Reduce(_, reduced):
            loops = sorted(range(len(operands[0].shape)), key=lambda k: k in reduced)
            return Alignment((tuple(map(loops.index, range(len(loops)))),), reduces=len(reduced))
        case ops.Contract(labels, result):
            loops = list(dict.fromkeys(label for group in (result, *labels) for label in group))
            return Alignment(tuple(tuple(map(loops.index, group)) for group in labels), reduces=len(loops) - rank)
        case ops.ArgReduce(_, along):
            return Alignment(((*axes[:along], None, *axes[along:]),))
        case ops.Scan(_, along) | ops.Concatenate(along):
            return Alignment(((*axes[:along], None, *axes[along + 1 :]),) * len(operands), frozenset([along]))
        case ops.Reshape() | ops.Reinterpret():
            kept = sum(value.shape[: k + 1] == operands[0].shape[: k + 1] for k in range(rank))
            return Alignment((axes[:kept] + (None,) * (len(operands[0].shape) - kept),), frozenset(range(kept, rank)))
        case ops.Update(index_map) if is_patch(index_map):
            return _of_update(index_map, value.shape)
        case ops.Gather():
            source, *indices = operands
            leading = len(indices[0].shape)
            picks = tuple(_counted_axis(index, extent) for index, extent in zip(indices, source.shape))
            return Alignment((picks + axes[leading:], *[axes[:leading]] * len(indices)))
    return None


def followed(index_map: IndexMap, source: Shape) -> Follows:
    """For each axis of the source, the axis of the map that is just the same."""
    same: dict[tuple[Dim, Dim], int] = {(axis(k), extent): k for k, extent in enumerate(index_map.shape)}
    return tuple(map(same.get, zip(index_map.targets, source, strict=True)))


def _counted_axis(index: Value, extent: Dim) -> int | None:
    """The axis along which an index is `arange(extent)`."""
    return followed(index.op.map, (extent,))[0] if isinstance(index.op, ops.Iota) else None


def _of_update(index_map: IndexMap, shape: Shape) -> Alignment:
    def is_sole(k: int) -> bool:
        return sum(axis(k) in free_symbols(target) for target in index_map.targets) == 1

    loops = {k: loop for loop, k in enumerate(followed(index_map, shape)) if k is not None and is_sole(k)}
    base = tuple(loop if loop in loops.values() else None for loop in range(len(shape)))
    whole = frozenset(range(len(shape))).difference(loops.values())
    return Alignment((base, tuple(map(loops.get, range(len(index_map.shape))))), whole)


def loop_chunks(value: Value, aligned: Alignment, operands: Sequence[Chunks]) -> Chunks | None:
    """The chunks of an op's loops, or None if it needs all of an axis that is split.

    Where operands differ, the finest wins, so that no chunk grows.
    """
    offers: list[list[Cuts]] = [[] for _ in range(len(value.shape) + aligned.reduces)]
    for loop in aligned.whole:
        offers[loop].append((shape_of(value)[loop],))
    for follows, chunks in zip(aligned.operands, operands, strict=True):
        for followed_loop, cuts in zip(follows, chunks, strict=True):
            if followed_loop is None and is_split(cuts):
                return None
            if followed_loop is not None and cuts is not None:
                offers[followed_loop].append(cuts)
    return tuple(min(offered, key=lambda cuts: (max(cuts), len(cuts)), default=None) for offered in offers)


def without_slivers(cuts: Cuts) -> Cuts:
    """Joins the thin chunks that shifts and borders leave to their neighbours."""
    merged, least = [0], max(cuts) / _SLIVER
    for extent in cuts:
        if min(extent, merged[-1]) <= least:
            merged[-1] += extent
        else:
            merged.append(extent)
    return tuple(merged)


def shape_of(value: Value) -> tuple[int, ...]:
    """The shape of a flattened tensor, which has no symbols."""
    return value.shape  # type: ignore[return-value]
