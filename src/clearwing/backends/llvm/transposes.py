"""Transposes between short stretches of rows in memory, one for each lane, and vectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from clearwing.backends.llvm.assembler import Function, Value
from clearwing.backends.llvm.memory import Memory, stored_dtype
from clearwing.backends.llvm.weaving import joined
from clearwing.loops.statements import Transpose
from clearwing.symbolic import hint

Vector = TypeVar("Vector")


def emit_transpose(memory: Memory, transpose: Transpose) -> None:
    """Each `side` lanes in turn form a square, and the same shuffles transpose all the squares at once."""
    f, rows, vectors = memory.function, transpose.rows, transpose.vectors
    (lanes, side), dtype = map(hint, rows.shape), stored_dtype(rows.array.dtype)
    starts = [memory.address(rows.at(lane, 0)) for lane in range(lanes)]
    if memory.scope.unit.check:
        for lane in (0, lanes - 1):
            memory.address(rows.at(lane, side - 1))
    assert memory.scope.lane is not None
    columns = [vectors.at(k, memory.scope.lane) for k in range(side)]
    if transpose.stores:
        for k, vector in enumerate(_transposed(f, [memory.load_stored(column) for column in columns])):
            for first in range(0, lanes, side):
                f.store(starts[first + k], f.shuffle(vector, range(first, first + side)), suffix=memory.tag(rows.array))
    else:
        pieces = [f.load(start, dtype, side, suffix=memory.tag(rows.array)) for start in starts]
        for column, vector in zip(columns, _transposed(f, [joined(f, pieces[k::side]) for k in range(side)])):
            memory.store_stored(column, vector)


def _transposed(f: Function, vectors: list[Value]) -> list[Value]:
    return transposed_squares(vectors, vectors[0].lanes, lambda a, b, picks: f.shuffle(a, picks, b))


def transposed_squares(
    vectors: list[Vector], lanes: int, shuffle: Callable[[Vector, Vector, list[int]], Vector], parts: int = 1
) -> list[Vector]:
    """Each round interleaves the first half of the vectors with the second. An element takes `parts` lanes."""
    side = len(vectors)
    half, count = side // 2, lanes // parts
    elements = [first + at + source for first in range(0, count, side) for at in range(half) for source in (0, count)]
    low = [element * parts + part for element in elements for part in range(parts)]
    high = [lane + half * parts for lane in low]
    for _ in range(side.bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [shuffle(a, b, picks) for a, b in pairs for picks in (low, high)]
    return vectors
