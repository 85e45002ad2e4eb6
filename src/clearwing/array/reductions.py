"""Reductions and scans: `reduce` and `accumulate` of ufuncs, and the functions that are named for them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clearwing.array.broadcasting import require_broadcast, stretch
from clearwing.array.checks import all_of, check, elementwise, is_at_most, is_equal
from clearwing.array.convert import as_array, as_axes, as_axis, as_stored, as_tensor, dims_of, native
from clearwing.array.folds import folded, scanned
from clearwing.array.layout import result_order
from clearwing.array.registry import NotNative, call, implements, method
from clearwing.array.reshaping import flatten, reshaped
from clearwing.array.trace import builder, current_trace
from clearwing.array.tracer import Tracer, array_or_scalar
from clearwing.array.ufuncs import UFUNCS, as_mask, as_output
from clearwing.ir import ops
from clearwing.ir.elementwise import COMBINERS, PRIMITIVES, identity_of
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, FLOAT32, INT64, DType
from clearwing.symbolic import IndexMap, Shape, hint, product

NO_VALUE: Any = np._NoValue
_LONG_ROW = 32

_ON_BOOLEANS = {
    **dict.fromkeys(("add", "maximum", "fmax", "logical_or"), "bitwise_or"),
    **dict.fromkeys(("multiply", "minimum", "fmin", "logical_and"), "bitwise_and"),
    "logical_xor": "bitwise_xor",
}
_ON_INTEGERS = {"fmax": "maximum", "fmin": "minimum"}


def combiner_of(ufunc: np.ufunc, dtype: DType) -> str | None:
    """The binary primitive that does a ufunc's work on one dtype, if there is one."""
    renamed = {"b": _ON_BOOLEANS, "i": _ON_INTEGERS, "u": _ON_INTEGERS}.get(dtype.kind, {})
    primitive = PRIMITIVES.get(renamed.get(ufunc.__name__, ufunc.__name__))
    raises = ufunc is np.power and dtype.kind == "i"
    if not primitive or dtype.kind not in primitive.kinds or primitive.result != "same" or ufunc is np.ldexp or raises:
        return None
    return primitive.name


def accumulator(ufunc: np.ufunc, array: Tracer, dtype: Any, output: Tracer | None) -> DType:
    options: dict[str, Any] = {} if dtype is None else {"signature": (native(dtype), None, None)}
    dtypes = (None if output is None else output.element, array.element, None)
    found = ufunc.resolve_dtypes(dtypes, reduction=True, casting="unsafe", **options)
    may_stop_halfway = ufunc is np.power and found[0].kind == "i" and output is not None
    if len(set(found)) > 1 or may_stop_halfway:
        raise NotNative(f"this method of `{ufunc.__name__}` is not compiled for {array.dtype}")
    return native(found[0])


def reduced_axes(axis: Any, rank: int) -> tuple[int, ...]:
    if isinstance(axis, list):
        raise TypeError("'list' object cannot be interpreted as an integer")
    return () if rank == 0 and not isinstance(axis, tuple) and axis in (0, -1) else tuple(sorted(as_axes(axis, rank)))


def deliver(contents: Value, order: Sequence[int] | None, output: Tracer | None) -> Any:
    """A result, fresh or in an `out` array of just its shape."""
    if output is None:
        return array_or_scalar(contents, order)
    fits = output.ndim == len(contents.shape) and all_of(*map(is_equal, output.dims, contents.shape))
    check(fits, ValueError, "output parameter has the wrong shape")
    output.write(builder().reindex(builder().cast(contents, output.element), IndexMap.identity(output.dims)))
    return output


def _with_kept_axes(result: Value, shape: Shape, axes: Sequence[int]) -> Value:
    kept = tuple(1 if position in axes else extent for position, extent in enumerate(shape))
    indices = IndexMap.identity(kept).targets
    return builder().reindex(result, IndexMap(kept, tuple(at for k, at in enumerate(indices) if k not in axes)))


