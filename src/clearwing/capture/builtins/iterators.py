"""Built-in and standard functions that make iterators, which stay loops."""

from __future__ import annotations

import ast
import functools
import itertools
import operator
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.convert import as_array, as_dim, as_shape
from clearwing.array.scalars import python_int
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.capture import limits, prelude
from clearwing.capture.boundary import Live
from clearwing.capture.branches import branch
from clearwing.capture.builtins.table import HANDLERS, handles, interpreted
from clearwing.capture.callees import Invoke
from clearwing.capture.containers import CONTAINERS, is_known, items_of, to_list
from clearwing.capture.context import Context
from clearwing.capture.host import HostCall, call_host
from clearwing.capture.lists import GrowingList
from clearwing.capture.natives import apply, natively
from clearwing.capture.objects import special_method
from clearwing.capture.routines import OUTERMOST_ITERABLE
from clearwing.capture.sequences import (
    Counting,
    Generator,
    Items,
    Iterator,
    Range,
    Sequence,
    Window,
    Zipped,
    iterator,
    make_range,
    sequence_of,
)
from clearwing.capture.signals import Raised
from clearwing.capture.values import Variant, is_number, type_of
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Dim, minimum, modulo

handles(np.apply_along_axis)(interpreted(prelude.along_axis))
handles(filter)(interpreted(prelude.filtered))
handles(itertools.chain)(interpreted(prelude.chained))
handles(itertools.starmap)(interpreted(prelude.star_mapped))
handles(itertools.chain.from_iterable)(interpreted(prelude.flattened))
handles(itertools.takewhile)(interpreted(prelude.taken_while))
handles(itertools.dropwhile)(interpreted(prelude.dropped_while))
handles(itertools.accumulate)(interpreted(prelude.accumulated))


@handles(itertools.count)
def _count(context: Context, start: Any = 0, step: Any = 1) -> Any:
    if not all(type_of(number) is int for number in (start, step)):
        return call_host(context, itertools.count, start, step)
    return iterator(context, Counting(as_dim(start), as_dim(step)))


@dataclass(eq=False, repr=False)
class _Cycle(Counting):
    """The items of a list or a tuple over and over. With none, it is as many empty tuples."""

    items: tuple[Any, ...] = ((),)

    def item(self, context: Context, index: Dim) -> Any:
        return context.call(operator.getitem, self.items, python_int(modulo(index, len(self.items))))


@handles(itertools.cycle)
def _cycle(context: Context, items: Any) -> Any:
    if type(items) not in (tuple, list) or not items:
        return call_host(context, itertools.cycle, items, borrows=False)
    return iterator(context, _Cycle(0, 1, tuple(items)))


@handles(itertools.repeat, variants=True)
def _repeat(context: Context, item: Any, times: Any = None) -> Any:
    endless = _Cycle(0, 1, (item,))
    return iterator(context, endless if times is None else Window(endless, 0, 1, natively(as_dim, times)))


@handles(itertools.islice)
def _islice(context: Context, items: Any, *bounds: Any) -> Any:
    if isinstance(items, Live) or context.boundary.is_external(items):
        return call_host(context, itertools.islice, items, *bounds, borrows=isinstance(items, (*CONTAINERS, Tracer)))
    natively(itertools.islice, (), *(1 if isinstance(bound, Traced) else bound for bound in bounds))
    span = natively(slice, *bounds)
    start, step = 0 if span.start is None else span.start, 1 if span.step is None else span.step
    for bound in (start, span.stop, step - 1):
        natively(check, bound is None or bound >= 0, ValueError, "a bound of islice() is out of range")
    return context.call(prelude.sliced, items, start, span.stop, step)


@handles(range, variants=True)
def range_of(context: Context, *bounds: Any) -> Any:
    integers = [context.call(operator.index, b) if isinstance(b, Variant) else b for b in bounds]
    return make_range(
        context, *(call_host(context, operator.index, b, kind=int) if isinstance(b, Live) else b for b in integers)
    )


