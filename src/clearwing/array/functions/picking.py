"""Reading and writing chosen elements: by position, by mask, and by condition."""

from __future__ import annotations

from typing import Any

import numpy as np

from clearwing.array.checks import as_value, check
from clearwing.array.convert import as_array, as_axis, as_operand, is_python_number, result_type
from clearwing.array.functions.axes import atleast_1d
from clearwing.array.functions.joining import flat_or_along, resize
from clearwing.array.functions.toolkit import along, check_equal, composite, in_order, replaced
from clearwing.array.layout import is_contiguous
from clearwing.array.reads import root_of
from clearwing.array.reductions import deliver
from clearwing.array.registry import NotNative, call, method
from clearwing.array.scalars import NumpyScalar
from clearwing.array.trace import builder
from clearwing.array.tracer import Tracer, array_or_scalar
from clearwing.ir import ops
from clearwing.support.errors import Unsupported
from clearwing.symbolic import at_most


def positions_among(indices: Any, count: Any, mode: str) -> Any:
    """Integers as indices among `count` things, which only the mode "raise" leaves out of range."""
    indices = as_array(indices)
    if not np.can_cast(indices.dtype, np.intp) or mode not in ("raise", "wrap", "clip"):
        raise NotNative("positions are native only as integers, in the modes 'raise', 'wrap' and 'clip'")
    indices = indices.astype(np.intp)
    return indices if mode == "raise" else indices % count if mode == "wrap" else np.clip(indices, 0, count - 1)


def _destination(array: Any) -> Tracer:
    check(isinstance(array, Tracer | np.ndarray), TypeError, "the destination must be an array")
    return as_array(array)


@composite(np.take, method("take"))
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    a, axis = flat_or_along(atleast_1d(a), axis)
    if out is not None and out.dtype != a.dtype:
        raise NotNative("`take` is native only into an array of the same dtype")
    return deliver(a[along(axis, positions_among(indices, a.shape[axis], mode))].read(), None, out)


@composite(np.put, method("put"))
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    a = _destination(a)
    places = positions_among(ind, a.size, mode).flatten()
    if mode != "raise" or places.dims == (1,):
        a.flat[places] = v
        return
    if root_of(a.ref) in {root_of(given.ref) for given in (ind, v) if isinstance(given, Tracer)}:
        raise NotNative("what a failing `put` writes depends on how its arguments overlap")
    # NumPy writes the elements before the first position that is out of range, unless it works on a copy.
    is_outside = (places < -a.size) | (places >= a.size)
    count = np.where(is_outside, call(np.arange, places.size), places.size).min(initial=places.size)
    is_direct = NumpyScalar(as_value(is_contiguous(a, range(a.ndim))))
    a.flat[places[: count * (is_direct | (count == places.size))]] = v
    check(count == places.size, IndexError, "index is out of bounds for axis 0 with size {}", a.size)


def _key_along(arr: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    check(indices.dtype.kind in "iu", IndexError, "`indices` must be an integer array")
    check(indices.ndim == arr.ndim, ValueError, "`indices` and `arr` must have the same number of dimensions")
    return replaced(call(np.indices, arr.shape, sparse=True), axis, indices)


@composite(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr, axis = flat_or_along(arr, axis)
    return arr[_key_along(arr, as_array(indices), axis)]


@composite(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        raise NotNative("`put_along_axis` is native only along an axis")
    arr = _destination(arr)
    arr[_key_along(arr, as_array(indices), as_axis(axis, arr.ndim))] = values


@composite(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    condition = as_array(condition)
    check(condition.ndim == 1, ValueError, "condition must be a 1-d array")
    return take(a, np.flatnonzero(condition), axis)


@composite(method("compress"))
def _compress_method(a: Any, condition: Any, axis: Any = None) -> Any:
    return compress(condition, a, axis)


@composite(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return compress(as_array(condition).flatten(), arr)


@composite(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    dst, src, mask = _destination(dst), as_operand(src), as_array(where)
    source = result_type(dst, src) if is_python_number(src) else src.dtype
    if mask.dtype != bool or casting in ("no", "equiv"):
        raise NotNative("`copyto` is native only under a boolean mask, with a rule that allows some casts")
    check(np.can_cast(source, dst.dtype, casting), TypeError, f"Cannot cast from {source} to {dst.dtype}")
    incoming = call(np.empty_like, dst)
    incoming[...] = as_array(src, source)
    dst[...] = np.where(np.broadcast_to(mask, dst.shape), incoming, dst)


def _mask_and_values(a: Tracer, mask: Any, values: Any) -> tuple[Any, Any]:
    mask, given = as_array(mask).astype(bool).flatten(), as_array(values)
    check_equal(mask.dims[0], a.flatten().dims[0], ValueError, "mask and data must be the same size")
    if not (is_python_number(values) or np.can_cast(given.dtype, a.dtype)) or not at_most(1, given.flatten().dims[0]):
        raise NotNative("a masked write is native only for values that exist and fit the array's dtype")
    return mask.reshape(a.shape), as_array(values, a.element).flatten()


@composite(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    a = _destination(a)
    mask, values = _mask_and_values(a, mask, values)
    a[...] = np.where(mask, resize(values, a.shape), a)


@composite(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    arr = _destination(arr)
    mask, vals = _mask_and_values(arr, mask, vals)
    arr[mask] = resize(vals, arr[mask].shape)


@composite(np.choose, method("choose"))
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    options = [as_operand(option) for option in choices]
    check(len(options) > 0, ValueError, "0-length sequence.")
    which, dtype = positions_among(a, len(options), mode), result_type(*options)
    check(np.all((which >= 0) & (which < len(options))), ValueError, "invalid entry in choice array")
    chosen = select([which == k for k in range(len(options))], options, dtype.type(0))
    return array_or_scalar(chosen.read())


@composite(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions, options = [as_array(c) for c in condlist], [as_operand(option) for option in (*choicelist, default)]
    check(len(conditions) == len(options) - 1 > 0, ValueError, "there must be as many cases as conditions")
    check(all(c.dtype == bool for c in conditions), TypeError, "invalid entry in condlist: should be boolean ndarray")
    dtype = result_type(*options)
    if dtype.kind == "u" and any(map(is_python_number, choicelist)):
        raise NotNative("`select` cannot store a Python number in an unsigned dtype")
    result = as_array(options.pop()).astype(dtype)
    for condition, option in zip(reversed(conditions), reversed(options), strict=True):
        result = np.where(condition, as_array(option).astype(dtype), result)
    return in_order(result)


@composite(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = as_array(x)
    if not (x.ndim and isinstance(condlist, list | tuple) and all(isinstance(c, Tracer) for c in condlist)):
        raise NotNative("`piecewise` is native only for an array and a list of masks")
    masks = [mask.astype(bool) for mask in condlist]
    if len(funclist) == len(masks) + 1:
        masks.append(~np.stack(masks).any(axis=0))
    check(len(funclist) == len(masks), ValueError, "there must be as many functions as conditions, or one more")
    result = np.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        result[mask] = _applied(piece, x[mask], *args, **kw) if callable(piece) else piece
    return result


def _applied(function: Any, values: Tracer, /, *args: Any, **keywords: Any) -> Any:
    """`function(values)`, which NumPy skips if there are none. So it may have no effects, and may not raise."""
    nodes = builder().blocks[-1].nodes
    before = len(nodes)
    result = function(values, *args, **keywords)
    if not all(node.op.pure or isinstance(node.op, ops.Read | ops.Allocate) for node in nodes[before:]):
        raise Unsupported("a function given to `piecewise` does more than compute", advice="Use `np.where`.")
    return result
