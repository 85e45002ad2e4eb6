"""Chooses which loop of each nest becomes the vector, by comparing what each choice would cost."""

from __future__ import annotations

import math
from collections import Counter
from functools import partial

from clearwing.loops import statements as st
from clearwing.loops.arrays import Section
from clearwing.loops.costs import own_cost, term_cost
from clearwing.loops.dependence import Dependences, fails_alike, hidden_reductions
from clearwing.loops.nests import Nest, typical_step
from clearwing.loops.own_rows import RowCopy
from clearwing.loops.peel import peel_scan
from clearwing.loops.reductions import block_long_sums, reductions_of
from clearwing.loops.scans import Scan, find_scan
from clearwing.loops.staging import Transposed
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.unroll import unrolls
from clearwing.loops.variance import Variance
from clearwing.loops.vector_costs import TRIP, Estimate
from clearwing.support.frozen import frozen
from clearwing.symbolic import hint, interval

_LANE_ELEMENTS = 2048  # The most that the local arrays of one lane may hold.
_VECTOR_BYTES = 1 << 17  # And those of all lanes together.
_SUM_WEIGHT = 4  # How many of those an element of a sum counts as, since the lanes must then be added up.
_LONG_SUM = 8
_MASKED_STORE = 20  # Which also stalls the next load from there.
_ADD_LATENCY = 4
_ACROSS_LANES = 10


@frozen
class Choice:
    """How to run a loop as a vector. It reads `copies` of the arrays that it would stride."""

    lanes: int  # In one register.
    cost: float  # Of one trip of those lanes.
    copies: tuple[Section | Transposed | RowCopy, ...]
    most_registers: int  # A power of two, beyond which the lanes would crowd the stack or the cache.
    is_lean: bool = False  # Whether it runs too seldom to be worth much code.


