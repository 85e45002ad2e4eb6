"""The `math` and `cmath` modules on traced numbers, with their domain and range errors."""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from clearwing.array.checks import check, elementwise
from clearwing.array.convert import as_tensor
from clearwing.array.powers import power
from clearwing.array.python_builtins import number_in, on_traced, real_in, to_int
from clearwing.array.python_numbers import require_no_overflow, to_integer
from clearwing.array.registry import NotNative, call, implements
from clearwing.array.scalars import PYTHON_DTYPES, NumpyScalar, python_scalar
from clearwing.array.trace import builder
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.ir.types import FLOAT64, INT64

Function = Callable[..., Any]

DOMAIN_ERROR, RANGE_ERROR = "math domain error", "math range error"

_TOTAL = "exp exp2 expm1 sinh cosh tanh cbrt fabs copysign degrees radians nextafter isnan isinf isfinite"

# For each function its ufunc, and the arguments that are outside its domain.
_REAL: dict[str, tuple[np.ufunc, Function | None]] = {
    **{name: (getattr(np, name), None) for name in _TOTAL.split()},
    **{name: (getattr(np, name), np.isinf) for name in ("sin", "cos", "tan")},
    **{name: (getattr(np, name), lambda x: x <= 0) for name in ("log2", "log10")},
    "sqrt": (np.sqrt, lambda x: x < 0),
    "log1p": (np.log1p, lambda x: x <= -1),
    "asin": (np.arcsin, lambda x: abs(x) > 1),
    "acos": (np.arccos, lambda x: abs(x) > 1),
    "atan": (np.arctan, None),
    "atan2": (np.arctan2, None),
    "asinh": (np.arcsinh, None),
    "acosh": (np.arccosh, lambda x: x < 1),
    "atanh": (np.arctanh, lambda x: abs(x) >= 1),
    "fmod": (np.fmod, lambda x, y: (np.isinf(x) & ~np.isnan(y)) | ((y == 0) & ~np.isnan(x))),
}
_GROWING = (np.exp, np.exp2, np.expm1, np.sinh, np.cosh)
_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_COMPLEX: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in ("sqrt", "exp", "log10", "isnan", "isinf", "isfinite", *_TRIGONOMETRIC)},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _TRIGONOMETRIC},
}


def as_double(value: Any) -> Any:
    return NumpyScalar(as_tensor(value, FLOAT64) if type(value) is int else builder().cast(real_in(value), FLOAT64))


def _complex(value: Any) -> Any:
    return NumpyScalar(builder().cast(number_in(value), PYTHON_DTYPES[complex]))


def _plain(result: Traced) -> Any:
    return python_scalar(result.read())


def _real_function(ufunc: np.ufunc, outside: Function | None, /, *arguments: Any) -> Any:
    if len(arguments) != ufunc.nin:
        raise TypeError(f"expected {ufunc.nin} arguments, got {len(arguments)}")
    numbers = [as_double(argument) for argument in arguments]
    if outside is not None:
        check(~outside(*numbers), ValueError, DOMAIN_ERROR)
    result = ufunc(*numbers)
    if ufunc in _GROWING:
        require_no_overflow(result.read(), [numbers[0].read()], RANGE_ERROR)
    return _plain(result)


def _complex_function(ufunc: np.ufunc, argument: Any, /) -> Any:
    number = _complex(argument)
    result = ufunc(number)
    if result.dtype.kind == "c":
        has_poles = ufunc in (np.log, np.log10, np.arctan, np.arctanh)
        error, message = (ValueError, DOMAIN_ERROR) if has_poles else (OverflowError, RANGE_ERROR)
        check(np.isfinite(result) | ~np.isfinite(number), error, message)
        check(~np.isnan(result) | np.isnan(number), ValueError, DOMAIN_ERROR)
    return _plain(result)


def _rounding(name: str, argument: Any, /) -> Any:
    if name == "trunc" and not hasattr(argument.python_type, "__trunc__"):
        raise TypeError(f"type {argument.python_type.__name__} doesn't define __trunc__ method")
    number = real_in(argument)
    return to_integer(elementwise(name, number)) if number.dtype.kind == "f" else to_int(argument)


for _name, (_ufunc, _outside) in _REAL.items():
    on_traced(getattr(math, _name))(functools.partial(_real_function, _ufunc, _outside))
for _name, _ufunc in _COMPLEX.items():
    on_traced(getattr(cmath, _name))(functools.partial(_complex_function, _ufunc))
