"""Runs a few trips of a loop, its rows, side by side through the loops inside it.

Each row keeps the order of its own steps. Whether rows may be mixed, and whether that pays, is for the caller.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import pairwise

from clearwing.loops.arrays import Array, Kind
from clearwing.loops.effort import slim
from clearwing.loops.nests import fresh_index, whole_runs
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Statement
from clearwing.loops.summary import summarise
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, at_most, free_symbols, maximum, minimum, substitute

ROWS = 4
_MANY_TILES = 16  # Beside which the rows that are left over take little time.

Align = Callable[[For, Symbol, bool], For | None]
"""For an inner loop, the row, and whether the loop is outermost: the loop as rows should share it, if they should.

Rows go through it at equal values of its index, and its ends must be linear in the row.
"""


def front(loop: For, last: Statement) -> Block:
    """The body up to the `last` statement that rows share. What follows that stays in order, and may do anything."""
    return Block(loop.body.statements[: loop.body.statements.index(last) + 1])


def can_go_side_by_side(loop: For, last: Statement) -> bool:
    """Whether each row can have its own copy of the temporaries."""
    summary = summarise(loop)
    own = summarise(front(loop, last)).touched & summary.declared
    return all(
        a.kind is Kind.OWNED and a not in summary.pinned and loop.index not in free_symbols(*a.strides) for a in own
    )


def shifted(loop: For, shift: Dim) -> For:
    """The same loop, with an index that is greater by `shift`."""
    index = fresh_index(loop.stop + shift, loop.start + shift)
    body = Rewriter({loop.index: index - shift})(loop.body)
    return replace(loop, index=index, start=loop.start + shift, stop=loop.stop + shift, body=body)


def side_by_side(loop: For, last: Statement, align: Align, count: int = ROWS) -> Block:
    """So many rows at a time. They share no loop after the `last`."""
    # A vector that held the chains of an ordered loop would make one chain of them.
    is_free = loop.free and isinstance(last, For) and last.free
    rows = _Rows(fresh_index(count, name="row"), count, align, is_free, len(front(loop, last).statements))
    tiles, first, rest = whole_runs(loop, count, "tile")
    tiles = replace(tiles, body=rows.sink(Rewriter({loop.index: first + rows.row})(loop.body), True))
    if at_most(rest.trips, 0):
        return Block.of(tiles)
    return Block.of(tiles, slim(rest) if tiles.typical_trips >= _MANY_TILES else rest)


@frozen
class _Rows:
    row: Symbol
    count: int
    align: Align
    free: bool
    reach: int  # How many of the outermost statements rows may share.

    def sink(self, block: Block, is_outermost: bool = False) -> Block:
        """The block for each row, with the loop over rows inside the shared loops. Outside them it may be a vector."""
        within_reach = block.statements[: self.reach] if is_outermost else block.statements
        loops = ((at, part) for at, part in enumerate(within_reach) if isinstance(part, For))
        shared = {at: aligned for at, loop in loops if (aligned := self.align(loop, self.row, is_outermost))}
        statements, end = [shared.get(*pair) for pair in enumerate(block.statements)], max(shared, default=-1) + 1
        touched = summarise(Block(block.statements[:end])).touched
        tall = {array: self._for_each(array) for array in block.arrays if array in touched}
        move = Rewriter(relocate=lambda at: tall[at.array].at(self.row, *at.indices) if at.array in tall else at)
        parts: list[Block] = []
        for before, at in pairwise([-1, *shared]):
            between = Block(move(tuple(statements[before + 1 : at])))
            parts += self._each(between, is_outermost), self._together(move(shared[at]))
        rest = Block(move(tuple(statements[end:])), tuple(array for array in block.arrays if array not in tall))
        return Block.of(*parts, self._each(rest, is_outermost), arrays=tall.values())

    def _together(self, loop: For) -> Block:
        """The trips that all rows have in common, between those that only some have."""
        if self.row not in free_symbols(loop.start, loop.stop):
            return Block.of(replace(loop, body=self.sink(loop.body)))
        first, last = reduce(maximum, self._in_each(loop.start)), reduce(minimum, self._in_each(loop.stop))
        index = fresh_index(last, first)
        body = self.sink(Rewriter({loop.index: index})(loop.body))
        edges = replace(loop, stop=minimum(first, loop.stop)), replace(loop, start=maximum(first, last))
        head, tail = (
            self._each(Block.of(replace(edge, free=False))) if self.row in free_symbols(end) else Block()
            for edge, end in zip(edges, (loop.start, loop.stop), strict=True)
        )
        return Block.of(head, replace(loop, index=index, start=first, stop=last, body=body), tail)

    def _each(self, block: Block, may_be_vector: bool = False) -> Block:
        if not block.statements:
            return block
        return Block.of(
            For(self.row, 0, self.count, block, free=self.free and may_be_vector, spans=block.statements[0].spans)
        )

    def _in_each(self, dim: Dim) -> list[Dim]:
        return [substitute(dim, {self.row: row}) for row in range(self.count)]

    def _for_each(self, array: Array) -> Array:
        shape = tuple(reduce(maximum, self._in_each(extent)) for extent in array.shape)
        return replace(array, shape=shape).stacked(self.count)