class Chooser:
    """`choices` and `scans` hold the loops to vectorise, and `reasons` says why some others cannot be."""

    def __init__(self, vector_bytes: int, dependences: Dependences) -> None:
        self.vector_bytes, self.dependences = vector_bytes, dependences
        self.choices: dict[st.For, Choice] = {}
        self.scans: dict[st.For, Scan] = {}
        self.reasons: dict[st.For, str] = {}
        self._estimate = partial(Estimate, vector_bytes=vector_bytes, dependences=dependences)

    def choose(self, block: st.Block, outer: Nest = ()) -> float:
        """The cost of the block's best form. `outer` are the loops right around it."""
        return 0 if block.fails else sum(self._choose_in(statement, outer) for statement in block.statements)

    def is_scalar(self, nest: Nest, but_for_last: bool = False) -> bool:
        """Whether none of these loops, each within the one before, would be the vector."""
        if nest[0] not in self.choices and nest[0] not in self.reasons:
            self.choose(st.Block.of(nest[0]))
        return self.choices.keys().isdisjoint(nest[:-1] if but_for_last else nest)

    def _choose_in(self, statement: st.Statement, outer: Nest) -> float:
        if not isinstance(statement, st.For):
            inside = sum(self.choose(block) for block in statement.blocks.values())
            return own_cost(statement) + inside * (st.UNKNOWN_TRIPS if isinstance(statement, st.While) else 1)
        loop, trips = statement, statement.typical_trips
        if loop.cold:
            self.reasons[loop] = "it does too little of the work to matter"
            return 0
        interior = pieces[1] if (pieces := peel_scan(loop)) else loop
        body = self.choose(interior.body, (*outer, loop))
        if (cost := self._as_scan(loop)) < math.inf:
            return cost
        if not loop.free or hidden_reductions(loop):
            self.reasons[loop] = "each trip depends on the one before"
            return trips * (body + 1)
        reductions = reductions_of(loop)
        scalar = trips * (body if unrolls(loop) else max(body + 1, _ADD_LATENCY * bool(reductions)))
        choice = self._as_vector(loop, outer)
        if isinstance(choice, str):
            self.reasons[loop] = choice
            return scalar
        whole, rest = divmod(trips, choice.lanes)
        tails = min(rest.bit_count(), 1 if adds_up_rows(loop) else 2)
        vectors = whole + (tails if isinstance(loop.trips, int) else 1 + bool(rest))
        vector = vectors * (choice.cost + TRIP) + sum(_ACROSS_LANES * hint(reduction.size) for reduction in reductions)
        if not whole and rest.bit_count() > 1:
            stored = (access.place for access in summarise(loop).accesses if access.writes)
            vector += _MASKED_STORE * sum(loop.index in place.symbols for place in stored)
        if vector >= scalar:
            self.reasons[loop] = "vectors would be no faster here"
            return scalar
        self.choices[loop] = choice
        return vector

    def _as_scan(self, loop: st.For) -> float:
        """What it costs, if it is one and its elements come cheaply as vectors."""
        if (scan := find_scan(loop, self.vector_bytes, self.dependences)) is None:
            return math.inf
        free = scan.unchained()
        estimate = self._estimate(free, (), Variance(free.index, free.body), scan.lanes)
        cost = estimate.cost + 2 * scan.shuffles
        if estimate.copies or 2 * cost > scan.lanes * sum(map(own_cost, loop.body.statements)):
            return math.inf
        self.scans[loop] = scan
        return loop.typical_trips / scan.lanes * cost

    def _as_vector(self, loop: st.For, outer: Nest) -> Choice | str:
        summary = summarise(loop)
        if interval(loop.trips)[1] < 2:
            return "it has one trip"
        if summary.effects & ~Effect.OF_CHECKS:
            return "it calls a routine or rebinds an array"
        if not fails_alike(loop):
            return "it can raise an error"
        own = summarise(block_long_sums(loop.body)).declared
        sizes = [array.greatest_size for array in own] + [_SUM_WEIGHT * r.size for r in reductions_of(loop)]
        fixed = [size for size in sizes if isinstance(size, int)]
        if len(fixed) < len(sizes) or sum(fixed) > _LANE_ELEMENTS or summary.declared & summary.pinned:
            return "each trip needs a large temporary"
        variance = Variance(loop.index, loop.body)
        if variance.has_ragged_loops or any(array.symbols & variance.symbols for array in summary.by_array):
            return "its inner loops or views differ from trip to trip"
        if len(variance.symbols) > 1 and hint(loop.trips) <= 0:
            return "it gathers elements, over a stretch that may be short"
        lanes = max(self.vector_bytes // _element_bytes(loop, variance), 2)
        held = sum(array.greatest_size * array.dtype.itemsize for array in own)
        held += sum(hint(reduction.size) * reduction.dtype.itemsize for reduction in reductions_of(loop))
        if not (room := _VECTOR_BYTES // max(held * lanes, 1)):
            return "each trip needs a large temporary"
        estimate = self._estimate(loop, outer, variance, lanes)
        if estimate.most_lanes < lanes:
            estimate = self._estimate(loop, outer, variance, lanes := estimate.most_lanes)
        registers = min(room, max(estimate.most_lanes // lanes, 1))
        cost = estimate.cost * (2 if variance.diverges else 1)
        return Choice(lanes, cost, tuple(estimate.copies), 1 << registers.bit_length() - 1, loop.lean)


def adds_up_rows(loop: st.For) -> bool:
    """Whether its lanes would lie along the rows that a long inner loop adds up, beside which a mask costs little."""

    def is_long_sum(inner: st.Statement) -> bool:
        accesses = summarise(inner).accesses
        is_sum = all(a.combiner for a in accesses if a.writes) and all(
            typical_step(a.place, loop.index) <= 1 for a in accesses
        )
        return isinstance(inner, st.For) and inner.typical_trips >= _LONG_SUM and is_sum

    return any(map(is_long_sum, loop.body.statements))


def _element_bytes(loop: st.For, variance: Variance) -> int:
    """The size of the numbers that most of the work is done on."""
    weights: Counter[int] = Counter()
    for statement in loop.body.walk():
        dtypes = [(term.dtype, term_cost(term)) for term in statement.terms if term in variance.terms]
        if isinstance(statement, st.Store):
            dtypes.append((statement.value.dtype, 1))
        for dtype, weight in dtypes:
            if dtype.kind != "b":
                weights[max(dtype.itemsize // (2 if dtype.kind == "c" else 1), 4 if dtype.kind == "f" else 1)] += weight
    total = weights.total()
    return max((size for size, weight in weights.items() if 4 * weight >= total), default=1)
