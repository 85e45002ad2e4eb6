"""An `argmin` or `argmax` along a line of memory in one sweep, in which each lane keeps a winner of its own."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from clearwing.ir import ops
from clearwing.ir.elementwise import identity_of
from clearwing.ir.graph import Node
from clearwing.ir.types import BOOL, INT32, INT64, DType
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.effort import chill
from clearwing.loops.nests import divide_up, fresh_index, nest
from clearwing.loops.statements import Block, If, Statement, Store
from clearwing.loops.terms import Term, apply, load
from clearwing.schedule.stages import spanned
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, maximum, minimum

_STRIP_BYTES = 64  # With more, the three vectors that the lanes keep would not fit in the registers.


@frozen
class LaneSearch:
    """`element` gives that at a position along the axis."""

    node: Node
    op: ops.ArgReduce
    element: Callable[[Dim], Term]

    @property
    def dtype(self) -> DType:
        return self.node.inputs[0].dtype

    @property
    def counter(self) -> DType:
        """That of positions, which are as wide as the elements."""
        return np.dtype(f"i{self.dtype.itemsize}")

    @property
    def lanes(self) -> int:
        return _STRIP_BYTES // self.dtype.itemsize

    @property
    def extent(self) -> Dim:
        return self.node.inputs[0].shape[self.op.axis]

    def into(self, best: Place, where: Place, in_order: Block) -> Statement | Block:
        """The search `in_order` sees to a line that is shorter than a strip, or outgrows 32 bits."""
        fits = terms.all_nonnegative([self.extent - self.lanes, np.iinfo(INT32).max - self.extent])
        if isinstance(fits, terms.Literal):
            return self._by_lanes(best, where) if fits.number else in_order
        return If(fits, self._by_lanes(best, where), in_order.map(chill), spans=self.node.spans)

    def _by_lanes(self, best: Place, where: Place) -> Block:
        """The last strip overlaps the one before. A sum of floats shows in one step whether there may be a NaN."""
        dtype, combiner, spans = self.dtype, self.op.combiner, self.node.spans
        tops, starts = (Array.dense(name, x, (self.lanes,)) for name, x in (("tops", dtype), ("starts", self.counter)))
        sums = [Array.dense("sums", dtype, (self.lanes,))] if dtype.kind == "f" else []
        candidate, wins, least = Array("candidate", dtype), Array("wins", BOOL), Array("least", self.counter)
        strip = fresh_index(divide_up(self.extent, self.lanes), name="strip")
        start = maximum(minimum(strip * self.lanes, self.extent - self.lanes), 0)
        worst = terms.literal(identity_of(combiner, dtype), dtype)

        def clear(lane: Symbol) -> list[Store]:
            zeros = (Store(array.at(lane), terms.literal(0, array.dtype)) for array in (starts, *sums))
            return [Store(tops.at(lane), worst), *zeros]

        def challenge(lane: Symbol) -> list[Store]:
            new, won, top, at = load(candidate.at()), load(wins.at()), tops.at(lane), starts.at(lane)
            return [
                Store(candidate.at(), self.element(start + lane)),
                Store(wins.at(), apply("greater" if combiner == "maximum" else "less", new, load(top), spans=spans)),
                Store(top, apply("where", won, new, load(top), spans=spans)),
                Store(at, apply("where", won, self._number(start), load(at), spans=spans)),
                *(Store(array.at(lane), apply("add", load(array.at(lane)), new, spans=spans)) for array in sums),
            ]

        def locate(lane: Symbol) -> list[Store]:
            is_best = apply("equal", load(tops.at(lane)), load(best))
            return [self._earliest(least, is_best, apply("add", load(starts.at(lane)), self._number(lane)))]

        steps = spanned(
            self.node,
            self._across(clear),
            nest([strip], self._across(challenge, candidate, wins), spans, [strip]),
            Store(best, worst),
            self._across(lambda lane: [Store(best, load(tops.at(lane)), combiner)]),
            Store(least.at(), self._number(self.extent)),
            self._across(locate),
            *(self._unless_nan(array, best, least) for array in sums),
            Store(where, terms.cast(load(least.at()), INT64)),
        )
        return Block.of(steps, arrays=[tops, starts, least, *sums])

    def _unless_nan(self, sums: Array, best: Place, least: Array) -> Block:
        """The first NaN wins. Infinities of both signs make the sum one too."""
        total, first, step = Array("total", self.dtype), Array("first", self.counter), fresh_index(self.extent)
        none, spans = self._number(self.extent), self.node.spans
        look = self._earliest(first, apply("isnan", self.element(step), spans=spans), self._number(step))
        won = spanned(self.node, Store(least.at(), load(first.at())), Store(best, load(total.at())))
        search = spanned(
            self.node,
            Store(first.at(), none),
            nest([step], spanned(self.node, look), spans),
            If(apply("less", load(first.at()), none), won),
        )
        steps = spanned(
            self.node,
            Store(total.at(), terms.literal(0, self.dtype)),
            self._across(lambda lane: [Store(total.at(), load(sums.at(lane)), "add")]),
            If(apply("isnan", load(total.at())), Block.of(search, arrays=[first])),
        )
        return Block.of(steps, arrays=[total])

    def _number(self, dim: Dim) -> Term:
        return terms.cast(terms.index(dim), self.counter)

    def _earliest(self, least: Array, is_found: Term, position: Term) -> Store:
        return Store(least.at(), apply("where", is_found, position, self._number(self.extent)), "minimum")

    def _across(self, steps: Callable[[Symbol], list[Store]], *variables: Array) -> Statement | Block:
        lane = fresh_index(self.lanes, name="lane")
        return nest([lane], Block.of(spanned(self.node, *steps(lane)), arrays=variables), self.node.spans)
