"""Keeps in variables the elements that an ordered loop would otherwise pass from trip to trip through memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from clearwing.analysis.ranges import never_zero
from clearwing.ir.elementwise import ORDERINGS, identity_of
from clearwing.ir.types import BOOL
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.dependence import Dependences
from clearwing.loops.reductions import as_step
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, If, Statement, Store
from clearwing.loops.summary import Access, Effect, summarise
from clearwing.loops.terms import Apply, Load, Term
from clearwing.loops.unroll import SHORT_ROW, SMALL_ARRAY, unroll_short_rows
from clearwing.symbolic import free_symbols

_LONG = 16


def hold_in_variables(block: Block, dependences: Dependences) -> Block:
    """Moves an element that the trips of the user's loop update, as in `c[i, j] += ...`, into a variable."""

    def promote(statement: Statement) -> Statement | Block:
        statement = statement.map_blocks(lambda inner: hold_in_variables(inner, dependences))
        if not isinstance(statement, For) or not statement.written or statement.cold:
            return statement
        places = _places_to_hold(statement, dependences)
        if _updates_a_short_row(statement):
            unrolled = replace(statement, body=unroll_short_rows(statement.body))
            if len(more := _places_to_hold(unrolled, dependences)) > len(places):
                statement, places = unrolled, more
        if not places:
            return statement
        held = {place: Array(place.array.name, place.array.native_dtype).at() for place in places}
        body = Rewriter(relocate=lambda place: held.get(place, place))(statement.body)
        loop = replace(statement, body=_as_steps(body, set(held.values())))
        loads = [Store(variable, terms.load(place), spans=loop.spans) for place, variable in held.items()]
        saves = [Store(place, terms.load(variable), spans=loop.spans) for place, variable in held.items()]
        whole = Block.of(*loads, loop, *saves, arrays=[variable.array for variable in held.values()])
        if all(place.is_within_axes for place in places):
            return whole
        return If(terms.all_nonnegative([loop.trips - 1]), whole, spans=loop.spans)

    return block.map(promote)


def _places_to_hold(loop: For, dependences: Dependences) -> list[Place]:
    always = {part.place for part in loop.body.statements if isinstance(part, Store)}
    stored = dict.fromkeys(part.place for part in _stores(loop.body))
    return [at for at in stored if (at in always or at.is_within_axes) and _can_hold(loop, at, dependences)]


def _updates_a_short_row(loop: For) -> bool:
    """Whether every trip writes the same row of a large array, as in `force[i] += f`."""
    summary = summarise(loop)
    places = (access.place for access in summary.accesses if access.writes and loop.index not in access.place.symbols)
    return any(at.array.typical_size > SMALL_ARRAY and len(at.symbols & summary.defined) == 1 for at in places)


def _as_steps(block: Block, variables: set[Place]) -> Block:
    """Updates of whole numbers in variables become steps of reductions, which may free the loop."""

    def convert(statement: Statement) -> Statement:
        if isinstance(statement, Store) and statement.place in variables:
            return as_step(statement)
        if isinstance(statement, If) and (step := _as_extreme(statement, variables)):
            return step
        return statement.map_blocks(lambda inner: inner.map(convert))

    return block.map(convert)


def _as_extreme(branch: If, variables: set[Place]) -> Statement | None:
    """`if allowed and x > best: best = x` as a step of a maximum. Among floats, order would show in a zero's sign."""
    match branch:
        case If(condition, Block((Store(place, value, None) as store,), ()), Block(())) if place in variables:
            is_joint = isinstance(condition, Apply) and condition.name == "bitwise_and"
            tests = permutations(condition.operands) if is_joint else [(condition, terms.literal(True, BOOL))]
        case _:
            return None
    for test, allowed in tests:
        if value.dtype.kind in "iu" and (combiner := _extreme_for(test, value, place)):
            gain = terms.apply("where", allowed, value, terms.literal(identity_of(combiner, value.dtype), value.dtype))
            return replace(store, value=gain, combiner=combiner)
    return None


def _extreme_for(test: Term, candidate: Term, best: Place) -> str | None:
    """The combiner that picks the candidate when the test holds, if that compares these two."""
    if not isinstance(test, Apply) or test.name not in ORDERINGS:
        return None
    left, right, new = (term.place if isinstance(term, Load) else term for term in (*test.arguments, candidate))
    side = 1 if (left, right) == (new, best) else -1 if (left, right) == (best, new) else 0
    return {1: "maximum", -1: "minimum"}.get(side * ORDERINGS[test.name][0])


def _stores(block: Block) -> Iterator[Store]:
    """Those of the block and of its branches."""
    for statement in block.statements:
        if isinstance(statement, Store):
            yield statement
        elif isinstance(statement, If):
            yield from (*_stores(statement.then), *_stores(statement.otherwise))


