"""Python's functions that round only once: `math.fsum`, and `round` to decimal places."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from clearwing.array.control import either, for_each
from clearwing.array.convert import as_array, as_tensor
from clearwing.array.registry import NotNative, implements
from clearwing.array.routines import emit_call
from clearwing.array.scalars import NumpyScalar, python_scalar
from clearwing.array.trace import current_trace
from clearwing.array.tracer import Tracer
from clearwing.ir.types import FLOAT64, Tensor

MOST_PLACES = 22  # Of a power of ten that a double holds exactly.


def _sum_and_error(a: Any, b: Any) -> tuple[Any, Any]:
    total = a + b
    of_b = total - a
    return total, (a - (total - of_b)) + (b - of_b)


def _halves(x: Any) -> tuple[Any, Any]:
    """Two numbers of 26 bits, whose products are therefore exact."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _product_and_error(a: Any, b: Any) -> tuple[Any, Any]:
    product, (a_high, a_low), (b_high, b_low) = a * b, _halves(a), _halves(b)
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def rounded_decimally(x: NumpyScalar, places: int) -> Any:
    """Unlike NumPy's `round`, it looks at the exact product of `x` and the power of ten."""
    scale = float(10**places)
    scaled, error = _product_and_error(x, scale)
    whole = np.rint(scaled)
    is_false_tie = (abs(scaled - whole) == 0.5) & (error != 0)
    whole = np.where(is_false_tie, np.where(error > 0, np.ceil(scaled), np.floor(scaled)), whole)
    return python_scalar(as_tensor(np.where(abs(scaled) < 2.0**53, whole / scale, x)))


@implements(math.fsum)
def fsum(items: Any, /) -> Any:
    """A sum in twice the precision. In the rare case that its rounding is in doubt, Python's own decides."""
    if not current_trace().is_for_cpu or not isinstance(items, Tracer | list | tuple):
        raise NotNative("`fsum` is native only for an array or a list")
    given = as_array(items)
    if given.ndim != 1 or given.element.kind == "c":
        raise NotNative("`fsum` is native only for real numbers")
    terms = given.astype(float)

    def add(index: Any, total: Any, errors: Any, doubt: Any) -> tuple[Any, ...]:
        total, error = _sum_and_error(total, terms[index])
        errors, lost = _sum_and_error(errors, error)
        return total, errors, doubt + abs(lost)

    total, errors, doubt = for_each(terms.dims[0], add, 0.0, 0.0, 0.0)
    margin = np.where(doubt == 0, 0, 2 * doubt + abs(errors) * 2.0**-51)[()]
    is_certain = (total + (errors - margin) == total + (errors + margin)) & (abs(terms).sum() < 1e308)
    result = either(
        is_certain, lambda: total + errors, lambda: NumpyScalar(*emit_call(math.fsum, [terms], {}, [Tensor(FLOAT64)]))
    )
    return python_scalar(result.read())
