"""Overlaps the rows of a table in which each entry waits for the one before it, as in time warping or Gauss-Seidel.

One row is a single chain of operations, so the processor idles. Several run at once, each a few steps behind
the row above.
"""

from __future__ import annotations

from collections.abc import Iterator

from clearwing.loops.costs import own_cost
from clearwing.loops.dependence import Dependences, Trips, fails_alike
from clearwing.loops.nests import Nest, replace_innermost, typical_runs
from clearwing.loops.rows import ROWS, can_go_side_by_side, shifted, side_by_side
from clearwing.loops.statements import Block, For, Store, While
from clearwing.loops.summary import Access, Effect, summarise
from clearwing.symbolic import Dim, free_symbols

_LAGS = (1, 2, 3)
_LEAST_STEPS = 32
_LEAST_ENTRIES = 20_000
_HEAVIEST = 80  # A longer step gives the processor enough to do.
_MOST_ACCESSES = 24


def overlap_rows(block: Block, dependences: Dependences) -> Block:
    def overlap(nest: Nest) -> Block | None:
        chain = _chain(nest[-1])
        if chain and typical_runs((*nest, chain)) >= _LEAST_ENTRIES and (lag := _lag(nest[-1], chain, dependences)):
            return side_by_side(nest[-1], chain, lambda loop, row, _: shifted(loop, row * lag))
        return None

    return replace_innermost(block, overlap)


def _chain(loop: For) -> For | None:
    """The one loop in an ordered loop's body, if it passes a floating-point number from step to step."""
    if not loop.written or loop.free or loop.proceed is not None or loop.typical_trips < 2 * ROWS:
        return None
    match loop.body.statements:
        case (*steps, For(free=False, proceed=None) as chain) if all(isinstance(step, Store) for step in steps):
            inside = list(chain.body.walk())
        case _:
            return None
    if any(isinstance(part, For | While) for part in inside) or sum(map(own_cost, inside)) > _HEAVIEST:
        return None
    if summarise(loop).effects & ~(Effect.FAILS | Effect.PROTECTS) or not fails_alike(loop):
        return None
    carried = summarise(chain).written.intersection(loop.body.arrays)
    is_long = chain.typical_trips >= _LEAST_STEPS and loop.index not in free_symbols(chain.start, chain.stop)
    is_slow = any(array.dtype.kind in "fc" and not array.shape for array in carried)
    return chain if is_long and is_slow and can_go_side_by_side(loop, chain) else None


def _lag(loop: For, chain: For, dependences: Dependences) -> int | None:
    """How many steps each row must be behind the last. The steps that start a row come before any row's chain."""
    body = summarise(loop.body)
    written = dependences.distinct_writes(loop)
    if (
        written is None
        or len(body.accesses) > _MOST_ACCESSES
        or any(a.symbols & summarise(loop).defined for a in written)
    ):
        return None
    trips = Trips(loop, body)
    below = trips.renamed(loop.index) - loop.index
    in_chain, starts = summarise(chain).accesses, summarise(Block(loop.body.statements[:-1])).accesses

    def can_meet(later: dict[Access, None], *margins: Dim) -> bool:
        pairs = _conflicts([access for access in in_chain if access.place.array in written], later)
        return any(trips.can_meet(a.place.indices, b.place.indices, [below - 1, *margins]) for a, b in pairs)

    if can_meet(starts):
        return None
    ahead = chain.index - trips.renamed(chain.index)
    return next((lag for lag in _LAGS if not can_meet(in_chain, ahead - below * lag)), None)


def _conflicts(firsts: list[Access], seconds: dict[Access, None]) -> Iterator[tuple[Access, Access]]:
    return ((a, b) for a in firsts for b in seconds if a.place.array is b.place.array and (a.writes or b.writes))
