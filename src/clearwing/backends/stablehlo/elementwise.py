"""Elementwise primitives and casts, with NumPy's meaning."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from enum import Enum

import numpy as np

from clearwing.backends.stablehlo import floats
from clearwing.backends.stablehlo.complexes import COMPLEX
from clearwing.backends.stablehlo.integers import BOOLEAN, INTEGER
from clearwing.backends.stablehlo.terms import Term, apply, compare, make_complex, where
from clearwing.ir.types import FLOAT16, FLOAT32, FLOAT64, INT32, INT64, DType, real_dtype

_OPS = {
    **{name: name for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum", "power")},
    **{name: name for name in ("sqrt", "log", "tan", "tanh")},
    "negative": "negate",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "invert": "not",
    "exp": "exponential",
    "expm1": "exponential_minus_one",
    "log1p": "log_plus_one",
    "sin": "sine",
    "cos": "cosine",
}
_DIRECTIONS = {
    "equal": "EQ",
    "not_equal": "NE",
    "less": "LT",
    "less_equal": "LE",
    "greater": "GT",
    "greater_equal": "GE",
}
_COMMON: dict[str, Callable[..., Term]] = {
    **{name: functools.partial(apply, op) for name, op in _OPS.items()},
    **{name: functools.partial(compare, direction) for name, direction in _DIRECTIONS.items()},
    "absolute": abs,
    "complex": make_complex,
}
_REWRITTEN = frozenset(("multiply", "divide", "sqrt", "exp", "log", "power"))
_BY_KIND = {
    "b": _COMMON | BOOLEAN,
    "i": _COMMON | INTEGER,
    "u": _COMMON | INTEGER,
    "f": _COMMON | floats.EXACT | floats.ROUNDED,
    "c": _COMMON | COMPLEX,
}


def elementwise(name: str, *operands: Term) -> Term:
    """A row of `PRIMITIVES`."""
    if name == "where":
        return where(*operands)
    dtype = operands[0].dtype
    if dtype == FLOAT16 and name not in floats.EXACT and name not in _DIRECTIONS:
        result = elementwise(name, *(operand.convert(FLOAT32) for operand in operands))
        return result.convert(FLOAT16) if result.dtype == FLOAT32 else result
    return _BY_KIND[dtype.kind][name](*operands)


class Rounding(Enum):
    """How closely floating-point primitives are held to what is written."""

    FREE = "free"  # The consumer of the module decides.
    LITERAL = "literal"
    WIDENED = "widened"  # Also for a device that only approximates `float32` quotients and roots.


def as_written(rounding: Rounding, name: str, *operands: Term) -> Term:
    """A primitive that XLA has to compute and round just as it stands.

    XLA fuses a product into a sum, divides by multiplying, joins constants and cancels `log(exp(x))`, and no option
    stops it. It does none of that across a `select`, and one that swaps a NaN for a NaN changes nothing.
    """
    dtype = operands[0].dtype
    if rounding is Rounding.FREE or dtype.kind != "f":
        return elementwise(name, *operands)
    if rounding is Rounding.WIDENED and dtype != FLOAT64 and name in ("divide", "sqrt"):
        return as_written(rounding, name, *(operand.convert(FLOAT64) for operand in operands)).convert(dtype)
    if name == "divide" and operands[0].known is None:
        operands = operands[0], _unless_nan(*operands)
    result = elementwise(name, *operands)
    has_constant = any(operand.known is not None for operand in operands)
    is_at_risk = name in _REWRITTEN or (has_constant and name in ("add", "subtract"))
    return _unless_nan(result, result) if is_at_risk else result


def _unless_nan(x: Term, value: Term) -> Term:
    return where(x.equals(x), value, math.nan)


def cast(x: Term, dtype: DType) -> Term:
    """As `astype`."""
    match x.dtype.kind, dtype.kind:
        case _ if x.dtype == dtype:
            return x
        case _, "b":
            return x.differs(0)
        case "c", "c":
            return x.convert(dtype)
        case "c", _:
            return cast(x.real, dtype)
        case _, "c":
            return make_complex(x.convert(real_dtype(dtype)), 0)
        case "f", "i" | "u":
            return _truncate(x.convert(FLOAT32) if x.dtype == FLOAT16 else x, dtype)
    return x.convert(dtype)


def _truncate(x: Term, dtype: DType) -> Term:
    """Goes through a signed integer and wraps, as NumPy does on x86-64. XLA would saturate."""
    signed = INT32 if np.can_cast(dtype, INT32) else INT64
    limits = np.iinfo(signed)
    wrapped = where(abs(x) < -float(limits.min), x.convert(signed), limits.min).convert(dtype)
    return where(x >= 2.0**63, x.convert(dtype), wrapped) if dtype == np.uint64 else wrapped
