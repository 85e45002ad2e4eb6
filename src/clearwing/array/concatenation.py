"""`concatenate` and `stack`."""

from __future__ import annotations

from typing import Any

import numpy as np

from clearwing.array.checks import all_of, check, is_equal
from clearwing.array.convert import (
    as_array,
    as_axis,
    as_tensor,
    is_python_number,
    native,
    require_castable,
)
from clearwing.array.layout import joined_order
from clearwing.array.reductions import deliver
from clearwing.array.registry import NotNative, implements
from clearwing.array.reshaping import flatten
from clearwing.array.trace import builder
from clearwing.array.traced import concrete
from clearwing.array.tracer import Tracer, new_array
from clearwing.array.ufuncs import as_output
from clearwing.array.views import expand_dims
from clearwing.ir import ops
from clearwing.ir.types import DType
from clearwing.symbolic import IndexMap


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if axis is None and any(map(is_python_number, arrays)):
        raise NotNative("joining Python numbers is not compiled")
    parts = [flatten(part) if axis is None else as_array(part) for part in arrays]
    if not parts:
        raise ValueError("need at least one array to concatenate")
    if not parts[0].dims:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    position = as_axis(0 if axis is None else axis, parts[0].ndim)
    output = as_output(out)
    if output is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, but both were provided.")
    wanted = dtype if output is None else output.dtype
    common = np.result_type(*(part.element for part in parts)) if wanted is None else native(wanted)
    pieces = [_piece(part, parts[0], position, common, casting) for part in parts]
    joined = builder().apply(ops.Concatenate(position), *pieces)
    return deliver(joined, joined_order(parts, position), output)


def _piece(part: Tracer, first: Tracer, position: int, dtype: DType, casting: Any) -> Any:
    if part.ndim != first.ndim:
        raise ValueError("all the input arrays must have same number of dimensions")
    shape = (*first.dims[:position], part.dims[position], *first.dims[position + 1 :])
    message = "all the input array dimensions except for the concatenation axis must match exactly"
    check(all_of(*map(is_equal, part.dims, shape)), ValueError, message)
    require_castable(part.dtype, dtype, casting)
    return builder().reindex(as_tensor(part, dtype), IndexMap.identity(shape))


@implements(np.stack)
def stack(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    if isinstance(arrays, Tracer) and arrays.dims and out is None and dtype is None and concrete(axis) == 0:
        return new_array(arrays.read(), (0, *(position for position in arrays.order if position)))
    parts = [as_array(part) for part in arrays]
    if not parts:
        raise ValueError("need at least one array to stack")
    for part in parts[1:]:
        same = part.ndim == parts[0].ndim and all_of(*map(is_equal, part.dims, parts[0].dims))
        check(same, ValueError, "all input arrays must have the same shape")
    return concatenate([expand_dims(part, axis) for part in parts], axis, out, dtype=dtype, casting=casting)
