"""Proves that a block writes all of an array, or reads no element of it before it has written that element."""

from __future__ import annotations

from collections import deque
from typing import TypeAlias

from clearwing.loops.arrays import Array, Place
from clearwing.loops.statements import Block, For, If, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Load
from clearwing.symbolic import Dim, Symbol, at_most, free_symbols, split_linear, substitute

_Box: TypeAlias = tuple[tuple[Dim, Dim], ...]  # The first and the last index along each axis.
_MOST_BOXES, _MOST_STEPS = 48, 64


def writes_before_reading(block: Block, array: Array) -> bool:
    return _Coverage(array).covers(block, [])


def writes_all(block: Block, array: Array) -> bool:
    whole = tuple((0, extent - 1) for extent in array.shape)
    return any(_holds(box, whole) for box in _Coverage(array).all_writes(block))


class _Coverage:
    def __init__(self, array: Array) -> None:
        self.array = array

    def covers(self, block: Block, known: list[_Box]) -> bool:
        """Whether each read finds its element written, within the block or among the `known`."""
        for statement in self._touching(block):
            if not all(any(_finds(box, place) for box in known) for place in self._reads(statement)):
                return False
            within = known
            if isinstance(statement, For):
                within = _joined(known, self._swept(statement, statement.index))
            if not all(self.covers(inner, within) for inner in statement.blocks.values()):
                return False
            known = _joined(known, self._writes(statement))
        return True

    def _touching(self, block: Block) -> list[Statement]:
        return [statement for statement in block.statements if self.array in summarise(statement).touched]

    def _reads(self, statement: Statement) -> list[Place]:
        places = [term.place for term in statement.terms if isinstance(term, Load)]
        if isinstance(statement, Store) and statement.combiner:
            places.append(statement.place)
        return [place for place in places if place.array is self.array]

    def _writes(self, statement: Statement) -> list[_Box]:
        """What is sure to be written once it has run."""
        match statement:
            case Store(place) if place.array is self.array:
                return [tuple((at, at) for at in place.indices)]
            case For(proceed=None):
                return self._swept(statement, statement.stop)
            case If(_, then, otherwise):
                arms = [self.all_writes(arm) for arm in (then, otherwise) if not arm.fails]
                return [box for arm in arms[:1] for box in arm if box in arms[-1]]
        return []

    def all_writes(self, block: Block) -> list[_Box]:
        boxes: list[_Box] = []
        for statement in self._touching(block):
            boxes = _joined(boxes, self._writes(statement))
        return [box for box in boxes if summarise(block).defined.isdisjoint(_symbols(box))]

    def _swept(self, loop: For, stop: Dim) -> list[_Box]:
        """What the trips before `stop` have written, where each adds a slab beside the last."""
        boxes = []
        for box in self.all_writes(loop.body):
            moving = [axis for axis, ends in enumerate(box) if loop.index in free_symbols(*ends)]
            if not moving and at_most(loop.start + 1, stop):
                boxes.append(box)
            elif len(moving) == 1 and (ends := _sweep(*box[axis := moving[0]], loop.index, loop.start, stop - 1)):
                boxes.append((*box[:axis], ends, *box[axis + 1 :]))
        return boxes


def _sweep(low: Dim, high: Dim, index: Symbol, first: Dim, last: Dim) -> tuple[Dim, Dim] | None:
    line, width = split_linear(low, index), high - low + 1
    if line is None or not isinstance(line[0], int) or width != abs(line[0]):
        return None
    lowest, highest = (first, last) if line[0] > 0 else (last, first)
    return substitute(low, {index: lowest}), substitute(high, {index: highest})


def _symbols(box: _Box) -> frozenset[Symbol]:
    return free_symbols(*(end for ends in box for end in ends))


def _holds(outer: _Box, inner: _Box) -> bool:
    return all(at_most(low, first) and at_most(last, high) for (low, high), (first, last) in zip(outer, inner))


def _finds(box: _Box, place: Place) -> bool:
    """A read is in range, even where only a check says so."""
    axes = zip(box, place.indices, place.array.shape)
    return all((low == 0 or at_most(low, at)) and (high == n - 1 or at_most(at, high)) for (low, high), at, n in axes)


def _joined(known: list[_Box], more: list[_Box]) -> list[_Box]:
    """Both, with the larger boxes that neighbours make together."""
    boxes, pending, steps = list(known), deque(more), 0
    while pending and steps < _MOST_STEPS:
        box, steps = pending.popleft(), steps + 1
        if not any(_holds(other, box) for other in boxes):
            pending += [both for other in boxes if (both := _union(other, box) or _union(box, other))]
            boxes = [*(other for other in boxes if not _holds(box, other)), box][-_MOST_BOXES:]
    return boxes


def _union(first: _Box, second: _Box) -> _Box | None:
    """The box from the start of one to the end of the next. It has no gap, even if either is empty."""
    differing = [axis for axis in range(len(first)) if first[axis] != second[axis]]
    if len(differing) != 1:
        return None
    (low, end), (start, high) = first[axis := differing[0]], second[axis]
    if not at_most(start, end + 1) or at_most(start, low) or at_most(high, end):
        return None
    return (*first[:axis], (low, high), *first[axis + 1 :])
