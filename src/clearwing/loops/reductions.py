"""Gives reductions accumulators of their own: in registers, for each lane or task, or for accuracy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import permutations

import numpy as np

from clearwing.ir.elementwise import COMBINERS, neutral_of
from clearwing.ir.types import FLOAT64, DType
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place, Section
from clearwing.loops.dependence import hidden_reductions, moving_symbols
from clearwing.loops.nests import fresh_indices, nest
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Assign, Block, For, If, Lanes, Statement, Store
from clearwing.loops.summary import combiner_over, summarise
from clearwing.loops.tile import in_tiles
from clearwing.support.frozen import frozen
from clearwing.support.spans import Spans
from clearwing.symbolic import (
    Dim,
    Polynomial,
    Shape,
    Symbol,
    dense_strides,
    free_symbols,
    hint,
    interval,
    minimum,
    nonnegative,
    product,
    split_linear,
)

_REGISTER_ELEMENTS = 64
_SINGLE_RUN, _DOUBLE_RUN = 32, 512  # How many terms may be added one after another, by their precision.
_LONGEST_PLAIN = {_SINGLE_RUN: 128, _DOUBLE_RUN: 1024}  # A sum of so many is not yet worth the blocks.
_FEW_BLOCKS = 8


@frozen
class Reduction(Section):
    """The part of an array that all trips of a loop combine into.

    The part exists if none of `bounds` is negative. It need not, if the user's loop never takes a step.
    """

    combiner: str
    spans: Spans
    bounds: tuple[Dim, ...] = ()

    @property
    def dtype(self) -> DType:
        return self.array.native_dtype

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def holds_lanes(self) -> bool:
        return self.array.per_lane and self.fixed[-1] is None

    @property
    def is_single_sum(self) -> bool:
        return self.combiner == "add" and self.dtype.char in "efF"

    def accumulator(self, before: Shape = ()) -> Array:
        """An array for this part, or for several along the axes `before`."""
        array = Array.dense(self.array.name, self.dtype, before + self.shape)
        return replace(array, per_lane=self.holds_lanes and not before)

    def start(self, place: Place) -> Store:
        neutral = terms.literal(neutral_of(self.combiner, self.dtype), place.array.native_dtype)
        return Store(place, neutral, spans=self.spans)

    def start_all(self, accumulator: Array, *before: Dim) -> Statement | Block:
        return self.each(lambda at: self.start(accumulator.at(*before, *at)))

    def finish(self, place: Place, indices: tuple[Dim, ...]) -> Statement:
        step = Store(self.at(*indices), terms.load(place, self.spans), self.combiner, spans=self.spans)
        return If(terms.all_nonnegative(self.bounds), Block.of(step), spans=self.spans) if self.bounds else step

    def each(self, statement: Callable[[tuple[Dim, ...]], Statement]) -> Statement | Block:
        """A nest over the part. A part that holds the lanes of a vector is handled as one."""
        indices = fresh_indices(self.shape)
        if self.holds_lanes and isinstance(lane := indices[-1], Symbol):
            lanes = Lanes(lane, hint(self.shape[-1]), Block.of(statement(indices)), spans=self.spans)
            return nest(indices[:-1], lanes, self.spans)
        return nest(indices, statement(indices), self.spans)


def as_step(store: Store, any_order: bool = False) -> Store:
    """`place = combine(place, x)` as a step of a reduction, if it only counts or flags, or may come in `any_order`.

    An accumulator for it spans whole axes, so each index must be a plain one that owns no part of an axis.
    """
    place, term = store.place, store.value
    plain = not place.array.root.may_be_absent and all(not isinstance(index, Polynomial) for index in place.indices)
    is_free = any_order or term.dtype.kind in "biu"
    if isinstance(term, terms.Apply) and term.name in COMBINERS and is_free and plain and not store.combiner:
        for own, other in permutations(term.arguments):
            if isinstance(own, terms.Load) and own.place == place:
                return Store(place, other, term.name, spans=term.spans)
    return store


def reductions_of(loop: For) -> list[Reduction]:
    """What the trips of a free loop combine into."""
    summary = summarise(loop)
    combiners = {array: combiner_over(loop.index, accesses) for array, accesses in summary.by_array.items()}
    return [
        _reduction(loop, a, combiner)
        for a, combiner in combiners.items()
        if combiner and a.root not in summary.declared
    ]


def all_reductions_of(loop: For) -> list[Reduction] | None:
    """Those too whose places move with the trip, each as its whole array. None if that cannot stand for one."""
    found, summary = reductions_of(loop), summarise(loop)
    for array in hidden_reductions(loop):
        combiner, *others = {access.combiner for access in summary.by_array[array]}
        if others or combiner is None or array.per_lane or array.symbols & summary.defined:
            return None
        found.append(_reduction(loop, array, combiner))
        # The indices of a collapsed loop fit only an accumulator with the same strides.
        if found[-1].shape != array.shape or array.strides != dense_strides(array.shape):
            return None
    return found


def _reduction(loop: For, array: Array, combiner: str) -> Reduction:
    summary = summarise(loop)
    columns = zip(*(access.place.indices for access in summary.by_array[array]), strict=True)
    fixed = [at[0] if len(set(at)) == 1 and not free_symbols(at[0]) & summary.defined else None for at in columns]
    spans = next(s.spans for s in loop.body.walk() if isinstance(s, Store) and s.place.array is array)
    ends = (end for at, n in zip(fixed, array.shape, strict=True) if at is not None for end in (at, n - 1 - at))
    bounds = tuple(end for end in ends if not nonnegative(end)) if loop.written else ()
    return Reduction(array, tuple(fixed), combiner, spans, bounds)


def redirect(block: Block, accumulators: dict[Reduction, Array], before: Shape = (), after: Shape = ()) -> Block:
    """Sends each reduction's steps to its accumulator, at indices `before` and `after` theirs if it has more axes."""
    by_array = {reduction.array: reduction for reduction in accumulators}

    def relocate(place: Place) -> Place:
        reduction = by_array.get(place.array)
        return accumulators[reduction].at(*before, *reduction.within(place), *after) if reduction else place

    return Rewriter(relocate=relocate)(block) if accumulators else block


