"""Which statements may change places, and which loops may run their trips in any order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import permutations, product

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.ranges import never_zero
from clearwing.loops.arrays import Array, Kind, Place
from clearwing.loops.statements import Assign, Block, Fail, For, If, Move, Return, Statement
from clearwing.loops.summary import Effect, Summary, combiner_over, summarise
from clearwing.loops.terms import Apply, Term, as_dim
from clearwing.symbolic import Dim, Symbol, at_most, free_symbols, split_linear, substitute
from clearwing.symbolic.congruences import never_all_zero
from clearwing.symbolic.index_map import AXES
from clearwing.symbolic.systems import is_impossible

_FEW_PAIRS, _MOST_PAIRS = 16, 1000
_BARRIERS = Effect.MOVES | Effect.CALLS_HOST | Effect.RETURNS


def fails_alike(loop: For) -> bool:
    """Whether the caller cannot tell which trip failed first, but by the words of the message."""
    errors = {part.check.error for part in loop.body.walk() if isinstance(part, Fail)}
    return not errors or (len(errors) == 1 and not summarise(loop).writes_visibly)


class Dependences:
    def __init__(self, aliasing: Aliasing) -> None:
        self.aliasing = aliasing

    def may_share(self, first: Array, second: Array) -> bool:
        first, second = first.root, second.root
        if first is second:
            return True
        return bool(first.origin and second.origin and self.aliasing.may_share(first.origin, second.origin))

    def may_meet(self, first: Place, second: Place) -> bool:
        """Whether they may be one element, for any symbols in each. Different constant indices rule it out."""
        if first.array is not second.array:
            return self.may_share(first.array, second.array)
        pairs = zip(first.indices, second.indices, strict=True)
        return not any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)

    def any_shared(self, firsts: set[Array], seconds: set[Array]) -> bool:
        if not firsts.isdisjoint(seconds):
            return True
        return any(self.may_share(a, b) for a in firsts if a.origin for b in seconds if b.origin)

    def must_follow(self, earlier: Statement, later: Statement) -> bool:
        first, second = summarise(earlier), summarise(later)
        if first.effects & (_BARRIERS | Effect.PROTECTS) or second.effects & _BARRIERS:
            return True
        if Effect.FAILS in first.effects and (second.effects or second.has_user_loops or second.writes_visibly):
            return True
        if Effect.FAILS in second.effects and first.writes_visibly:
            return True
        return (
            not first.defined.isdisjoint(second.free_symbols)
            or self.any_shared(first.written, second.touched)
            or self.any_shared(first.touched, second.written)
        )

    def trips_are_independent(self, loop: For) -> bool:
        """Whether the trips may run in any order."""
        body = summarise(loop.body)
        if loop.proceed is not None or Effect.CALLS_HOST in body.effects:
            return False
        return not (Effect.FAILS in body.effects and body.writes_visibly) and self.trips_keep_apart(loop)

    def trips_keep_apart(self, loop: For) -> bool:
        """Whether no trip touches what another writes, but for steps of one reduction."""
        trips, written = Trips(loop, summarise(loop.body)), self.distinct_writes(loop)
        return written is not None and all(trips.keep_apart(array) for array in written)

    def reads_only_ahead(self, loop: For) -> bool:
        """Whether no trip reads what an earlier one wrote, though a later one may write what it reads."""
        trips, written = Trips(loop, summarise(loop.body)), self.distinct_writes(loop)
        return written is not None and all(trips.keep_apart(a) or not trips.hand_on(a) for a in written)

    def distinct_writes(self, loop: For) -> list[Array] | None:
        """The arrays that a loop writes and that outlive a trip. None if it may reach one under another name."""
        body = summarise(loop.body)
        outer = [array for array in body.by_array if array.root not in body.declared]
        written = [array for array in outer if any(access.writes for access in body.by_array[array])]
        names, buffers = Counter(array.root for array in outer), [array for array in outer if array.root.origin]
        is_aliased = any(names[array.root] > 1 for array in written) or any(
            other is not array and self.may_share(array, other)
            for array in written
            if array.root.origin
            for other in buffers
        )
        return None if is_aliased or not self._has_private_handles(loop, outer, written) else written

    def _has_private_handles(self, loop: For, outer: list[Array], written: list[Array]) -> bool:
        """Whether the handles of a trip write only its own arrays, and read no `outer` one that is `written`.

        An outer array stays the same buffer through all trips, or else its `Move` already keeps them in order.
        So it is enough to compare them at one moment.
        """
        handles = [array for array in summarise(loop.body).declared if array.kind is Kind.HANDLE]
        stored = _stored_in(loop) if handles else set()
        return not any(self.may_share(own, array) for own in handles for array in (outer if own in stored else written))

    def mark_free_loops(self, block: Block) -> Block:
        """Finds the user's loops whose trips are independent."""

        def mark(statement: Statement) -> Statement:
            statement = statement.map_blocks(self.mark_free_loops)
            if isinstance(statement, For) and statement.written and not statement.cold:
                return replace(statement, free=self.trips_are_independent(statement))
            return statement

        return block.map(mark)


