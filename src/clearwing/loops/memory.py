"""Puts each array on the stack or the heap, and frees heap memory right after its last use."""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops.arrays import Array, Kind
from clearwing.loops.statements import Allocate, Block, For, Release, Statement
from clearwing.loops.summary import summarise

_STACK_ARRAY = 16 * 1024  # Bytes. Threads may have small stacks, and nothing reports an overflow.
_STACK_TOTAL = 192 * 1024
_ALWAYS_ON_STACK = 64


def plan_memory(block: Block) -> Block:
    """Afterwards a block declares only arrays on the stack."""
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


class _Planner:
    def __init__(self, shared: set[Array]) -> None:
        self.shared = shared
        self.stack: set[Array] = set()
        self.room = _STACK_TOTAL

    def block(self, block: Block) -> Block:
        first: dict[Array, int] = {}
        last: dict[Array, int] = {}
        declared = set(block.arrays)
        for position, statement in enumerate(block.statements):
            for array in summarise(statement).touched & declared:
                first.setdefault(array, position)
                last[array] = position
        used = [array for array in block.arrays if array in first]
        stack = [array for array in used if self._fits_on_stack(array)]
        before: dict[int, list[Statement]] = {}
        after: dict[int, list[Statement]] = {}
        for array in used:
            if array not in self.stack:
                spans = block.statements[first[array]].spans
                if array.kind is Kind.OWNED:
                    before.setdefault(first[array], []).append(Allocate(array, spans=spans))
                after.setdefault(last[array], []).append(Release(array, spans=spans))
        statements: list[Statement] = []
        for position, statement in enumerate(block.statements):
            statements += [*before.get(position, []), statement.map_blocks(self.block), *after.get(position, [])]
        return Block(tuple(statements), tuple(stack))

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
