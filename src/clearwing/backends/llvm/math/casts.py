"""Conversions between real dtypes, as NumPy's `astype` makes them on the same CPU."""

from __future__ import annotations

import math

import numpy as np

from clearwing.backends.llvm.assembler import type_suffix
from clearwing.backends.llvm.math.terms import Term, isnan, patch, where
from clearwing.ir.types import FLOAT16, FLOAT32, FLOAT64, INT32, INT64, DType


def cast(x: Term, dtype: DType) -> Term:
    if x.dtype == dtype:
        return x
    if x.constant is not None and (x.kind != "f" or dtype.kind not in "iu"):
        with np.errstate(over="ignore"):
            return x.like(np.array(x.constant, x.dtype).astype(dtype).item(), dtype)
    if x.dtype == FLOAT16:
        return cast(_from_half(x), dtype)
    if dtype == FLOAT16:
        return _to_half(_round_to_odd(x) if x.dtype == FLOAT64 else cast(x, FLOAT32))
    match x.kind, dtype.kind:
        case _, "b":
            return x.differs(0)
        case "f", "f":
            return x.convert("fpext" if dtype.itemsize > x.dtype.itemsize else "fptrunc", dtype)
        case "f", _:
            return _to_integer(x, dtype)
        case _, "f":
            return _to_float(x, dtype)
        case _:
            return _resize(x, dtype)


def _resize(x: Term, dtype: DType) -> Term:
    if x.kind != "b" and dtype.itemsize < x.dtype.itemsize:
        return x.convert("trunc", dtype)
    return x.convert("sext" if x.kind == "i" else "zext", dtype)


def _lacks_wide_conversions(x: Term) -> bool:
    """Whether converting between floats and 64-bit integers would go one lane at a time."""
    return x.lanes > 2 and x.target.is_x86 and not x.target.has("avx512dq")


def _to_float(x: Term, dtype: DType) -> Term:
    if x.dtype == INT64 and dtype == FLOAT64 and _lacks_wide_conversions(x):
        # Each half becomes the fraction of a double with a fixed exponent, so only the last sum rounds.
        low = ((x.bits & 0xFFFF_FFFF) | 0x4330_0000_0000_0000).view("f")
        high = ((x.bits >> 32) ^ 0x4530_0000_8000_0000).view("f")
        return (high - (2.0**84 + 2.0**63 + 2.0**52)) + low
    return x.convert("sitofp" if x.kind == "i" else "uitofp", dtype)


def _to_integer(x: Term, dtype: DType) -> Term:
    """Out of range, C leaves the result to the CPU: x86 gives the most negative integer, and others saturate."""
    if not x.target.is_x86:
        return _resize(_saturate(x, dtype if dtype.itemsize >= 4 else np.dtype(f"{dtype.kind}4")), dtype)
    if dtype.itemsize < 4 or dtype == INT32:
        return _resize(_truncate(x, INT32), dtype)
    if dtype == np.uint64:
        large = x >= 2.0**63
        low = _to_integer(where(large, x - 2.0**63, x), INT64).bits
        return where(large, low ^ (1 << 63), low)
    if _lacks_wide_conversions(x):
        narrow = _resize(x.convert("fptosi", INT32), dtype)
        return patch(~(abs(x) < 2.0**31), narrow, lambda: _resize(_truncate(x, INT64), dtype))
    return _resize(_truncate(x, INT64), dtype)


def _truncate(x: Term, dtype: DType) -> Term:
    """The instruction of x86 is right for any number. LLVM's own must get one that is in range."""
    if x.lanes == 1:
        name = ("sse2.cvttsd2si" if x.dtype == FLOAT64 else "sse.cvttss2si") + ("64" if dtype == INT64 else "")
        # Unfenced, this becomes a vector with one lane set, which the quickest code generator loses between blocks.
        spread = x.function.fenced(x.spread(128 // x.width).value)
        return x.wrap(x.function.call(f"llvm.x86.{name}", dtype, [spread]))
    limit = 2.0 ** (dtype.itemsize * 8 - 1)
    return where(abs(x) < limit, x, -limit).convert("fptosi", dtype)


def _saturate(x: Term, dtype: DType) -> Term:
    if not x.target.is_device:
        opcode = "fptosi" if dtype.kind == "i" else "fptoui"
        name = f"llvm.{opcode}.sat.{type_suffix(dtype, x.lanes)}.{type_suffix(x.dtype, x.lanes)}"
        return x.wrap(x.function.call(name, dtype, [x.value], x.lanes))
    limits = np.iinfo(dtype)
    inside = where(isnan(x), 0, x.convert("fptosi" if dtype.kind == "i" else "fptoui", dtype))
    return where(x <= limits.min, limits.min, where(x >= limits.max, limits.max, inside))


def _has_half_conversions(x: Term) -> bool:
    """Without them LLVM calls helpers from a C compiler's own library, which the process may not have."""
    return not x.target.is_x86 or x.target.has("f16c")


def _round_to_odd(x: Term) -> Term:
    """A float32 that rounds to float16 as the double `x` would: its last bit records that any were dropped."""
    dropped = (1 << 29) - 1
    sticky = (x.bits | ((x.bits & dropped) + dropped)) & ~dropped
    return sticky.view("f").convert("fptrunc", FLOAT32)


def _from_half(x: Term) -> Term:
    if _has_half_conversions(x):
        return x.convert("fpext", FLOAT32)
    bits = x.bits.convert("zext", "u4")
    moved = (bits & 0x7FFF) << 13
    magnitude = where(moved >= 0x7C00 << 13, moved | 0x7F80_0000, (moved.view("f") * 2.0**112).bits)
    return (magnitude | ((bits & 0x8000) << 16)).view("f")


def _to_half(x: Term) -> Term:
    if _has_half_conversions(x):
        # LLVM might otherwise round from a double that `x` came from, which takes such a helper too.
        return x.wrap(x.function.fenced(x.value)).convert("fptrunc", FLOAT16)
    size = abs(x)
    normal = (size.bits - (112 << 23) + 0xFFF + ((size.bits >> 13) & 1)) >> 13
    subnormal = (size + 0.5).bits & 0x7FF  # The last place of 0.5 is the smallest float16.
    special = where(size <= math.inf, normal.like(0x7C00), 0x7E00)
    magnitude = where(size < 2.0**-14, subnormal, where(size < 2.0**16, normal, special))
    return (magnitude | ((x.bits >> 16) & 0x8000)).convert("trunc", "u2").view("f")
