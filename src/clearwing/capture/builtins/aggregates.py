"""Built-in functions that make a container of many items, or one value."""

from __future__ import annotations

import collections
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.scalars import python_int
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.capture import limits, operators, prelude
from clearwing.capture.boundary import Live
from clearwing.capture.branches import each_option
from clearwing.capture.builtins.table import HANDLERS, handles, interpreted
from clearwing.capture.containers import CONTAINERS, is_known, items_of, to_list
from clearwing.capture.context import Context
from clearwing.capture.host import HostCall, call_host
from clearwing.capture.lists import GrowingList, made
from clearwing.capture.natives import apply, natively
from clearwing.capture.objects import special_method
from clearwing.capture.probes import call_untraced
from clearwing.capture.sequences import Range
from clearwing.capture.splits import Split
from clearwing.capture.unzipped import Column
from clearwing.capture.values import Symbolic, Variant, is_number, type_of
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Shape, at_most, maximum


@handles(len)
def length(context: Context, value: Any) -> Any:
    if isinstance(value, GrowingList):
        return value.size
    if isinstance(value, Range):
        return python_int(maximum(value.length, 0))
    if (method := special_method(context, value, "__len__")) is not None:
        return context.call(method)
    return len(value) if isinstance(value, CONTAINERS) else apply(context, len, (value,))


handles(list)(lambda context, items=(): to_list(context, items))


@handles(tuple)
def _tuple(context: Context, items: Any = ()) -> Any:
    if isinstance(items, Live):
        return call_host(context, tuple, items, kind=tuple)
    return items if type(items) is tuple else tuple(items_of(context, items))


@handles(set)
def _set(context: Context, items: Any = ()) -> Any:
    target = made(context, set())
    context.call(prelude.add_all, target, items)
    return target


@handles(dict)
def _dict(context: Context, items: Any = (), /, **named: Any) -> Any:
    if not isinstance(items, (*CONTAINERS, Traced, Symbolic)):
        return HostCall(context, dict, (items,), named, True).result(dict)
    if isinstance(items, dict):
        return made(context, {**items, **named})
    target = made(context, {})
    for pairs in (items, tuple(named.items())):
        context.call(prelude.put_all, target, pairs)
    return target


@handles(collections.deque)
def _deque(context: Context, iterable: Any = (), maxlen: Any = None) -> Any:
    return made(context, collections.deque(items_of(context, iterable), None if maxlen is None else int(maxlen)))


@handles(collections.defaultdict)
def _defaultdict(context: Context, factory: Any = None) -> Any:
    if not isinstance(factory, type | None):
        raise Unsupported("a `defaultdict` is compiled only with a class as its factory")
    return made(context, collections.defaultdict(factory))