for _name in ("floor", "ceil", "trunc"):
    on_traced(getattr(math, _name))(functools.partial(_rounding, _name))


@on_traced(math.log)
def _log(x: Any, base: Any = None, /) -> Any:
    result = _real_function(np.log, lambda number: number <= 0, x)
    return result if base is None else result / call(math.log, base)


@on_traced(math.pow)
def _pow(base: Any, exponent: Any, /) -> Any:
    x, y = as_double(base), as_double(exponent)
    undefined = ((x < 0) & (np.floor(y) < y)) | ((x == 0) & (y < 0))
    check(~(undefined & np.isfinite(x) & np.isfinite(y)), ValueError, DOMAIN_ERROR)
    result = power(x.read(), y.read())
    require_no_overflow(result, [x.read(), y.read()], RANGE_ERROR)
    return python_scalar(result)


@on_traced(math.hypot)
def _hypot(first: Any, /, *others: Any) -> Any:
    return _plain(
        functools.reduce(np.hypot, map(as_double, others), as_double(first)) if others else abs(as_double(first))
    )


@implements(math.dist)
def _dist(p: Any, q: Any, /) -> Any:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return call(math.hypot, *(call(float, a) - call(float, b) for a, b in zip(p, q, strict=True)))


@on_traced(math.modf)
def _modf(x: Any, /) -> tuple[Any, ...]:
    return tuple(map(_plain, np.modf(as_double(x))))


@on_traced(math.frexp)
def _frexp(x: Any, /) -> tuple[Any, Any]:
    fraction, exponent = np.frexp(as_double(x))
    return _plain(fraction), to_int(exponent)


@on_traced(math.ldexp)
def _ldexp(x: Any, exponent: Any, /) -> Any:
    if getattr(exponent, "python_type", type(exponent)) not in (int, bool):
        raise TypeError("Expected an int as second argument to ldexp.")
    number = as_double(x).read()
    result = builder().elementwise("ldexp", number, as_tensor(exponent, INT64))
    require_no_overflow(result, [number], RANGE_ERROR)
    return python_scalar(result)


@on_traced(math.remainder)
def _remainder(dividend: Any, divisor: Any, /) -> Any:
    """What is left beside the nearest multiple, and beside the even one in a tie. Every step is exact."""
    x, y = as_double(dividend), abs(as_double(divisor))
    above = as_double(call(math.fmod, abs(x), y))
    below = y - above
    tied = above - 2 * np.fmod(0.5 * (abs(x) - above), y)
    return _plain(np.copysign(1.0, x) * np.where(above < below, above, np.where(above > below, -below, tied)))


@on_traced(math.ulp)
def _ulp(x: Any, /) -> Any:
    size = abs(as_double(x))
    return _plain(np.where(np.isinf(size), size, np.spacing(np.minimum(size, 2.0**1023))))


def _isclose(convert: Function, /, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y, relative, absolute = convert(a), convert(b), as_double(rel_tol), as_double(abs_tol)
    check(~((relative < 0) | (absolute < 0)), ValueError, "tolerances must be non-negative")
    gap = abs(y - x)
    near = (gap <= relative * abs(y)) | (gap <= relative * abs(x)) | (gap <= absolute)
    return _plain((x == y) | (near & ~np.isinf(x) & ~np.isinf(y)))


on_traced(math.isclose)(functools.partial(_isclose, as_double))
on_traced(cmath.isclose)(functools.partial(_isclose, _complex))


@implements(math.prod)
def _prod(items: Iterable[Any], /, *, start: Any = 1) -> Any:
    if isinstance(items, Tracer) and not isinstance(items.size, int):
        raise NotNative("`math.prod` is not compiled for an array of varying length", advice="Use `np.prod`.")
    return functools.reduce(operator.mul, items, start)


@on_traced(cmath.log)
def _complex_log(z: Any, base: Any = None, /) -> Any:
    result = _complex_function(np.log, z)
    return result if base is None else result / call(cmath.log, base)


@on_traced(cmath.phase)
def _phase(z: Any, /) -> Any:
    number = _complex(z)
    return _plain(np.arctan2(number.imag, number.real))


@on_traced(cmath.polar)
def _polar(z: Any, /) -> tuple[Any, Any]:
    return abs(_plain(_complex(z))), _phase(z)


@on_traced(cmath.rect)
def _rect(r: Any, phi: Any, /) -> Any:
    radius = _plain(as_double(r))
    return call(complex, radius * call(math.cos, phi), radius * call(math.sin, phi))