def _combine_into_target(reduction: Reduction, own: Array) -> Statement | Block:
    return reduction.each(lambda at: reduction.finish(own.at(*at), at))


def accumulate_apart(
    loop: For,
    reductions: list[Reduction],
    finish: Callable[[Reduction, Array], Statement | Block] = _combine_into_target,
    own: dict[Reduction, Array] | None = None,
) -> Block:
    """The loop with accumulators of its own, each of which goes to `finish` once it ends."""
    own = own or {reduction: reduction.accumulator() for reduction in reductions}
    starts = [reduction.start_all(array) for reduction, array in own.items()]
    ends = [finish(reduction, array) for reduction, array in own.items()]
    return Block.of(*starts, replace(loop, body=redirect(loop.body, own)), *ends, arrays=own.values())


def keep_in_registers(block: Block, local: frozenset[Array] = frozenset()) -> Block:
    """Moves small reductions out of the arrays that they end in, for as long as their loop runs."""
    local |= {array for array in block.arrays if array not in summarise(block).pinned}

    def promote(statement: Statement) -> Statement | Block:
        if not isinstance(statement, For) or not statement.free:
            return statement.map_blocks(lambda inner: keep_in_registers(inner, local))
        small = [
            reduction
            for reduction in reductions_of(statement)
            if isinstance(reduction.size, int) and reduction.size <= _REGISTER_ELEMENTS
            if reduction.array not in local or reduction.shape != reduction.array.shape
        ]
        promoted = accumulate_apart(statement, small) if small else Block.of(statement)
        inside = local | set(promoted.arrays)
        return promoted.map(lambda part: part.map_blocks(lambda inner: keep_in_registers(inner, inside)))

    return block.map(promote)


