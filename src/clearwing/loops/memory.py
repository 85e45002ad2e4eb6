"""Puts each array on the stack or the heap, and frees heap memory right after its last use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace

from clearwing.loops.arrays import Array, Kind
from clearwing.loops.statements import Allocate, Block, For, If, Move, Release, Statement
from clearwing.loops.summary import summarise

_STACK_ARRAY = 16 * 1024  # Bytes. Threads may have small stacks, and nothing reports an overflow.
_STACK_TOTAL = 192 * 1024
_ALWAYS_ON_STACK = 64


def plan_memory(block: Block) -> Block:
    """Afterwards a block declares only arrays on the stack, and no `Move` lets go of anything."""
    return _Planner(summarise(block).shared).block(_hoist_temporaries(block, summarise(block).shared))


def _is_small(array: Array) -> bool:
    return array.greatest_size * array.dtype.itemsize <= _STACK_ARRAY


def _hoist_temporaries(block: Block, shared: set[Array]) -> Block:
    """Lets the trips of a free loop use one heap temporary in turn. A task must have its own."""

    def hoist(statement: Statement) -> Statement | Block:
        statement = statement.map_blocks(lambda inner: _hoist_temporaries(inner, shared))
        if not isinstance(statement, For) or statement.parallel or not statement.free or statement.written:
            return statement
        body, moving = statement.body, summarise(statement).defined
        hoisted = [
            array
            for array in body.arrays
            if array.kind is Kind.OWNED and array not in shared and not _is_small(array) and not array.symbols & moving
        ]
        kept = Block(body.statements, tuple(array for array in body.arrays if array not in hoisted))
        return Block.of(replace(statement, body=kept), arrays=hoisted) if hoisted else statement

    return block.map(hoist)


def _sources(move: Move) -> set[Array]:
    return {view.array.root for view in move.sources if view}


def _deaths(
    statements: Sequence[Statement], touched: Sequence[Set[Array]], ending: Sequence[Array]
) -> defaultdict[int, list[Array]]:
    """The references that each position is the last to need, or at -1 those that none needs.

    One ends with the block, or where a `Move` replaces it and does not pass it on.
    """
    deaths: defaultdict[int, list[Array]] = defaultdict(list)
    last: dict[Array, int] = {}
    for position, statement in enumerate(statements):
        if isinstance(statement, Move) and statement.replaces:
            for handle in (handle for handle in statement.handles if handle not in _sources(statement)):
                deaths[last.get(handle, -1)].append(handle)
        last |= dict.fromkeys(touched[position], position)
    for array in ending:
        deaths[last.get(array, -1)].append(array)
    return deaths


class _Planner:
    def __init__(self, shared: set[Array]) -> None:
        self.shared = shared
        self.stack: set[Array] = set()
        self.room = _STACK_TOTAL

    def block(self, block: Block, dying: Sequence[Array] = ()) -> Block:
        """The block also lets go of the `dying` arrays of outer blocks."""
        statements = block.statements
        touched = [summarise(statement).touched for statement in statements]
        first = {array: position for position in reversed(range(len(touched))) for array in touched[position]}
        used = [array for array in block.arrays if array in first]
        stack = [array for array in used if self._fits_on_stack(array)]
        heap = [array for array in used if array not in self.stack]
        deaths = _deaths(statements, touched, [*heap, *dying])
        planned: list[Statement] = [Release(array) for array in deaths[-1]]
        for position, statement in enumerate(statements):
            fresh = (array for array in heap if first[array] == position and array.kind is Kind.OWNED)
            planned += [Allocate(array, spans=statement.spans) for array in fresh]
            planned += self._ending(statement, deaths[position])
        return Block(tuple(planned), tuple(stack))

    def _ending(self, statement: Statement, dying: list[Array]) -> list[Statement]:
        """A statement, and the end of the arrays that it is the last to use. A `Move` can inherit them."""
        passed = []
        if isinstance(statement, Move):
            passed = [array for array in dying if array in _sources(statement) and array not in statement.handles]
            traded = [handle for handle in statement.handles if statement.replaces and handle in _sources(statement)]
            statement = replace(statement, replaces=False, takes=(*passed, *traded))
        elif isinstance(statement, If):
            passed = [array for array in dying if array in summarise(statement).shared]
        statement = statement.map_blocks(lambda inner: self.block(inner, passed))
        return [statement, *(Release(array, spans=statement.spans) for array in dying if array not in passed)]

    def _fits_on_stack(self, array: Array) -> bool:
        if array in self.stack:
            return True
        if array.kind is not Kind.OWNED or array in self.shared:
            return False
        size = array.greatest_size * array.dtype.itemsize
        if not array.per_lane and size > _ALWAYS_ON_STACK:
            if not _is_small(array) or size > self.room:
                return False
            self.room -= size
        assert size <= _STACK_TOTAL, "the lanes of a vector hold too much for the stack"
        self.stack.add(array)
        return True
