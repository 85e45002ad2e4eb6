"""Skims a search: a vector tries a tile of trips, which then run in order only if one would change something.

That suits a loop that looks for a new best or for a reason to stop, since few of its trips find one.
"""

from __future__ import annotations

from dataclasses import replace

from clearwing.ir.elementwise import ORDERINGS
from clearwing.ir.types import BOOL
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.dependence import Dependences
from clearwing.loops.effort import chill
from clearwing.loops.nests import Nest, replace_innermost, typical_runs
from clearwing.loops.statements import Block, Fail, For, If, Statement, Store, While
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.terms import Apply, Literal, Load, Term
from clearwing.loops.tile import in_tiles
from clearwing.loops.vector_choice import Chooser

_ALWAYS, _NEVER = terms.literal(True, BOOL), terms.literal(False, BOOL)
_TILE = 64
_LEAST_TRIPS = 256
_LEAST_RUNS = 20_000


def skim_searches(block: Block, vector_bytes: int, dependences: Dependences) -> Block:
    chooser = Chooser(vector_bytes, dependences)

    def skim(nest: Nest) -> For | None:
        loop = nest[-1]
        if loop.free or not loop.written or loop.typical_trips < _LEAST_TRIPS or typical_runs(nest) < _LEAST_RUNS:
            return None
        search = _Search(loop)
        return search.skimmed(chooser) if search.is_mostly_idle() and chooser.is_scalar(nest) else None

    return replace_innermost(block, skim)


class _Search:
    def __init__(self, loop: For) -> None:
        self.loop, self.body = loop, summarise(loop.body)
        self.meanings = _meanings(loop.body)
        self.found = Array("found", BOOL).at()
        read = {access.place.array for access in summarise(loop).accesses if not access.writes or access.combiner}
        stored = (step.place for step in loop.body.statements if isinstance(step, Store))
        # Only the last trip's value of such a variable counts, and that trip is never skipped.
        self.overwritten = {at for at in stored if not at.indices and not at.array.origin and at.array not in read}

    def is_mostly_idle(self) -> bool:
        """Whether a trip can leave all as it is, and does unless it stops the loop or beats what one before it kept."""
        parts = list(self.loop.body.walk())
        if self.body.effects & ~Effect.FAILS or any(isinstance(part, While) for part in parts):
            return False
        stored = {access.place for access in self.body.accesses if access.writes and self._is_outer(access.place)}
        tests = (term for part in parts for term in part.terms if isinstance(term, Apply) and term.name in ORDERINGS)
        compared = {side.place for test in tests for side in test.arguments if isinstance(side, Load)}
        has_record = any(self.loop.index not in place.symbols for place in stored & compared)
        return (has_record or self.loop.proceed is not None) and self._may_idle(self.loop.body)

    def skimmed(self, chooser: Chooser) -> For | None:
        """The first tile is not tried, since it nearly always finds something, and nor is the last."""
        tiles, tile = in_tiles(self.loop, _TILE)
        trial = replace(tile, stop=tile.start + _TILE, body=self._trial(tile.body), proceed=None, free=True)
        if chooser.is_scalar((trial,)):
            return None
        spans, is_inner = self.loop.spans, terms.all_nonnegative([tiles.index - 1, self.loop.stop - trial.stop - 1])
        body = Block.of(
            Store(self.found, terms.apply("invert", is_inner), spans=spans),
            If(is_inner, Block.of(trial), spans=spans),
            If(terms.load(self.found), Block.of(chill(tile)), spans=spans),
            arrays=[self.found.array],
        )
        return replace(tiles, body=body, proceed=self.loop.proceed, free=False, written=True)

    def _is_outer(self, place: Place) -> bool:
        return place.array.root not in self.body.declared

    def _may_idle(self, block: Block) -> bool:
        def may_idle(statement: Statement) -> bool:
            if isinstance(statement, Store):
                return not self._is_outer(statement.place) or self._test_of(statement) is not None
            return isinstance(statement, Fail) or any(map(self._may_idle, statement.blocks.values()))

        return all(map(may_idle, block.statements))

    def _trial(self, block: Block) -> Block:
        """The block with no effect but to say whether it might have had one."""

        def report(statement: Statement) -> Statement:
            if isinstance(statement, Store) and self._is_outer(statement.place):
                test = self._test_of(statement) or _ALWAYS
            elif isinstance(statement, Fail):
                test = _ALWAYS
            else:
                return statement.map_blocks(self._trial)
            return Store(self.found, test, "bitwise_or", spans=statement.spans)

        return block.map(report)

    def _test_of(self, store: Store) -> Term | None:
        """A condition without which the store changes nothing, if it has one."""
        if store.place in self.overwritten:
            return _NEVER
        if self.loop.proceed is not None and store.value.dtype == BOOL and store.combiner != "bitwise_xor":
            return terms.apply("not_equal", store.value, terms.load(store.place))
        return self._unless_kept(store.value, store)

    def _unless_kept(self, value: Term, store: Store) -> Term | None:
        match value:
            case Load(_, place) if place == store.place and not store.combiner:
                return _NEVER
            case Load(_, place) if place in self.meanings and place != store.place:
                return self._unless_kept(self.meanings[place], store)
            case Literal(dtype) if dtype.kind in "iu" and store.combiner == "maximum":
                return terms.apply("less", terms.load(store.place), value)
            case Apply(_, "where", (test, taken, kept)):
                for condition, side in ((test, kept), (terms.apply("invert", test), taken)):
                    if (rest := self._unless_kept(side, store)) is not None:
                        return terms.apply("bitwise_or", condition, rest)
        return None


def _meanings(body: Block) -> dict[Place, Term]:
    """What the body's own variables hold, where that reads nothing of its own that it changes afterwards."""
    meanings: dict[Place, Term] = {}
    changed: set[Array] = set()
    for step in reversed(body.statements):
        own = summarise(step)
        match step:
            case Store(Place(array, ()) as place, value, None) if array in body.arrays and not changed & own.touched:
                meanings[place] = value
        changed |= own.written & summarise(body).declared
    return meanings