@dataclass(eq=False, repr=False)
class _Computed(Sequence):
    """A generator expression with one `for` and no `if`, which is run on one item of its source at a time."""

    generator: Generator
    source: Sequence

    def __post_init__(self) -> None:
        self.unrolls = self.source.unrolls

    @property
    def length(self) -> Dim:
        return self.source.length

    def inner(self) -> tuple[Sequence, ...]:
        return (self.source,)

    def runs_code(self) -> bool:
        return True

    def item(self, context: Context, index: Dim) -> Any:
        only: dict[Hashable, Any] = {OUTERMOST_ITERABLE: (self.source.item(context, index),)}
        return context.call(prelude.first, replace(self.generator, bindings=only, state=context.new_store(fresh=True)))


def _must_be_run(iterable: Any) -> bool:
    """Whether an iterable is a generator whose items cannot be computed one at a time."""
    if not isinstance(iterable, Generator):
        return False
    match iterable.routine.body:
        case [ast.For(body=[ast.Expr()]), _] if OUTERMOST_ITERABLE in iterable.bindings:
            return _must_be_run(iterable.bindings[OUTERMOST_ITERABLE])
    return True


def _indexable(context: Context, iterable: Any) -> Sequence:
    """The items of an iterable, by index."""
    if isinstance(iterable, Generator) and not _must_be_run(iterable):
        iterable.start(context)
        return _Computed(iterable, _indexable(context, iterable.bindings[OUTERMOST_ITERABLE]))
    sequence = sequence_of(context, iterable)
    if sequence is None:
        raise Unsupported("this iterable cannot be walked in step with another", advice="Make a list of it first.")
    return sequence


@handles(enumerate)
def _enumerate(context: Context, iterable: Any, start: Any = 0) -> Any:
    sequence = sequence_of(context, iterable)
    if sequence is None:
        return context.call(prelude.numbered, iterable, context.call(operator.index, start))
    return iterator(context, Zipped((Counting(natively(as_dim, start)), sequence)))


@handles(zip)
def _zip(context: Context, *iterables: Any, strict: bool = False) -> Any:
    if any(isinstance(iterable, Live) for iterable in iterables):
        return HostCall(context, zip, iterables, {"strict": strict}, True).result(zip)
    at = next((position for position, iterable in enumerate(iterables) if _must_be_run(iterable)), None)
    if at is not None and strict is False:
        sides = [tuple(_indexable(context, other) for other in side) for side in (iterables[:at], iterables[at + 1 :])]
        before, after = (Zipped(side) if side else _Cycle(0) for side in sides)
        return context.call(
            prelude.zipped, before, iterables[at], after, *(python_int(s.length) for s in (before, after))
        )
    return iterator(context, Zipped(tuple(_indexable(context, iterable) for iterable in iterables), None, bool(strict)))


@handles(map)
def _map(context: Context, function: Any, *iterables: Any) -> Any:
    if len(iterables) == 1 and not isinstance(iterables[0], (*CONTAINERS, Traced, Sequence, Iterator)):
        return context.call(prelude.mapped, function, *iterables)
    return iterator(context, Zipped(tuple(_indexable(context, iterable) for iterable in iterables), function))


@handles(reversed)
def _reversed(context: Context, items: Any) -> Any:
    if isinstance(items, Iterator | Generator | set | frozenset):
        raise Raised(TypeError("this object is not reversible"))
    sequence = sequence_of(context, items)
    if sequence is None:
        return call_host(context, reversed, items)
    length = sequence.length
    return iterator(context, Window(sequence, length - 1, -1, length))


@handles(iter)
def _iter(context: Context, iterable: Any) -> Any:
    if isinstance(iterable, Iterator | Generator):
        return iterable
    if iterable is None or is_number(iterable):
        raise Raised(TypeError(f"'{getattr(type_of(iterable), '__name__', '')}' object is not iterable"))
    sequence = sequence_of(context, iterable)
    if sequence is None:
        return (
            call_host(context, iter, iterable) if isinstance(iterable, Live) else context.call(prelude.each, iterable)
        )
    return iterator(context, sequence)


