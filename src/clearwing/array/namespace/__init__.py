"""The Array API standard on traced values: what `__array_namespace__` gives to SciPy and scikit-learn.

A library must compute here what it would compute on NumPy's arrays. So each name means what it means in
`array-api-compat`'s NumPy namespace, and most are NumPy's function of that name.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from clearwing.array.namespace import departures, fft, linalg, protocol
from clearwing.array.registry import call

__array_api_version__ = protocol.VERSIONS[-1]

_VALUES = """
    __array_namespace_info__ bool complex64 complex128 e float32 float64 inf int8 int16 int32 int64 isdtype nan newaxis
    pi uint8 uint16 uint32 uint64
"""

_FUNCTIONS = """
    abs acos acosh add all any arange argmax argmin asarray asin asinh astype atan atan2 atanh bitwise_and
    bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor broadcast_arrays broadcast_shapes
    broadcast_to ceil concat conj copysign cos cosh cumulative_prod cumulative_sum divide empty empty_like equal exp
    expand_dims expm1 eye flip floor floor_divide full full_like greater greater_equal hypot imag isfinite isin isinf
    isnan less less_equal linspace log log1p log2 log10 logaddexp logical_and logical_not logical_or logical_xor matmul
    matrix_transpose max maximum mean meshgrid min minimum moveaxis multiply negative nextafter nonzero not_equal ones
    ones_like permute_dims positive pow prod real reciprocal remainder repeat reshape result_type roll round
    searchsorted sign signbit sin sinh sqrt square squeeze stack std subtract sum take take_along_axis tan tanh
    tensordot tile tril triu trunc unstack var vecdot where zeros zeros_like
"""

_MEMBERS: dict[str, Any] = {
    "fft": fft,
    "linalg": linalg,
    **{name: getattr(np, name) for name in _VALUES.split()},
    **{name: functools.partial(call, getattr(np, name)) for name in _FUNCTIONS.split()},
    **{name: getattr(departures, name) for name in departures.__all__},
}

globals().update(_MEMBERS)
__all__ = list(_MEMBERS)
