"""The table of elementwise primitives. Each means what its NumPy function means, and never raises.

All operands of a primitive have one dtype, but for the condition of `where` and the `int64` exponent
of `ldexp`. Promotion, and the errors that NumPy raises, are the tracer's business.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from clearwing.ir.types import BOOL, FLOAT64, DType, real_dtype
from clearwing.support.frozen import frozen

Result = Literal["same", "bool", "real", "complex", "double"]


@frozen(slots=True)
class Primitive:
    name: str
    function: Callable[..., Any]
    arity: int
    kinds: str  # The dtype kinds that it takes.
    cost: int = 1  # In vector additions, for a real operand.
    result: Result = "same"
    # The same function in NumPy, by way of other primitives. With it, only the LLVM back end needs a formula.
    definition: Callable[..., Any] | None = None

    def operand_dtype(self, dtypes: list[DType]) -> DType:
        return dtypes[1] if self.name == "where" else dtypes[0]

    def result_dtype(self, dtypes: list[DType]) -> DType:
        dtype = self.operand_dtype(dtypes)
        match self.result:
            case "real":
                return real_dtype(dtype)
            case "complex":
                return np.dtype(f"c{dtype.itemsize * 2}")
            case "bool":
                return BOOL
            case "double":
                return FLOAT64
        return dtype


def _ufuncs(names: str, kinds: str, cost: int = 1, result: Result = "same") -> list[Primitive]:
    ufuncs = {name: getattr(np, name) for name in names.split()}
    return [Primitive(name, ufunc, ufunc.nin, kinds, cost, result) for name, ufunc in ufuncs.items()]


def _overflows(exact: Callable[[int, int], int]) -> Callable[..., Any]:
    return np.vectorize(lambda a, b: not -(2**63) <= exact(int(a), int(b)) < 2**63, otypes=[bool])


def _complex(real: Any, imag: Any) -> Any:
    out = np.empty(np.broadcast(real, imag).shape, np.result_type(real, np.complex64))
    out.real, out.imag = real, imag
    return out


def _power(base: Any, exponent: Any) -> Any:
    """A negative integer exponent counts as 0, since the tracer has checked for it."""
    return np.power(base, np.maximum(exponent, 0) if exponent.dtype.kind == "i" else exponent)


def _quotient(a: Any, b: Any) -> Any:
    """Python's `a / b` for integers, which rounds only once. A divisor of 0 counts as 1."""
    return np.vectorize(lambda a, b: int(a) / (int(b) or 1), otypes=[float])(a, b)


def _long_division(a: Any, b: Any) -> Any:
    """`_quotient` from two digits of 29 bits, each estimated in floats and then put right, and a sticky bit."""
    x, y = (np.abs(n.astype(np.int64)).astype(np.uint64) for n in (a, b + (b == 0)))
    up, down = (np.maximum(63 - np.frexp(n.astype(float))[1], 0) for n in (x, y))
    x, y = x << up.astype(np.uint64), y << down.astype(np.uint64)
    digits, rest = x // y, x % y
    for _ in range(2):
        digit = np.maximum(rest.astype(float) / y.astype(float) * 2**29 - 0.5, 0).astype(np.uint64)
        rest = (rest << 29) - digit * y
        digits, rest = (digits << 29) + digit + (rest >= y), rest - y * (rest >= y)
    size = np.ldexp((digits | (rest != 0)).astype(float), down - up - 58)
    return np.where((a < 0) != (b < 0), -size, size)


PRIMITIVES: dict[str, Primitive] = {
    row.name: row
    for row in [
        *_ufuncs("add multiply maximum minimum", "biufc"),
        *_ufuncs("subtract negative sign", "iufc"),
        *_ufuncs("absolute", "iufc", result="real"),
        *_ufuncs("divide", "fc", 6),
        *_ufuncs("floor_divide remainder fmod", "iuf", 20),
        *_ufuncs("equal not_equal less less_equal greater greater_equal", "biufc", result="bool"),
        *_ufuncs("bitwise_and bitwise_or bitwise_xor invert", "biu"),
        *_ufuncs("left_shift right_shift", "iu"),
        *_ufuncs("gcd", "iu", 60),
        *_ufuncs("isnan isinf isfinite", "fc", result="bool"),
        *_ufuncs("signbit", "f", result="bool"),
        *_ufuncs("floor ceil trunc rint copysign fmax fmin", "f"),
        *_ufuncs("nextafter ldexp", "f", 8),
        *_ufuncs("sqrt", "fc", 8),
        *_ufuncs("exp exp2 expm1 log log2 log10 log1p", "fc", 20),
        *_ufuncs("sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh", "fc", 30),
        *_ufuncs("cbrt hypot arctan2", "f", 30),
        Primitive("power", _power, 2, "iufc", 60),
        Primitive("shared_power", np.power, 2, "f", 60, definition=np.power),  # One exponent serves many bases.
        Primitive("quotient", _quotient, 2, "i", 8, "double", _long_division),
        Primitive("where", np.where, 3, "biufc"),
        Primitive("real", np.real, 1, "c", 0, "real"),
        Primitive("imag", np.imag, 1, "c", 0, "real"),
        Primitive("complex", _complex, 2, "f", 0, "complex"),
        Primitive("bit_count", lambda x: np.bitwise_count(x).astype(x.dtype), 1, "iu", 4),
        Primitive("add_overflows", _overflows(operator.add), 2, "i", result="bool"),
        Primitive("subtract_overflows", _overflows(operator.sub), 2, "i", result="bool"),
        Primitive("multiply_overflows", _overflows(operator.mul), 2, "i", result="bool"),
    ]
}

ORDERINGS = {"greater_equal": (1, 0), "greater": (1, 1), "less_equal": (-1, 0), "less": (-1, 1)}
"""For each comparison, `sign` and `slack` such that it means `sign * (left - right) - slack >= 0`."""

COMBINERS = ("add", "multiply", "maximum", "minimum", "fmax", "fmin", "bitwise_and", "bitwise_or", "bitwise_xor")
"""The primitives whose order is free, and which can therefore reduce or scan."""


def neutral_of(combiner: str, dtype: DType) -> np.generic:
    """What leaves any real number as it is, the sign of a zero included."""
    return dtype.type(-0.0) if (combiner, dtype.kind) == ("add", "f") else identity_of(combiner, dtype)


def identity_of(combiner: str, dtype: DType) -> np.generic:
    """The value that a reduction starts from, and gives for no elements."""
    value: Any
    match combiner, dtype.kind:
        case ("add" | "bitwise_or" | "bitwise_xor", _) | ("maximum", "b"):
            value = 0
        case ("multiply", _) | ("minimum" | "bitwise_and", "b"):
            value = 1
        case "bitwise_and", _:
            value = ~dtype.type(0)
        case "fmax" | "fmin", _:
            value = np.nan
        case _, "i" | "u":
            value = np.iinfo(dtype).min if combiner == "maximum" else np.iinfo(dtype).max
        case _:
            far = -np.inf if combiner == "maximum" else np.inf
            value = complex(far, far) if dtype.kind == "c" else far
    result: np.generic = dtype.type(value)
    return result
