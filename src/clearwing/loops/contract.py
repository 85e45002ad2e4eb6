"""Shrinks temporaries after fusion: one that lives within a trip needs only that trip's slice."""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops.arrays import Array, Kind, Place
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Statement
from clearwing.loops.summary import summarise
from clearwing.symbolic import dense_strides, free_symbols, split_linear


def users_of(block: Block) -> dict[Array, list[Statement]]:
    """The statements that touch each array of a block."""
    users: dict[Array, list[Statement]] = {array: [] for array in block.arrays}
    for statement in block.statements:
        for array in summarise(statement).touched & users.keys():
            users[array].append(statement)
    return users


def contract(block: Block) -> Block:
    users = users_of(block)
    moved: set[Array] = set()

    def shrink(statement: Statement) -> Statement:
        if isinstance(statement, For) and statement.free and not statement.written:
            own = [array for array in summarise(statement).by_array if users.get(array) == [statement]]
            axes = {array: axis for array in own if (axis := private_axis(array, statement)) is not None}
            if axes:
                moved.update(axes)
                statement = _declare_within(statement, axes)
        return statement.map_blocks(contract)

    statements = block.map(shrink).statements
    return Block(statements, tuple(array for array in block.arrays if users[array] and array not in moved))


def private_axis(array: Array, loop: For) -> int | None:
    """The axis along which each trip uses one position of its own."""
    summary = summarise(loop)
    aliased = any(other.parent and other.root is array for other in summary.by_array)
    if array.kind is not Kind.OWNED or array in summary.shared or aliased:
        return None
    places = [access.place for access in summary.by_array[array]]
    for axis, position in enumerate(places[0].indices):
        parts = split_linear(position, loop.index)
        steps = parts and parts[0] in (1, -1) and not free_symbols(parts[1]) & summary.defined
        if steps and all(place.indices[axis] == position for place in places):
            return axis
    return None


def _declare_within(loop: For, axes: dict[Array, int]) -> For:
    slices = {array: _without_axis(array, axis) for array, axis in axes.items()}

    def relocate(place: Place) -> Place:
        if place.array not in axes:
            return place
        axis = axes[place.array]
        return Place(slices[place.array], place.indices[:axis] + place.indices[axis + 1 :])

    return replace(loop, body=Block.of(Rewriter(relocate=relocate)(loop.body), arrays=slices.values()))


def _without_axis(array: Array, axis: int) -> Array:
    shape = array.shape[:axis] + array.shape[axis + 1 :]
    order = [position - (position > axis) for position in array.order if position != axis]
    return replace(array, shape=shape, strides=dense_strides(shape, order), origin=None)
