"""Sorting. Short lines are ranked by comparing all pairs, and the rest go to NumPy's own routines."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.control import either
from clearwing.array.convert import as_array, as_dim
from clearwing.array.functions.axes import moveaxis
from clearwing.array.functions.joining import flat_or_along
from clearwing.array.functions.toolkit import composite, conformed, iota, is_sequence, items, precedes
from clearwing.array.registry import NotNative, call, method
from clearwing.array.routines import emit_call, modelled_on, rehearse, routine
from clearwing.array.scalars import python_int
from clearwing.array.trace import current_trace
from clearwing.array.tracer import Tracer, new_array
from clearwing.ir.types import INT64, Tensor
from clearwing.symbolic import axis as index
from clearwing.symbolic import hint, product

_SHORT_LINE = 8  # Up to here, comparing all pairs beats NumPy on each line.
_FEW_PAIRS = 512  # Up to here, comparing them costs less than calling NumPy at all.


def _sorted_by(function: Any, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """Back ends meet a routine with an `axis` that counts from the front, and maybe a `kind`."""
    a, axis = flat_or_along(a, axis)
    check(kind is None or stable is None, ValueError, "`kind` and `stable` can't be provided at the same time")
    kind = "stable" if stable or kind == "mergesort" else kind
    keywords = {"axis": axis, **({"kind": kind} if kind else {})}
    by_numpy = functools.partial(routine, function, [a], [a.dims], **keywords)
    # NumPy's unstable sorts order equal elements in a way that depends on the CPU. Where that shows, they must run.
    shows_ties = kind != "stable" and (function is np.argsort or a.element.kind == "f")
    if not _is_short(a, axis, expects_ties=shows_ties and a.element.kind != "f"):
        return by_numpy()
    lines = moveaxis(a, axis, -1)
    mine, other = lines[..., :, None], lines[..., None, :]

    def arranged(ranks: Any) -> Any:
        items = lines if function is np.sort else iota(lines.dims, index(lines.ndim - 1))
        result = new_array(Tensor(items.element, items.dims))
        result.scatter(items.read(), [*(iota(lines.dims, index(k)).read() for k in range(a.ndim - 1)), ranks.read()])
        return modelled_on(rehearse(function, a, **keywords), moveaxis(result, -1, axis).read())

    def stably() -> Any:
        is_earlier = call(np.tri, lines.shape[-1], k=-1, dtype=bool)
        return arranged(np.where(is_earlier, ~precedes(mine, other), precedes(other, mine)).sum(axis=-1))

    if not shows_ties:
        return stably()
    if function is np.sort:
        return either(~has_negative_zero(a), stably, by_numpy)
    ranks = (other < mine).sum(axis=-1)
    return either(2 * ranks.sum() == a.size * (lines.shape[-1] - 1), lambda: arranged(ranks), by_numpy)


def _is_short(a: Tracer, axis: int, expects_ties: bool) -> bool:
    length = a.dims[axis]
    if not current_trace().is_for_cpu or not isinstance(length, int) or a.element.kind == "c" or 0 in a.dims:
        return False
    return hint(product(a.dims)) * length <= _FEW_PAIRS or (length <= _SHORT_LINE and not expects_ties)


def has_negative_zero(a: Any) -> Any:
    return np.any((a == 0) & np.signbit(a))


sort = composite(np.sort)(functools.partial(_sorted_by, np.sort))
argsort = composite(np.argsort, method("argsort"))(functools.partial(_sorted_by, np.argsort))


@composite(method("sort"))
def sort_in_place(a: Tracer, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    check(axis is not None, TypeError, "'NoneType' object cannot be interpreted as an integer")
    a[...] = sort(a, axis, kind, stable=stable)


def _partitioned_by(function: Any, a: Any, kth: Any, axis: Any = -1) -> Tracer:
    a, axis = flat_or_along(a, axis)
    if any(as_array(place).dtype.kind not in "iu" for place in items(kth)):
        raise NotNative("a partition is native only at integer positions")
    places = [python_int(as_dim(place)) for place in items(kth)]
    dtype, order = (a.element, a.order) if function is np.partition else (INT64, None)
    (result,) = emit_call(
        function, [a, places if is_sequence(kth) else places[0]], {"axis": axis}, [Tensor(dtype, a.dims)]
    )
    return new_array(result, order)


partition = composite(np.partition)(functools.partial(_partitioned_by, np.partition))
composite(np.argpartition, method("argpartition"))(functools.partial(_partitioned_by, np.argpartition))


@composite(method("partition"))
def partition_in_place(a: Tracer, kth: Any, axis: Any = -1) -> None:
    check(axis is not None, TypeError, "'NoneType' object cannot be interpreted as an integer")
    a[...] = partition(a, kth, axis)


@composite(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Any:
    keys = [as_array(key) for key in keys]
    check(len(keys) > 0, TypeError, "need sequence of keys with len > 0 in lexsort")
    if not all(key.dtype.isnative for key in keys):  # NumPy then orders complex ones by their imaginary parts first.
        raise NotNative("`lexsort` is native only for keys in this machine's byte order")
    keys = [conformed(key, keys[0].dims, ValueError, "all keys need to be the same shape") for key in keys]
    return routine(np.lexsort, [keys], [keys[0].dims], axis=as_dim(axis))
