"""Sorts and order statistics. These take padded tensors, with a mask of the elements that are `valid`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clearwing.backends.stablehlo import tensors
from clearwing.backends.stablehlo.elementwise import cast
from clearwing.backends.stablehlo.floats import isnan
from clearwing.backends.stablehlo.terms import Term, broadcast, floor, minimum, where
from clearwing.ir.types import FLOAT64, INT64
from clearwing.support.errors import Unsupported

Require = Callable[[Term], None]


def _ranks(x: Term) -> list[Term]:
    """Keys whose order is NumPy's, in which NaNs come last."""
    parts = [x.real, x.imag] if x.dtype.kind == "c" else [x]
    return [*map(isnan, parts), *parts] if x.dtype.kind in "fc" else parts


def _sort(valid: Term, keys: Sequence[Term], axis: int, *carried: Term) -> Sequence[Term]:
    """The keys, of which the first counts most, and the carried tensors, all in the keys' order. Padding stays last."""
    keys = keys if valid.known is not None else [broadcast(~valid, keys[0].shape), *keys]

    def before(ours: Sequence[Term], theirs: Sequence[Term]) -> Term:
        left, right = ([rank for key in side[: len(keys)] for rank in _ranks(key)] for side in (ours, theirs))
        less = left[-1] < right[-1]
        for a, b in zip(left[-2::-1], right[-2::-1], strict=True):
            less = (a < b) | (~(b < a) & less)
        return less

    return tensors.sort([*keys, *carried], axis % keys[0].rank, before)


def _sorted(valid: Term, require: Require, a: Term, axis: int, kind: str | None = None) -> list[Term]:
    return [_sort(valid, [a], axis)[-1]]


def _lexsort(valid: Term, require: Require, keys: Sequence[Term], axis: int) -> list[Term]:
    positions = valid.code.iota(keys[0].shape, axis % keys[0].rank)
    return [_sort(valid, keys[::-1], axis, positions)[-1]]


def _argsort(valid: Term, require: Require, a: Term, axis: int, kind: str | None = None) -> list[Term]:
    return _lexsort(valid, require, [a], axis)


def _partition(sort: Callable[..., list[Term]], valid: Term, require: Require, a: Term, kth: Any, axis: int) -> Any:
    """A sorted array is partitioned at every place."""
    inside = broadcast(valid, a.shape).convert(INT64)
    length = tensors.total(tensors.window(inside, [0] * a.rank, tensors.replaced((1,) * a.rank, axis, a.shape[axis])))
    for place in kth if isinstance(kth, list) else [kth]:
        require((length > place) & (-length <= place))
    return sort(valid, require, a, axis)


def _neighbours(
    valid: Term, a: Term, fractions: Term, axis: int | Sequence[int] | None, skips_nan: bool
) -> tuple[Term, Term, Term]:
    """The elements on either side of each fraction of the way through the order, and how far between them it is."""
    if a.dtype.kind == "c":
        raise Unsupported("the XLA back end has order statistics only for real numbers")
    axes = range(a.rank) if axis is None else [axis] if isinstance(axis, int) else axis
    kept = [k for k in range(a.rank) if k not in axes]
    a = a if a.dtype.kind == "f" else cast(a, FLOAT64)
    shape = (*(a.shape[k] for k in kept), math.prod(a.shape[k] for k in axes))
    lanes = tensors.reshape(tensors.transpose(where(valid, a, math.nan), [*kept, *axes]), shape)
    (ordered,) = _sort(a.code.constant(True, valid.dtype), [lanes], -1)
    count = tensors.total((~isnan(lanes)).convert(FLOAT64), [len(kept)])
    is_defined = count > 0 if skips_nan else (count > 0) & ~tensors.total(valid & isnan(a), sorted(axes))
    place = tensors.reshape(fractions, fractions.shape + (1,) * len(kept)) * (count - 1)
    lane = [a.code.iota(place.shape, fractions.rank + k) for k in range(len(kept))]
    low, high = (
        where(is_defined, tensors.gather(ordered, [*lane, at.convert(INT64)]), math.nan)
        for at in (floor(place), minimum(floor(place) + 1, count - 1))
    )
    return low, high, place - floor(place)


def _median(skips_nan: bool, valid: Term, require: Require, a: Term, axis: Any, keepdims: bool) -> list[Term]:
    low, high, between = _neighbours(valid, a, a.code.constant(0.5, FLOAT64), axis, skips_nan)
    return [where(between > 0, (low + high) * 0.5, low)]


def _quantile(
    whole: int, skips_nan: bool, valid: Term, require: Require, a: Term, q: Any, method: str, axis: Any, keepdims: bool
) -> list[Term]:
    if method != "linear":
        raise Unsupported(f"the XLA back end has only the linear method for quantiles, and not {method!r}")
    fractions = (cast(q, FLOAT64) if isinstance(q, Term) else a.code.constant(q, FLOAT64)) / whole
    require(~tensors.total(~((fractions >= 0) & (fractions <= 1))))
    low, high, between = (x.convert(FLOAT64) for x in _neighbours(valid, a, fractions, axis, skips_nan))
    return [where(between < 0.5, low + (high - low) * between, high - (high - low) * (1 - between))]


SORTING: dict[Callable[..., Any], Callable[..., list[Term]]] = {
    np.sort: _sorted,
    np.argsort: _argsort,
    np.lexsort: _lexsort,
    np.partition: functools.partial(_partition, _sorted),
    np.argpartition: functools.partial(_partition, _argsort),
    np.median: functools.partial(_median, False),
    np.nanmedian: functools.partial(_median, True),
    np.quantile: functools.partial(_quantile, 1, False),
    np.nanquantile: functools.partial(_quantile, 1, True),
    np.percentile: functools.partial(_quantile, 100, False),
    np.nanpercentile: functools.partial(_quantile, 100, True),
}
