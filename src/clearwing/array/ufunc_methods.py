"""The methods `outer`, `at` and `reduceat` of ufuncs."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from clearwing.array.broadcasting import require_broadcast, stretch
from clearwing.array.checks import check
from clearwing.array.control import either, for_each, window
from clearwing.array.convert import as_array, as_axis, as_tensor
from clearwing.array.formulas import make_complex
from clearwing.array.indexing import Arrangement, positions
from clearwing.array.reductions import accumulator, combiner_of
from clearwing.array.registry import NotNative, call, implements
from clearwing.array.reshaping import reshaped
from clearwing.array.scalars import python_int
from clearwing.array.subscripts import read_subscript
from clearwing.array.trace import builder, current_trace
from clearwing.array.tracer import Tracer, array_or_scalar, new_array
from clearwing.array.ufuncs import UFUNCS
from clearwing.ir import ops
from clearwing.ir.builder import constant_of
from clearwing.ir.elementwise import COMBINERS, identity_of
from clearwing.ir.graph import Value
from clearwing.ir.types import DType, Tensor
from clearwing.symbolic import LARGEST_EXTENT, Dim, Symbol, hint, product

_NARROWEST, _WIDEST = 8, 32  # Of a padded segment: from one register, to where padding costs more than a branch.


def outer(ufunc: np.ufunc, left: Any, right: Any, /, **keywords: Any) -> Any:
    first, second = as_array(left), as_array(right)
    return call(ufunc, first[(..., *[None] * second.ndim)], second, **keywords)


def at(ufunc: np.ufunc, array: Any, key: Any, /, *operands: Any) -> None:
    if not isinstance(array, Tracer | np.ndarray):
        raise TypeError("first operand must be array")
    target, values = as_array(array), [as_tensor(operand) for operand in operands]
    raises_at_the_end = ufunc is np.power and target.element.kind == "i"
    if not target.writeable or len(values) != ufunc.nin - 1 or raises_at_the_end:
        raise NotNative(f"`{ufunc.__name__}.at` is not compiled for these arguments")
    subscript = read_subscript(target, key)
    view = subscript.view
    if not subscript.choosers:
        for value in values:
            require_broadcast(value.shape, view.dims, "array of shape {} is not broadcastable to shape {}")
        ufunc(view, *(array_or_scalar(stretch(value, view.dims)) for value in values), out=view, casting="unsafe")
        return
    indices = positions(subscript)
    arrangement = Arrangement.of(subscript, indices[0].shape, len(indices))
    if any(len(value.shape) > len(arrangement.shape) for value in values):
        raise ValueError("array is not broadcastable to correct shape")
    if values and (combiner := _scattering(ufunc, values[0], view.element)):
        view.scatter(arrangement.from_seen(builder().cast(values[0], view.element)), indices, combiner)
    else:
        _one_by_one(ufunc, view, indices, [arrangement.from_seen(value) for value in values])


def _scattering(ufunc: np.ufunc, operand: Value, dtype: DType) -> str | None:
    """The primitive that does the work within the target's dtype, if there is one."""
    combiner = combiner_of(ufunc, dtype)
    if combiner is None or ufunc.resolve_dtypes((dtype, operand.dtype, None))[0] == dtype:
        return combiner
    return combiner if combiner in ("add", "subtract", "multiply") and _narrows_exactly(operand, dtype) else None


def _narrows_exactly(operand: Value, dtype: DType) -> bool:
    """Whether casting the operand first gives what casting the result of a wider sum or product does."""
    if dtype.kind in "iu":
        return np.result_type(dtype, operand.dtype).kind in "iu"
    known = constant_of(operand)
    return dtype.kind == "f" and known is not None and constant_of(builder().cast(operand, dtype)) == known


def _one_by_one(ufunc: np.ufunc, view: Tracer, indices: Sequence[Value], values: Sequence[Value]) -> None:
    count = product(indices[0].shape)
    columns = [new_array(reshaped(index, (count,))) for index in indices]
    operands = [new_array(reshaped(value, (count, *view.dims[len(indices) :]))) for value in values]

    def step(position: Any) -> None:
        part = view[(*(column[position] for column in columns), ...)]
        ufunc(part, *(operand[position] for operand in operands), out=part, casting="unsafe")

    for_each(count, step)


