"""Reductions that skip NaN. Each passes its other arguments on to its plain twin."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.convert import as_array
from clearwing.array.functions.toolkit import choice, composite
from clearwing.array.moments import degrees_lost
from clearwing.array.reductions import NO_VALUE
from clearwing.array.registry import call, implements


def _filled(a: Any, value: float) -> Any:
    return np.where(np.isnan(a), value, a) if a.dtype.kind in "fc" else a


def _filling(twin: Callable[..., Any], neutral: int) -> Callable[..., Any]:
    return lambda a, *arguments, **keywords: twin(_filled(as_array(a), neutral), *arguments, **keywords)


implements(np.nansum)(_filling(np.sum, 0))
implements(np.nanprod)(_filling(np.prod, 1))
implements(np.nancumsum)(_filling(np.cumsum, 0))
implements(np.nancumprod)(_filling(np.cumprod, 1))


@implements(np.nanmin)
def nanmin(a: Any, axis: Any = None, **options: Any) -> Any:
    return np.fmin.reduce(as_array(a), axis=axis, **options)


@implements(np.nanmax)
def nanmax(a: Any, axis: Any = None, **options: Any) -> Any:
    return np.fmax.reduce(as_array(a), axis=axis, **options)


def _searching(twin: Callable[..., Any], worst: float) -> Callable[..., Any]:
    def search(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        a = as_array(a)
        check(~np.isnan(a).all(axis=axis).any(), ValueError, "All-NaN slice encountered")
        return twin(_filled(a, worst), axis=axis, keepdims=keepdims)

    return search


composite(np.nanargmin)(_searching(np.argmin, np.inf))
composite(np.nanargmax)(_searching(np.argmax, -np.inf))


def _ratio(total: Any, count: Any) -> Any:
    return (total / count).astype(total.dtype)


def _check_inexact(dtype: Any) -> None:
    check(dtype is None or np.dtype(dtype).kind in "fc", TypeError, "If a is inexact, then dtype must be inexact")


@composite(np.nanmean)
def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
    a = as_array(a)
    over = {"axis": axis, "keepdims": keepdims, "where": where}
    if a.dtype.kind not in "fc":
        return a.mean(dtype=dtype, **over)
    _check_inexact(dtype)
    return _ratio(_filled(a, 0).sum(dtype=dtype, **over), (~np.isnan(a)).sum(**over))


@composite(np.nanvar)
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
    where: Any = True,
    mean: Any = NO_VALUE,
    correction: Any = NO_VALUE,
) -> Any:
    a, ddof = as_array(a), degrees_lost(ddof, correction)
    over = {"axis": axis, "keepdims": keepdims, "where": where}
    if a.dtype.kind not in "fc":
        return a.var(dtype=dtype, ddof=ddof, mean=mean, **over)
    _check_inexact(dtype)
    mean = nanmean(a, axis, dtype, keepdims=True, where=where) if mean is NO_VALUE else mean
    deviation = np.where(np.isnan(a), 0, np.subtract(a, mean, out=np.empty_like(a), casting="unsafe"))
    squares = (deviation * deviation.conj()).real
    freedom = (~np.isnan(a)).sum(**over) - ddof
    return choice(freedom > 0, _ratio(squares.sum(dtype=dtype, **over), freedom), np.nan)


@composite(np.nanstd)
def nanstd(a: Any, *arguments: Any, **keywords: Any) -> Any:
    variance = call(np.nanvar, a, *arguments, **keywords)
    return np.sqrt(variance).astype(variance.dtype)
