"""Runs a loop's body for each item of any iterable: staged if it can be, and otherwise unrolled."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

from clearwing.array.scalars import python_int, python_scalar
from clearwing.capture import limits, prelude
from clearwing.capture.boundary import Live
from clearwing.capture.branches import branch, each_option, negation
from clearwing.capture.callees import is_record
from clearwing.capture.context import Context, refuse_size
from clearwing.capture.heap import Location
from clearwing.capture.host import NO_KEYWORDS, HostCall, call_host
from clearwing.capture.layouts import same
from clearwing.capture.loops import Loop, stage
from clearwing.capture.picking import pickable, watched
from clearwing.capture.regrouping import regroups
from clearwing.capture.sequences import Counting, Generator, Sequence, sequence_of
from clearwing.capture.signals import NeedsUnrolling, Raised, Restart
from clearwing.capture.values import Symbolic, Variant
from clearwing.ir import ops
from clearwing.ir.graph import Node, walk
from clearwing.ir.types import BOOL, Opaque, Tensor
from clearwing.support.errors import Unsupported
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Expr, evaluate


@frozen(slots=True)
class Body:
    """`run(item)` says whether to stop, and `expect` hears the trip count of a staged loop.

    Up to `free_trips` unroll in any case, and up to `short_trips` if the body turns out to be small.
    A body that `throws` its exceptions into the generator that feeds it is the block of a `with`.
    """

    run: Callable[[Any], Any]
    free_trips: int = 1
    short_trips: int = limits.SHORT_TRIPS
    rebound: tuple[Location, ...] = ()
    unread: tuple[Location, ...] = ()
    expect: Callable[[Dim], None] = lambda count: None
    throws: bool = False


@dataclass(eq=False, repr=False)
class Progress(Symbolic):
    """A progress bar, which lives on the host, around items that need not."""

    bar: Live
    items: Any

    description = "a progress bar"

    def as_object(self, context: Context) -> Any:
        return self.bar


def iterate(context: Context, iterable: Any, body: Body) -> Any:
    """Runs the body for each item. Gives a sequence that the loop went over, or None."""
    if isinstance(iterable, Variant):
        return each_option(context, iterable, lambda option: _over_option(context, option, body))
    if isinstance(iterable, Sequence) and context.site in context.lessons.worklists:
        iterable = context.call(prelude.as_it_grows, iterable)
    if (sequence := sequence_of(context, iterable)) is not None:
        _over_sequence(context, sequence, _watching(context, iterable, sequence, body) if sequence.sizes() else body)
        return sequence
    if not isinstance(iterable, Generator):
        return iterate(context, _iterator_of(context, iterable), body)
    scope, consumer = iterable.start(context), context.scope

    def consume(item: Any) -> Any:
        with context.entered(consumer):
            return body.run(item)

    scope.consumer = Body(consume, expect=body.expect, throws=body.throws)
    with context.entered(scope):
        context.execute(scope.routine.body)
    return None


def _over_option(context: Context, iterable: Any, body: Body) -> None:
    if (sequence := iterate(context, iterable, body)) is not None and sequence.is_strict():
        raise Unsupported("a strict `zip` is chosen by a branch")


def _watching(context: Context, iterable: Any, sequence: Sequence, body: Body) -> Body:
    """A loop counts a list's items before it starts, so it must learn if its body changes their number."""
    site = context.site

    def run(item: Any) -> Any:
        before = sequence.sizes()
        stop = body.run(item)
        if same(before, sequence.sizes()):
            return stop
        if sequence.python_type is deque:  # The real one raises.
            sequence.refuse(context, "changes during a loop over it")
        if iterable is not sequence:
            raise Unsupported(
                "a list changes while an iterator or a compiled loop walks it", advice="Loop over its positions."
            )
        context.lessons.worklists.add(site)
        raise Restart

    return replace(body, run=run)


def _iterator_of(context: Context, iterable: Any) -> Any:
    if isinstance(iterable, Progress):
        return context.call(prelude.in_step, iterable.items, call_host(context, iter, iterable.bar))
    kind = type(iterable)
    if isinstance(iterable, Symbolic | Live):
        pass
    elif isinstance(iterable, type) or not (hasattr(kind, "__iter__") or hasattr(kind, "__getitem__")):
        if hasattr(kind, "__members__"):
            return list(iterable)
        raise Raised(TypeError(f"'{kind.__name__}' object is not iterable"))
    elif is_record(kind):
        if not hasattr(kind, "__iter__") or hasattr(kind, "__next__"):
            raise Unsupported(f"a loop over a `{kind.__name__}` ends by an exception", advice="Write a generator.")
        return context.call(context.attribute(iterable, "__iter__"))
    return context.call(prelude.pulled, call_host(context, iter, iterable), Advance())


