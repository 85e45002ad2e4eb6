"""Sorting. Short lines are ranked by comparing all pairs, or go through a network. The rest are left to NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.control import either, for_each
from clearwing.array.convert import as_array, as_dim
from clearwing.array.functions.axes import moveaxis
from clearwing.array.functions.joining import flat_or_along
from clearwing.array.functions.toolkit import along, composite, conformed, iota, is_sequence, items, precedes
from clearwing.array.registry import NotNative, call, method
from clearwing.array.routines import emit_call, modelled_on, rehearse, routine
from clearwing.array.scalars import python_int
from clearwing.array.trace import current_trace
from clearwing.array.tracer import Tracer, new_array
from clearwing.ir import ops
from clearwing.ir.types import INT64, Tensor
from clearwing.symbolic import axis as index
from clearwing.symbolic import hint, product

_SHORT_LINE = 8  # Up to here, comparing all pairs beats NumPy on each line.
_FEW_PAIRS = 512  # Up to here, comparing them costs less than calling NumPy at all.
_VECTOR_LINE = 27  # Up to here, lines are sorted side by side,
_LEAST_LINES, _LINES_PER_PAIR = 256, 8  # if there are enough of them to repay the compile time.
_SAMPLE = 8  # The lines that are looked at for ties before the others are ranked.


def _sorted_by(function: Any, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """Back ends meet a routine with an `axis` that counts from the front, and maybe a `kind`."""
    a, axis = flat_or_along(a, axis)
    check(kind is None or stable is None, ValueError, "`kind` and `stable` can't be provided at the same time")
    kind = "stable" if stable or kind == "mergesort" else kind
    options = {"kind": kind} if kind else {}
    keywords = {"axis": axis, **options}
    by_numpy = functools.partial(routine, function, [a], [a.dims], **keywords)
    # NumPy's unstable sorts order equal elements in a way that depends on the CPU. Where that shows, they must run.
    shows_ties = kind != "stable" and (function is np.argsort or a.element.kind == "f")
    if _has_many_short_lines(a, axis) and (function is np.sort or (shows_ties and a.element.kind == "f")):
        model = rehearse(function, a, **keywords)
        if function is np.sort:
            return _by_network(a, axis, model, by_numpy)
        return _by_ranks(a, axis, model, by_numpy, **options)
    inverts = function is np.argsort and _is_permutation(a, axis)
    if not inverts and not _is_short(a, axis, expects_ties=shows_ties and a.element.kind != "f"):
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

    if inverts:
        return arranged(lines)
    if not shows_ties:
        return stably()
    if function is np.sort:
        return either(~has_negative_zero(a), stably, by_numpy)
    ranks = (other < mine).sum(axis=-1)
    return either(2 * ranks.sum() == a.size * (lines.shape[-1] - 1), lambda: arranged(ranks), by_numpy)


def _is_permutation(a: Tracer, axis: int) -> bool:
    """Whether it is what `argsort` gave along that axis, as when ranks are found by sorting twice."""
    op = a.read().op
    return isinstance(op, ops.Call) and op.function is np.argsort and op.keywords["axis"] == axis


def _is_short(a: Tracer, axis: int, expects_ties: bool) -> bool:
    length = a.dims[axis]
    if not current_trace().is_for_cpu or not isinstance(length, int) or a.element.kind == "c" or 0 in a.dims:
        return False
    return hint(product(a.dims)) * length <= _FEW_PAIRS or (length <= _SHORT_LINE and not expects_ties)


def _has_many_short_lines(a: Tracer, axis: int) -> bool:
    length = a.dims[axis]
    if not current_trace().is_for_cpu or a.element.kind not in "iuf" or a.element == np.float16:
        return False
    is_short = isinstance(length, int) and 1 < length <= _VECTOR_LINE
    return is_short and hint(product(a.dims)) >= hint(length) * max(_LEAST_LINES, _LINES_PER_PAIR * hint(length) ** 2)


def _by_network(a: Tracer, axis: int, model: Any, by_numpy: Callable[[], Any]) -> Any:
    """Each wire holds one element of every line, so the lines are sorted side by side."""

    def network() -> Any:
        wires = [a[along(axis, slice(k, k + 1))] for k in range(a.shape[axis])]
        for low, high in exchanges(len(wires)):
            x, y = wires[low], wires[high]
            wires[low], wires[high] = np.where(x < y, x, y), np.where(y < x, x, y)
        return modelled_on(model, call(np.concatenate, wires, axis).read())

    return (
        either(~(has_negative_zero(a) | np.isnan(a).any()), network, by_numpy) if a.element.kind == "f" else network()
    )


def _by_ranks(a: Tracer, axis: int, model: Any, by_numpy: Callable[[], Any], **options: Any) -> Any:
    """A line with a tie or a NaN goes to NumPy afterwards. They all do, if one of the first few has any."""
    moved = moveaxis(a, axis, -1)
    lines, length = moved.reshape(python_int(product(moved.dims[:-1])), moved.shape[-1]), moved.shape[-1]

    def ranked(rows: Any) -> tuple[Any, Any]:
        ranks = (rows[:, None, :] < rows[:, :, None]).sum(axis=-1)
        return ranks, 2 * ranks.sum(axis=-1) != length * (length - 1)

    def by_counting() -> Any:
        (ranks, has_ties), order = ranked(lines), new_array(Tensor(INT64, lines.dims))
        order.scatter(iota(lines.dims, index(1)).read(), [iota(lines.dims, index(0)).read(), ranks.read()])
        tied = call(np.flatnonzero, has_ties)

        def mend(nth: Any) -> None:
            order[tied[nth]] = routine(np.argsort, [lines[tied[nth]]], [(length,)], axis=0, **options)

        for_each(tied.dims[0], mend)
        return modelled_on(model, moveaxis(order.reshape(moved.shape), -1, axis).read())

    return either(ranked(lines[:_SAMPLE])[1].any(), by_numpy, by_counting)


def exchanges(count: int) -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's merge exchange compares, in order."""
    top = 1 << (count - 1).bit_length() >> 1
    for bit in (top >> shift for shift in range(top.bit_length())):
        distance, wanted, limit = bit, 0, top
        while distance:
            yield from ((low, low + distance) for low in range(count - distance) if low & bit == wanted)
            distance, wanted, limit = limit - bit, bit, limit >> 1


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