def _can_hold(loop: For, place: Place, dependences: Dependences) -> bool:
    """The element is in range if that is proved, or if a first trip would reach it with no check on the way."""
    summary, array = summarise(loop), place.array
    if not place.indices or place.symbols & summary.defined or array.root in summary.declared:
        return False
    if summary.effects & (Effect.MOVES | Effect.CALLS_HOST) or (Effect.FAILS in summary.effects and array.visible):
        return False
    may_stop_first = Effect.FAILS in summary.effects or loop.proceed is not None
    if may_stop_first and not place.is_within_axes:
        return False
    if array.root in summary.pinned or any(
        a is not array and dependences.may_share(a, array) for a in summary.by_array
    ):
        return False
    others = (access.place for access in summary.by_array[array] if access.place != place)
    return all(any(never_zero(a - b) for a, b in zip(place.indices, at.indices, strict=True)) for at in others)


def forward_recurrences(block: Block, dependences: Dependences) -> Block:
    """Carries what one trip stores and the next one loads, as in `a[i] = f(a[i - 1])`."""

    def forward(statement: Statement) -> Statement | Block:
        statement = statement.map_blocks(lambda inner: forward_recurrences(inner, dependences))
        if not isinstance(statement, For) or statement.free or statement.cold or statement.typical_trips < 4:
            return statement
        starts, carrying = _carry_all(statement, dependences)
        if _writes_short_rows(statement):
            more, unrolled = _carry_all(replace(statement, body=unroll_short_rows(statement.body)), dependences)
            starts, carrying = (more, unrolled) if len(more) > len(starts) else (starts, carrying)
        return Block.of(*starts, carrying) if starts else statement

    return block.map(forward)


def _writes_short_rows(loop: For) -> bool:
    """Whether each trip writes another row of a few components, as along a trajectory."""
    places = (access.place for access in summarise(loop).accesses if access.writes)
    rows = (at.array.shape[-1] for at in places if len(at.indices) > 1 and loop.index in free_symbols(*at.indices[:-1]))
    return loop.typical_trips >= _LONG and any(isinstance(row, int) and row <= SHORT_ROW for row in rows)


def _carry_all(loop: For, dependences: Dependences) -> tuple[list[Block], For]:
    """What must come before the loop, and the loop."""
    starts: list[Block] = []
    position = 0
    while position < len(loop.body.statements):
        if previous := _previous_place(loop, position, dependences):
            start, loop = _carry(loop, position, previous)
            starts.append(start)
            position += 2  # What it has added.
        position += 1
    return starts, loop


def _previous_place(loop: For, position: int, dependences: Dependences) -> Place | None:
    """Where the statement stored in the trip before, if that is loaded again and nothing else writes there."""
    store, body = loop.body.statements[position], summarise(loop.body)
    if not isinstance(store, Store) or store.combiner or loop.index not in store.place.symbols:
        return None
    array = store.place.array
    if body.effects & (Effect.MOVES | Effect.CALLS_HOST) or store.place.symbols & body.defined:
        return None
    if loop.index in array.symbols or array.root in body.declared or array.root.may_be_absent:
        return None
    others = (summarise(other).accesses for at, other in enumerate(loop.body.statements) if at != position)
    if any(access.writes and dependences.may_meet(store.place, access.place) for each in others for access in each):
        return None
    previous = Rewriter({loop.index: loop.index - 1})(store.place)
    return previous if previous != store.place and Access(previous) in body.accesses else None


def _carry(loop: For, position: int, previous: Place) -> tuple[Block, For]:
    """Each trip begins by taking the `last` value as the `old`. After the store, the element may be the new one."""
    array = previous.array
    last, old = (Array(array.name, array.native_dtype) for _ in range(2))
    first = Rewriter({loop.index: loop.start})(previous)
    start = Store(
        last.at(), terms.choose(first.margins, terms.load(first), terms.literal(0, last.dtype)), spans=loop.spans
    )
    forward = Rewriter(relocate=lambda at: old.at() if at == previous else at)
    *earlier, store = forward(loop.body.statements[: position + 1])
    assert isinstance(store, Store)
    later = loop.body.statements[position + 1 :]
    if any(never_zero(a - b) for a, b in zip(previous.indices, store.place.indices, strict=True)):
        later = forward(later)
    steps = *earlier, replace(store, place=last.at()), replace(store, value=terms.load(last.at())), *later
    body = Block((Store(old.at(), terms.load(last.at()), spans=loop.spans), *steps), (*loop.body.arrays, old))
    return Block.of(start, arrays=[last]), replace(loop, body=body)