class Advance(Symbolic):
    """Takes the next item of an iterator on the host."""

    def called(self, context: Context, iterator: Live) -> tuple[Any, Live]:
        call = HostCall(context, _advance, (iterator,), NO_KEYWORDS, True)
        found, item = call.emit([Tensor(BOOL), Opaque()], unpacks=True)
        return python_scalar(found), Live(item)


def _advance(iterator: Any) -> tuple[bool, Any]:
    for item in iterator:
        return True, item
    return False, None


def _over_sequence(context: Context, sequence: Sequence, body: Body) -> None:
    count = sequence.length
    if isinstance(count, int):
        if sequence.unrolls:
            _over_container(context, sequence, body, count)
            return
        if count <= body.free_trips:
            _unroll(context, sequence, body, lambda: count)
            return
        if count <= body.short_trips and _unroll_if(context, sequence, body, _is_small):
            return

    def step(done: int) -> Any:
        return branch(context, body.run(sequence.item(context, done)), lambda: False, lambda: done + 1 != count)

    is_short = isinstance(count, int) and count <= limits.REGROUPING_TRIPS
    staged = partial(_stage, context, sequence, body)
    if (request := _unless_it_regroups(context, staged, step) if is_short else staged()) is not None:
        trips = _trips_to_unroll(context, count, request)
        _unroll(context, sequence, _budgeted(context, body, request, trips), lambda: trips)


def _stage(context: Context, sequence: Sequence, body: Body) -> NeedsUnrolling | None:
    def step(index: Dim) -> Any:
        return negation(context, body.run(sequence.item(context, index)))

    if sequence.length != Counting.length:
        body.expect(sequence.length)
    return stage(context, Loop(step, sequence.length, body.rebound, body.unread))


def _over_container(context: Context, sequence: Sequence, body: Body, count: int) -> None:
    """Items that are known make better code, so the loop is staged only if its body is large and they are alike.

    If their shapes differ it must be larger still, since those would then be known only at run time.
    """

    def is_worth_it(trip: _Trip, count: int) -> bool:
        weight = trip.weight * count
        return weight <= limits.STEADY_NODES or _pickable(context, sequence, weight > limits.RAGGED_NODES) is None

    site, spans = context.site, context.builder.spans
    if count > 2 and context.is_for_cpu and site not in context.lessons.unrolled:
        if _unroll_if(context, sequence, body, is_worth_it):
            return
        if (picked := _pickable(context, sequence, ragged=True)) is not None:
            with suppress(Unsupported, NeedsUnrolling):
                if (request := _stage(context, picked, replace(body, run=watched(context, picked, body.run)))) is None:
                    return
                if request.remedy is not None and request.budget <= limits.CHEAP_NODES:
                    request.remedy()
        context.lessons.unrolled.add(site)
        context.builder.spans, context.syntax = spans, site[1]
    _unroll(context, sequence, body, lambda: sequence.length)


def _pickable(context: Context, sequence: Sequence, ragged: bool) -> Sequence | None:
    """An attribute that cannot be compiled is an obstacle only once the program reads it."""
    with suppress(Unsupported):
        return pickable(context, sequence, ragged)
    return None


def _unroll(
    context: Context, sequence: Sequence, body: Body, count: Callable[[], Any], done: int = 0, stop: Any = False
) -> None:
    def step() -> Any:
        return body.run(sequence.item(context, done))

    forecast = _Forecast()
    while stop is not True and done < count():
        context.spend()
        trip = _measured(context, partial(branch, context, stop, lambda: True, step))
        stop, done = trip.verdict, done + 1
        forecast.add(trip, 0 if stop is True else count() - done)


@frozen(slots=True)
class _Trip:
    """What one unrolled trip made: its nodes, statements, copies of innermost bodies, and verdict on the next."""

    nodes: list[Node]
    statements: int
    copies: int
    verdict: Any

    @property
    def loops(self) -> int:
        return sum(isinstance(node.op, ops.Loop) for node in self.nodes)

    @property
    def weight(self) -> int:
        return len(self.nodes) + limits.LOOP_NODES * self.loops


def _measured(context: Context, run: Callable[[], Any]) -> _Trip:
    nodes, statements, copies = context.builder.blocks[-1].nodes, context.statements, context.copies
    start = len(nodes)
    verdict = run()
    return _Trip(list(walk(nodes[start:])), context.statements - statements, max(context.copies - copies, 1), verdict)


class _Forecast:
    """Refuses an unrolling that would go far past a budget, even if its later trips were all like its lightest."""

    def __init__(self) -> None:
        self.spent, self.lightest = 0.0, math.inf  # As shares of a budget.

    def add(self, trip: _Trip, remaining: int) -> None:
        share = max(trip.statements / limits.STATEMENTS, len(trip.nodes) / limits.NODES, trip.loops / limits.LOOPS)
        is_first = not self.spent  # It often does more than the rest.
        self.spent, self.lightest = self.spent + share, min(self.lightest, share)
        total = self.spent + remaining * self.lightest
        if not is_first and self.spent > limits.FORECAST_AFTER and total > limits.FORECAST_MARGIN:
            refuse_size()