@handles(sorted)
def _sorted(context: Context, items: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    listed = to_list(context, items)
    keys = listed if key is None else to_list(context, context.call(prelude.mapped, key, listed))
    if isinstance(listed, list) and isinstance(keys, list) and is_known([keys, reverse]):
        order = natively(sorted, range(len(listed)), key=keys.__getitem__, reverse=reverse)
        return made(context, [listed[position] for position in order])
    if key is None and isinstance(listed, list) and type(reverse) is bool and _sorts_by_exchanges(listed):
        for end in range(1, len(listed)):
            for at in range(end, 0, -1):
                listed[at - 1 : at + 1] = context.call(prelude.in_order, *listed[at - 1 : at + 1], reverse)
        return listed
    return call_host(context, _sorted_by, listed, keys, reverse, kind=list)


def _sorts_by_exchanges(numbers: list[Any]) -> bool:
    """Among more than two floats, where a NaN ends up would show the algorithm."""
    if len(numbers) > limits.SORTED_NUMBERS or not all(map(is_number, numbers)):
        return False
    kinds = {np.dtype(type_of(number)).kind for number in numbers}
    return kinds <= ({"i", "u", "f"} if len(numbers) <= 2 else {"i"}) and len(set(map(type_of, numbers))) <= 1


def _sorted_by(items: list[Any], keys: list[Any], reverse: bool) -> list[Any]:
    return [items[position] for position in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]


def _aggregate(original: Any, loop: Callable[..., Any]) -> Callable[..., Any]:
    """A function that arrays have natively, and other iterables by a loop."""

    def aggregate(context: Context, items: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(items, Live | Tracer) or (isinstance(items, CONTAINERS) and is_known(items)):
            return apply(context, original, (items, *arguments), keywords)
        return context.call(loop, items, *arguments, **keywords)

    return aggregate


for _original, _loop in {
    sum: prelude.total,
    any: prelude.any_of,
    all: prelude.all_of,
    math.prod: prelude.multiplied,
}.items():
    HANDLERS[_original] = _aggregate(_original, _loop)


def _extreme(original: Any, context: Context, /, *arguments: Any, **keywords: Any) -> Any:
    items = arguments[0] if len(arguments) == 1 else arguments
    if isinstance(items, Variant):
        return each_option(context, items, lambda option: _extreme(original, context, option, **keywords))
    if not keywords and isinstance(items, tuple | list) and items and all(map(operators.is_numeric, items)):
        return functools.reduce(functools.partial(_better, original, context), items)
    if not keywords and isinstance(items, Tracer | Live):
        return apply(context, original, arguments)
    return context.call(prelude.extreme, operator.lt if original is min else operator.gt, items, **keywords)


def _better(original: Any, context: Context, best: Any, item: Any) -> Any:
    """A number of several types is compared once, as in an `if`, so that its type and its value stay in step."""
    if isinstance(best, Variant):
        return context.call(prelude.better, operator.lt if original is min else operator.gt, best, item)
    return apply(context, original, (best, item))


for _original in (min, max):
    handles(_original, variants=True)(functools.partial(_extreme, _original))


def _from_list(original: Any) -> Callable[..., Any]:
    """A function of NumPy's that stacks a list of arrays along a new first axis."""

    def convert(context: Context, /, *arguments: Any, **keywords: Any) -> Any:
        items = arguments[0] if arguments else None
        if isinstance(items, Column):
            return convert(context, items.as_list(), *arguments[1:], **keywords)
        if isinstance(items, GrowingList) and items.is_hosted and (array := items.as_operand(context)) is not None:
            is_done = original in (np.array, np.asarray) and len(arguments) == 1 and not keywords
            return array if is_done else apply(context, original, (array, *arguments[1:]), keywords)
        return apply(context, original, arguments, keywords)

    return convert


_OF_A_STACK = """
    array asarray mean sum prod std var max min amax amin ptp argmax argmin any all median percentile quantile average
    nanmean nansum nanmax nanmin nanmedian cumsum sort
"""

for _original in (getattr(np, name) for name in _OF_A_STACK.split()):
    handles(_original, variants=True)(_from_list(_original))


@handles(np.stack, variants=True)
def _stack(context: Context, /, *arguments: Any, **keywords: Any) -> Any:
    """A list that grows is stacked along the first axis, which then moves to its place."""
    match (*arguments, *keywords.values()) if arguments and keywords.keys() <= {"axis"} else ():
        case GrowingList(is_hosted=True) as items, *rest if [type(axis) for axis in rest] in ([], [int]):
            if (whole := items.stacked(context)) is not None:
                return whole if rest in ([], [0]) else context.call(prelude.with_first_axis_at, whole, *rest)
    return apply(context, np.stack, arguments, keywords)


# For each function that joins arrays: the shape that it gives each, and the axis for that rank.
_JOINS: dict[Any, tuple[Callable[[Shape], Shape], Callable[[int], int]]] = {
    np.concatenate: (tuple, lambda rank: 0),
    np.vstack: (lambda shape: (1, *shape) if len(shape) == 1 else shape, lambda rank: 0),
    np.hstack: (tuple, lambda rank: min(rank - 1, 1)),
    np.column_stack: (lambda shape: (*shape, 1) if len(shape) == 1 else shape, lambda rank: 1),
    np.dstack: (lambda shape: (1, *shape, 1)[len(shape) - 1 :] if len(shape) < 3 else shape, lambda rank: 2),
}


def _join(original: Any, context: Context, /, *arguments: Any, **keywords: Any) -> Any:
    (promoted, along), array = _JOINS[original], None
    match (*arguments, *keywords.values()) if arguments and keywords.keys() <= {"axis"} else ():
        case [GrowingList() as items]:
            array = items.joined(context, promoted, along)
        case GrowingList() as items, axis if original is np.concatenate and type(axis) is int:
            array = items.joined(context, promoted, lambda rank: axis)
    return apply(context, original, arguments, keywords) if array is None else array


for _original in _JOINS:
    handles(_original, variants=True)(functools.partial(_join, _original))


def _split(original: Any, context: Context, /, *arguments: Any, **keywords: Any) -> Any:
    """Many cuts, or a number of them that the run decides, make a `Split`, or else a list that grows in a loop."""
    match arguments, keywords.get("axis", 0):
        case (Tracer() as array, Tracer(ndim=1) as cuts), int(axis) if keywords.keys() <= {"axis"}:
            is_plain = cuts.dtype.kind in "iu" and -array.ndim <= axis < array.ndim
            if is_plain and context.is_for_cpu and not at_most(cuts.dims[0], limits.CHEAP_TRIPS):
                is_only_read = context.site not in context.lessons.live_containers
                if is_only_read and axis % array.ndim == 0 and cuts.dtype != np.uint64:
                    return Split.of(context, array, cuts)
                return context.call(prelude.pieces, array, cuts, (slice(None),) * (axis % array.ndim))
    return apply(context, original, arguments, keywords)


for _original in (np.split, np.array_split):
    handles(_original, variants=True)(functools.partial(_split, _original))


@handles(math.fsum)
def _fsum(context: Context, items: Any) -> Any:
    listed = items if isinstance(items, Tracer) else to_list(context, items)
    if isinstance(listed, Tracer | list):
        return apply(context, math.fsum, (listed,))
    return call_host(context, math.fsum, listed, kind=float)


@handles(np.trim_zeros, variants=True)
def _trim_zeros(context: Context, items: Any, *arguments: Any, **keywords: Any) -> Any:
    """Unlike the rest of NumPy, it gives a list for a list."""
    return (call_untraced if isinstance(items, GrowingList) else apply)(
        context, np.trim_zeros, (items, *arguments), keywords
    )


handles(functools.reduce)(interpreted(prelude.reduced))
