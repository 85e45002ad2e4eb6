"""Means and variances, computed in the steps that NumPy takes."""

from __future__ import annotations

from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.convert import as_array, as_axes, as_tensor, native
from clearwing.array.formulas import squared_size
from clearwing.array.reductions import NO_VALUE, deliver, reduce
from clearwing.array.registry import NotNative, call, implements, method
from clearwing.array.scalars import python_int
from clearwing.array.tracer import Tracer, array_or_scalar
from clearwing.array.ufuncs import as_output
from clearwing.ir.types import FLOAT64, DType
from clearwing.symbolic import product


def _count(array: Tracer, axis: Any, keepdims: Any, where: Any) -> Any:
    if where is True or where is NO_VALUE:
        return python_int(product(array.dims[position] for position in as_axes(axis, array.ndim)))
    return reduce(np.add, call(np.broadcast_to, where, array.shape), axis, np.intp, keepdims=keepdims)


def _divided(total: Any, count: Any) -> Any:
    """The quotient in the dtype of the total. A count may be too large for `float16`."""
    return _as(call(np.divide, _as(total, FLOAT64) if total.dtype == np.float16 else total, count), total.dtype)


def _as(value: Any, dtype: DType) -> Any:
    return value if value.dtype == dtype else array_or_scalar(as_tensor(value, dtype), getattr(value, "order", None))


def _into(out: Any, result: Any) -> Any:
    output = as_output(out)
    if output is not None and output.element != result.dtype:
        raise NotNative("a mean is not compiled with an `out` of another dtype")
    return result if output is None else deliver(result.read(), None, output)


@implements(np.mean, method("mean"))
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    array = as_array(a)
    if dtype is None:
        dtype = FLOAT64 if array.element.kind in "biu" else array.element
    wide = np.promote_types(dtype, np.float32) if dtype == np.float16 else dtype
    count = _count(array, axis, keepdims, where)
    return _into(
        out, _as(_divided(reduce(np.add, array, axis, wide, None, keepdims, where=where), count), native(dtype))
    )


def degrees_lost(ddof: Any, correction: Any) -> Any:
    if correction is NO_VALUE:
        return ddof
    check(ddof == 0, ValueError, "ddof and correction can't be provided simultaneously.")
    return correction


@implements(np.var, method("var"))
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = NO_VALUE,
    correction: Any = NO_VALUE,
) -> Any:
    array, ddof = as_array(a), degrees_lost(ddof, correction)
    if dtype is None and array.element.kind in "biu":
        dtype = FLOAT64
    if mean is NO_VALUE or mean is None:
        mean = _divided(reduce(np.add, array, axis, dtype, None, True, where=where), _count(array, axis, True, where))
    total = reduce(np.add, squared_size(array - mean), axis, dtype, None, keepdims, where=where)
    count = _count(array, axis, keepdims, where)
    if type(ddof) is not int or ddof:
        count = call(np.maximum, count - ddof, 0)
    return _into(out, _divided(total, count))


@implements(np.std, method("std"))
def std(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *arguments: Any, **keywords: Any) -> Any:
    variance = call(np.var, a, axis, dtype, None, *arguments, **keywords)
    if variance.dtype.kind not in "fc":
        raise NotNative("a standard deviation is not compiled in integers")
    return _into(out, np.sqrt(variance))