@handles(next)
def _next(context: Context, source: Any, *default: Any) -> Any:
    if isinstance(source, Generator):
        return context.call(prelude.first, source, *default)
    if (method := special_method(context, source, "__next__")) is not None and not default:
        return context.call(method)
    if not isinstance(source, Iterator):
        return call_host(context, next, source, *default, borrows=False)
    position = source.position()

    def advance() -> Any:
        context.assign("position", position + 1, source.state)
        return source.source.item(context, as_dim(position))

    has_more = position < python_int(source.source.length)
    return branch(context, has_more, advance, lambda: context.call(prelude.first, (), *default))


def _reusable(context: Context, iterable: Any) -> Any:
    """A copy, too, of a container that the loop could change."""
    if isinstance(iterable, Tracer) and iterable.ndim == 1:
        return context.call(np.copy, iterable)
    if isinstance(iterable, CONTAINERS) and not isinstance(iterable, tuple | frozenset | str | bytes | range):
        return tuple(iterable) if context.boundary.is_external(iterable) else to_list(context, iterable)
    is_copied = isinstance(iterable, Iterator | Generator | Live) or type(iterable) is GrowingList
    return to_list(context, iterable) if is_copied else iterable


@handles(itertools.product)
def _product(context: Context, *iterables: Any, repeat: Any = 1) -> Any:
    factors = [_reusable(context, iterable) for iterable in iterables] * int(repeat)
    return context.call(prelude.product, *factors) if factors else iterator(context, Items([()]))


@handles(np.ndindex)
def _ndindex(context: Context, *shape: Any) -> Any:
    extents = natively(as_shape, shape[0] if len(shape) == 1 else shape)
    return _product(context, *(Range(0, 1, extent) for extent in extents))


@handles(np.ndenumerate)
def _ndenumerate(context: Context, values: Any) -> Any:
    array = as_array(values)
    return context.call(prelude.indexed, array, _ndindex(context, array.shape))


def _combinatoric(original: Any, context: Context, iterable: Any, *arguments: Any, **keywords: Any) -> Any:
    is_indexable = isinstance(iterable, range | Range | Tracer)
    if original is itertools.combinations and is_indexable and is_known(arguments) and arguments == (2,):
        return context.call(prelude.pairs, _reusable(context, iterable))
    items = natively(original, items_of(context, iterable), *arguments, **keywords)
    listed = list(itertools.islice(items, limits.FOLDED_ITEMS + 1))
    if len(listed) > limits.FOLDED_ITEMS:
        raise Unsupported(f"`{original.__name__}` gives too many items to unroll")
    return iterator(context, Items(listed))


_COMBINATORICS: list[Any] = [itertools.combinations, itertools.combinations_with_replacement, itertools.permutations]
HANDLERS.update({original: functools.partial(_combinatoric, original) for original in _COMBINATORICS})


@handles(itertools.pairwise)
def _pairwise(context: Context, iterable: Any) -> Any:
    """Each item is taken twice if that is sure to give the same, since any pair can then be reached by its index."""
    gives_views = isinstance(iterable, Tracer) and iterable.ndim > 1
    if not gives_views and not isinstance(iterable, tuple | str | range | Range):
        return context.call(prelude.neighbours, iterable)
    sequence = _indexable(context, iterable)
    return iterator(context, Zipped((sequence, Window(sequence, 1, 1, sequence.length - 1))))


@handles(np.fromiter)
def _fromiter(context: Context, items: Any, dtype: Any, count: Any = -1) -> Any:
    if type(count) is int and count < 0:
        return apply(context, np.array, (to_list(context, items), dtype))
    most = context.call(prelude.limit, count)
    if isinstance(items, (*CONTAINERS, Traced, Sequence, Iterator, Generator)) and not _must_be_run(items):
        source = _indexable(context, items)
        taken = Window(source, 0, 1, minimum(source.length, as_dim(most)))
    else:
        taken = context.call(prelude.sliced, items, 0, most, 1)
    return apply(context, Invoke("reshape"), (apply(context, np.array, (to_list(context, taken), dtype)), count))
