"""Bounds on the elements of an integer tensor, from how it was made."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from clearwing.ir import ops
from clearwing.ir.elementwise import identity_of
from clearwing.ir.graph import Value
from clearwing.ir.types import DType
from clearwing.symbolic import Dim, Symbol, interval

Bounds = tuple[int, int]

_DEEPEST = 12


def bounds_of(value: Value, of_dim: Callable[[Dim], Bounds] = interval) -> Bounds:
    """Inclusive bounds, given those of any expression. What may have wrapped around has only its dtype's."""
    known: dict[Value, Bounds] = {}

    def of(value: Value, depth: int) -> Bounds:
        if value.dtype.kind not in "iu":
            return (0, 1) if value.dtype.kind == "b" else (-(2**64), 2**64)
        if value not in known:
            low, high = limits(value.dtype)
            found = _evident(value, of_dim, lambda operand: of(operand, depth - 1)) if depth else None
            known[value] = found if found and low <= found[0] and found[1] <= high else (low, high)
        return known[value]

    return of(value, _DEEPEST)


@cache
def limits(dtype: DType) -> Bounds:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def hull(*ranges: Bounds) -> Bounds:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _evident(value: Value, of_dim: Callable[[Dim], Bounds], of: Callable[[Value], Bounds]) -> Bounds | None:
    match value.op, value.operands:
        case ops.Constant() as constant, _ if constant.data:
            return int(constant.array.min()), int(constant.array.max())
        case ops.Iota(index_map), _:
            return of_dim(index_map(*(Symbol("i", 0, extent - 1) for extent in index_map.shape))[0])
        case ((ops.Cast() | ops.Reindex() | ops.Reshape() | ops.Compress()), [source, *_]):
            return of(source)
        case ops.Gather(), [source, *_]:  # From an empty source it gives zeros.
            return hull((0, 0), of(source))
        case ops.Elementwise("bit_count"), _:
            return 0, 64
        case (ops.Concatenate(), parts) | (ops.Elementwise("where"), [_, *parts]):
            return hull(*map(of, parts))
        case ops.ArgReduce(_, axis), [source]:
            return 0, max(of_dim(source.shape[axis])[1] - 1, 0)
        case ops.Reduce("maximum" | "minimum" as combiner, axes), [source]:
            of_none = int(identity_of(combiner, value.dtype))
            return hull(of(source), *((of_none, of_none) for k in axes if of_dim(source.shape[k])[0] < 1))
        case ops.Reduce("add", axes), [source]:
            count, (low, high) = math.prod(of_dim(source.shape[k])[1] for k in axes), of(source)
            return hull((0, 0), (count * low, count * high))
        case ops.Elementwise(name), [left, right]:
            return combined(name, of(left), of(right))
    return None


def combined(name: str, left: Bounds, right: Bounds) -> Bounds | None:
    (a, b), (c, d) = left, right
    match name:
        case "add":
            return a + c, b + d
        case "subtract":
            return a - d, b - c
        case "multiply":
            return hull(*((x * y, x * y) for x in left for y in right))
        case "maximum":
            return max(a, c), max(b, d)
        case "minimum":
            return min(a, c), min(b, d)
        case "floor_divide" if c > 0:
            return hull(*((x // y, x // y) for x in left for y in right))
        case "remainder" | "bitwise_and" if c >= 0:
            return 0, max(d - (name == "remainder"), 0)
        case "bitwise_and" if a >= 0:
            return 0, b
        case "bitwise_or" | "bitwise_xor" if min(a, c) >= 0:
            return 0, (1 << max(b, d).bit_length()) - 1
        case "bitwise_or" | "bitwise_xor" | "bitwise_and":  # The high bits of each are copies of its sign.
            room = 1 << max(-a - 1, b, -c - 1, d).bit_length()
            return -room, room - 1
        case "left_shift" if c >= 0 and d < 64:
            return hull(*((x << y, x << y) for x in left for y in right))
        case "right_shift" if c >= 0:
            return hull(*((x >> min(y, 64), x >> min(y, 64)) for x in left for y in right))
    return None
