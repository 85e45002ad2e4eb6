"""Stages a loop as one region, by tracing its body until the layouts of what it carries stop changing."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from clearwing.array.scalars import PythonScalar, Scalar, python_int, python_scalar
from clearwing.array.tracer import Tracer
from clearwing.capture import limits
from clearwing.capture.branches import branch, require_one_form
from clearwing.capture.context import Context, Path
from clearwing.capture.extents import Extents, Kinship
from clearwing.capture.heap import DEAD, Contents, Location, Variable
from clearwing.capture.identity import renew_tokens
from clearwing.capture.layouts import (
    NOTHING,
    Array,
    Choice,
    Edge,
    Group,
    Layout,
    Number,
    Same,
    is_like,
    payload_of,
)
from clearwing.capture.packing import Declarer, Packer, free_extents
from clearwing.capture.signals import NeedsUnrolling
from clearwing.capture.values import Variant, is_number, type_of
from clearwing.ir import ops
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, INT64, Type
from clearwing.support.errors import Unsupported
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Expr, Symbol, hint, interval, maximum, nonnegative


@frozen(slots=True)
class Loop:
    """`step(index)` runs the body once and says whether to go on. With no `count`, the index is of no use.

    `rebound` are variables that the body surely assigns anew, and `unread` those whose values it never reads.
    The loop finds any others that it changes by itself, at the price of another pass.
    """

    step: Callable[[Dim], Any]
    count: Dim | None
    rebound: tuple[Location, ...] = ()
    unread: tuple[Location, ...] = ()


def stage(context: Context, loop: Loop, proceed: Any = True) -> NeedsUnrolling | None:
    """Emits the loop. If its body cannot be staged, emits nothing and gives the request to unroll it."""
    own: set[Value | Symbol] = set()
    spans, syntax = context.builder.spans, context.syntax
    try:
        with context.attempt():
            _stage(context, loop, proceed, own, limits.PEELED_TRIPS)
    except NeedsUnrolling as request:
        request.span = request.span or context.span
        # Unrolling the outermost loop puts its body where values can be demanded, whatever they come from.
        may_help = request.causes is None or not own.isdisjoint(request.causes)
        if not may_help and (context.regions or request.remedy is not None):
            raise
        context.builder.spans, context.syntax = spans, syntax
        return request
    return None


def _stage(context: Context, loop: Loop, proceed: Any, own: set[Value | Symbol], peels: int) -> None:
    if proceed is False or (loop.count is not None and nonnegative(-loop.count)):
        return
    if _Search(context, loop, own, may_peel=peels > 0).emit(proceed):
        return

    def first_and_rest() -> None:
        rest = replace(
            loop, step=lambda index: loop.step(index + 1), count=None if loop.count is None else loop.count - 1
        )
        _stage(context, rest, loop.step(0), own, peels - 1)

    branch(context, _is_entered(context, loop, proceed), first_and_rest, lambda: None)


def _is_entered(context: Context, loop: Loop, proceed: Any) -> Any:
    builder = context.builder
    entered = _as_value(context, proceed)
    if loop.count is not None:
        positive = builder.elementwise("greater", builder.index(loop.count), builder.index(0))
        entered = builder.elementwise("bitwise_and", entered, positive)
    return python_scalar(entered)


def _as_value(context: Context, condition: Any) -> Value:
    return context.builder.constant(condition, BOOL) if isinstance(condition, bool) else condition.value


class _Search:
    """The search for a fixed point. A location is `carried`, a counter with one of the `steps`, or unread."""

    def __init__(self, context: Context, loop: Loop, own: set[Value | Symbol], may_peel: bool) -> None:
        self.context = context
        self.loop = loop
        self.own = own
        self.may_peel = may_peel
        self.site = context.site
        trips = 2**62 if loop.count is None else loop.count
        self.index = Symbol("i", 0, trips - 1, max(hint(trips) // 2, 0))
        self.carried: dict[Location, Layout] = {}
        self.steps: dict[Location, Dim] = {}
        self.packer = Packer(context)
        self.parameters: dict[Location, list[Value]] = {}
        self.kinship, self.declarer = Kinship(), Declarer()
        self.keys = self.kinship.keys({})
        own.add(self.index)
        for location in loop.rebound:
            self._guess(location)

    def emit(self, proceed: Any) -> bool:
        """Emits the loop, or says that its first trip had better be peeled."""
        context = self.context
        for _ in range(limits.LOOP_PASSES):
            forks = context.forks
            path = self._trace()
            if path.fails and not self.may_peel:
                raise Unsupported("the body of the loop always raises")
            if path.fails:
                return False
            edge = Edge(context, [path.block], [self.index, *self.declarer.symbols, *self._all_parameters()])
            is_stable = self._widen(edge, path.changes)
            if self.may_peel and self._is_first_trip_special(path.changes, is_stable and context.forks > forks):
                return False
            if not is_stable:
                self.kinship = Kinship()
            elif self.may_peel and any(_starts_broadcast(edge, at.get(), path.changes.get(at)) for at in self.carried):
                return False
            elif self._knows_its_extents(path):
                self._remember()
                self._close(edge, path, proceed)
                return True
        raise NeedsUnrolling("the types of the loop's variables never settle")

    def _knows_its_extents(self, path: Path) -> bool:
        """Whether another pass would know no more of them."""
        context, kinship = self.context, self.kinship
        first, following = self._extents({}), self._extents(path.changes)
        if not kinship.holds(first, following):
            return False
        if kinship.ranges or not first or not context.is_for_cpu:
            return True
        with context.builder.block(path.block):
            goes_on = _as_value(context, path.result)
        return not kinship.find_ranges(first, following, self.declarer.by_key, self.index, goes_on)

    def _extents(self, changes: dict[Location, Any]) -> Extents:
        return {
            (location, position): dim
            for location, layout in self.carried.items()
            for position, dim in enumerate(free_extents(self.context, layout, changes.get(location, location.get())))
        }

    def _types(self, declarer: Declarer, location: Location, layout: Layout) -> list[Type]:
        return declarer.types(layout, (key for (owner, _), key in self.keys.items() if owner == location))

    def _key(self, location: Location) -> Hashable:
        initial = location.get()
        options = initial.options if isinstance(initial, Variant) else [initial]
        if not isinstance(location, Variable) or not all(option is None or is_number(option) for option in options):
            return None
        return self.site, location.name, tuple(type_of(o) if isinstance(o, Scalar) else repr(o) for o in options)

    def _guess(self, location: Location) -> None:
        """Starts from where this loop's last search ended, so that nested loops cost no passes of passes."""
        initial, known = location.get(), self.context.lessons.carried.get(self._key(location))
        edge = Edge(self.context, [])
        if isinstance(known, int) and self._is_bounded(initial, known):
            self.steps[location] = known
        elif isinstance(known, Number | Choice):
            self.carried[location] = edge.join(known, initial)
        elif isinstance(initial, Tracer | Scalar) and _dim_of(initial) is None:
            self.carried[location] = edge.open(initial)

    def _remember(self) -> None:
        for location, found in (*self.carried.items(), *self.steps.items()):
            options = found.options if isinstance(found, Choice) else [found]
            is_portable = all(isinstance(o, Number | int) or o == Same(None) or _is_constant_number(o) for o in options)
            if is_portable and (key := self._key(location)) is not None:
                self.context.lessons.carried[key] = found

    def _all_parameters(self) -> list[Value]:
        return [parameter for group in self.parameters.values() for parameter in group]

    def _trace(self) -> Path:
        context = self.context
        start: dict[Location, Any] = dict.fromkeys(self.loop.unread, DEAD)
        start |= {location: python_int(self._counter(location, self.index)) for location in self.steps}
        self.parameters, self.packer.views = {}, []
        self.keys, self.declarer = self.kinship.keys(self._extents({})), Declarer(self.kinship.ranges)
        for location, layout in self.carried.items():
            start[location] = self.packer.unpack(layout, iter(self._declare(location, layout)))

        def run() -> Any:
            renew_tokens(context, self.packer.views)
            for location, value in start.items():
                context.heap.store(location, value)
            return self.loop.step(self.index)

        outer, context.trip = context.trip, object()
        try:
            return context.trace_path(run)
        finally:
            context.trip = outer

    def _declare(self, location: Location, layout: Layout) -> list[Value]:
        types = self._types(self.declarer, location, layout)
        self.parameters[location] = [Value(type_, name=_name_of(location)) for type_ in types]
        self.own.update(self.parameters[location], self.declarer.symbols)
        return self.parameters[location]

    def _counter(self, location: Location, trips: Dim) -> Dim:
        start = _dim_of(location.get())
        assert start is not None
        return start + self.steps[location] * trips

    def _is_bounded(self, initial: Any, step: Dim) -> bool:
        start, count = _dim_of(initial), self.loop.count
        return start is not None and count is not None and max(map(abs, interval(start + step * count))) < 2**62

    def _widen(self, edge: Edge, changes: dict[Location, Any]) -> bool:
        """Takes in what a pass stored, and says whether that pass had assumed as much."""
        is_stable = True
        for location, value in changes.items():
            if location in self.loop.unread:
                continue
            initial = location.get()
            require_one_form(self.context, location, initial, value)
            if location in self.steps:
                if _dim_of(value) == self._counter(location, self.index + 1):
                    continue
                del self.steps[location]
                self.carried[location], is_stable = Number(int), False
            elif location not in self.carried and (step := self._step_of(edge, initial, value)) is not None:
                self.steps[location], is_stable = step, False
                continue
            before = self.carried.get(location, Same(initial))
            if (after := edge.join(before, value)) != before:
                self.carried[location], is_stable = after, False
        return is_stable

    def _step_of(self, edge: Edge, initial: Any, value: Any) -> Dim | None:
        """By how much an integer seems to grow in each trip. The next pass proves or refutes it."""
        first, second = _dim_of(initial), _dim_of(value)
        if first is None or second is None or first == second or edge.is_inside(second - first):
            return None
        return second - first if self._is_bounded(initial, second - first) else None

    def _is_first_trip_special(self, changes: dict[Location, Any], has_forked: bool) -> bool:
        return any(
            _is_passing(self.context, layout, location.get(), changes[location], has_forked)
            for location, layout in self.carried.items()
        )

    def _close(self, edge: Edge, path: Path, proceed: Any) -> None:
        context, builder, changes = self.context, self.context.builder, path.changes
        entered = _is_entered(context, self.loop, proceed)
        runs_to_end = path.result is True and proceed is True and self.loop.count is not None
        layouts = dict(self.carried)
        initial = {location: location.get() for location in changes}
        for location in (*self.loop.unread, *(() if runs_to_end else self.steps)):
            initial[location] = DEAD if entered is True else initial[location]
            layouts[location] = edge.join(edge.join(NOTHING, initial[location]), changes[location])
            self._declare(location, layouts[location])
        inputs = [_as_value(context, proceed), *self._pack(layouts, initial)]
        with builder.block(path.block):
            results = [_as_value(context, path.result), *self._pack(layouts, changes)]
        for location in changes:
            if id(location.holder) in context.frozen:
                context.refuse_container(location.holder, "is changed by a loop that also passes it from name to name")
        after = Declarer()
        types = [type_ for location, layout in layouts.items() for type_ in self._types(after, location, layout)]
        op = ops.Loop() if self.loop.count is None else ops.Loop(self.index, self.loop.count)
        region = path.block.finish(results, self._all_parameters(), self.declarer.symbols)
        outputs = iter(builder.emit(op, inputs, types, [region], after.symbols).outputs)
        final = {location: self.packer.unpack(layout, outputs) for location, layout in layouts.items()}
        if runs_to_end and self.loop.count is not None:
            final |= {place: python_int(self._counter(place, maximum(self.loop.count, 0))) for place in self.steps}
        for location, value in changes.items():
            if location in layouts:
                final[location] = _after_loop(
                    context, layouts[location], final[location], initial[location], value, entered
                )
            elif value is DEAD:
                final[location] = initial[location]
        for location, value in final.items():
            context.heap.store(location, value)

    def _pack(self, layouts: dict[Location, Layout], values: dict[Location, Any]) -> list[Value]:
        return [packed for place, layout in layouts.items() for packed in self.packer.pack(layout, values[place])]


