"""Elementwise functions that are not ufuncs: `where`, `clip` and `round`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from clearwing.array.broadcasting import broadcast_shapes, require_broadcast, stretch, stretch_operand
from clearwing.array.checks import elementwise
from clearwing.array.convert import as_array, as_operand, as_tensor, dims_of, result_type, weak_type
from clearwing.array.exact_floats import MOST_PLACES
from clearwing.array.formulas import make_complex
from clearwing.array.layout import named_order, result_order
from clearwing.array.reductions import NO_VALUE, deliver
from clearwing.array.registry import NotNative, call, implements, method
from clearwing.array.trace import builder
from clearwing.array.tracer import Tracer, array_or_scalar, new_array
from clearwing.array.ufuncs import as_output
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, DType


@implements(np.where)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return call(np.nonzero, condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    operands = [as_operand(operand) for operand in (condition, *choices)]
    dtype = result_type(*operands[1:])
    shape = broadcast_shapes([dims_of(operand) for operand in operands])
    values = [as_tensor(operands[0], BOOL), *(_choice(operand, dtype) for operand in operands[1:])]
    chosen = builder().elementwise("where", *(stretch_operand(value, shape) for value in values))
    return new_array(stretch(chosen, shape), result_order(operands, len(shape)))


def _choice(operand: Any, dtype: DType) -> Value:
    if weak_type(operand) is int and dtype.kind in "iu" and _WHERE_WRAPS:
        return builder().cast(as_tensor(operand), dtype)
    return as_tensor(operand, dtype)


def _where_wraps() -> bool:
    """Whether this NumPy's `where` wraps a Python integer that does not fit, where a ufunc raises."""
    try:
        np.where(True, np.uint8(0), -1)
    except OverflowError:
        return False
    return True


# These differ between the versions of NumPy, so the one in use is asked.
_WHERE_WRAPS = _where_wraps()
_ROUND_KEEPS_INTEGERS = np.round(np.arange(2)[:1]).base is not None
_COMPLEX_ROUND_ORDER = "K" if np.round(np.ones((2, 2), complex).T, 1).flags.f_contiguous else "C"


@implements(np.clip)
def clip(
    a: Any, a_min: Any = NO_VALUE, a_max: Any = NO_VALUE, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    if (a_min is NO_VALUE) != (a_max is NO_VALUE):
        raise TypeError("clip() needs both of 'a_min' and 'a_max', or neither")
    if a_min is NO_VALUE:
        return _clip(a, min, max, out)
    if min is not None or max is not None:
        raise ValueError("Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is forbidden.")
    return _clip(a, a_min, a_max, out)


@implements(method("clip"))
def _clip(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    array = as_array(a)
    low, high = _limit(min, array, "min"), _limit(max, array, "max")
    if low is None:
        return np.positive(array, out=out) if high is None else np.minimum(array, high, out=out)
    if high is None:
        return np.maximum(array, low, out=out)
    operands = [array, low, high]
    dtype = result_type(*operands)
    shape = broadcast_shapes([dims_of(operand) for operand in operands])
    value, least, most = (stretch_operand(as_tensor(operand, dtype), shape) for operand in operands)
    value = _bounded(_bounded(value, least, "maximum", "less"), most, "minimum", "greater")
    output = as_output(out)
    if output is None:
        return array_or_scalar(stretch(value, shape), result_order(operands, len(shape)))
    if not np.can_cast(dtype, output.dtype, "same_kind"):
        raise NotNative("`clip` is not compiled with an `out` of another kind")
    require_broadcast(shape, output.dims, "operand with shape {} cannot be broadcast to the output's shape {}")
    return deliver(stretch(value, output.dims), None, output)


def _limit(bound: Any, array: Tracer, side: str) -> Any:
    """A Python integer beyond the range of an integer array does not bind."""
    operand = None if bound is None else as_operand(bound)
    if operand is None or weak_type(operand) is not int or array.element.kind not in "iu":
        return operand
    edge = getattr(np.iinfo(array.element), side)
    if isinstance(operand, int):
        return None if (operand <= edge if side == "min" else operand >= edge) else operand
    return call(max if side == "min" else min, operand, edge) if edge < 2**63 else operand


def _bounded(value: Value, bound: Value, name: str, beyond: str) -> Value:
    """A bound that is no NaN needs one comparison, which also keeps the sign of a zero as NumPy does."""
    known = constant_of(bound)
    if value.dtype.kind == "f" and known is not None and not np.isnan(known):
        return elementwise("where", elementwise(beyond, value, bound), bound, value)
    return elementwise(name, value, bound)


@implements(np.round, np.around, method("round"))
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    array, places, output = as_array(a), operator.index(decimals), as_output(out)
    kind = array.element.kind
    if (kind in "iu" and places < 0) or (kind == "b" and places) or abs(places) > MOST_PLACES:
        raise NotNative("this rounding is not compiled")
    if kind in "iu":
        if output is None and isinstance(a, Tracer) and _ROUND_KEEPS_INTEGERS:
            return a
        return deliver(array.read(), array.order, output)
    if not places and kind != "c":
        return call(np.rint, array, out=output)
    if output is not None and output.element != array.element:
        raise NotNative("rounding is not compiled with an `out` of another dtype")
    scale = 10.0 ** abs(places)

    def rounded(part: Any) -> Any:
        return np.rint(part * scale) / scale if places > 0 else np.rint(part / scale) * scale

    result = make_complex(rounded(array.real), rounded(array.imag)) if kind == "c" else rounded(array)
    return deliver(result.read(), named_order(_COMPLEX_ROUND_ORDER if kind == "c" else "A", array.ndim, array), output)
