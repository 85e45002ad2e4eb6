"""The work that crosses chunks, as Dask's own operations."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from clearwing.ir import ops
from clearwing.ir.elementwise import COMBINERS, identity_of
from clearwing.ir.types import DType
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Compound, Dim, IndexMap, Operator, axes_in, axis, evaluate, split_linear

RECHUNK = "Rechunk so that each axis that it needs whole is one chunk, or use `map_blocks` or `map_overlap`."

_NAMES = {
    ops.Gather: "indexing by an array",
    ops.Compress: "indexing by a mask",
    ops.Expand: "a write through a mask",
    ops.Reinterpret: "a view as another dtype",
}


def across_chunks(op: ops.Op, arrays: Sequence[Any]) -> Any:
    """An op that needs all of some split axis."""
    match op, arrays:
        case ops.Concatenate(along), _:
            return da.concatenate(arrays, along)
        case ops.Reshape(shape), [x]:
            try:
                return x.reshape(shape)
            except NotImplementedError:
                raise Unsupported(f"Dask cannot reshape {x.shape} to {shape} by chunks", advice=RECHUNK) from None
        case ops.ArgReduce(combiner, along), [x]:
            return x.argmax(along) if combiner == "maximum" else x.argmin(along)
        case ops.Scan(combiner, along), [x] if combiner in COMBINERS:
            ufunc, identity = getattr(np, combiner), identity_of(combiner, x.dtype)
            within = partial(_accumulate, ufunc)
            vars(within)["__name__"] = combiner  # Dask names its tasks after the function.
            return da.reductions.cumreduction(within, ufunc, identity, x, along, x.dtype)
        case ops.Update(index_map), [base, patch]:
            return _updated(base, index_map, patch)
    raise Unsupported(f"{_NAMES.get(type(op), 'this operation')} cannot be split by these chunks", advice=RECHUNK)


def combined(partials: Any, combiner: str, leading: int) -> Any:
    """Reduces the `leading` axes, which have an element from each chunk, by Dask's tree."""
    step = partial(_reduce, getattr(np, combiner), identity_of(combiner, partials.dtype))
    meta = np.empty((0,) * (partials.ndim - leading), partials.dtype)
    return da.reduction(partials, step, step, tuple(range(leading)), dtype=partials.dtype, name=combiner, meta=meta)


def _reduce(ufunc: np.ufunc, identity: np.generic, x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    with np.errstate(all="ignore"):
        return ufunc.reduce(x, axis, identity.dtype, keepdims=keepdims, initial=identity)


def _accumulate(ufunc: np.ufunc, x: Any, axis: int, dtype: DType | None = None) -> Any:
    with np.errstate(all="ignore"):
        return ufunc.accumulate(x, axis, x.dtype)


def walked_axis(target: Dim) -> int | None:
    """The one axis that a target moves along, or None if it stands still."""
    moving = axes_in(target)
    if len(moving) > 1:
        raise Unsupported("this view has windows or folds that cross the edges of chunks", advice=RECHUNK)
    return moving[0] if moving else None


def selected(x: Any, along: int, target: Dim, shape: Sequence[int]) -> Any:
    """The positions along one axis that a target visits, within a map of `shape`."""
    before = (slice(None),) * along
    k = walked_axis(target)
    if (part := _as_slice(target, k, shape)) is not None:
        return x[(*before, part)]
    assert k is not None
    if isinstance(target, Compound) and target.operator is Operator.WRAP and target.right == x.shape[along]:
        match split_linear(target.left, axis(k)):
            case (1, int(start)) if start < 0 < shape[k] + start:
                return da.concatenate([x[(*before, slice(start, None))], x[(*before, slice(shape[k] + start))]], along)
    return da.take(x, evaluate(target, lambda symbol: np.arange(shape[k])), along)


def _as_slice(target: Any, k: int | None, shape: Sequence[int]) -> slice | None:
    if k is None:
        return slice(target, target + 1)
    match split_linear(target, axis(k)):
        case (int(step), int(start)):
            stop = start + step * shape[k]
            return slice(start, stop if stop >= 0 else None, step)
    return None


def _updated(base: Any, index_map: IndexMap, patch: Any) -> Any:
    walked = [walked_axis(target) for target in index_map.targets]
    order = [k for k in walked if k is not None]
    parts = tuple(_as_slice(target, k, patch.shape) for target, k in zip(index_map.targets, walked, strict=True))
    if len(set(order)) < len(order) or None in parts:
        raise Unsupported("a write to a diagonal cannot be split by these chunks", advice="Use `np.where`.")
    patch = patch[tuple(slice(None) if k in order else 0 for k in range(patch.ndim))]
    patch = patch.transpose([sorted(order).index(k) for k in order])
    updated = base.copy()
    updated[parts] = patch[tuple(None if k is None else slice(None) for k in walked)]
    return updated
