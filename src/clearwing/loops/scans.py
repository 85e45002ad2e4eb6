"""Vectors along a running total or extreme, where no grouping of its steps can change a bit.

Each vector combines its own lanes in a few shuffles, and only its last lane waits for the vector before.
"""

from __future__ import annotations

from dataclasses import replace

from clearwing.ir.elementwise import COMBINERS
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Kind
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import fresh_index, whole_runs
from clearwing.loops.reductions import reductions_of
from clearwing.loops.rewriter import ReplacingLoads, Rewriter
from clearwing.loops.statements import Block, For, Lanes, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Load, Term
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim

_EXTREMES = ("maximum", "minimum")
_LEAST_LANES = 8  # With fewer, the shuffles cost what they save.
_LEAST_VECTORS = 2


@frozen
class Scan:
    """A loop of stores, of which the one at `position` combines an `element` into a variable that later ones read."""

    loop: For
    position: int
    combiner: str
    element: Term
    lanes: int

    @property
    def step(self) -> Store:
        store = self.loop.body.statements[self.position]
        assert isinstance(store, Store)
        return store

    @property
    def shuffles(self) -> int:
        return self.lanes.bit_length()

    def unchained(self) -> For:
        """The loop as it would be if each trip saw only its own element."""
        own = Array.dense(self.step.place.array.name, self.element.dtype)
        body = self._with_step(Store(own.at(), self.element), terms.load(own.at()))
        return replace(self.loop, body=Block.of(body, arrays=[own]), free=True)

    def in_vectors(self) -> Block:
        loop, running, spans = self.loop, self.step.place, self.step.spans
        (strips, first, rest), lane = whole_runs(loop, self.lanes, "strip"), fresh_index(self.lanes, name="lane")
        so_far = Array.dense(running.array.name, self.element.dtype, (self.lanes,))

        def total(at: Dim) -> Term:
            return terms.apply(self.combiner, terms.load(running), terms.load(so_far.at(at)), spans=spans)

        prefix = terms.Prefix(self.element.dtype, self.combiner, self.element, spans=spans)
        body = self._with_step(Store(so_far.at(lane), prefix, spans=spans), total(lane))
        body = Rewriter({loop.index: first + lane})(body)
        vector = Lanes(lane, self.lanes, body, spans=loop.spans)
        carry = Store(running, total(self.lanes - 1), spans=spans)
        return Block.of(replace(strips, body=Block.of(vector, carry, arrays=[so_far]), written=False), rest)

    def _with_step(self, step: Store, running: Term) -> Block:
        statements = self.loop.body.statements
        reading = ReplacingLoads(lambda place: running if place == self.step.place else None)
        return Block((*statements[: self.position], step, *reading(statements[self.position + 1 :])))


def find_scan(loop: For, vector_bytes: int, dependences: Dependences) -> Scan | None:
    stores = [part for part in loop.body.statements if isinstance(part, Store)]
    if loop.free or loop.proceed is not None or loop.body.arrays or len(stores) < len(loop.body.statements):
        return None
    variables = [at for at, store in enumerate(stores) if not store.place.indices]
    if len(variables) != 1 or (found := _combination(step := stores[variables[0]])) is None:
        return None
    scan = Scan(loop, variables[0], *found, vector_bytes // step.value.dtype.itemsize)
    if scan.lanes < _LEAST_LANES or loop.typical_trips < _LEAST_VECTORS * scan.lanes:
        return None
    free, running = scan.unchained(), step.place.array
    if running.kind is not Kind.OWNED or dependences.any_shared({running}, summarise(free).touched):
        return None
    return scan if dependences.trips_are_independent(free) and not reductions_of(free) else None


def _combination(step: Store) -> tuple[str, Term] | None:
    """Its combiner and what it takes in. Of equal floats an extreme keeps a certain one, so their order must stay."""
    match step:
        case Store(_, element, str(name)):
            pass
        case Store(place, Apply(_, name, (Load(_, own), element))) if own == place:
            pass
        case _:
            return None
    is_exact = name in (COMBINERS if element.dtype.kind in "iu" else _EXTREMES if element.dtype.char in "fd" else ())
    return (name, element) if is_exact else None