def hidden_reductions(loop: For) -> list[Array]:
    """The arrays in which trips may combine into one element, though its place depends on the trip.

    Strips of an inner loop that starts at the index do that: `total[j]` becomes `total[i + lane]`. So does an inner
    accumulator that spans a whole axis, of which the trip owns only a part.
    """
    body = summarise(loop.body)
    others = {
        array: steps
        for array, accesses in body.by_array.items()
        if array.root not in body.declared and not combiner_over(loop.index, accesses)
        if (steps := [access for access in accesses if access.combiner])
    }
    if not others:
        return []
    moving, trips = moving_symbols(loop), Trips(loop, body, is_thorough=True)
    return [
        array
        for array, steps in others.items()
        if any(moving.isdisjoint(step.place.symbols) for step in steps)
        or (steps == body.by_array[array] and not trips.keep_apart(array))
    ]


def moving_symbols(loop: For) -> set[Symbol]:
    """Its index, and the symbols within it whose values or ranges follow from that."""
    moving = {loop.index}
    for part in loop.body.walk():
        if isinstance(part, For) and moving & free_symbols(part.start, part.stop):
            moving.add(part.index)
        elif isinstance(part, Assign) and moving & summarise(part).mentioned:
            moving.add(part.symbol)
    return moving


def _stored_in(loop: For) -> set[Array]:
    """The arrays whose elements a loop writes, as opposed to the handles that it points elsewhere."""
    plain = (part for part in loop.body.walk() if not part.blocks and not isinstance(part, Move))
    return {array for part in plain for array in summarise(part).written}


def _skipped(loop: For) -> list[Dim]:
    """The values of its index for which a loop does nothing, as with `if i != k:` around all of its body."""
    match loop.body.statements:
        case (If(condition, _, Block(())),):
            unequal = _sides(condition, "not_equal", "bitwise_and")
        case (If(condition, Block(()), _),):
            unequal = _sides(condition, "equal", "bitwise_or")
        case _:
            return []
    others = (other for pair in unequal for own, other in permutations(pair) if own == loop.index)
    tested = summarise(Return((condition,))).touched
    if tested & summarise(loop).written:  # Even a trip that is skipped reads those.
        return []
    return [other for other in others if other is not None and not free_symbols(other) & summarise(loop).defined]


def _sides(condition: Term, comparison: str, joiner: str) -> list[list[Dim | None]]:
    """What is compared in each of the comparisons that a condition joins."""
    if not isinstance(condition, Apply):
        return []
    if condition.name == joiner:
        return [pair for part in condition.arguments for pair in _sides(part, comparison, joiner)]
    return [list(map(as_dim, condition.arguments))] if condition.name == comparison else []