def _after_loop(context: Context, layout: Layout, output: Any, initial: Any, last: Any, entered: Any) -> Any:
    """What a loop leaves in a location. If every trip leaves one type there, the tag need not be carried."""
    if not isinstance(layout, Choice) or last is DEAD or isinstance(last, Variant):
        return output
    place = next(place for place, option in enumerate(layout.options) if is_like(context, option, last))
    if entered is True:
        return output.options[place]
    builder = context.builder
    before = Packer(context).pack(layout, initial)[0]
    tag = builder.elementwise("where", entered.value, builder.constant(place, INT64), before)
    return output.options[place] if constant_of(tag) is not None else replace(output, tag=tag)


def _is_passing(context: Context, layout: Layout, initial: Any, last: Any, has_forked: bool) -> bool:
    """Whether a layout is costly only because of the value that the loop starts with."""
    if last is DEAD or initial is DEAD:
        return False
    match layout:
        case Choice(options):
            if not has_forked and payload_of(layout) and all(map(_is_numeric, options)):
                return False
            later = last.options if isinstance(last, Variant) else [last]
            return not all(any(is_like(context, option, value) for value in later) for option in options)
        case Array(dense=False) if isinstance(last, Tracer) and isinstance(initial, Tracer):
            edge = Edge(context, [])
            return getattr(edge.open(last), "dense", False) and not getattr(edge.open(initial), "dense", False)
        case Group(parts=parts) if isinstance(initial, tuple | list) and isinstance(last, tuple | list):
            return any(_is_passing(context, *three, has_forked) for three in zip(parts, initial, last))
    return False


def _starts_broadcast(edge: Edge, initial: Any, last: Any) -> bool:
    """Whether an array has an extent of 1 in the first trip, and another that never changes in the rest."""
    if not isinstance(initial, Tracer) or not isinstance(last, Tracer) or initial.ndim != last.ndim:
        return False
    return any(first == 1 != later and not edge.is_inside(later) for first, later in zip(initial.dims, last.dims))


def _is_constant_number(layout: Any) -> bool:
    return isinstance(layout, Same) and is_number(layout.value) and not isinstance(layout.value, Scalar)


def _is_numeric(layout: Layout) -> bool:
    return isinstance(layout, Number) or _is_constant_number(layout)


def _dim_of(value: Any) -> Dim | None:
    """The expression of a Python `int`, if it has one."""
    if isinstance(value, PythonScalar):
        return value.held if isinstance(value.held, Expr) else None
    return value if type(value) is int else None


def _name_of(location: Location) -> str | None:
    name = location.name
    return name if isinstance(name, str) and name.isidentifier() and not isinstance(location, Contents) else None
