"""Packing truths into bytes, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.functions.axes import moveaxis
from clearwing.array.functions.joining import flat_or_along
from clearwing.array.functions.toolkit import composite, in_order
from clearwing.array.layout import order_or_fortran
from clearwing.array.registry import NotNative, call
from clearwing.array.trace import current_trace
from clearwing.array.tracer import Tracer

# A product with one of these moves the lowest bit of each of eight bytes into the top byte.
_GATHERERS = {"big": 0x8040201008040201, "little": 0x0102040810204080}


@composite(np.packbits)
def packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Any:
    a, axis = _lines(a, axis, bitorder)
    check(a.dtype.kind in "biu", TypeError, "Expected an input array of integer or boolean data type")
    lines = moveaxis(a, axis, -1)
    *others, length = lines.shape
    bits = call(np.zeros, (*others, (length + 7) // 8 * 8), np.uint8)
    bits[..., :length] = lines != 0
    packed = (bits.view(np.uint64) * _GATHERERS[bitorder] >> 56).astype(np.uint8)
    return in_order(moveaxis(packed, -1, axis), order_or_fortran(a))


@composite(np.unpackbits)
def unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: str = "big") -> Any:
    a, axis = _lines(a, axis, bitorder)
    check(a.dtype == np.uint8, TypeError, "Expected an input array of unsigned byte data type")
    if count is not None:
        raise NotNative("`unpackbits` is native only without a count")
    lines, values = moveaxis(a, axis, -1), 1 << np.arange(8, dtype=np.uint8)
    bits = (lines[..., None] & (values if bitorder == "little" else values[::-1]) != 0).astype(np.uint8)
    unpacked = bits.reshape(*lines.shape[:-1], 8 * lines.shape[-1])
    return in_order(moveaxis(unpacked, -1, axis), order_or_fortran(a))


def _lines(a: Any, axis: Any, bitorder: str) -> tuple[Tracer, int]:
    if bitorder not in _GATHERERS or not current_trace().is_for_cpu or not (axis is None or np.ndim(a)):
        raise NotNative("bits are packed natively only on the CPU, along an axis, and in a known order")
    return flat_or_along(a, axis)
