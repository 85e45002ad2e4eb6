"""Multiplies a matrix by the vectors of many trips at once, as far as they are known before those trips.

A substitution or a Cholesky factorisation adds up `a[k, :k] @ x[:k]` in each trip, and all but the last few terms were
settled long before. One matrix product for a run of trips reads the matrix once, and leaves each trip those few.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, permutations

from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place, View
from clearwing.loops.dependence import Dependences, Trips
from clearwing.loops.nests import Nest, fresh_index, nest
from clearwing.loops.peel import with_range
from clearwing.loops.rewriter import ReplacingLoads, Rewriter
from clearwing.loops.statements import Assign, Block, For, If, Return, Routine, Statement, Store
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.terms import Apply, Index, Literal, Load, Term, loaded_places, subterms
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, axis, free_symbols, hint, maximum, minimum, modulo, slopes, substitute

_RUN = 32
_LEAST_TRIPS = 96
_LEAST_KEPT, _LEAST_SUMMED = 32, 3 * _RUN  # The rest of each sum is left to one thread.
_SPARE = 8  # How much wider than the part in use the matrix may be, since the sums get room for all of it.


@frozen
class _Side:
    """A loop along an axis of the matrix."""

    loop: For
    at: Dim
    extent: Dim

    @property
    def shift(self) -> Dim:
        return self.at - self.loop.index

    @property
    def ends(self) -> tuple[Dim, Dim]:
        return self.loop.start + self.shift, self.loop.stop + self.shift


@frozen(eq=False)
class _Product:
    """A `step` that adds the `matrix` times the `vector` along one side, for each place on the other."""

    step: Store
    matrix: Place
    vector: Term
    kept: _Side
    summed: _Side


def multiply_ahead(block: Block, dependences: Dependences) -> Block:
    def visit(statement: Statement) -> Statement | Block:
        statement = statement.map_blocks(lambda inner: inner.map(visit))
        if not isinstance(statement, For) or statement.free or statement.typical_trips < _LEAST_TRIPS:
            return statement
        found = [each for each in _products(statement) if _is_settled(each, statement, dependences)]
        if not found or dependences.trips_are_independent(statement):
            return statement
        return _in_runs(statement, found)

    return block.map(visit)


# Finding


def _products(trips: For) -> Iterator[_Product]:
    for step, loops in _steps(trips.body, ()):
        if step.contracts and isinstance(step.value, Apply) and step.value.name == "multiply":
            yield from islice(_readings(step, loops, trips), 1)


def _readings(step: Store, loops: Nest, trips: For) -> Iterator[_Product]:
    """Either loop may be the sum's, and either factor the matrix."""
    for kept, summed in permutations(loops):
        for matrix, vector in permutations(step.value.operands) if _only_adds(summed, step) else ():
            if isinstance(matrix, Load) and (sides := _sides(matrix.place, kept, summed, trips)):
                yield _Product(step, matrix.place, _from_sources(vector, trips), *sides)


def _steps(block: Block, loops: Nest) -> Iterator[tuple[Store, Nest]]:
    """The stores within just two loops."""
    for statement in block.statements:
        if isinstance(statement, Store) and len(loops) == 2:
            yield statement, loops
        elif isinstance(statement, For) and len(loops) < 2 and statement.proceed is None:
            yield from _steps(statement.body, (*loops, statement))


def _only_adds(loop: For, step: Store) -> bool:
    others = [part for part in loop.body.walk() if not isinstance(part, For)]
    return loop.free and others == [step] and loop.index not in step.place.symbols


def _sides(matrix: Place, kept: For, summed: For, trips: For) -> tuple[_Side, _Side] | None:
    """If it is a large one that stays where it is, while the ends of the loops move steadily from trip to trip."""
    array, inside = matrix.array, summarise(trips).defined
    moving = [(at, extent) for at, extent in zip(matrix.indices, array.shape, strict=True) if free_symbols(at) & inside]
    if len(moving) != 2 or array.dtype.char not in "fdFD" or not array.dtype.isnative or array.symbols & inside:
        return None
    if kept.index not in free_symbols(moving[0][0]):
        moving.reverse()
    across, along = sides = _Side(kept, *moving[0]), _Side(summed, *moving[1])
    if not free_symbols(*across.ends, *along.ends, across.shift, along.shift) & inside <= {trips.index}:
        return None
    width, depth = kept.typical_trips, summed.typical_trips
    if width < _LEAST_KEPT or depth < _LEAST_SUMMED or hint(across.extent) > _SPARE * width:
        return None
    moves = (slopes(end, trips.index) for side in sides for end in side.ends)
    return sides if all(least * most >= 0 for least, most in moves) else None


