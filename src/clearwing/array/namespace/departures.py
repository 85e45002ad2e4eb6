"""The functions of the standard that differ from NumPy's functions of the same names."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from clearwing.array.convert import as_array, is_python_number
from clearwing.array.functions import sets, sorting
from clearwing.array.functions.toolkit import replaced
from clearwing.array.registry import call
from clearwing.array.scalars import python_int
from clearwing.array.traced import Traced, concrete
from clearwing.array.tracer import Tracer
from clearwing.symbolic import IndexMap

__all__ = [
    "argsort",
    "can_cast",
    "clip",
    "count_nonzero",
    "diff",
    "finfo",
    "from_dlpack",
    "iinfo",
    "sort",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]


def settled(array: Tracer, axis: int = 0) -> Tracer:
    """The array with one extent as it is in this call, and guarded.

    It is for small extents that seldom change, such as a number of classes, which then shape fixed code.
    """
    extent = concrete(python_int(array.dims[axis]))
    return array.reindexed(IndexMap.identity(replaced(array.dims, axis % array.ndim, extent)))


def _dtype_of(given: Any) -> Any:
    return given.dtype if isinstance(given, Traced | np.ndarray) else given


def finfo(type: Any, /) -> Any:
    return np.finfo(_dtype_of(type))


def iinfo(type: Any, /) -> Any:
    return np.iinfo(_dtype_of(type))


def can_cast(from_: Any, to: Any, /) -> bool:
    return np.can_cast(_dtype_of(from_), to)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
    return call(np.asarray, x, device=device, copy=copy)


def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """Unlike NumPy's, it keeps the dtype of `x`."""
    x = as_array(x)
    result = x.copy()
    for bound, is_beyond, side in ((min, np.less, "min"), (max, np.greater, "max")):
        if bound is None:
            continue
        if x.dtype.kind in "iu" and is_python_number(bound) and is_beyond(bound, getattr(np.iinfo(x.dtype), side)):
            continue
        bound = as_array(bound, x.dtype)
        result = np.where(is_beyond(result, bound) | np.isnan(bound), bound, result)
    return result.copy()[()]


def count_nonzero(x: Any, /, *, axis: Any = None, keepdims: bool = False) -> Tracer:
    return as_array(call(np.count_nonzero, x, axis, keepdims=keepdims))


def diff(x: Any, /, *, axis: int = -1, n: int = 1, prepend: Any = None, append: Any = None) -> Any:
    ends = {name: end for name, end in (("prepend", prepend), ("append", append)) if end is not None}
    return call(np.diff, x, n, axis, **ends)


def sort(x: Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    # Equal integers cannot be told apart, so they can have the faster sort.
    ordered = sorting.sort(x, axis, stable=(stable and x.dtype.kind in "fc") or None)
    return np.flip(ordered, axis) if descending else ordered


def argsort(x: Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    if descending:
        return x.shape[axis] - 1 - np.flip(argsort(np.flip(x, axis), axis=axis, stable=stable), axis)
    return sorting.argsort(x, axis, stable=stable or None)


def unique_values(x: Any, /) -> Any:
    return sets.distinct(x, index=False, inverse=False, counts=False, equal_nan=False, settle=settled)[0]


unique_all = functools.partial(sets.named_unique, np.unique_all, settle=settled)
unique_counts = functools.partial(sets.named_unique, np.unique_counts, settle=settled)
unique_inverse = functools.partial(sets.named_unique, np.unique_inverse, settle=settled)
