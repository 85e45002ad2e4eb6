"""Chooses which loop of each nest becomes the vector, by comparing what each choice would cost."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from clearwing.loops import statements as st
from clearwing.loops.arrays import Place, Section
from clearwing.loops.costs import CACHE_PERIOD, own_cost, term_cost
from clearwing.loops.dependence import Dependences, fails_alike, hidden_reductions
from clearwing.loops.lookups import lookup_cost, mostly_counts_up, table_of
from clearwing.loops.nests import Nest, typical_step
from clearwing.loops.own_rows import OwnRow, RowCopy
from clearwing.loops.peel import peel_scan
from clearwing.loops.reductions import block_long_sums, reductions_of
from clearwing.loops.scans import Scan, find_scan
from clearwing.loops.staging import Transposed, row_of, transposable
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.terms import Apply, Choose, Let, Load
from clearwing.loops.transposes import Rows, can_walk, find_rows, moving_cost, walking_cost
from clearwing.loops.unroll import unrolls
from clearwing.loops.variance import Variance
from clearwing.support.frozen import frozen
from clearwing.symbolic import Symbol, evaluate, hint, interval, split_linear, subexpressions
from clearwing.symbolic.expr import Compound, Operator

_LANE_ELEMENTS = 2048  # The most that the local arrays of one lane may hold.
_VECTOR_BYTES = 1 << 17  # And those of all lanes together.
_COPIED_ELEMENTS = 1024  # Beside those, of its own rows.
_SUM_WEIGHT = 4  # How many of those an element of a sum counts as, since the lanes must then be added up.
_PEELABLE = 12  # A shorter loop is mostly border.
_LONG_SUM = 8
_COPY = 2  # The cost of copying an element.
_TRIP = 0.5  # That of going round a vector loop.
_MASKED_STORE = 20  # Which also stalls the next load from there.
_GATHER = 5  # For each lane, with the arithmetic on its index, which costs a scalar loop next to nothing.
_TESTED_LOAD = 6  # That of a gather whose indices turn out to count up.
_LOOKUPS = 2  # The fewest vectors that repay the wait for a table to reach the registers.
_WIDEST = 64  # In bytes. Narrower vectors leave the division of large 64-bit integers to scalar code.
_ADD_LATENCY = 4
_ACROSS_LANES = 10
_UNCACHED_BYTES, _STREAMED = 1 << 20, 1.5  # Across such an array, each lane waits for a stream of its own.
_PREFETCHED_BYTES, _BURST = 128, 2  # So does a copy of longer rows, with no other work to do meanwhile.
_DOUBT = 1.2  # Such copies must win by this much, since jamming has yet to help the other forms.
_WAYS = 4  # How many places of one set of the first cache the lanes may take.
INTERLEAVED = 4  # Up to this stride, a vector is shuffled out of contiguous memory.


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
        vector = vectors * (choice.cost + _TRIP) + sum(_ACROSS_LANES * hint(reduction.size) for reduction in reductions)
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
        estimate = _Estimate(self, free, (), Variance(free.index, free.body), scan.lanes)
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
        estimate = _Estimate(self, loop, outer, variance, lanes)
        if estimate.most_lanes < lanes:
            estimate = _Estimate(self, loop, outer, variance, lanes := estimate.most_lanes)
        registers = min(room, max(estimate.most_lanes // lanes, 1))
        cost = estimate.cost * (2 if variance.diverges else 1)
        return Choice(lanes, cost, tuple(estimate.copies), 1 << registers.bit_length() - 1)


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


class _Estimate:
    """The `cost` of one register's worth of trips, and the `most_lanes` whose rows stay in the cache together."""

    def __init__(self, chooser: Chooser, loop: st.For, outer: Nest, variance: Variance, lanes: int) -> None:
        self.loop, self.variance, self.lanes = loop, variance, lanes
        self.vector_bytes, self.dependences = chooser.vector_bytes, chooser.dependences
        self.transposable = partial(transposable, outer=outer, dependences=self.dependences)
        self.rows: Rows | None = None  # What the inner loop at hand can transpose in registers.
        self.copies: dict[Section | Transposed | RowCopy, None] = {}
        self.striding: dict[OwnRow, float] = defaultdict(float)  # What a trip pays for the stride of each.
        self.repeats = 1  # How often the statement at hand runs in each trip.
        self.most_lanes = _WAYS * CACHE_PERIOD
        self.cost = self.of_block(loop.body)
        if savings := dict(self._row_copies()):
            self.copies |= dict.fromkeys(savings)
            self.most_lanes = min(self.most_lanes, 2 * lanes)
            saved = sum(saving for copy, saving in savings.items() if copy.row.is_awkward)
            self.cost = min(self.cost, _DOUBT * (self.cost - saved))

    def _row_copies(self) -> Iterator[tuple[RowCopy, float]]:
        """Those that pay, and what each saves."""
        room, taken = _COPIED_ELEMENTS, {copy.array for copy in self.copies if not isinstance(copy, RowCopy)}
        for row, paid in self.striding.items():
            array = row.first.array
            walk = walking_cost(row.size, array.dtype, self.lanes, self.vector_bytes)
            if array.typical_bytes >= _UNCACHED_BYTES and row.size * array.dtype.itemsize > _PREFETCHED_BYTES:
                walk *= _BURST
            if paid <= walk or row.size > room or array in taken:
                continue
            copy = RowCopy.of(row, self.loop, self.dependences)
            if copy and (saving := paid - walk * (copy.loads + copy.stores)) > 0:
                room -= row.size
                yield copy, saving

    def of_block(self, block: st.Block) -> float:
        return 0 if block.fails else sum(map(self._of_statement, block.statements))

    def _of_statement(self, statement: st.Statement) -> float:
        if isinstance(statement, st.For):
            outer, self.repeats = (self.repeats, self.rows), self.repeats * statement.typical_trips
            found = find_rows(
                statement, self.loop.index, self.lanes, self.variance.symbols, self.vector_bytes, self.dependences
            )
            self.rows = found or self.rows
            inside = self.of_block(statement.body)
            self.repeats, self.rows = outer
            return statement.typical_trips * (inside + (0 if unrolls(statement, in_lanes=True) else _TRIP))
        inside = sum(self.of_block(block) for block in statement.blocks.values())
        cost = self._of_place(statement.place, writes=True) if isinstance(statement, st.Store) else 1
        lets = (term for term in statement.terms if isinstance(term, Let))
        counting = {let.symbol for let in lets if mostly_counts_up(let.value, self.loop.index, self.variance.of_place)}
        for term in statement.terms:
            match term:
                case Load(_, place) if any(self._moves_only_with(place, symbol) for symbol in counting):
                    cost += _TESTED_LOAD
                case Load(_, place):
                    cost += self._of_place(place, writes=False)
                case Choose(_, bounds) if self.variance.of_dims(*bounds) and self.loop.typical_trips < _PEELABLE:
                    cost += 4 * self.lanes
                case Apply(dtype, "floor_divide" | "remainder" | "fmod" | "gcd") if (
                    dtype.kind != "f" and term_cost(term) > 1
                ):
                    is_scalar = dtype.itemsize == 8 and self.vector_bytes < _WIDEST and term in self.variance.terms
                    cost += term_cost(term) * (self.lanes if is_scalar else 1)
                case _:
                    cost += term_cost(term)
        return cost + inside * (st.UNKNOWN_TRIPS if isinstance(statement, st.While) else 1)

    def _moves_only_with(self, place: Place, symbol: Symbol) -> bool:
        return place.symbols & self.variance.symbols == {symbol} and typical_step(place, symbol) == 1

    def _of_place(self, place: Place, writes: bool) -> float:
        varying = place.symbols & self.variance.symbols
        if not varying:
            return 1
        if varying != {self.loop.index}:
            if not writes and self.loop.typical_trips >= _LOOKUPS * self.lanes:
                return lookup_cost(table_of(place, varying), self.lanes, self.vector_bytes) or self.lanes * _GATHER
            return self.lanes * _GATHER * (2 if writes else 1)
        step = self._step(place)
        if step in (1, -1):
            return 1
        if step is None:
            return self.lanes * 2
        strided = 1 + step / 2 if 0 < step <= INTERLEAVED else self.lanes * (2 if writes else 1.5)
        if self.rows and self.rows.holds(place):
            strided = moving_cost(self.lanes, self.rows.side)
            self.most_lanes = min(self.most_lanes, 2 * self.lanes)  # With more, the rows crowd the cache.
        offers = (offer(place, self.loop, self.repeats) for offer in (row_of, self.transposable) if not writes)
        found = max(filter(None, offers), key=lambda pair: pair[1], default=None)
        if found is not None and 1 + self.lanes * _COPY / found[1] < strided:
            self.copies[found[0]] = None
            return 1 + self.lanes * _COPY / found[1]
        if self.repeats > 1 and step:
            sets = CACHE_PERIOD // math.gcd(step * place.array.dtype.itemsize, CACHE_PERIOD)
            self.most_lanes = min(self.most_lanes, _WAYS * sets)
        if 0 < step <= INTERLEAVED:
            return strided
        is_streamed = self.repeats > 1 and place.array.typical_bytes >= _UNCACHED_BYTES
        cost = strided * (_STREAMED if is_streamed else 1)
        if can_walk(place.array) and (row := OwnRow.around(place, self.loop.index)) and row.position(place) is not None:
            self.striding[row] += self.repeats * (cost - 1)
        return cost

    def _step(self, place: Place) -> int | None:
        """The typical distance between the elements of neighbouring lanes, if it is the same for all."""
        index = self.loop.index
        if (parts := split_linear(place.offset, index)) is not None:
            return hint(parts[0])
        atoms = [atom for atom in subexpressions(place.offset) if isinstance(atom, Compound) and index in atom.symbols]
        if self.loop.typical_trips < _PEELABLE or any(atom.operator is Operator.FLOOR_DIVIDE for atom in atoms):
            return None
        return int(evaluate(place.offset, lambda symbol: symbol.hint + (symbol is index))) - hint(place.offset)
