"""Which statements may change places, and which loops may run their trips in any order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from clearwing.analysis.aliasing import Aliasing
from clearwing.loops.arrays import Array, Kind
from clearwing.loops.statements import Block, For, Statement
from clearwing.loops.summary import Access, Effect, Summary, combiner_over, summarise
from clearwing.symbolic import Dim, Symbol, at_most, free_symbols, split_linear, substitute
from clearwing.symbolic.index_map import AXES

_BARRIERS = Effect.MOVES | Effect.CALLS_HOST | Effect.RETURNS


class Dependences:
    def __init__(self, aliasing: Aliasing) -> None:
        self.aliasing = aliasing

    def may_share(self, first: Array, second: Array) -> bool:
        first, second = first.root, second.root
        if first is second:
            return True
        return bool(first.origin and second.origin and self.aliasing.may_share(first.origin, second.origin))

    def any_shared(self, firsts: set[Array], seconds: set[Array]) -> bool:
        if not firsts.isdisjoint(seconds):
            return True
        return any(self.may_share(a, b) for a in firsts if a.origin for b in seconds if b.origin)

    def must_follow(self, earlier: Statement, later: Statement) -> bool:
        first, second = summarise(earlier), summarise(later)
        if first.effects & (_BARRIERS | Effect.PROTECTS) or second.effects & _BARRIERS:
            return True
        if Effect.FAILS in first.effects and (second.effects or second.writes_visibly):
            return True
        if Effect.FAILS in second.effects and first.writes_visibly:
            return True
        return (
            not first.defined.isdisjoint(second.free_symbols)
            or self.any_shared(first.written, second.touched)
            or self.any_shared(first.touched, second.written)
        )

    def trips_are_independent(self, loop: For) -> bool:
        """Whether no trip touches what another writes, but for steps of one reduction."""
        body = summarise(loop.body)
        if loop.proceed is not None or Effect.CALLS_HOST in body.effects:
            return False
        if Effect.FAILS in body.effects and body.writes_visibly:
            return False
        trips = _Trips(loop, body)
        return all(trips.are_apart(first, second) for first, second in self._conflicts(body))

    def _conflicts(self, body: Summary) -> Iterator[tuple[Access, Access]]:
        """The pairs of a write and an access that may be to one buffer in different trips."""
        outer = [a for a in body.by_array if a.root.kind is not Kind.OWNED or a.root not in body.declared]
        for array in outer:
            if writes := [access for access in body.by_array[array] if access.writes]:
                for other in outer:
                    if self.may_share(array, other):
                        yield from ((write, access) for write in writes for access in body.by_array[other])

    def mark_free_loops(self, block: Block) -> Block:
        """Finds the user's loops whose trips are independent."""

        def mark(statement: Statement) -> Statement:
            statement = statement.map_blocks(self.mark_free_loops)
            if isinstance(statement, For) and statement.written and not statement.cold:
                return replace(statement, free=self.trips_are_independent(statement))
            return statement

        return block.map(mark)


class _Trips:
    """Compares an access in one trip of a loop with an access in another."""

    def __init__(self, loop: For, body: Summary) -> None:
        self.index = loop.index
        self.inner = body.defined | AXES
        self.moving = self.inner | {loop.index}
        self.body = body
        self.in_other_trip: dict[Symbol, Dim] = {}

    def are_apart(self, first: Access, second: Access) -> bool:
        array = first.place.array
        if array is not second.place.array or array.root in self.body.declared or array.symbols & self.moving:
            return False
        pairs = list(zip(first.place.indices, second.place.indices, strict=True))
        if any(self._tells_trips_apart(a, b) for a, b in pairs):
            return True
        return self._is_reduced(array) or any(self._never_meet(a, b) for a, b in pairs)

    def _is_reduced(self, array: Array) -> bool:
        return combiner_over(self.index, self.body.by_array[array]) is not None

    def _tells_trips_apart(self, first: Dim, second: Dim) -> bool:
        """Whether both indices stay within a stretch that belongs to the trip: `2 * i + k`, or `i * n + j`."""
        a, b = split_linear(first, self.index), split_linear(second, self.index)
        if a is None or b is None or a[0] != b[0] or free_symbols(a[0]) & self.inner:
            return False
        gap = a[1] - self._renamed(b[1])
        return any(at_most(gap, step - 1) and at_most(1 - step, gap) for step in (a[0], -a[0]))

    def _never_meet(self, first: Dim, second: Dim) -> bool:
        gap = first - self._renamed(second)
        return at_most(1, gap) or at_most(gap, -1)

    def _renamed(self, dim: Dim) -> Dim:
        """`dim` in another trip, where each symbol of the body is a new one with the same bounds."""
        self._rename(free_symbols(dim) & self.moving)
        return substitute(dim, self.in_other_trip)

    def _rename(self, symbols: Iterable[Symbol]) -> None:
        for symbol in symbols:
            if symbol not in self.in_other_trip:
                low, high = self._renamed(symbol.low), self._renamed(symbol.high)
                self.in_other_trip[symbol] = Symbol(symbol.name, low, high, symbol.hint)
