"""Brings the few components of a field together, as in `np.array([dx, dy, dz])`, so that each point is visited once."""

from __future__ import annotations

from itertools import takewhile

from clearwing.loops.nests import perfect_nest, renest, typical_runs
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Statement
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Choose, Term, as_bounds
from clearwing.symbolic import Dim, free_symbols

_MOST_COMPONENTS = 6
_MOST_TOGETHER = 16  # Along several axes, as in a field of matrices.
_LEAST_POINTS = 32
_UNCACHED_POINTS = 1 << 13


def gather_components(block: Block) -> Block:
    """It comes before fusion, while each nest is still one store."""

    def visit(statement: Statement) -> Statement:
        if not (loops := perfect_nest(statement)):
            return statement.map_blocks(gather_components)
        if spelt_out := _spelt_out(loops):
            return spelt_out
        return (_points_first(loops) if _reads_points_again(loops) else None) or statement

    return in_line_with_neighbours(block.map(visit))


def in_line_with_neighbours(block: Block) -> Block:
    """Puts the points first in each nest that could then fuse with one that has them first, and so on from that."""
    options = {part: swapped for part in block.statements if (swapped := _points_first(perfect_nest(part)))}
    leaders = [part for part in block.statements if isinstance(part, For) and not part.written and part not in options]
    chosen: dict[Statement, For] = {}
    while leaders and options:
        leader = leaders.pop()
        for part in [part for part, swapped in options.items() if _belong_together(leader, swapped)]:
            chosen[part] = options.pop(part)
            leaders.append(chosen[part])
    return block.map(lambda part: chosen.get(part, part))


def _spelt_out(loops: list[For]) -> For | None:
    """The nest with a store for each component, if they have formulas of their own."""
    body = loops[-1].body
    tested = {free_symbols(bound) for store in body.statements for term in store.terms for bound in _tests(term)}
    short = next((loop for loop in loops if _is_short(loop) and {loop.index} in tested), None)
    others = [loop for loop in loops if loop is not short]
    if short is None or not any(loop.typical_trips >= _LEAST_POINTS for loop in others):
        return None
    stores = (Rewriter({short.index: short.start + n})(body) for n in range(short.typical_trips))
    return renest(others, Block.of(*stores))


def _tests(term: Term) -> list[Dim]:
    match term:
        case Choose(_, bounds):
            return list(bounds)
        case Apply(_, "where", (condition, *_)):
            return as_bounds(condition) or []
    return []


def _points_first(loops: list[For]) -> For | None:
    """The nest with the short loops that lead it inside the first long one."""
    short = list(takewhile(_is_short, loops))
    match loops[len(short) :]:
        case [points, *_] if short and typical_runs(short) <= _MOST_TOGETHER and points.typical_trips >= _LEAST_POINTS:
            return renest([points, *short], points.body)
    return None


def _reads_points_again(loops: list[For]) -> bool:
    """Whether each trip of the outer loop goes through the same array, which the cache does not hold."""
    places = (access.place for access in summarise(loops[0]).accesses if loops[0].index not in access.place.symbols)
    return any(typical_runs(loop for loop in loops if loop.index in at.symbols) >= _UNCACHED_POINTS for at in places)


def _belong_together(first: For, second: For) -> bool:
    """Whether the loops have one range, and one of them writes an array that the other uses."""
    a, b = summarise(first), summarise(second)
    passed = a.written & b.touched | a.touched & b.written
    return (first.start, first.stop) == (second.start, second.stop) and any(array.shape for array in passed)


def _is_short(loop: For) -> bool:
    return isinstance(loop.trips, int) and loop.trips <= _MOST_COMPONENTS
