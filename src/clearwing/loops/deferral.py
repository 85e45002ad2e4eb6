"""Puts off the outer updates of an elimination, and makes several in each sweep of the matrix.

A sweep waits for the caches far longer than for its arithmetic. Between two updates a loop mostly looks at a pivot's
row and column alone, and only those need to be up to date.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from clearwing.ir.types import BOOL
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.backlog import Backlog
from clearwing.loops.costs import own_cost
from clearwing.loops.dependence import Dependences
from clearwing.loops.effort import chill
from clearwing.loops.outer_updates import OuterUpdate, outer_updates
from clearwing.loops.statements import Assign, Block, Fail, For, If, Statement, While
from clearwing.loops.summary import Effect, lasts_through, summarise
from clearwing.loops.sweeps import Sweeps
from clearwing.loops.terms import Let, Term
from clearwing.symbolic import Dim, at_most, free_symbols
from clearwing.symbolic.index_map import AXES

_LEAST_TRIPS = 16
_LEAST_BYTES = 1 << 17
_LEAST_COLUMNS = 64
_LIGHT = 12  # The cost of an element, beyond which the caches keep up.
_FEW_TRIPS = 4
_MOST_LINES = 12

_Line = tuple[int, "Dim | Term"]
"""An axis, and a position along it."""


class _NeedsMore(Exception):
    """The loop needs more of the matrix than a few lines."""


def defer_updates(block: Block, dependences: Dependences) -> Block:
    def visit(statement: Statement) -> Statement | Block:
        inside = statement.map_blocks(lambda inner: inner.map(visit))
        return _deferred(statement, dependences, set()) if inside is statement else inside

    return block.map(visit)


def _deferred(loop: Statement, dependences: Dependences, done: set[Array]) -> Statement | Block:
    """One matrix after another, as those on both sides of an equation."""
    for update in _updates_in(loop.body, dependences) if isinstance(loop, For | While) and _repeats(loop) else ():
        if update.matrix in done or not _pays(update) or _has_independent_rows(loop, dependences):
            continue
        if _is_unobserved(update, loop, dependences):
            with suppress(_NeedsMore):
                deferrer = _Deferrer(update)
                return deferrer.backlog.around(_deferred(deferrer.loop(loop), dependences, done | {update.matrix}))
    return loop


def _repeats(loop: For | While) -> bool:
    return isinstance(loop, While) or (not loop.free and not loop.cold and loop.typical_trips >= _LEAST_TRIPS)


def _updates_in(block: Block, dependences: Dependences) -> Iterator[OuterUpdate]:
    for statement in block.statements:
        if isinstance(statement, If):
            yield from (update for arm in statement.blocks.values() for update in _updates_in(arm, dependences))
        elif any(array.typical_bytes >= _LEAST_BYTES for array in summarise(statement).written):
            yield from outer_updates(statement, dependences)


def _pays(update: OuterUpdate) -> bool:
    rows, columns, dtype = update.rows.typical_trips, update.columns.typical_trips, update.matrix.dtype
    if update.skips_rows and dtype.kind not in "fc":
        return False  # As in a matrix of bits, half the rows are likely to be skipped, and then all go one by one.
    if dtype != BOOL and any(factor.dtype == BOOL for factor in update.factors[0]):
        return False  # A mask on the rows, which is better made a branch first.
    is_large = rows * columns * dtype.itemsize >= _LEAST_BYTES and columns >= _LEAST_COLUMNS
    return is_large and sum(map(own_cost, update.columns.body.statements)) <= _LIGHT


def _has_independent_rows(loop: Statement, dependences: Dependences) -> bool:
    """A tile of those can go through all the trips in the first cache."""
    sweeps = Sweeps.in_place(loop) if isinstance(loop, For) and loop.proceed is None else None
    return sweeps is not None and sweeps.keep_apart(dependences)


def _is_unobserved(update: OuterUpdate, loop: Statement, dependences: Dependences) -> bool:
    """Whether the matrix outlives the loop, in which nothing reaches it under another name."""
    summary, matrix = summarise(loop), update.matrix
    if matrix.root in summary.declared | summary.shared or not matrix.symbols.isdisjoint(summary.defined):
        return False
    if matrix.visible and (Effect.CALLS_HOST in summary.effects or Effect.FAILS in summarise(update.rows).effects):
        return False
    return not any(other is not matrix and dependences.may_share(matrix, other) for other in summary.by_array)


class _Deferrer:
    """Has the lines that each statement touches catch up before it. Those that are `fresh` have done so already."""

    def __init__(self, update: OuterUpdate) -> None:
        self.update, self.backlog = update, Backlog(update)
        self.room = _MOST_LINES

    def loop(self, loop: Statement) -> Statement:
        if self._places(_head(loop)):
            raise _NeedsMore
        return loop.map_blocks(lambda body: self._block(body, set()))

    def _block(self, block: Block, fresh: set[_Line]) -> Block:
        return block.map(lambda statement: self._statement(statement, fresh))

    def _statement(self, statement: Statement, fresh: set[_Line]) -> Block:
        parts = list(Block.of(statement).walk())
        shows = self.update.matrix.visible and any(isinstance(part, Fail) for part in parts)
        updates = self.update.rows in parts
        if statement is self.update.rows:
            done = Block.of(self._catch_up(statement, fresh), self.backlog.note())
        elif isinstance(statement, Fail) and shows:
            done = Block.of(self.backlog.finish().map(chill), statement)
        elif updates or shows or self._lines(statement, fresh) is None:
            done = self._within(statement, fresh)
        else:
            done = Block.of(self._catch_up(statement, fresh), statement)
        if updates or Effect.MOVES in summarise(statement).effects:  # A move may set the symbols of a position.
            fresh.clear()
        return done

    def _within(self, statement: Statement, fresh: set[_Line]) -> Block:
        if isinstance(statement, For) and not statement.proceed and at_most(statement.trips, _FEW_TRIPS):
            return Block.of(replace(statement, body=self._block(statement.body, set()), free=False))
        if not isinstance(statement, If):
            raise _NeedsMore
        tested = self._catch_up(_head(statement), fresh)
        return Block.of(tested, statement.map_blocks(lambda arm: self._block(arm, set(fresh))))

    def _catch_up(self, statement: Statement, fresh: set[_Line]) -> Block:
        if (lines := self._lines(statement, fresh)) is None or len(lines) > self.room:
            raise _NeedsMore
        self.room -= len(lines)
        fresh.update(line for line in lines if not isinstance(line[1], Term))
        positions = ((axis, at if isinstance(at, Term) else terms.index(at)) for axis, at in lines)
        return Block.of(*(self.backlog.catch_up(*position) for position in positions))

    def _lines(self, statement: Statement, fresh: set[_Line]) -> list[_Line] | None:
        """Those that hold all its places, with the fresh ones. A lone element goes with its row if with no other."""
        lines: list[_Line] = []
        for options in sorted(_lines_through(self._places(statement), statement), key=len):
            if not options:
                return None
            if fresh.isdisjoint(options) and set(lines).isdisjoint(options):
                lines.append(options[0])
        return lines

    def _places(self, statement: Statement) -> list[Place]:
        """Those that it touches in the matrix, but for what the update itself changes."""
        places = dict.fromkeys(access.place for access in summarise(statement).by_array.get(self.update.matrix, []))
        return [place for place in places if statement is not self.update.rows or place != self.update.element]


def _head(statement: Statement) -> Statement:
    return statement.map_blocks(lambda _: Block())


def _lines_through(places: list[Place], statement: Statement) -> Iterator[list[_Line]]:
    """For each access to the places, the lines that it stays on and that are known before the statement, if any."""
    parts, moving = list(Block.of(statement).walk()), summarise(statement).defined | AXES
    assigned = {part.symbol for part in parts if isinstance(part, Assign)}
    lets = [term for part in parts for term in part.terms if isinstance(term, Let) and term.symbol not in assigned]
    for place in places:
        fixed: list[_Line] = [pair for pair in enumerate(place.indices) if moving.isdisjoint(free_symbols(pair[1]))]
        picks = [(axis, let.value) for axis, at in enumerate(place.indices) for let in lets if let.symbol is at]
        if fixed or not picks:
            yield fixed
            continue
        for axis, value in picks:
            known = terms.as_dim(value)
            yield [(axis, value if known is None else known)] if lasts_through(value, statement) else []
