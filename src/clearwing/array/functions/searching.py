"""Finding positions: of true elements, and between flat and nested indices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.convert import as_array, as_shape, as_tensor
from clearwing.array.functions.axes import broadcast_arrays
from clearwing.array.functions.picking import positions_among
from clearwing.array.functions.toolkit import in_order, sizes
from clearwing.array.indexing import true_positions
from clearwing.array.registry import NotNative, call, implements, method
from clearwing.array.scalars import python_int
from clearwing.array.tracer import Tracer, new_array
from clearwing.ir.types import BOOL
from clearwing.symbolic import product


@implements(np.nonzero, method("nonzero"))
def nonzero(a: Any) -> tuple[Any, ...]:
    """As in NumPy, the results are the columns of one array."""
    a = as_array(a)
    check(a.ndim > 0, ValueError, "Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero().")
    columns = [new_array(column) for column in true_positions(as_tensor(a, BOOL))]
    return tuple(columns if a.ndim == 1 else np.stack(columns, axis=1).T)


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return nonzero(as_array(a).flatten())[0]


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    a = as_array(a)
    return np.stack(nonzero(a)).T if a.ndim else argwhere(a[None])[:, :0]


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    count = as_array(a).astype(bool).sum(axis=axis, dtype=np.intp, keepdims=keepdims)
    gives_int = axis is None and not keepdims and np.lib.NumpyVersion(np.__version__) < "2.3.0"
    return call(int, count) if gives_int else count


@implements(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    if not isinstance(filt, Tracer) or filt.ndim != 1 or trim not in ("f", "b", "fb", "bf"):
        raise NotNative("`trim_zeros` is native only for a vector")
    places, is_kept = call(np.arange, filt.size), filt != 0
    stop = np.max(places + 1, where=is_kept, initial=0)
    start = np.min(places, where=is_kept, initial=filt.size)
    return filt[start if "f" in trim else 0 : stop if "b" in trim else None]


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    flat, extents = as_array(indices), as_shape(shape)
    if flat.dtype.kind not in "iu" or not extents or order not in ("C", "F"):
        raise NotNative("`unravel_index` is native only for integers, and a shape with axes")
    flat = flat.astype(np.intp, order="C")
    check(np.all((flat >= 0) & (flat < python_int(product(extents)))), ValueError, "index is out of bounds")
    parts = []
    for extent in sizes(extents[::-1] if order == "C" else extents):
        flat, part = np.divmod(flat, extent)
        parts.append(part)
    table = np.stack(parts[::-1] if order == "C" else parts, axis=-1)
    return tuple(np.moveaxis(table, -1, 0))


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    parts, extents = [as_array(part) for part in multi_index], sizes(as_shape(dims))
    if not parts or any(part.dtype.kind not in "iu" or part.order != tuple(range(part.ndim)) for part in parts):
        raise NotNative("`ravel_multi_index` is native only for integers in C order")
    check(len(parts) == len(extents), ValueError, "parameter multi_index must have one entry for each dimension")
    modes = list(mode) if isinstance(mode, tuple | list) else [mode] * len(parts)
    if (
        len(modes) != len(parts)
        or any(name not in ("raise", "wrap", "clip") for name in modes)
        or order not in ("C", "F")
    ):
        raise NotNative("`ravel_multi_index` is native only with its modes and order spelt out")
    size = math.prod(call(float, extent) for extent in extents)
    check(size < 2.0**63, ValueError, "invalid dims: array size is larger than the maximum possible size")
    terms = list(zip(broadcast_arrays(*parts), extents, modes, strict=True))
    flat: Any = 0
    for part, extent, name in terms if order == "C" else reversed(terms):
        index = positions_among(part.astype(np.intp), extent, name)
        check(np.all((index >= 0) & (index < extent)), ValueError, "invalid entry in coordinates array")
        flat = flat * extent + index
    return in_order(flat)
