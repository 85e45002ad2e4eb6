"""Splits the outermost long free loop of each nest into tasks for the pool.

The split depends on sizes alone, and partial results are combined in order, so the number of threads
never changes a result.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from clearwing.loops import terms
from clearwing.loops.arrays import Array
from clearwing.loops.costs import typical_work, work
from clearwing.loops.handovers import handover_work
from clearwing.loops.nests import divide_up, fresh_index, nest, typical_step
from clearwing.loops.reductions import Reduction, accumulate_apart, all_reductions_of, in_double_precision, redirect
from clearwing.loops.statements import Abandon, Assign, Attempt, Block, For, If, Lanes, Routine, Statement, Store, While
from clearwing.loops.summary import summarise
from clearwing.loops.tile import in_tiles
from clearwing.support.spans import Spans
from clearwing.symbolic import Dim, Symbol, at_most, floor_divide, free_symbols, hint, interval, maximum, minimum

_GRAIN = 12_000  # The least work that is worth a task.
_ALIKE = 16
_OFTEN = 2000  # Runs of a loop, from which the test for splitting it costs too much where it is small.
_OFTEN_IF_RAGGED = 100  # The same where the data decide both its ends, as in a row of a sparse matrix.
_MAX_TASKS = 256
_MAX_PARTIALS = 64
_SMALL_SUM = 256  # In elements, lanes included.
_LARGE_SUM = 1024  # A task adds straight into its partial result, and keeps no accumulator of its own.
_LONG_COMBINATION = 1 << 15  # So many elements of partial results are combined on the pool.
_COMBINED_TILE = 1024
_PARTIAL_COST = 40  # The least work that a task should do for each element of its own accumulators.
_AMPLE = 5  # There are more than four tasks only if each has so many times that work,
_FEW_PARTIALS = 64  # or if the accumulators have no more elements than this.
_LINE_PAIR, _LONG_SWEEP = 128, 32  # Bytes, and trips.
_THREADS = 8  # How many it plans for. A loop with fewer trips may leave them to the loops inside.
_FORK = 4000  # The work that the threads could have done while they start and end a loop.


def parallelise(block: Block, vector_bytes: int) -> Block:
    from_data = {part.symbol for part in block.walk() if isinstance(part, Assign)}
    return _Paralleliser(vector_bytes, from_data).block(block, runs=1)


class _Paralleliser:
    def __init__(self, vector_bytes: int, from_data: set[Symbol]) -> None:
        self.vector_bytes, self.from_data = vector_bytes, from_data
        self.handovers: dict[For, int] = {}  # What each trip of a loop would cost besides its work, on one thread.

    def block(self, block: Block, runs: int) -> Block:
        return block.map(lambda statement: self._statement(statement, runs))

    def _statement(self, statement: Statement, runs: int) -> Statement | Block:
        if isinstance(statement, Lanes):
            return statement
        if isinstance(statement, For) and _abandons(statement):
            # A task can end only itself, so what follows a split loop inside this one would run on unchecked.
            return self._split(statement) if self._is_worth_splitting(statement, runs) else statement
        if isinstance(statement, For) and self._is_worth_splitting(statement, runs) and not self._yields(statement):
            is_often = runs >= (_OFTEN if hint(statement.trips) > 0 else _OFTEN_IF_RAGGED)
            return self._split_if_large(statement) if is_often else self._split(statement)
        if isinstance(statement, For | While) and not (isinstance(statement, For) and statement.free):
            self._follow_the_data(statement.body)
        trips = statement.typical_trips if isinstance(statement, For) else 1
        inside = _OFTEN if isinstance(statement, While) else max(runs * trips, 2)
        return statement.map_blocks(lambda inner: self.block(inner, inside))

    def _yields(self, loop: For) -> bool:
        """Whether its few trips would end sooner one after another, with the threads sharing their long loops."""
        trips, body = loop.typical_trips, loop.body
        return trips < _THREADS and trips * self._shared_time(body) < typical_work(body, self.vector_bytes)

    def _shared_time(self, block: Block) -> float:
        """What is left of its work once the loops in it are split."""
        total = 0.0
        for statement in () if block.fails else block.statements:
            time: float = typical_work(statement, self.vector_bytes)
            if isinstance(statement, If):
                time = max(map(self._shared_time, statement.blocks.values()))
            elif isinstance(statement, For) and time >= 2 * _GRAIN:
                trips = max(statement.typical_trips, 1)
                split = _FORK + time / min(trips, _THREADS) if self._is_worth_splitting(statement, _OFTEN) else time
                time = min(split, trips * self._shared_time(statement.body))
            elif isinstance(statement, Routine) and statement.name == "gemm":
                time = min(time, _FORK + time / _THREADS)
            elif isinstance(statement, While | Attempt):
                time *= self._shared_time(statement.body) / max(typical_work(statement.body, self.vector_bytes), 1)
            total += time
        return total

    def _follow_the_data(self, trip: Block) -> None:
        """A light sweep between parallel ones is better split too, than have its data move to one core and back."""
        sweeps = list(_sweeps(trip))
        parallel = [loop for loop in sweeps if hint(loop.trips * self._trip_work(loop)) >= 2 * _GRAIN]
        for loop in (loop for loop in sweeps if parallel and loop not in parallel):
            self.handovers[loop] = handover_work(loop, parallel) // max(loop.typical_trips, 1)

    def _trip_work(self, loop: For) -> Dim:
        """A number, unless a later call's sizes could make it much more."""
        amount = work(loop.body, self.vector_bytes, frozenset(summarise(loop).defined)) + 1
        amount += self.handovers.get(loop, 0)
        return hint(amount) if interval(amount)[1] <= _ALIKE * hint(amount) else amount

    def _is_worth_splitting(self, loop: For, runs: int) -> bool:
        """A loop of unknown size may be large in a later call, unless it is small now and `runs` again and again.

        Where the data decide the size, it is a guess that it is small, so the loop must run very often.
        """
        if not loop.free or loop.cold or interval(loop.trips)[1] < 2 or _interleaves_writes(loop):
            return False
        total = loop.trips * self._trip_work(loop)
        is_seldom = runs == 1 or (runs < _OFTEN and not self.from_data.isdisjoint(free_symbols(loop.trips)))
        is_large = interval(total)[1] >= 2 * _GRAIN and (is_seldom or hint(total) >= _GRAIN // 16)
        if not is_large or (reductions := all_reductions_of(loop)) is None:
            return False
        return _PARTIAL_COST * sum(hint(reduction.size) for reduction in reductions) <= max(hint(total), _GRAIN)

    def _split_if_large(self, loop: For) -> Statement | Block:
        """A loop that is usually small stays in line at such sizes, which spares it the making of a task."""
        excess = loop.trips - divide_up(2 * _GRAIN, maximum(self._trip_work(loop), 1))
        if hint(excess) >= 0:
            return self._split(loop)
        return If(terms.all_nonnegative([excess]), self._split(loop), Block.of(loop), spans=loop.spans)

    def _split(self, loop: For) -> Block:
        reductions = all_reductions_of(loop)
        assert reductions is not None
        held = sum(reduction.size for reduction in reductions)
        most = _MAX_PARTIALS if reductions else _MAX_TASKS
        trips, trip_work = maximum(loop.trips, 0), maximum(self._trip_work(loop), 1)

        def pairs_at(cost: int) -> Dim:
            fewest_trips = maximum(divide_up(_GRAIN + cost * held, trip_work), 1)
            return floor_divide(floor_divide(trips, fewest_trips) + 1, 2)

        # None, if a loop of this size would not have been split had the size been known.
        most_pairs = most // 2 * minimum(floor_divide(trips, maximum(divide_up(2 * _GRAIN, trip_work), 1)), 1)
        # An even number of equal tasks, since threads wait for one that is left over.
        pairs = pairs_at(_PARTIAL_COST)
        if hint(held) > _FEW_PARTIALS:
            pairs = maximum(minimum(pairs, 2), pairs_at(_AMPLE * _PARTIAL_COST))
        wanted = divide_up(trips, maximum(2 * minimum(pairs, most_pairs), 1))
        share, define_share = _named("share", maximum(wanted, 1), 1, 2**62, loop.spans)
        tasks, define_tasks = _named("tasks", divide_up(trips, share), 0, most, loop.spans)

        task = fresh_index(tasks, name="task")
        start = loop.start + task * share
        piece = replace(loop, start=start, stop=start + minimum(share, loop.stop - start))
        partials = {reduction: reduction.accumulator(before=(tasks,)) for reduction in reductions}
        large = {r: partial for r, partial in partials.items() if hint(r.size) >= _LARGE_SUM and not r.holds_lanes}
        starts = [reduction.start_all(partial, task) for reduction, partial in large.items()]
        piece = replace(piece, body=redirect(piece.body, large, before=(task,)))
        small = [reduction for reduction in reductions if reduction not in large]
        body = Block.of(*starts, accumulate_apart(piece, small, lambda r, array: _keep(r, array, partials, task)))
        pool = For(task, 0, tasks, body, free=True, parallel=True, spans=loop.spans)
        ends = [_combine(reduction, partial, tasks) for reduction, partial in partials.items()]
        return Block.of(define_share, define_tasks, pool, *ends, arrays=partials.values())


def _interleaves_writes(loop: For) -> bool:
    """Whether each trip sweeps an array between the elements of the others, so that threads would share every line."""
    summary = summarise(loop)
    inner = [part for part in loop.body.walk() if isinstance(part, For) and part.typical_trips >= _LONG_SWEEP]
    steps: dict[Array, int] = {}  # The longest, since the end of a row may move little where the rows are unequal.
    for access in summary.accesses:
        place = access.place
        if access.writes and not access.combiner and any(sweep.index in place.symbols for sweep in inner):
            steps[place.array] = max(steps.get(place.array, 0), typical_step(place, loop.index))
    return isinstance(loop.trips, int) and any(
        0 < steps[array] * loop.trips * array.dtype.itemsize <= _LINE_PAIR for array in steps.keys() - summary.declared
    )


def _sweeps(block: Block) -> Iterator[For]:
    """The outermost free loops, but for those in other loops, which are few enough trips to be split within."""
    for statement in block.statements:
        if isinstance(statement, For) and statement.free and not statement.cold:
            yield from [statement] if statement.typical_trips >= _THREADS else _sweeps(statement.body)
        elif isinstance(statement, If):
            yield from (loop for inner in statement.blocks.values() for loop in _sweeps(inner))


def _keep(reduction: Reduction, own: Array, partials: dict[Reduction, Array], task: Symbol) -> Statement | Block:
    def save(at: tuple[Dim, ...]) -> Store:
        return Store(partials[reduction].at(task, *at), terms.load(own.at(*at)), spans=reduction.spans)

    return reduction.each(save)


def _combine(reduction: Reduction, partial: Array, tasks: Dim) -> Statement | Block:
    task = fresh_index(tasks, name="task")
    step = reduction.each(lambda at: reduction.finish(partial.at(task, *at), at))
    if isinstance(step, For) and hint(tasks * reduction.size) >= _LONG_COMBINATION:
        rows = max(_COMBINED_TILE * step.typical_trips // max(hint(reduction.size), 1), 1)
        tiles, tile = in_tiles(step, rows)
        return replace(tiles, body=Block.of(nest([task], tile, reduction.spans, [task])), parallel=True)
    loop = nest([task], step, reduction.spans, [task])
    is_small_sum = reduction.is_single_sum and at_most(reduction.size, _SMALL_SUM)
    return in_double_precision(loop, [reduction]) if is_small_sum and isinstance(loop, For) else loop


def _abandons(loop: For) -> bool:
    """Whether it may leave an `Attempt` that is around it."""
    kinds = {type(part) for part in loop.body.walk()}
    return Abandon in kinds and Attempt not in kinds


def _named(name: str, dim: Dim, low: int, high: int, spans: Spans) -> tuple[Dim, Block]:
    """A symbol for a long expression, and the statement that defines it."""
    if isinstance(dim, int):
        return dim, Block()
    symbol = Symbol(name, low, high, hint(dim))
    return symbol, Block.of(Assign(symbol, terms.index(dim), spans=spans))