def reduceat(ufunc: np.ufunc, /, array: Any, indices: Any, axis: Any = 0, dtype: Any = None) -> Any:
    source, starts = as_array(array), as_array(indices)
    if not source.dims or source.order != tuple(range(source.ndim)) or starts.ndim != 1 or type(axis) is not int:
        raise NotNative("`reduceat` is compiled for an array in C order and a vector of indices")
    element, position = accumulator(ufunc, source, dtype, None), as_axis(axis, source.ndim)
    combiner = combiner_of(ufunc, element)
    if combiner not in COMBINERS or not _has_any_order(combiner, element) or not np.can_cast(starts.element, np.intp):
        raise NotNative(f"`{ufunc.__name__}.reduceat` is not compiled for these dtypes")
    length = python_int(source.dims[position])
    is_inside = ((starts >= 0) & (starts < length)).all()
    check(is_inside.read(), IndexError, f"an index is out-of-bounds in {ufunc.__name__}.reduceat")
    bounds = call(np.concatenate, [starts.astype(np.intp), call(np.full, 1, length, np.intp)])
    result = new_array(Tensor(element, (*source.dims[:position], starts.dims[0], *source.dims[position + 1 :])))
    rows, totals = (call(np.moveaxis, whole, position, 0) for whole in (source.astype(element), result))
    typical = max(hint(source.dims[position]) // max(hint(starts.dims[0]), 1), 1)

    def step(index: Any) -> None:
        start, stop = bounds[index], bounds[index + 1]
        count = builder().bind(np.maximum(stop - start, 1).read(), Symbol("length", 1, LARGEST_EXTENT, typical))
        total = _reduce_segment(str(combiner), rows, start, count)
        has_signs = combiner == "add" and element.kind in "fc"
        is_tested = has_signs and rows.ndim == 1 and current_trace().is_for_cpu  # A whole row often holds some zero.
        totals[index] = _signed(total, window(rows, start, count)) if has_signs and not is_tested else total

        def sign_zero() -> tuple[()]:
            # Its own read, so that the sum's need not be stored for this.
            totals[index] = _signed(total, window(rows, start, count)[::-1])
            return ()

        if is_tested:
            either(functools.reduce(operator.or_, (part == 0 for part in _parts(total))), sign_zero, tuple)

    for_each(starts.dims[0], step)
    return result


def _has_any_order(combiner: str, dtype: DType) -> bool:
    return combiner == "add" if dtype.kind == "c" else dtype != np.float16


def _parts(numbers: Any) -> list[Any]:
    return [numbers.real, numbers.imag] if numbers.dtype.kind == "c" else [numbers]


def _signed(total: Any, segment: Any) -> Any:
    """NumPy starts a sum from its first term, so one of negative zeros is -0."""
    pairs = zip(_parts(segment), _parts(total), strict=True)
    signed = [call(np.where, np.signbit(terms).all(axis=0), -abs(part), part) for terms, part in pairs]
    return make_complex(*signed) if len(signed) > 1 else signed[0]


def _reduce_segment(combiner: str, rows: Tracer, start: Any, count: Dim) -> Any:
    """The short segments of a vector are all read at one length, which needs no branch that is hard to predict."""
    width = max(1 << (3 * hint(count) // 2).bit_length(), _NARROWEST)  # Well over the mean, so that most fit.

    def reduced(segment: Tracer) -> Any:
        return array_or_scalar(builder().apply(ops.Reduce(combiner, (0,)), segment.read()))

    def exactly() -> Any:
        return reduced(window(rows, start, count))

    def padded() -> Any:
        is_own = np.arange(width) < python_int(count)
        return reduced(call(np.where, is_own, window(rows, start, width), identity_of(combiner, rows.element)))

    if rows.ndim > 1 or width > min(_WIDEST, hint(rows.dims[0])) or not current_trace().is_for_cpu:
        return exactly()
    return either((start + width <= python_int(rows.dims[0])) & (python_int(count) <= width), padded, exactly)


for _ufunc in UFUNCS:
    if _ufunc.nin == 2:
        implements(_ufunc.outer)(functools.partial(outer, _ufunc))
    if (_ufunc.nin, _ufunc.nout) == (2, 1):
        implements(_ufunc.reduceat)(functools.partial(reduceat, _ufunc))
    if _ufunc.nout == 1:
        implements(_ufunc.at)(functools.partial(at, _ufunc))
