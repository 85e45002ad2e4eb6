"""Reads and writes a tensor through an index map, a new shape or a new dtype.

Boxes become slices, which XLA fuses and updates in place. Any other map becomes a gather or a scatter.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from clearwing.backends.stablehlo import tensors
from clearwing.backends.stablehlo.extents import Extents, is_fixed
from clearwing.backends.stablehlo.terms import Term, bitcast, broadcast, make_complex, where
from clearwing.ir.types import BOOL, DType, real_dtype
from clearwing.support.frozen import frozen
from clearwing.symbolic import (
    Dim,
    Expr,
    IndexMap,
    Shape,
    at_most,
    axes_in,
    axis,
    evaluate,
    free_symbols,
    nonnegative,
    split_linear,
)

_MOST_RUNS = 4  # A roll has two, and a reflected border three.
_BYTE: DType = np.dtype(np.uint8)


@frozen(slots=True)
class _Walk:
    """How a map moves along one axis of its source: with its own axis `follows`, within `span` from `start`.

    `step` is None unless it takes equal steps, all of which stay inside the source even in the padding.
    """

    target: Dim
    follows: int | None
    start: Dim
    span: int
    step: int | None


def _walks(extents: Extents, x: Term, index_map: IndexMap) -> list[_Walk] | None:
    """None if a target moves with two axes, or two targets with one."""
    sizes = extents.sizes(index_map.shape)
    moving = list(map(axes_in, index_map.targets))
    followed = [k for axes in moving for k in axes]
    if any(len(axes) > 1 for axes in moving) or len(set(followed)) < len(followed):
        return None
    return [
        _walk(target, axes[0], index_map.shape[axes[0]], sizes[axes[0]], room)
        if axes
        else _Walk(target, None, target, 1, 1)
        for target, axes, room in zip(index_map.targets, moving, x.shape, strict=True)
    ]


def _walk(target: Dim, follows: int, extent: Dim, size: int, room: int) -> _Walk:
    match split_linear(target, axis(follows)):
        case int(step), offset:
            start, span = offset + min(step, 0) * (size - 1), abs(step) * (size - 1) + 1
            if span <= room and (not isinstance(extent, Expr) or (nonnegative(start) and at_most(start + span, room))):
                return _Walk(target, follows, start, span, step)
    return _Walk(target, follows, 0, room, None)


def reindex(extents: Extents, x: Term, index_map: IndexMap) -> Term:
    sizes = extents.sizes(index_map.shape)
    if 0 in sizes or 0 in x.shape:
        return x.code.full(sizes, 0, x.dtype)
    walks = _walks(extents, x, index_map)
    if walks is None:
        return tensors.gather(x, extents.positions(index_map.shape, index_map.targets))
    x = tensors.window(x, [extents.start(walk.start) for walk in walks], tuple(walk.span for walk in walks))
    x = tensors.sliced(x, [range(0, walk.span, abs(walk.step or 1)) for walk in walks])
    x = tensors.reverse(x, _backwards(walks))
    for position, walk in enumerate(walks):
        if walk.step is None and walk.follows is not None:
            x = _take(extents, x, position, walk, sizes[walk.follows])
    followed = [walk.follows for walk in walks if walk.follows is not None]
    x = tensors.reshape(x, tuple(sizes[k] for k in followed))
    return broadcast(tensors.transpose(x, [followed.index(k) for k in sorted(followed)]), sizes, sorted(followed))


def _backwards(walks: Sequence[_Walk]) -> list[int]:
    return [position for position, walk in enumerate(walks) if (walk.step or 1) < 0]


def _take(extents: Extents, x: Term, position: int, walk: _Walk, size: int) -> Term:
    assert walk.follows is not None
    index = axis(walk.follows)
    if free_symbols(walk.target) == {index}:
        runs = _runs(np.clip(evaluate(walk.target, lambda _: np.arange(size)), 0, x.shape[position] - 1))
        if runs is not None:
            return tensors.concatenate([_run(x, position, *run) for run in runs], position)
    return tensors.gather(x, [extents.term(walk.target, {index: x.code.iota((size,))})], position)


def _runs(places: np.ndarray[tuple[int], np.dtype[np.int64]]) -> list[tuple[int, int, int]] | None:
    """The start, step and length of each stretch of steps of at most one, if there are few."""
    runs: list[tuple[int, int, int]] = []
    while places.size and len(runs) < _MOST_RUNS:
        steps = np.diff(places)
        step = int(np.clip(steps[0], -1, 1)) if steps.size else 1
        length = int(np.argmax(np.append(steps != step, True))) + 1
        runs.append((int(places[0]), step, length))
        places = places[length:]
    return None if places.size else runs


def _run(x: Term, position: int, start: int, step: int, length: int) -> Term:
    low, high = sorted((start, start + step * (length - 1)))
    part = tensors.reverse(tensors.along(x, position, range(low, high + 1)), [position] if step < 0 else [])
    return broadcast(part, tensors.replaced(x.shape, position, length))


def update(extents: Extents, base: Term, index_map: IndexMap, patch: Term) -> Term:
    """`base` with `out[map(i)] = patch[i]`."""
    if 0 in patch.shape or 0 in base.shape:
        return base
    walks, valid = _walks(extents, base, index_map), extents.valid(index_map.shape)
    followed = [walk.follows for walk in walks or () if walk.follows is not None]
    still = [k for k in range(patch.rank) if k not in followed]
    if walks is None or any(walk.step not in (1, -1) for walk in walks) or any(patch.shape[k] > 1 for k in still):
        first, *others = extents.positions(index_map.shape, index_map.targets)
        return tensors.scatter(base, [where(valid, first, -1), *others], patch)
    if valid.known is None:
        patch = where(valid, patch, reindex(extents, base, index_map))
    box = tensors.reshape(tensors.transpose(patch, followed + still), tuple(walk.span for walk in walks))
    starts = [extents.start(walk.start) for walk in walks]
    return tensors.with_window(base, starts, tensors.reverse(box, _backwards(walks)))


def reshape(extents: Extents, x: Term, old: Shape, new: Shape) -> Term:
    """Padding in any axis but the first moves the elements that follow it."""
    sizes = extents.sizes(new)
    long_old, long_new = (tuple(extent for extent in shape if extent != 1) for shape in (old, new))
    if long_old == long_new or is_fixed(old + new):
        return tensors.reshape(x, sizes)
    if is_fixed(long_old[1:] + long_new[1:]):
        return tensors.reshape(tensors.fit(tensors.flatten(x), (int(np.prod(sizes)),)), sizes)
    return reindex(extents, x, IndexMap.reshape(old, new))


def reinterpret(x: Term, old: DType, new: DType) -> Term:
    """Either dtype may be byte-swapped, although a term always holds numbers in the native order."""
    x = _same_bits(x if old.isnative else _swapped(x), new if new.isnative else new.newbyteorder())
    return x if new.isnative else _swapped(x)


def _swapped(x: Term) -> Term:
    if x.dtype.kind == "c":
        return make_complex(_swapped(x.real), _swapped(x.imag))
    return _same_bits(tensors.reverse(_same_bits(x, _BYTE), [x.rank]), x.dtype)


def _same_bits(x: Term, dtype: DType) -> Term:
    """StableHLO casts the bits of neither booleans nor complex numbers, so those go by way of their parts."""
    if x.dtype == dtype:
        return x
    ratio = x.dtype.itemsize // dtype.itemsize
    shape = x.shape if ratio == 1 else (*x.shape, ratio) if ratio else x.shape[:-1]
    if 0 in shape:
        return x.code.full(shape, 0, dtype)
    if x.dtype.kind == "c":
        x = tensors.concatenate([tensors.reshape(part, (*x.shape, 1)) for part in (x.real, x.imag)], x.rank)
    x = x.convert(_BYTE) if x.dtype == BOOL else x
    element = _BYTE if dtype == BOOL else real_dtype(dtype)
    parts = (*shape, 2) if dtype.kind == "c" else shape
    if element.itemsize > x.dtype.itemsize:
        x = tensors.reshape(x, (*parts, element.itemsize // x.dtype.itemsize))
    x = tensors.reshape(bitcast(x, element), parts)
    if dtype.kind == "c":
        return make_complex(*(tensors.reshape(tensors.item(x, k, len(shape)), shape) for k in range(2)))
    return x.differs(0) if dtype == BOOL else x


def concatenate(extents: Extents, parts: Sequence[Term], shapes: Sequence[Shape], along: int, shape: Shape) -> Term:
    """Each part is written over the padding of the one before."""
    joined = tensors.concatenate(parts, along)
    start: Dim = 0
    moved = False
    for part, own in zip(parts, shapes, strict=True):
        if moved:
            starts = [extents.start(start) if k == along else 0 for k in range(part.rank)]
            joined = tensors.with_window(joined, starts, part)
        start, moved = start + own[along], moved or isinstance(own[along], Expr)
    return tensors.fit(joined, extents.sizes(shape))