def reduce(
    ufunc: np.ufunc,
    /,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> Any:
    source, output = as_array(array), as_output(out)
    axes = reduced_axes(axis, source.ndim)
    mask = None if where is True or where is NO_VALUE else as_mask(where)
    contents = as_tensor(source, accumulator(ufunc, source, dtype, output))
    if len(axes) > 1:
        ufunc.reduce(np.ones((1, 1), contents.dtype), (0, 1))  # NumPy raises if the order matters.
    start = None if initial is NO_VALUE or initial is None else as_stored(initial, contents.dtype)
    has_identity = ufunc.identity is not None and initial is not None
    if start is None and not has_identity:
        _require_elements(ufunc, [source.dims[position] for position in axes], masked=mask is not None)
    chosen = None
    if mask is not None:
        require_broadcast(dims_of(mask), source.dims, "the mask of shape {} cannot be broadcast to shape {}")
        chosen = stretch(as_tensor(mask), source.dims)
    combiner = combiner_of(ufunc, contents.dtype)
    if combiner is not None and combiner in COMBINERS:
        result = _reduced(combiner, contents, axes, start, chosen)
    elif contents.dtype == np.float16 and ufunc in (np.subtract, np.divide):
        raise NotNative("whether NumPy rounds each step to `float16` depends on the layout")
    else:
        start = as_tensor(ufunc.identity, contents.dtype) if start is None and has_identity else start
        result = folded(ufunc, contents, axes, start, chosen)
    return _deliver_reduced(result, [source, mask], axes, keepdims, output)


def _deliver_reduced(
    result: Value, operands: Sequence[Any], axes: Sequence[int], keepdims: Any, output: Tracer | None
) -> Any:
    source = operands[0]
    order = result_order(operands, source.ndim, axes)
    if keepdims is not NO_VALUE and keepdims:
        return deliver(_with_kept_axes(result, source.dims, axes), order, output)
    kept = [position for position in range(source.ndim) if position not in axes]
    return deliver(result, [kept.index(position) for position in order if position in kept], output)


def _require_elements(ufunc: np.ufunc, extents: Sequence[Any], masked: bool) -> None:
    name = ufunc.__name__
    if masked:
        raise ValueError(f"reduction operation '{name}' does not have an identity, so a where mask needs 'initial'")
    filled = all_of(*(is_at_most(1, extent) for extent in extents))
    check(filled, ValueError, f"zero-size array to reduction operation {name} which has no identity")


def _reduced(combiner: str, contents: Value, axes: tuple[int, ...], start: Value | None, mask: Value | None) -> Value:
    """By a primitive whose order is free."""
    dtype = contents.dtype
    if mask is not None:
        contents = elementwise("where", mask, contents, identity_of(combiner, dtype))
    if dtype == np.float16 and combiner in ("add", "multiply"):
        contents = builder().cast(contents, FLOAT32)
    result = builder().cast(builder().apply(ops.Reduce(combiner, axes), contents), dtype)
    return result if start is None else elementwise(combiner, start, result)


def accumulate(ufunc: np.ufunc, /, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    source, output = as_array(array), as_output(out)
    if not source.dims:
        raise TypeError("cannot accumulate on a scalar")
    axes = as_axes(axis, source.ndim)
    if len(axes) != 1:
        raise ValueError("accumulate does not allow multiple axes")
    contents = as_tensor(source, accumulator(ufunc, source, dtype, output))
    combiner, order = combiner_of(ufunc, contents.dtype), result_order([source], source.ndim)
    if combiner is None:
        return deliver(scanned(ufunc, contents, axes[0], order), order, output)
    return deliver(builder().apply(ops.Scan(combiner, axes[0]), contents), order, output)


for _ufunc in UFUNCS:
    if (_ufunc.nin, _ufunc.nout) == (2, 1):
        implements(_ufunc.reduce)(functools.partial(reduce, _ufunc))
        implements(_ufunc.accumulate)(functools.partial(accumulate, _ufunc))


def _total(ufunc: np.ufunc, /, a: Any, axis: Any = None, *arguments: Any, **keywords: Any) -> Any:
    return call(ufunc.reduce, a, axis, *arguments, **keywords)


def _extreme(ufunc: np.ufunc, /, a: Any, axis: Any = None, *arguments: Any, **keywords: Any) -> Any:
    return call(ufunc.reduce, a, axis, None, *arguments, **keywords)


def _logical(
    ufunc: np.ufunc, /, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    return reduce(ufunc, a, axis, BOOL, out, keepdims, where=where)


def _running(ufunc: np.ufunc, /, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    source = as_array(a)
    if axis is None or not source.dims:
        source = flatten(source)
    return accumulate(ufunc, source, 0 if axis is None else axis, dtype, out)


def _position_of(combiner: str, /, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    array, output = as_array(a), as_output(out)
    source = flatten(array) if axis is None or not array.dims else array
    position = as_axis(0 if axis is None else axis, source.ndim)
    if output is not None and output.element != INT64:
        raise NotNative("positions are stored only as `int64`")
    message = f"attempt to get arg{combiner[:3]} of an empty sequence"
    check(is_at_most(1, source.dims[position]), ValueError, message)
    search = ops.ArgReduce(combiner, position)
    is_by_rows = source is not array and _has_long_rows(array)
    result = _search_by_rows(search, array.read()) if is_by_rows else builder().apply(search, source.read())
    if keepdims is not NO_VALUE and keepdims:
        result = _with_kept_axes(result, array.dims, (position,) if source is array else range(array.ndim))
    return deliver(result, None, output)


def _has_long_rows(array: Tracer) -> bool:
    is_plain = current_trace().is_for_cpu and array.ndim > 1 and array.element.kind != "c"
    return is_plain and min(hint(array.dims[0]), hint(product(array.dims[1:]))) >= _LONG_ROW


def _search_by_rows(search: ops.ArgReduce, tensor: Value) -> Value:
    """Finds the best row first, so that the others need not be stored to be flattened."""
    apply, length = builder().apply, product(tensor.shape[1:])
    row = apply(search, apply(ops.Reduce(search.combiner, tuple(range(1, len(tensor.shape)))), tensor))
    column = apply(search, reshaped(apply(ops.Gather(), tensor, row), (length,)))
    return elementwise("add", elementwise("multiply", row, builder().index(length)), column)


_NAMED: dict[str, Callable[..., Any]] = {
    "sum": functools.partial(_total, np.add),
    "prod": functools.partial(_total, np.multiply),
    "max": functools.partial(_extreme, np.maximum),
    "min": functools.partial(_extreme, np.minimum),
    "any": functools.partial(_logical, np.logical_or),
    "all": functools.partial(_logical, np.logical_and),
    "cumsum": functools.partial(_running, np.add),
    "cumprod": functools.partial(_running, np.multiply),
    "argmax": functools.partial(_position_of, "maximum"),
    "argmin": functools.partial(_position_of, "minimum"),
}

for _name, _function in _NAMED.items():
    implements(getattr(np, _name), method(_name))(_function)
implements(np.amax)(_NAMED["max"])
implements(np.amin)(_NAMED["min"])
