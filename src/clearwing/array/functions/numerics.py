"""Small formulas that NumPy writes in Python rather than as ufuncs: comparisons, classes of numbers, angles, bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from clearwing.array.checks import check, differ
from clearwing.array.convert import as_array, as_operand, is_python_number, result_type
from clearwing.array.functions.toolkit import composite
from clearwing.array.registry import NotNative, call, implements, method
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    a, b, rtol, atol = (as_operand(value) for value in (a, b, rtol, atol))
    b = b * 1.0 if is_python_number(b) else b.astype(result_type(b, 1.0))
    near = call(np.less_equal, abs(a - b), atol + rtol * abs(b))
    close = near & call(np.isfinite, b) | (a == b)
    return close | (call(np.isnan, a) & call(np.isnan, b)) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return call(bool, isclose(a, b, rtol, atol, equal_nan).all())


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    a1, a2 = as_array(a1), as_array(a2)
    if a1.ndim != a2.ndim or any(map(differ, a1.dims, a2.dims)):
        return False
    shared = tuple(slice(call(min, *pair)) for pair in zip(a1.shape, a2.shape, strict=True))
    left, right = a1[shared], a2[shared]
    equal = np.all((left == right) | (np.isnan(left) & np.isnan(right)) if equal_nan else left == right)
    for first, second in zip(a1.shape, a2.shape, strict=True):
        equal &= first == second
    return call(bool, equal)


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = call(np.array, x, copy=copy)
    for part in {"f": [x], "c": [x.real, x.imag]}.get(x.dtype.kind, []):
        limits = np.finfo(part.dtype)
        changes = [
            (np.isnan(part), nan),
            (part == np.inf, limits.max if posinf is None else posinf),
            (part == -np.inf, limits.min if neginf is None else neginf),
        ]
        finite = part.copy()
        for found, value in changes:
            np.copyto(finite, value, where=found)
        part[...] = finite
    return x if x.ndim else x[()]


def _real(x: Any) -> Tracer:
    array = as_array(x)
    check(array.dtype.kind != "c", TypeError, "This operation is not supported for complex values.")
    return array


@implements(np.isposinf)
def isposinf(x: Any) -> Any:
    return np.isinf(_real(x)) & (_real(x) > 0)


@implements(np.isneginf)
def isneginf(x: Any) -> Any:
    return np.isinf(_real(x)) & (_real(x) < 0)


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    x = as_array(x)
    return x.imag != 0 if iscomplexobj(x) else call(np.zeros, x.shape, bool)[()]


@implements(np.isreal)
def isreal(x: Any) -> Any:
    if not isinstance(x, Tracer):
        raise NotNative("`isreal` is native only for an array")
    return x.imag == 0


@implements(np.iscomplexobj)
def iscomplexobj(x: Any) -> bool:
    return bool(as_array(x).dtype.kind == "c")


@implements(np.isrealobj)
def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)


@implements(np.isscalar)
def isscalar(element: Any) -> bool:
    if isinstance(element, Traced):
        return issubclass(element.python_type, np.generic | int | float | complex)
    return np.isscalar(element)


@implements(np.fix)
def fix(x: Any) -> Any:
    if _real(x).dtype.kind != "f":
        raise NotNative("`fix` is native only for floating-point numbers")
    return np.trunc(_real(x))


@implements(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    z = as_array(z)
    radians = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / np.pi) if deg else radians


@implements(np.sinc)
def sinc(x: Any) -> Any:
    phase = np.pi * as_array(x)
    phase = np.where(phase == 0, np.finfo(phase.dtype).eps if phase.dtype.kind == "f" else 1e-20, phase)
    return np.sin(phase) / phase


@composite(method("byteswap"))
def byteswap(a: Any, inplace: Any = False) -> Any:
    """Neighbouring bytes trade places, then pairs of them, and so on. LLVM knows the idiom."""
    if inplace or a.element.kind not in "iu" or not isinstance(a, Tracer) or not a.dims:
        raise NotNative("`byteswap` is native only for a copy of an array of integers")
    width = 8 * a.element.itemsize
    bits: Any = call(np.copy, a, "A").astype(f"u{a.element.itemsize}")
    for shift in (8, 16, 32)[: a.element.itemsize.bit_length() - 1]:
        lower = (2**width - 1) // (2**shift + 1)
        bits = (bits >> shift) & lower | (bits & lower) << shift
    return bits.astype(a.element)
