"""The few words that the composite functions need beyond NumPy's own."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from clearwing.array.checks import check, is_at_most, is_equal
from clearwing.array.convert import as_tensor, leaves
from clearwing.array.reads import root_of
from clearwing.array.registry import Function, NotNative, call, implements, refusing_other_arguments
from clearwing.array.scalars import NumpyScalar, python_int
from clearwing.array.trace import builder
from clearwing.array.traced import Traced, concrete
from clearwing.array.tracer import Order, Tracer, array_or_scalar, new_array
from clearwing.ir import ops
from clearwing.ir.types import FLOAT64, INT64, DType
from clearwing.symbolic import Dim, IndexMap, Shape, axis


def composite(*originals: Any) -> Callable[[Function], Function]:
    """As `implements`, but sees to `out=`, and leaves byte-swapped arrays to NumPy, which often keeps their order."""

    def register(function: Function) -> Function:
        for original in originals:
            fitted = _with_out(refusing_other_arguments(function, original), original)
            implements(original)(_for_native_order(fitted))
        return function

    return register


def _with_out(function: Callable[..., Any], original: Any) -> Callable[..., Any]:
    """If only the original takes `out`, the result is copied there. Anything subtler than that is left to NumPy."""

    @functools.wraps(function)
    def storing(*arguments: Any, **keywords: Any) -> Any:
        if "out" not in keywords or _takes_out(function) or not _takes_out(original):
            return function(*arguments, **keywords)
        out = keywords.pop("out")
        result = function(*arguments, **keywords)
        if out is None:
            return result
        roots = {root_of(leaf.ref) for leaf in leaves([*arguments, *keywords.values()]) if isinstance(leaf, Tracer)}
        is_alike = isinstance(out, Tracer) and out.dims and (out.dtype, out.dims) == (result.dtype, result.dims)
        if not is_alike or not out.writeable or root_of(out.ref) in roots:
            raise NotNative("`out` is native here only as another array of the result's dtype and shape")
        out[...] = result
        return out

    return storing


def _takes_out(function: Any) -> bool:
    try:
        return isinstance(function, np.ufunc) or "out" in inspect.signature(function).parameters
    except ValueError:  # Older versions of NumPy give no signature for functions written in C.
        return False


def _for_native_order(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        if any(isinstance(value, Tracer) and not value.dtype.isnative for value in (*arguments, *keywords.values())):
            raise NotNative("this function is native only for arrays in this machine's byte order")
        return function(*arguments, **keywords)

    return checked


def is_sequence(value: Any) -> bool:
    if isinstance(value, Traced):
        return bool(value.dims)
    return isinstance(value, list | tuple | range) or np.ndim(value) > 0


def items(value: Any) -> list[Any]:
    """The items of a sequence, or a lone value in a list."""
    return list(value) if is_sequence(value) else [value]


def fixed(integer: Any) -> int:
    """An integer that decides the form of the graph, such as a number of repetitions of an operation."""
    return operator.index(concrete(integer))


def sizes(shape: Iterable[Dim]) -> tuple[Any, ...]:
    """Extents as the Python integers that NumPy's functions take."""
    return tuple(python_int(extent) for extent in shape)


def replaced(values: Sequence[Any], position: int, *new: Any) -> tuple[Any, ...]:
    """The values, with any number of new ones in place of that at `position`."""
    return (*values[:position], *new, *values[position + 1 :])


def axes_of(rank: int) -> Shape:
    """The targets of the identity map."""
    return tuple(axis(position) for position in range(rank))


def along(position: int, index: Any) -> tuple[Any, ...]:
    """The key that applies an index to one axis."""
    return (*[slice(None)] * position, index)


def lying_along(vector: Any, position: int, rank: int) -> Any:
    """A vector as one axis of an open grid."""
    return vector[replaced([None] * rank, position, slice(None))]


def iota(shape: Shape, target: Dim) -> Tracer:
    """The array that holds an expression of its own indices."""
    return new_array(builder().apply(ops.Iota(IndexMap(shape, (target,)))))


def remapped(a: Tracer, shape: Shape, targets: Shape, order: Order | None = None) -> Tracer:
    """A fresh array with `out[i] = a[targets(i)]`, for any targets that stay in range."""
    return new_array(builder().reindex(a.read(), IndexMap(shape, targets)), order)


def looked_up(table: Tracer, *places: Any) -> Any:
    """`table[places]` with no check: a place that is out of range gives some value."""
    return array_or_scalar(builder().apply(ops.Gather(), table.read(), *map(as_tensor, places)))


def tally(places: Tracer, weights: Tracer | None, length: Dim, dtype: DType = FLOAT64) -> Any:
    """The total weight at each position, for a vector of places that are in range."""
    totals = call(np.zeros, python_int(length), INT64 if weights is None else dtype)
    amounts: Any = np.ones_like(places) if weights is None else weights.astype(dtype)
    totals.scatter(amounts.read(), [places.read()], "add", any_order=True)
    return totals


def precedes(left: Any, right: Any) -> Any:
    """The order of `np.sort`, in which NaN comes last."""
    return ~(left >= right) & (left == left) if left.dtype.kind == "f" else left < right


def conformed(a: Tracer, shape: Shape, error: type[Exception], message: str) -> Tracer:
    """A view with the given extents, which must be those that the array has."""
    check(a.ndim == len(shape), error, message)
    for have, want in zip(a.dims, shape, strict=True):
        check_equal(have, want, error, message)
    return a.reindexed(IndexMap.identity(shape))


def check_equal(left: Dim, right: Dim, error: type[Exception], message: str) -> None:
    check(is_equal(left, right), error, message)


def check_at_most(left: Dim, right: Dim, error: type[Exception], message: str) -> None:
    check(is_at_most(left, right), error, message)


def in_order(a: Any, order: Sequence[int] | None = None) -> Any:
    """A copy of an array, in C order by default. A scalar stays what it is."""
    return new_array(a.read(), order) if isinstance(a, Tracer) else a


def choice(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`np.where`, but with a scalar in place of an array without axes."""
    result = call(np.where, condition, if_true, if_false)
    return result if result.ndim else NumpyScalar(result.read())