def _budgeted(context: Context, body: Body, request: NeedsUnrolling, trips: int) -> Body:
    """The body, which takes up the request's remedy once the trips turn out to be too large to unroll."""
    remedy, weights = request.remedy, []
    if remedy is None or not context.is_for_cpu or trips < 2:
        return body

    def run(item: Any) -> Any:
        trip = _measured(context, lambda: body.run(item))
        weights.append(trip.weight)
        if sum(weights) * trips > request.budget * len(weights):
            remedy()
        return trip.verdict

    return replace(body, run=run)


class _TooLarge(Exception):
    pass


def _is_small(trip: _Trip, count: int) -> bool:
    """Unrolling lets the trips of a stencil fuse, and a loop around a short one vectorise."""
    fits = len(trip.nodes) * count <= limits.CHEAP_NODES and trip.copies * count <= limits.SHORT_COPIES
    return fits and isinstance(trip.verdict, bool) and not trip.loops


def _unroll_if(context: Context, sequence: Sequence, body: Body, is_worth_it: Callable[[_Trip, int], bool]) -> bool:
    """Unrolls a loop of a known length if its first trip is worth it, and says whether it did."""
    count = int(python_int(sequence.length))
    key, spans, copies = (context.site, count), context.builder.spans, context.copies
    if key in context.lessons.rolled:
        return False
    try:
        with context.attempt():
            first = _measured(context, lambda: body.run(sequence.item(context, 0)))
            if not is_worth_it(first, count):
                raise _TooLarge
    except _TooLarge:
        context.lessons.rolled.add(key)
        context.builder.spans, context.syntax = spans, key[0][1]
        return False
    _unroll(context, sequence, body, lambda: sequence.length, done=1, stop=first.verdict)
    if not sequence.unrolls:
        context.copies = copies + first.copies * count
    return True


def _unless_it_regroups(
    context: Context, staged: Callable[[], NeedsUnrolling | None], step: Callable[[int], Any]
) -> NeedsUnrolling | None:
    """Stages a loop that is sure to be entered. One that turns out to regroup its arrays unrolls in the next run."""
    site, lessons, nodes = context.site, context.lessons, context.builder.blocks[-1].nodes
    if site in lessons.regrouping and site not in lessons.rolled and _unroll_stages(context, step):
        return None
    start = len(nodes)
    request = staged()
    if request is None and context.is_for_cpu and site not in lessons.regrouping and regroups(nodes[start:]):
        lessons.regrouping.add(site)
        context.has_learnt = True
    return request


def _unroll_stages(context: Context, step: Callable[[int], Any]) -> bool:
    """Takes all steps, if they are few and small and their shapes are then known, and says whether it did."""
    site, spans, weight = context.site, context.builder.spans, 0
    with suppress(_TooLarge, Unsupported), context.attempt():
        for done in range(limits.REGROUPING_TRIPS):
            trip = _measured(context, partial(step, done))
            weight += trip.weight
            if weight > limits.STEADY_NODES or not isinstance(trip.verdict, bool) or regroups(trip.nodes):
                break
            if not trip.verdict:
                return True
        raise _TooLarge
    context.lessons.rolled.add(site)
    context.builder.spans, context.syntax = spans, site[1]
    return False


def _trips_to_unroll(context: Context, count: Dim, request: NeedsUnrolling) -> int:
    inputs = context.boundary.symbols
    if isinstance(count, Expr) and not count.symbols <= inputs.keys():
        if request.remedy is not None:
            request.remedy()
        return int(python_int(count))
    is_cheap = request.budget <= limits.STEADY_NODES and context.is_for_cpu  # Cheaper than a compile for each size.
    if (is_cheap and isinstance(count, Expr)) or evaluate(count, inputs.__getitem__) > request.patience:
        give_up(request)
    return context.boundary.concrete(count) or 0


def give_up(request: NeedsUnrolling) -> NoReturn:
    if request.remedy is not None:
        request.remedy()
    raise Unsupported(request.reason, request.span, "Use arrays in place of Python containers, or a shorter loop.")


def repeat(context: Context, test: Callable[[], Any], body: Body) -> None:
    """`while test(): body.run(None)`."""

    def step(index: Dim = 0) -> Any:
        return branch(context, body.run(None), lambda: False, test)

    proceed = test()
    for _ in range(body.free_trips - 1):
        if proceed is True:
            proceed = step()
    staged = partial(stage, context, Loop(step, None, body.rebound, body.unread), proceed)
    request = _unless_it_regroups(context, staged, step) if proceed is True else staged()
    if request is None:
        return
    has_remedy = request.remedy is not None and context.is_for_cpu
    room = request.budget if has_remedy else limits.NODES
    for _ in range(request.patience):
        if proceed is True and room >= 0:
            trip = _measured(context, step)
            proceed, room = trip.verdict, room - (trip.weight if has_remedy else len(trip.nodes))
    if proceed is not False:
        give_up(request)
