"""Unroll-and-jam: runs a few trips of a free loop side by side, through the vector loops inside it.

What those trips all read is then loaded once, and their sums hide each other's latency. It turns the plain
loops of a matrix product or a convolution into a register-blocked kernel.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from functools import partial

from clearwing.loops.arrays import Array, Place
from clearwing.loops.costs import own_cost
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import Nest, typical_runs
from clearwing.loops.reductions import reductions_of
from clearwing.loops.rows import ROWS, can_go_side_by_side, front, shifted, side_by_side
from clearwing.loops.spread import spread_chains, spread_steps
from clearwing.loops.statements import Block, For, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Choose, loaded_places
from clearwing.loops.vector_choice import Chooser
from clearwing.symbolic import Dim, Symbol, free_symbols, split_linear

_LEAST_WORK = 400_000  # Less does not repay the compile time.
_LEAST_SHARE = 0.25  # Of a loop's cost, that jamming must save.
_LEAST_RAGGED_TRIPS = 4 * ROWS  # With fewer, rows that start or stop apart have little in common.
_LEAST_STEPS = 24
_CACHED_BYTES = 1 << 16
_LARGEST_OWN = 1 << 22  # In bytes. Each row gets a copy of its temporaries, and they must share the last cache.
_UNCACHED_LOAD = 5
_LATENCY = 2
_CHAIN = 6  # What a step of a running sum waits for the last,
_LIGHT_STEP = 20  # unless it has more work than this to do meanwhile.


def jam_rows(block: Block, vector_bytes: int, dependences: Dependences) -> Block:
    """Of the loops that would gain, and that are outside any vector, the innermost around each inner loop is jammed."""
    chooser = Chooser(vector_bytes, dependences)

    def jam(nest: Nest, loop: For) -> Statement | Block | None:
        """The last of the nest has become `loop`, in which some loops may be jammed by now."""
        if not loop.free or typical_runs(nest[:-1]) * _cost(loop) < _LEAST_WORK:
            return None
        changed = (part for part in loop.body.statements if part not in nest[-1].body.statements)
        jammed = {symbol for part in changed for symbol in summarise(part).defined}
        spread = (
            None if jammed else spread_chains(loop, lambda rows: not chooser.is_scalar((rows,))) or spread_steps(loop)
        )
        blocked = spread or _jammed(loop, jammed)
        return blocked if blocked and chooser.is_scalar(nest) else None

    def visit(statement: Statement, outer: Nest) -> Statement | Block:
        if isinstance(statement, For) and statement.cold:
            return statement
        nest = (*outer, statement) if isinstance(statement, For) else outer
        inside = statement.map_blocks(lambda inner: inner.map(partial(visit, outer=nest)))
        return (jam(nest, inside) if isinstance(inside, For) else None) or inside

    return block.map(partial(visit, outer=()))


def _cost(statement: Statement) -> int:
    inside = sum(_cost(inner) for block in statement.blocks.values() for inner in block.statements)
    return statement.typical_trips * inside if isinstance(statement, For) else own_cost(statement) + inside


def _shared_loops(loop: For, jammed: Collection[Symbol]) -> list[For]:
    """The inner loops that rows should go through together, if that would gain. Those that are `jammed` stay out."""
    if loop.typical_trips < 2 * ROWS and loop.trips != ROWS:
        return []
    own = summarise(loop).declared
    inner = (part for part in loop.body.statements if isinstance(part, For) and part.index not in jammed)
    shared = [part for part in inner if _is_shared(part, loop.index, own)]
    return shared if sum(map(_cost, shared)) * loop.typical_trips >= _LEAST_SHARE * _cost(loop) else []


def _is_shared(loop: For, row: Symbol, own: set[Array]) -> bool:
    """Whether rows gain by going through a loop together. Each row has its `own` copy of some arrays."""
    cost = _cost(loop)
    return cost >= _LEAST_STEPS and _saving(loop, row, own) >= _LEAST_SHARE * cost


def _saving(loop: For, row: Symbol, own: set[Array], outer: Nest = ()) -> int:
    if (aligned := _aligned(loop, row)) is None:
        return 0
    saving, nest = _idle_time(aligned, own), (*outer, aligned)
    for statement in aligned.body.statements:
        if isinstance(statement, For):
            saving += _saving(statement, row, own, nest)
        elif isinstance(statement, Store):
            places = {place for place in _read_by_each(statement, row) if place.array not in own}
            shared = [at for at in places if row not in at.symbols and aligned.index in at.symbols]
            saving += sum(_load_cost(at, nest) for at in shared) + _LATENCY * bool(shared and statement.contracts)
    return saving * loop.typical_trips


def _read_by_each(store: Store, row: Symbol) -> set[Place]:
    """All that it reads, less what only some rows do, such as those on a border."""
    choices = (term for term in store.terms if isinstance(term, Choose) and row in free_symbols(*term.bounds))
    return set(loaded_places(store.value)) - {place for choice in choices for place in loaded_places(choice)}


def _idle_time(loop: For, own: set[Array]) -> int:
    """How long each step of a light chain of floats, such as a running sum, waits for the one before."""
    steps, summary = loop.body.statements, summarise(loop)
    if loop.free or not all(isinstance(step, Store) for step in steps):
        return 0
    carried = (summary.written - summary.declared) & own
    is_chain = any(not array.shape and array.dtype.kind == "f" for array in carried)
    return _CHAIN if is_chain and sum(map(own_cost, steps)) <= _LIGHT_STEP else 0


def _load_cost(place: Place, nest: Nest) -> int:
    """By whether all that one row reads there is still in cache for the next."""
    elements = typical_runs(loop for loop in nest if loop.index in place.symbols)
    return 1 if elements * place.array.dtype.itemsize <= _CACHED_BYTES else _UNCACHED_LOAD


def _aligned(loop: For, row: Symbol) -> For | None:
    """The loop with its index shifted so that rows read alike: in each, `a[row + k]` becomes `a[k]`.

    None if the ranges of neighbouring rows are not nearly the same.
    """
    slopes = [split_linear(end, row) for end in (loop.start, loop.stop)]
    if loop.proceed is not None or loop.cold or any(parts is None or parts[0] not in (-1, 0, 1) for parts in slopes):
        return None
    if row not in free_symbols(loop.start, loop.stop):
        return loop
    if loop.typical_trips < _LEAST_RAGGED_TRIPS:
        return None
    votes: Counter[Dim] = Counter()
    for place in (access.place for access in summarise(loop).accesses if not access.writes):
        for position in place.indices:
            along, across = split_linear(position, loop.index), split_linear(position, row)
            if along and across and along[0] == 1 and across[0] in (-1, 0, 1):
                votes[across[0]] += place.array.typical_size
    return shifted(loop, row * max(votes, key=votes.__getitem__, default=0))


def _jammed(loop: For, jammed: Collection[Symbol]) -> Block | None:
    if not (shared := _shared_loops(loop, jammed)):
        return None
    if not can_go_side_by_side(loop, last := shared[-1]) or summarise(front(loop, last)).effects:
        return None
    own = summarise(loop).declared
    if any(array.typical_bytes > _LARGEST_OWN for array in own & summarise(front(loop, last)).touched):
        return None
    totals = {reduction.array for reduction in reductions_of(loop)}

    def align(inner: For, row: Symbol, is_outermost: bool) -> For | None:
        goes_inside = _is_shared(inner, row, own) if is_outermost else _saving(inner, row, own) > 0
        if not goes_inside or inner.index in jammed or (aligned := _aligned(inner, row)) is None:
            return None
        # If `total[k]` became `total[k - row]`, neighbouring trips would meet, and the loop would not be free.
        places = (access.place for access in summarise(aligned).accesses)
        return None if any(at.array in totals and row in at.symbols for at in places) else aligned

    return side_by_side(loop, last, align)