def _from_sources(term: Term, trips: For) -> Term:
    """With what the trip's own vectors were filled with, in place of their elements."""
    writes = [part for part in trips.body.walk() if not part.blocks]

    def source(place: Place) -> Term | None:
        makers = [part for part in writes if place.array.root in summarise(part).written]
        for fill in trips.body.statements if place.array in trips.body.arrays else ():
            match fill, makers:
                case For(index, 0, stop, Block((Store(target, value, None) as store,))), [maker] if maker is store:
                    if target == place.array.at(index) and place.array.shape == (stop,):
                        return _from_sources(Rewriter({index: place.indices[0]})(value), trips)
        return None

    return ReplacingLoads(source)(term)


def _is_settled(product: _Product, trips: For, dependences: Dependences) -> bool:
    """Whether no trip writes what it or a later one reads for the terms that both have, which can then come early."""
    summary, summed, vector = summarise(trips.body), product.summed, product.vector
    if summary.effects & (Effect.CALLS_HOST | Effect.MOVES) or dependences.distinct_writes(trips) is None:
        return False
    is_plain = all(isinstance(term, Apply | Index | Literal | Load) for term in subterms([vector]))
    if not is_plain or summarise(Return((vector,))).mentioned & summary.defined - {summed.loop.index}:
        return False
    pairs = Trips(trips, summary, is_thorough=True)
    later, (low, high) = pairs.renamed(summed.at), summed.ends
    shared = [pairs.renamed(trips.index) - trips.index, later - low, high - 1 - later]
    for read in (product.matrix, *loaded_places(vector)):
        writes = (access.place for access in summary.by_array[read.array] if access.writes)
        if read.array.root in summary.declared or not read.is_within_axes:
            return False
        if any(pairs.can_meet(write.indices, read.indices, shared) for write in writes):
            return False
    return True


# Rewriting


def _in_runs(trips: For, products: list[_Product]) -> Block:
    since = Symbol("since", 0, _RUN - 1, _RUN // 2)  # How many trips ago the run started.
    sums = {each: Array.dense("ahead", each.matrix.array.dtype, (_RUN, each.kept.extent)) for each in products}
    rests: dict[Statement, Block] = {each.summed.loop: _rest(each, trips, since, array) for each, array in sums.items()}

    ahead = Block.of(*(_ahead(each, trips, array) for each, array in sums.items()))
    body = Block.of(
        Assign(since, terms.index(modulo(trips.index - trips.start, _RUN)), spans=trips.spans),
        If(terms.all_nonnegative([-since]), ahead, spans=trips.spans),
        trips.body.replacing(rests),
    )
    return Block.of(replace(trips, body=body), arrays=sums.values())


def _extreme(end: Dim, trips: For, first: Dim, sign: int) -> Dim:
    """The most of an end, or with a negative sign the least, in the run that starts at the trip `first`."""
    is_first = max(sign * slope for slope in slopes(end, trips.index)) <= 0
    return substitute(end, {trips.index: first if is_first else minimum(first + _RUN, trips.stop) - 1})


def _common_terms(product: _Product, trips: For, first: Dim) -> tuple[Dim, Dim]:
    low, high = product.summed.ends
    return _extreme(low, trips, first, 1), _extreme(high, trips, first, -1)


def _ahead(product: _Product, trips: For, sums: Array) -> Block:
    """For the run that starts at this trip: the terms that all its trips have."""
    kept, summed, spans = product.kept, product.summed, product.step.spans
    count = minimum(_RUN, trips.stop - trips.index)
    low, high = _common_terms(product, trips, trips.index)
    depth = maximum(high - low, 0)
    trip, term = fresh_index(count), fresh_index(depth)
    later = {trips.index: trips.index + trip}
    vectors = Array.dense("vectors", sums.dtype, (count, depth))
    value = Rewriter(later | {summed.loop.index: low + term - substitute(summed.shift, later)})(product.vector)
    fill = nest([trip, term], Store(vectors.at(trip, term), value, spans=spans), spans)

    first = maximum(_extreme(kept.ends[0], trips, trips.index, -1), 0)
    width = maximum(minimum(_extreme(kept.ends[1], trips, trips.index, 1), kept.extent) - first, 0)
    corner = {summed.at: low + axis(0), kept.at: first + axis(1)}
    matrix = View(product.matrix.array.at(*(corner.get(at, at) for at in product.matrix.indices)), (depth, width))
    result = View(sums.at(axis(0), first + axis(1)), (count, width))
    return Block.of(fill, Routine("gemm", (vectors.whole(), matrix), (result,), spans=spans), arrays=[vectors])


def _rest(product: _Product, trips: For, since: Symbol, sums: Array) -> Block:
    """In place of the sum: what was found ahead, and the trip's other terms on either side of those."""
    step, loop = product.step, product.summed.loop
    low, high = (end - product.summed.shift for end in _common_terms(product, trips, trips.index - since))
    found = Store(step.place, terms.load(sums.at(since, product.kept.at), step.spans), "add", spans=step.spans)

    sides = [(loop.start, minimum(low, loop.stop))] if low != loop.start else []
    sides += [(maximum(low, high), loop.stop)] if high != loop.stop else []
    return Block.of(loop.body.replacing({step: found}), *(with_range(loop, *side) for side in sides))
