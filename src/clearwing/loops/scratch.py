"""Gives each trip of the user's loop its own copy of a work array that is made once, before the loop.

Such an array carries nothing from one trip to the next, but to share it would keep the trips in order.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TypeAlias

from clearwing.analysis.ranges import never_zero
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Kind, Place, Section
from clearwing.loops.coverage import writes_before_reading
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import fresh_indices, nest
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Load
from clearwing.symbolic import at_most

_BORDER = 3  # So many elements at each end of an axis may keep what they held before the loop.

# The loops in which an array is scratch, each with the borders that its trips read and none writes.
_Users: TypeAlias = dict[For, list[Section]]


def privatise_scratch(block: Block, dependences: Dependences) -> Block:
    pinned = summarise(block).pinned
    plans: dict[For, dict[Array, list[Section]]] = {}
    for scope in [block, *(inner for statement in block.walk() for inner in statement.blocks.values())]:
        for array in scope.arrays:
            if array.shape and array.kind is Kind.OWNED and array not in pinned:
                for loop, borders in _unless_borders_clash(_users(scope, array) or {}).items():
                    plans.setdefault(loop, {})[array] = borders

    def with_copies(statement: Statement) -> Statement:
        changed = statement.map_blocks(lambda inner: inner.map(with_copies))
        if isinstance(statement, For) and isinstance(changed, For):
            for array, borders in plans.get(statement, {}).items():
                changed = replace(changed, body=_with_own(changed, array, borders)[0])
        return changed

    def with_copies_that_free(statement: Statement) -> Statement:
        if isinstance(statement, For) and (changed := with_copies(statement)) is not statement:
            assert isinstance(changed, For)
            if changed.proceed is None and dependences.trips_keep_apart(changed):
                return changed
        return statement.map_blocks(lambda inner: inner.map(with_copies_that_free))

    return block.map(with_copies_that_free) if plans else block


def _users(block: Block, array: Array) -> _Users | None:
    """The innermost loops whose trips hold every read of the array. None if there are no such loops."""
    users: _Users = {}
    for statement in block.statements:
        accesses = summarise(statement).by_array.get(array, [])
        if all(access.writes and not access.combiner for access in accesses):
            continue
        if not statement.blocks or any(
            isinstance(term, Load) and term.place.array is array for term in statement.terms
        ):
            return None
        inner = [_users(part, array) for part in statement.blocks.values()]
        if None not in inner:
            users |= {loop: borders for found in inner for loop, borders in (found or {}).items()}
        elif isinstance(statement, For) and (borders := _borders_needed(statement, array)) is not None:
            users[statement] = borders
        else:
            return None
    return users


def _borders_needed(loop: For, array: Array) -> list[Section] | None:
    if not loop.written or loop.cold or array not in summarise(loop).written:
        return None
    if writes_before_reading(loop.body, array):
        return []
    ends = ((axis, at) for axis, n in enumerate(array.shape) for k in range(_BORDER) for at in (k, n - 1 - k))
    slabs = (
        Section(array, tuple(at if other == axis else None for other in range(len(array.shape))))
        for axis, at in dict.fromkeys(ends)
        if at_most(0, at) and at_most(at + 1, array.shape[axis])
    )
    borders = [slab for slab in slabs if _spares(loop, slab)]
    return borders if borders and writes_before_reading(*_with_own(loop, array, borders)) else None


def _spares(loop: For, slab: Section) -> bool:
    stores = [access.place for access in summarise(loop).by_array[slab.array] if access.writes]
    return all(
        never_zero(place.indices[axis] - at) for place in stores for axis, at in enumerate(slab.fixed) if at is not None
    )


def _unless_borders_clash(users: _Users) -> _Users:
    """What one loop writes to its own copies must not be what another takes for a border."""
    borders = [slab for slabs in users.values() for slab in slabs]
    return users if all(_spares(loop, slab) for loop in users for slab in borders) else {}


def _with_own(loop: For, array: Array, borders: list[Section]) -> tuple[Block, Array]:
    """The loop's body with a copy of the array, which starts with the borders, and that copy."""
    own = replace(array, origin=None)

    def copy(slab: Section) -> Statement | Block:
        place = slab.at(*(indices := fresh_indices(slab.shape)))
        return nest(indices, Store(Place(own, place.indices), terms.load(place), spans=loop.spans), loop.spans)

    body = Rewriter(relocate=lambda at: Place(own, at.indices) if at.array is array else at)(loop.body)
    return Block.of(*map(copy, borders), body, arrays=[own]), own