def block_long_sums(block: Block, tasks: For | None = None) -> Block:
    """Adds long runs of floats in blocks, which keeps the error near that of NumPy's pairwise sum.

    It makes scalar accumulators, so the body of a vector loop must go through it before it has lanes.
    `tasks` is the parallel loop around the block, if there is one.
    """

    def split(statement: Statement) -> Statement | Block:
        if isinstance(statement, Lanes):
            return statement
        around = statement if isinstance(statement, For) and statement.parallel else tasks
        statement = statement.map_blocks(lambda inner: block_long_sums(inner, around))
        if isinstance(statement, For) and statement.free and not statement.parallel:
            return _in_blocks(statement, tasks)
        return statement

    return block.map(split)


def _is_one_tasks(reduction: Reduction, tasks: For) -> bool:
    """Whether no other task has a share of the part, all of which the end of a block writes."""
    if reduction.array.root in summarise(tasks).declared:
        return True
    lines = (split_linear(at, symbol) for symbol in moving_symbols(tasks) for at in reduction.fixed if at is not None)
    return any(line is not None and line[0] != 0 for line in lines)


def _in_blocks(loop: For, tasks: For | None, again: bool = True) -> For | Block:
    picked = {part.symbol for part in loop.body.walk() if isinstance(part, Assign)}
    # Each bin of a histogram gets few of a block's terms, and NumPy adds those one after another too.
    binned = {access.place.array for access in summarise(loop).accesses if access.place.symbols & picked}
    sums = [
        reduction
        for reduction in reductions_of(loop)
        if reduction.array not in binned
        if reduction.combiner == "add" and reduction.array.dtype.kind in "fc" and hint(reduction.size) <= 4096
    ]
    sums = [reduction for reduction in sums if tasks is None or _is_one_tasks(reduction, tasks)]
    singles = [reduction for reduction in sums if reduction.is_single_sum]
    run = _SINGLE_RUN if singles else _DOUBLE_RUN
    if not sums or interval(loop.trips)[1] <= _LONGEST_PLAIN[run]:
        return loop
    blocks, block = in_tiles(loop, run)
    blocks = replace(blocks, body=accumulate_apart(block, sums))
    if singles:
        return _unless_short(loop, _LONGEST_PLAIN[run], in_double_precision(blocks, singles))
    if again and blocks.typical_trips >= run // _FEW_BLOCKS:
        return _in_blocks(blocks, tasks, again=False)
    return _unless_short(loop, _LONGEST_PLAIN[run], blocks)


def _unless_short(loop: For, longest: int, blocked: For | Block) -> For | Block:
    """Where the data decide the length, as in a row of a sparse matrix, to set up blocks may cost more than the sum."""
    if hint(loop.trips) > 0 or any(part.blocks for part in loop.body.statements):
        return blocked
    short = replace(loop, stop=loop.start + minimum(loop.trips, longest))
    is_short = terms.all_nonnegative([longest - loop.trips])
    return Block.of(If(is_short, Block.of(short), Block.of(blocked), spans=loop.spans))


def in_double_precision(loop: For, sums: list[Reduction]) -> For | Block:
    """A loop that adds up partial `sums`, with accumulators in which doing so loses nothing."""
    if loop.typical_trips < _FEW_BLOCKS:
        return loop
    wide = {r: replace(r.accumulator(), dtype=np.promote_types(r.dtype, FLOAT64)) for r in sums}

    def convert(statement: Statement) -> Statement:
        if isinstance(statement, Store) and statement.combiner:
            return replace(statement, value=terms.cast(statement.value, statement.place.array.native_dtype))
        return statement.map_blocks(lambda inner: inner.map(convert))

    return accumulate_apart(loop, sums, own=wide).map(convert)
