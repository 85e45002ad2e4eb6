"""Lets each tile go on for only as long as it needs, in a loop that sweeps a mask until it is empty.

`while todo.any(): x[todo] = f(x[todo]); ...` takes all elements through as many trips as the slowest. If a trip
changes nothing where the mask is off, each tile can have a loop of its own, and stay in the cache.
"""

from __future__ import annotations

from dataclasses import field, replace

from clearwing.ir.types import BOOL
from clearwing.loops import terms
from clearwing.loops.arrays import Array
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import fresh_index, perfect_nest, renest, typical_runs
from clearwing.loops.rewriter import Rewriter, renaming
from clearwing.loops.statements import Block, For, If, Statement, Store, While
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Literal, Load, Term
from clearwing.loops.tile import in_tiles
from clearwing.loops.trips import Trip
from clearwing.support.frozen import frozen
from clearwing.symbolic import free_symbols

_TILE_BYTES, _WHOLE_VECTORS = 1024, 32
_LEAST_ELEMENTS = 512
_AT_REST = {"bitwise_or": False, "bitwise_and": True}  # What `any` and `all` give once no element is busy.


def leave_stragglers_behind(block: Block, dependences: Dependences) -> Block:
    def visit(statement: Statement) -> Statement:
        if isinstance(statement, For | While) and (vote := _Vote.of(statement)) and (apart := vote.apart(dependences)):
            return apart
        return statement.map_blocks(lambda inner: leave_stragglers_behind(inner, dependences))

    return block.map(visit)


