"""Products and powers of tensors. Small constant exponents become products and roots, within 4 ULP."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from clearwing.array.checks import decided, elementwise
from clearwing.array.trace import builder
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Value
from clearwing.ir.types import DType

Number = TypeVar("Number")

_LONGEST_PRODUCT = 4


def by_squaring(base: Number, exponent: int, times: Callable[[Number, Number], Number]) -> Number:
    """`base ** exponent`, for a positive exponent."""
    if exponent == 1:
        return base
    half = by_squaring(base, exponent // 2, times)
    square = times(half, half)
    return times(square, base) if exponent % 2 else square


def power(base: Value, exponent: Value) -> Value:
    """As C's `pow`. An integer exponent is known not to be negative."""
    known = constant_of(exponent)
    simple = None if known is None or known.imag else _simple_power(base, known.real.item())
    return simple or elementwise("power", base, exponent)


def array_power(base: Value, exponent: Value) -> Value:
    """As `np.power`, which may take a square root for a scalar exponent of one half."""
    if exponent.shape or not takes_root(base.dtype):
        return power(base, exponent)
    is_half = decided(elementwise("equal", exponent, 0.5))
    if isinstance(is_half, bool):
        return elementwise("sqrt", base) if is_half else power(base, exponent)
    # The two differ only at minus zero and minus infinity.
    differs = elementwise("bitwise_and", is_half, elementwise("less_equal", base, 0))
    root = elementwise("where", elementwise("equal", base, 0), base, np.nan)
    return elementwise("where", differs, root, power(base, exponent))


@functools.cache
def takes_root(dtype: DType) -> bool:
    """Whether this NumPy's `power` turns an exponent of one half into `sqrt`."""
    with np.errstate(invalid="ignore"):
        return dtype.kind == "f" and bool(np.isnan(np.power(np.full(2, -np.inf, dtype), 0.5)[0]))


def _simple_power(base: Value, exponent: float) -> Value | None:
    kind = base.dtype.kind
    if exponent == 0:
        return builder().broadcast(builder().constant(1, base.dtype), base.shape)
    if kind in "iu":
        return by_squaring(base, int(exponent), multiply) if exponent > 0 else None
    precise = kind == "f" and base.dtype != np.float16
    if exponent in range(1, _LONGEST_PRODUCT + 1 if precise else 3):
        return by_squaring(base, int(exponent), multiply)
    if precise and exponent in (-1, -2, -3):
        result = elementwise("divide", 1, base)
        for _ in range(-int(exponent) - 1):  # Dividing again and again overflows only if the result does.
            result = elementwise("divide", result, base)
        return result
    return _half_power(base, exponent) if precise and exponent in (0.5, -0.5, 1.5, -1.5) else None


def _half_power(base: Value, exponent: float) -> Value:
    # `pow` takes the root of minus infinity as infinity, and that of minus zero as zero.
    size = elementwise("absolute", base)
    undefined = elementwise("bitwise_and", elementwise("less", base, 0), elementwise("isfinite", base))
    if exponent == -1.5:  # The inverse square law, with one division. Where that overflows, so does the result.
        size = elementwise("divide", 1, size)
    root = elementwise("where", undefined, np.nan, elementwise("sqrt", size))
    if abs(exponent) == 1.5:
        return multiply(size, root)
    return root if exponent > 0 else elementwise("divide", 1, root)


def multiply(left: Value, right: Value) -> Value:
    """A product. That of two complex scalars rounds each step, where the primitive for arrays may fuse them."""
    if left.dtype.kind != "c" or left.shape or right.shape:
        return elementwise("multiply", left, right)
    a, b, c, d = (elementwise(part, number) for number in (left, right) for part in ("real", "imag"))
    real = elementwise("subtract", multiply(a, c), multiply(b, d))
    return elementwise("complex", real, elementwise("add", multiply(a, d), multiply(b, c)))
