"""What one vector of a loop's trips would cost, and which copies of strided operands would lower that."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from clearwing.loops import statements as st
from clearwing.loops.arrays import Place, Section
from clearwing.loops.costs import CACHE_PERIOD, term_cost
from clearwing.loops.dependence import Dependences
from clearwing.loops.lookups import lookup_cost, mostly_counts_up, table_of
from clearwing.loops.nests import Nest, typical_step
from clearwing.loops.own_rows import OwnRow, RowCopy
from clearwing.loops.staging import Transposed, row_of, transposable
from clearwing.loops.terms import Apply, Choose, Let, Load
from clearwing.loops.transposes import Rows, can_walk, find_rows, moving_cost, walking_cost
from clearwing.loops.unroll import unrolls
from clearwing.loops.variance import Variance
from clearwing.symbolic import Symbol, evaluate, hint, split_linear, subexpressions
from clearwing.symbolic.expr import Compound, Operator

_COPIED_ELEMENTS = 1024  # The most that a lane may copy of its own rows.
_PEELABLE = 12  # A shorter loop is mostly border.
_COPY = 2  # The cost of copying an element.
TRIP = 0.5  # That of going round a vector loop.
_GATHER = 5  # For each lane, with the arithmetic on its index, which costs a scalar loop next to nothing.
_TESTED_LOAD = 6  # That of a gather whose indices turn out to count up.
_LOOKUPS = 2  # The fewest vectors that repay the wait for a table to reach the registers.
_WIDEST = 64  # In bytes. Narrower vectors leave the division of large 64-bit integers to scalar code.
_UNCACHED_BYTES, _STREAMED = 1 << 20, 1.5  # Across such an array, each lane waits for a stream of its own.
_PREFETCHED_BYTES, _BURST = 128, 2  # So does a copy of longer rows, with no other work to do meanwhile.
_DOUBT = 1.2  # Such copies must win by this much, since jamming has yet to help the other forms.
_WAYS = 4  # How many places of one set of the first cache the lanes may take.
INTERLEAVED = 4  # Up to this stride, a vector is shuffled out of contiguous memory.


class Estimate:
    """The `cost` of one register's worth of trips, and the `most_lanes` whose rows stay in the cache together."""

    def __init__(
        self, loop: st.For, outer: Nest, variance: Variance, lanes: int, vector_bytes: int, dependences: Dependences
    ) -> None:
        self.loop, self.variance, self.lanes = loop, variance, lanes
        self.vector_bytes, self.dependences = vector_bytes, dependences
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
            self.rows = max(filter(None, (found, self.rows)), key=lambda rows: rows.side, default=None)
            inside = self.of_block(statement.body)
            self.repeats, self.rows = outer
            return statement.typical_trips * (inside + (0 if unrolls(statement, in_lanes=True) else TRIP))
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
