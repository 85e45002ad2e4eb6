"""Gives one name to a temporary and its reshapes, if they keep its leading axis, as `x.reshape(n, -1)` does.

Loops on either side of the reshape are then seen to touch the same row, so they can fuse.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from operator import mul

from clearwing.loops.arrays import Array, Kind, Place
from clearwing.loops.nests import is_array_loop
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Allocate, Block, For
from clearwing.loops.summary import summarise
from clearwing.symbolic import Dim, Shape, dense_strides, dot, product

_LEAST_BYTES = 1 << 17


def merge_reshapes(block: Block) -> Block:
    merged = {root: replace(root, shape=shape, strides=dense_strides(shape)) for root, shape in _mergeable(block)}

    def relocate(place: Place) -> Place:
        if (common := merged.get(place.array.root)) is None:
            return place
        shape, groups = place.array.shape, _groups(place.array.shape, common.shape)
        return common.at(*(dot(place.indices[group], dense_strides(shape[group])) for group in groups))

    return Rewriter(relocate=relocate, arrays=merged)(block) if merged else block


def _mergeable(block: Block) -> Iterator[tuple[Array, Shape]]:
    summary, names = summarise(block), defaultdict[Array, list[Array]](list)
    for array in summary.by_array:
        if array.parent and array.root.kind is Kind.OWNED and array.root.typical_bytes >= _LEAST_BYTES:
            names[array.root].append(array)
    if not names:
        return
    fixed = summary.shared | {part.array for part in block.walk() if isinstance(part, Allocate)}
    sweeps = {part.index for part in block.walk() if isinstance(part, For) and is_array_loop(part)}

    def is_swept(array: Array) -> bool:
        """Where nothing could fuse, the axes are worth more apart."""
        return all(access.place.indices[0] in sweeps for access in summary.by_array.get(array, ()))

    for root, others in names.items():
        suits = root not in fixed and all(_is_reshape(array) and is_swept(array) for array in (root, *others))
        if suits and len(shape := _common_shape(root, others)) > 1:
            yield root, shape


def _is_reshape(array: Array) -> bool:
    """Whether it is all of its root, in C order."""
    root = array.root
    is_whole = array.offset == 0 and product(array.shape) == product(root.shape) and array.dtype == root.dtype
    is_dense = array.whole().is_dense
    return is_whole and is_dense and (array.parent is None or _is_reshape(array.parent))


def _common_shape(root: Array, others: list[Array]) -> Shape:
    """The finest of which each axis is some axes of each array. It is the root's symbols that are in scope."""
    ends = [set(accumulate(array.shape, mul)) for array in others]
    cuts = [k for k, end in enumerate(accumulate(root.shape, mul), 1) if all(end in each for each in ends)]
    extents = (product(root.shape[start:stop]) for start, stop in pairwise([0, *cuts]))
    return tuple(extent for extent in extents if extent != 1)


def _groups(shape: Shape, common: Shape) -> Iterator[slice]:
    ends: list[Dim] = list(accumulate(shape, mul))
    stops = [ends.index(end) + 1 for end in accumulate(common, mul)]
    return (slice(start, stop) for start, stop in pairwise([0, *stops]))
