"""An `argmin` or `argmax` along a line of memory in one sweep, in which each lane keeps a winner of its own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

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
from clearwing.symbolic import Dim, Symbol, maximum, minimum

_STRIP_BYTES = 64  # With more, the three vectors that the lanes keep would not fit in the registers.


@dataclass(frozen=True)
class LaneSearch:
    """`element` gives that at a position along the axis."""

    node: Node
    op: ops.ArgReduce
    element: Callable[[Dim], Term]

    @property
    def dtype(self) -> DType:
        return self.node.inputs[0].dtype

    @property
    def lanes(self) -> int:
        return _STRIP_BYTES // self.dtype.itemsize

    @property
    def extent(self) -> Dim:
        return self.node.inputs[0].shape[self.op.axis]

    def into(self, best: Place, where: Place, in_order: Block) -> Block:
        """The search `in_order` sees to a line that has a NaN, is shorter than a strip, or outgrows 32 bits."""
        fits = terms.all_nonnegative([self.extent - self.lanes, np.iinfo(INT32).max - self.extent])
        is_found = Array("found", BOOL).at()
        if self.dtype.kind != "f" and isinstance(fits, terms.Literal) and fits.number:
            return self._by_lanes(best, where, is_found, arrays=[is_found.array])
        return Block.of(
            spanned(
                self.node,
                Store(is_found, terms.literal(False, BOOL)),
                If(fits, self._by_lanes(best, where, is_found)),
                If(load(is_found), Block(), in_order.map(chill)),
            ),
            arrays=[is_found.array],
        )

    def _by_lanes(self, best: Place, where: Place, is_found: Place, arrays: list[Array] | None = None) -> Block:
        """The last strip overlaps the one before. A sum shows in one step whether there may have been a NaN."""
        dtype, combiner, spans = self.dtype, self.op.combiner, self.node.spans
        tops, sums = (Array.dense(name, dtype, (self.lanes,)) for name in ("tops", "sums"))
        starts = Array.dense("starts", np.dtype(f"i{dtype.itemsize}"), (self.lanes,))
        candidate, wins = Array("candidate", dtype).at(), Array("wins", BOOL).at()
        total, least = Array("total", dtype).at(), Array("least", starts.dtype).at()
        strip = fresh_index(divide_up(self.extent, self.lanes), name="strip")
        start = maximum(minimum(strip * self.lanes, self.extent - self.lanes), 0)
        worst, zero = terms.literal(identity_of(combiner, dtype), dtype), terms.literal(0, dtype)
        is_float = dtype.kind == "f"

        def number(dim: Dim) -> Term:
            return terms.cast(terms.index(dim), starts.dtype)

        def clear(lane: Symbol) -> list[Store]:
            return [Store(tops.at(lane), worst), Store(starts.at(lane), number(0)), Store(sums.at(lane), zero)]

        def challenge(lane: Symbol) -> list[Store]:
            new, top, at = load(candidate), tops.at(lane), starts.at(lane)
            beats = "greater" if combiner == "maximum" else "less"
            return [
                Store(candidate, self.element(start + lane)),
                Store(wins, apply(beats, new, load(top), spans=spans)),
                Store(top, apply("where", load(wins), new, load(top), spans=spans)),
                Store(at, apply("where", load(wins), number(start), load(at), spans=spans)),
                *[Store(sums.at(lane), apply("add", load(sums.at(lane)), new, spans=spans))] * is_float,
            ]

        def gather(lane: Symbol) -> list[Store]:
            return [Store(best, load(tops.at(lane)), combiner), Store(total, load(sums.at(lane)), "add")]

        def locate(lane: Symbol) -> list[Store]:
            is_best = apply("equal", load(tops.at(lane)), load(best))
            at = apply("add", load(starts.at(lane)), number(lane))
            return [Store(least, apply("where", is_best, at, number(self.extent)), "minimum")]

        steps = spanned(
            self.node,
            self._across(clear),
            nest([strip], self._across(challenge, candidate.array, wins.array), spans, [strip]),
            Store(best, worst),
            Store(total, zero),
            self._across(gather),
            Store(least, number(self.extent)),
            self._across(locate),
            Store(where, terms.cast(load(least), INT64)),
            Store(is_found, apply("equal", load(total), load(total))),
        )
        return Block.of(steps, arrays=[tops, sums, starts, total.array, least.array, *(arrays or ())])

    def _across(self, steps: Callable[[Symbol], list[Store]], *variables: Array) -> Statement | Block:
        lane = fresh_index(self.lanes, name="lane")
        return nest([lane], Block.of(spanned(self.node, *steps(lane)), arrays=variables), self.node.spans)