class Trips:
    """Compares an access in one trip of a loop with an access in another."""

    def __init__(self, loop: For, body: Summary, is_thorough: bool = False) -> None:
        self.index, self.is_thorough = loop.index, is_thorough or loop.written
        self.inner = body.defined | AXES
        self.moving = self.inner | {loop.index}
        self.body = body
        self.in_other_trip: dict[Symbol, Dim] = {}
        self.skipped = _skipped(loop)

    def keep_apart(self, array: Array) -> bool:
        """Whether no trip touches an element of the array that another writes."""
        accesses = self.body.by_array[array]
        if array.root in self.body.declared or array.symbols & self.moving:
            return False
        if combiner_over(self.index, accesses):
            return True
        columns = (set(column) for column in zip(*(access.place.indices for access in accesses), strict=True))
        if any(len(column) == 1 and self._tells_trips_apart(*column, *column) for column in columns):
            return True
        writes = dict.fromkeys(access.place.indices for access in accesses if access.writes)
        places = dict.fromkeys(access.place.indices for access in accesses)
        pairs = ((write, at) for write in writes for at in places)
        return len(writes) * len(places) <= _MOST_PAIRS and all(self._are_apart(*pair) for pair in pairs)

    def hand_on(self, array: Array) -> bool:
        """Whether a trip may read an element of the array that an earlier one wrote."""
        accesses, later = self.body.by_array[array], [self.renamed(self.index) - self.index - 1]
        writes = [access.place.indices for access in accesses if access.writes]
        reads = [access.place.indices for access in accesses if not access.writes or access.combiner]
        if not self.is_thorough or array.parent or array.symbols & self.moving or len(writes) * len(reads) > _FEW_PAIRS:
            return True
        return any(self.can_meet(write, read, later) for write in writes for read in reads)

    def never_meet(self, firsts: Iterable[Place], seconds: Iterable[Place]) -> bool:
        """Whether those in one array are different elements, in one trip as in any two."""
        pairs = ((a.indices, b.indices) for a, b in product(firsts, seconds) if a.array is b.array)
        return all(self._is_skipped(*pair) or not self.can_meet(*pair, []) for pair in pairs)

    def _is_skipped(self, first: tuple[Dim, ...], second: tuple[Dim, ...]) -> bool:
        """Whether they could meet only in a trip that does nothing."""
        pairs = zip(first, second, strict=True)
        return any({a, b} == {self.index, skipped} for a, b in pairs for skipped in self.skipped)

    def _are_apart(self, first: tuple[Dim, ...], second: tuple[Dim, ...]) -> bool:
        pairs = list(zip(first, second, strict=True))
        if any(self._tells_trips_apart(a, b) or never_zero(a - self.renamed(b)) for a, b in pairs):
            return True
        if self._is_skipped(first, second):
            return True
        if not self.is_thorough:  # Between array loops, the exact test finds too little to repay its time.
            return False
        if never_all_zero([a - self.renamed(b) for a, b in pairs]):
            return True
        distance = self.renamed(self.index) - self.index
        return not any(self.can_meet(first, second, [sign * distance - 1]) for sign in (1, -1))

    def can_meet(self, first: tuple[Dim, ...], second: tuple[Dim, ...], margins: list[Dim]) -> bool:
        """Whether indices in one trip may equal those in the other, while none of `margins` is negative."""
        gaps = [a - self.renamed(b) for a, b in zip(first, second, strict=True)]
        return not is_impossible([*margins, *gaps, *(-gap for gap in gaps)])

    def _tells_trips_apart(self, first: Dim, second: Dim) -> bool:
        """Whether both indices stay within a stretch that belongs to the trip: `2 * i + k`, or `i * n + j`."""
        a, b = split_linear(first, self.index), split_linear(second, self.index)
        if a is None or b is None or a[0] != b[0] or free_symbols(a[0]) & self.inner:
            return False
        gap = a[1] - self.renamed(b[1])
        return any(at_most(gap, step - 1) and at_most(1 - step, gap) for step in (a[0], -a[0]))

    def renamed(self, dim: Dim) -> Dim:
        """`dim` in another trip, where each symbol of the body is a new one with the same bounds."""
        self._rename(free_symbols(dim) & self.moving)
        return substitute(dim, self.in_other_trip)

    def _rename(self, symbols: Iterable[Symbol]) -> None:
        for symbol in symbols:
            if symbol not in self.in_other_trip:
                low, high = self.renamed(symbol.low), self.renamed(symbol.high)
                self.in_other_trip[symbol] = Symbol(symbol.name, low, high, symbol.hint)
