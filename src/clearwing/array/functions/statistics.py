"""Averages and covariances."""

from __future__ import annotations

from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.convert import as_array, as_axes, result_type
from clearwing.array.functions.axes import atleast_2d
from clearwing.array.functions.toolkit import composite, conformed, fixed, in_order
from clearwing.array.registry import NotNative, call
from clearwing.array.scalars import python_int
from clearwing.array.tracer import Tracer
from clearwing.symbolic import Dim, at_most

_TURNS_ANY_ROW = np.lib.NumpyVersion(np.__version__) >= "2.2.0"  # Before, `cov` took a lone row for one variable.


@composite(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = as_array(a)
    return np.subtract(a.max(axis, keepdims=keepdims), a.min(axis, keepdims=keepdims))


@composite(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False) -> Any:
    a = as_array(a)
    axes = as_axes(axis, a.ndim)
    if weights is None:
        mean = a.mean(axes, keepdims=keepdims)
        total = call(mean.dtype.type, a.size / mean.size) if returned else mean
    else:
        weights = _spread(as_array(weights), a, axes, named=axis is not None)
        dtype = np.result_type(a.dtype, weights.dtype, *([float] if a.dtype.kind in "biu" else []))
        total = weights.sum(axes, dtype, keepdims=keepdims)
        check(np.all(total != 0), ZeroDivisionError, "Weights sum to zero, can't be normalized")
        mean = np.multiply(a, weights, dtype=dtype).sum(axes, keepdims=keepdims) / total
    if not returned:
        return mean
    return mean, total if total.dims == mean.dims else np.broadcast_to(total, mean.shape).copy()


def _spread(weights: Tracer, a: Tracer, axes: tuple[int, ...], named: bool) -> Any:
    """Weights for the averaged axes alone, or for all, in a shape that broadcasts against the array."""
    if weights.ndim == a.ndim and (list(axes) == sorted(axes) or weights.dims == a.dims):
        return conformed(weights, a.dims, ValueError if named else TypeError, "Shapes of a and weights differ.")
    check(named, TypeError, "Axis must be specified when shapes of a and weights differ.")
    if weights.ndim == a.ndim:
        raise NotNative("the axes that these weights belong to depend on their extents")
    weights = conformed(weights, tuple(a.dims[k] for k in axes), ValueError, "Shape of weights must be consistent.")
    return np.moveaxis(weights[(..., *[None] * (a.ndim - len(axes)))], range(len(axes)), axes)


@composite(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    given = [as_array(x) for x in (m, y) if x is not None]
    check(all(x.ndim <= 2 for x in given), ValueError, "an argument has more than 2 dimensions")
    dtype = np.result_type(result_type(*given), float) if dtype is None else dtype
    is_sure = _TURNS_ANY_ROW and y is None
    if not rowvar and not is_sure and any(x.ndim == 2 and not at_most(2, x.dims[0]) for x in given):
        raise NotNative("the meaning of a single row in `cov` depends on the NumPy version")
    rows: Any = np.concatenate([atleast_2d(x if rowvar else x.T).astype(dtype) for x in given])
    if not at_most(1, rows.dims[0]) or not (rows.dims[0] == 1 or at_most(2, rows.dims[0])):
        raise NotNative("the rank of this covariance is known only at run time")
    lost = fixed(ddof) if ddof is not None else 0 if bias else 1
    if fweights is None and aweights is None:
        freedom = call(max, rows.shape[1] - lost, 0)
        centred = weighted = rows - rows.mean(axis=1, keepdims=True)
    else:
        if rows.dtype.kind not in "fc" or rows.real.dtype != float:
            raise NotNative("a weighted covariance is native only in double precision")
        counts, importance = (_observed(weights, rows.dims[1]) for weights in (fweights, aweights))
        check(np.all(counts == np.rint(counts)), TypeError, "fweights must be integer")
        weights = counts * importance
        centred = rows - average(rows, 1, weights)[:, None]
        weighted = centred * weights
        freedom = np.maximum(weights.sum() - (lost * (weights * importance).sum() / weights.sum() if lost else 0), 0)
    products = in_order(np.dot(centred, weighted.T.conj()))
    products *= call(np.true_divide, 1, freedom)
    return products.squeeze()


def _observed(weights: Any, count: Dim) -> Any:
    """A weight for each of `count` observations."""
    if weights is None:
        return call(np.ones, python_int(count))
    vector: Any = conformed(
        as_array(weights, float), (count,), RuntimeError, "incompatible numbers of samples and weights"
    )
    check(~np.any(vector < 0), ValueError, "weights cannot be negative")
    return vector


@composite(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if covariance.dtype.kind == "c":
        raise NotNative("`corrcoef` is native only for real numbers")
    if not covariance.ndim:
        return covariance / covariance
    spread = np.sqrt(np.diag(covariance))
    return np.clip(covariance / spread[:, None] / spread[None, :], -1, 1)
