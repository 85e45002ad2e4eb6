"""Merges loops over the same range, outermost first, so that data is used again while it is in cache."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from clearwing.loops.arrays import Array
from clearwing.loops.components import in_line_with_neighbours
from clearwing.loops.contract import users_of
from clearwing.loops.costs import term_cost
from clearwing.loops.dependence import Dependences
from clearwing.loops.distribute import scatters_in
from clearwing.loops.joining import Joiner
from clearwing.loops.nests import is_array_loop
from clearwing.loops.rewriter import body_at
from clearwing.loops.statements import Block, For, Statement
from clearwing.loops.summary import summarise

_MOST_ACCESSES = 300
_LARGE_BYTES = 1 << 17
_WORTH_A_CHANGE = 0.8
_COSTLY, _LONG = 20, 16
_CACHED_ROW = range(128, 4096)
_DEEPEST = 6  # By this depth a trip is small enough for the cache, and the loops within are better collapsed.
_STREAMS = 20  # More arrays than this in one sweep defeat the prefetcher, and run out of registers.


def fuse(block: Block, dependences: Dependences, depth: int = 0) -> Block:
    if depth == _DEEPEST:
        return block
    fused = _fuse_level(block, dependences)
    if not depth and (passed := _passed_bytes(fused)) >= _LARGE_BYTES:
        paired = _fuse_with_sole_users(block, dependences)
        other = fused if paired.statements == block.statements else _fuse_level(paired, dependences)
        fused = other if _passed_bytes(other) <= _WORTH_A_CHANGE * passed else fused
    if depth and (aligned := in_line_with_neighbours(block)) is not block:
        fused = min(fused, _fuse_level(aligned, dependences), key=lambda option: len(option.statements))
    return fused.map(lambda part: part.map_blocks(lambda inner: fuse(inner, dependences, depth + is_array_loop(part))))


def _fuse_level(block: Block, dependences: Dependences) -> Block:
    return Joiner(dependences, is_array_loop, _gain_by_fusing, partial(_merged, dependences))(block)


def _merged(dependences: Dependences, first: For, second: For) -> For | None:
    body = Block.of(first.body, body_at(second, first.index))
    merged = replace(first, body=body, spans=tuple(dict.fromkeys(first.spans + second.spans)))
    return merged if dependences.trips_are_independent(merged) else None


def _fuse_with_sole_users(block: Block, dependences: Dependences) -> Block:
    """Otherwise a loop joins the first that it can, even if it then leaves a large temporary to a later one."""
    users = {array: set(found) for array, found in users_of(block).items()}
    consumed: set[Array] = set()

    def suits(first: For, second: For) -> bool:
        made = summarise(first).written - summarise(first).declared - consumed
        is_large = any(array.typical_bytes >= _LARGE_BYTES for array in made)
        return (
            is_large and all(users.get(array) == {first, second} for array in made) and _gain_by_fusing(first, second)
        )

    def merge(first: For, second: For) -> For | None:
        if merged := _merged(dependences, first, second):
            for array in summarise(merged).touched & users.keys():
                users[array] = users[array] - {first, second} | {merged}
                if len(users[array]) == 1:
                    consumed.add(array)
        return merged

    return Joiner(dependences, is_array_loop, suits, merge)(block)


def _passed_bytes(block: Block) -> int:
    """Those of the arrays that its statements hand to one another."""
    return sum(array.typical_bytes for array, users in users_of(block).items() if len(users) > 1)


def _gain_by_fusing(first: For, second: For) -> bool:
    if (first.start, first.stop) != (second.start, second.stop):
        return False
    if _is_costly_and_flat(first) and any(_is_long(part) for part in second.body.statements):
        return False  # It would no longer be a vector.
    if first.typical_trips in _CACHED_ROW and bool(scatters_in(first)) != bool(scatters_in(second)):
        return False  # Nor would this, and what it leaves for the other stays in the cache as it is.
    a, b = summarise(first), summarise(second)
    if len(a.accesses) + len(b.accesses) > _MOST_ACCESSES:
        return False
    common = {array for array in a.touched & b.touched if array.shape}
    streams = [array for array in a.touched | b.touched if array.shape]
    return bool(common & (a.written | b.written)) or (bool(common) and len(streams) <= _STREAMS)


def _is_costly_and_flat(loop: For) -> bool:
    steps = loop.body.statements
    return not any(step.blocks for step in steps) and any(term_cost(t) >= _COSTLY for s in steps for t in s.terms)


def _is_long(statement: Statement) -> bool:
    return isinstance(statement, For) and statement.typical_trips >= _LONG