@frozen
class _Vote:
    """A loop whose trip is a `start`, a `nest` in which each element casts a `ballot`, and scalar `conclusions`.

    An element takes the steps of the nest, and then the `guarded` ones of a second nest, unless no element is busy.
    """

    loop: For | While
    start: Store
    nest: list[For]
    ballot: Store
    conclusions: tuple[Store, ...] = ()
    guarded: Block = field(default_factory=Block)

    @staticmethod
    def of(loop: For | While) -> _Vote | None:
        match loop.proceed, loop.body.statements:
            case Load(), (Store(tally, Literal(), None) as start, first, *rest) if nest := perfect_nest(first):
                steps = nest[-1].body
            case _:
                return None
        ballots = [step for step in steps.statements if tally.array in summarise(step).touched]
        if len(ballots) != 1 or not isinstance(ballot := ballots[0], Store) or ballot.combiner not in _AT_REST:
            return None
        vote = _Vote(loop, start, nest, ballot)
        for statement in rest:
            if isinstance(statement, Store):
                vote = replace(vote, conclusions=(*vote.conclusions, statement))
            elif isinstance(statement, If) and (more := vote._steps_while_busy(statement)):
                vote = replace(vote, guarded=Block.of(vote.guarded, more))
            else:
                return None
        return vote if typical_runs(nest) >= _LEAST_ELEMENTS and vote._goes_on_while_busy() else None

    @property
    def at_rest(self) -> bool:
        return _AT_REST[self.ballot.combiner or ""]

    @property
    def steps(self) -> Block:
        return Block.of(self.nest[-1].body, self.guarded)

    def _concluded(self, is_busy: bool) -> Trip:
        tally = replace(self.start, value=terms.literal(is_busy != self.at_rest, self.start.value.dtype))
        return Trip(Block((tally, *self.conclusions)))

    def _steps_while_busy(self, branch: If) -> Block | None:
        """Those of a sweep that is skipped only if no element is busy."""
        taken, skipped = (_truth(self._concluded(is_busy).now(branch.condition)) for is_busy in (True, False))
        sweep, other = (branch.then, branch.otherwise) if taken else (branch.otherwise, branch.then)
        if {taken, skipped} != {True, False} or other.statements or len(sweep.statements) != 1 or sweep.arrays:
            return None
        nest = perfect_nest(sweep.statements[0])
        if [(loop.start, loop.stop) for loop in nest] != [(loop.start, loop.stop) for loop in self.nest]:
            return None
        return Rewriter({own.index: loop.index for own, loop in zip(nest, self.nest, strict=True)})(nest[-1].body)

    def _goes_on_while_busy(self) -> bool:
        """Whether the conclusions follow from the vote alone, and say to proceed just if some element is busy."""
        assert self.loop.proceed is not None
        trips = {is_busy: self._concluded(is_busy) for is_busy in (True, False)}
        found = (item for trip in trips.values() for item in trip.after.items())
        are_known = all(isinstance(value, Literal) and not place.indices for place, value in found)
        starts_at_rest = _truth(self.start.value) == self.at_rest
        return are_known and starts_at_rest and all(_truth(t.now(self.loop.proceed)) == k for k, t in trips.items())

    def apart(self, dependences: Dependences) -> If | None:
        """A loop for each tile, whose last votes add up to the last of all."""
        sweep = renest(self.nest, self.steps)
        if not self._is_elementwise() or dependences.distinct_writes(sweep) is None or not self._rests_when_told():
            return None
        assert isinstance(self.loop.proceed, Load)
        spans, proceed = self.loop.spans, self.loop.proceed.place
        outer, inner = self._tiled()
        trip = Block.of(self.start, renest(inner, self.steps), *self.conclusions)
        private = {step.place.array: replace(step.place.array) for step in (self.start, *self.conclusions)}
        of_a_tile = Block.of(Store(proceed, terms.literal(True, BOOL), spans=spans), replace(self.loop, body=trip))
        last_vote = replace(self.ballot, value=terms.load(private[self.start.place.array].at()))
        tiles = renest(outer, Block.of(renaming(private)(of_a_tile), last_vote, arrays=private.values()))
        is_entered: Term = self.loop.proceed
        if isinstance(self.loop, For):
            is_entered = terms.apply("bitwise_and", is_entered, terms.all_nonnegative([self.loop.trips - 1]))
        return If(is_entered, Block.of(self.start, tiles, *self.conclusions, arrays=self.loop.body.arrays), spans=spans)

    def _tiled(self) -> tuple[list[For], list[For]]:
        """The loops over the tiles, and those within one. A row is cut evenly."""
        nest, size = self.nest, _TILE_BYTES // max(array.dtype.itemsize for array in summarise(self.steps).touched)
        depth = max(k for k in range(len(nest)) if not k or typical_runs(nest[k:]) >= size)
        height = -(-nest[depth].typical_trips // max(typical_runs(nest[depth:]) // size, 1))
        unit = _WHOLE_VECTORS if depth == len(nest) - 1 else 1
        tiles, tile = in_tiles(nest[depth], max(-(-height // unit), 1) * unit)
        return [*nest[:depth], tiles], [tile, *nest[depth + 1 :]]

    def _is_elementwise(self) -> bool:
        """Whether the steps write one element of each array, the same in every trip, and see nothing of the vote."""
        summary, tally = summarise(self.steps), self.start.place.array
        variables = {tally, *self.steps.arrays}
        if not all(isinstance(step, Store) for step in self.steps.statements) or any(a.shape for a in variables):
            return False
        state = {access.place for access in summary.accesses if access.place.array.root in summary.written - variables}
        indices = {loop.index for loop in self.nest}
        are_own = len(state) == len({at.array.root for at in state}) and all(indices <= {*at.indices} for at in state)
        ends = free_symbols(*(end for loop in self.nest for end in (loop.start, loop.stop)))
        are_fixed = (summarise(self.loop).defined - indices).isdisjoint(ends.union(*(at.symbols for at in state)))
        sees_conclusions = any(step.place.array in summary.touched for step in self.conclusions)
        return are_own and are_fixed and not sees_conclusions and tally not in summarise(self.guarded).touched

    def _rests_when_told(self) -> bool:
        """Whether an element that votes to stop changes no more, be it in the guarded steps or in another trip."""
        vote, told = self.ballot.value, Array("told", BOOL).at()
        is_widened = isinstance(vote, Apply) and vote.name == "cast" and vote.dtype != BOOL
        if (truth := vote.operands[0] if is_widened else vote).dtype != BOOL:
            return False
        steps = self.nest[-1].body.map(lambda step: Store(told, truth) if step is self.ballot else step)
        index = {self.loop.index: fresh_index(self.loop.trips)} if isinstance(self.loop, For) else {}
        voted = Trip(steps)
        once = Trip(self.guarded, voted)
        twice = Trip(Rewriter(index)(Block.of(steps, self.guarded)), once)
        given = twice.given(voted.after[told], self.at_rest)
        lasting = [place for place in once.after if place.array not in self.steps.arrays]
        return all(
            given(later.after[at]) is given(voted.now(terms.load(at))) for later in (once, twice) for at in lasting
        )


def _truth(term: Term) -> bool | None:
    return bool(term.number) if isinstance(term, Literal) else None
