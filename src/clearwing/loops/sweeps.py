"""Finds the ordered loops over whole arrays in which no row depends on another, as the members of an ensemble."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from clearwing.loops.arrays import Array
from clearwing.loops.costs import typical_work
from clearwing.loops.dependence import Dependences, fails_alike
from clearwing.loops.nests import is_array_loop
from clearwing.loops.range_checks import checked_extremes
from clearwing.loops.statements import Block, For, Move, Statement
from clearwing.loops.steps import Stepping
from clearwing.loops.summary import Effect, summarise
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, free_symbols


@frozen
class Sweeps(Stepping):
    """A loop whose body is `nests` over the same rows, among `steps` that know nothing of rows.

    If it rebinds arrays, it stands between two moves, and `following` says what each handle holds in the next trip, in
    an order in which they can be overwritten. `axes` has the axis of the rows for each handle, and for each array that
    the nests write.
    """

    enter: Move
    leave: Move
    nests: list[For]
    following: dict[Array, Array]
    axes: dict[Array, int]

    @staticmethod
    def rebinding(enter: Move, loop: For, leave: Move) -> Sweeps | None:
        *statements, again = loop.body.statements or (None,)
        if not isinstance(again, Move) or again.handles != enter.handles or enter.symbols:
            return None
        loop, following = replace(loop, body=replace(loop.body, statements=tuple(statements))), _in_order(again)
        makers = (part for part in _nests_in(loop.body) if summarise(part).written & {*following.values()})
        return Sweeps._over(next(makers, None), enter, loop, leave, following)

    @staticmethod
    def in_place(loop: For) -> Sweeps | None:
        rows = max(_nests_in(loop.body), key=lambda nest: nest.typical_trips, default=None)
        return Sweeps._over(rows, Move((), ()), loop, Move((), ()), {})

    @staticmethod
    def _over(rows: For | None, enter: Move, loop: For, leave: Move, following: dict[Array, Array]) -> Sweeps | None:
        summary = summarise(loop)
        if (
            rows is None
            or rows.start != 0
            or free_symbols(rows.stop) & summary.defined
            or summary.effects & ~Effect.OF_CHECKS
        ):
            return None
        nests: list[For] = []
        steps = _without_nests(loop.body, rows, nests)
        axes = _row_axes(loop, nests, following, checked_extremes(nests, steps))
        if axes is None or any(handle.shape[axes[handle]] != rows.stop for handle in following):
            return None
        return Sweeps(loop, steps, enter, leave, nests, following, axes)

    @cached_property
    def state(self) -> list[Array]:
        """The arrays that it updates in place, at the same elements in every trip, and that cost a trip to copy."""
        summary, swept = summarise(self.loop), {symbol for nest in self.nests for symbol in summarise(nest).defined}
        moving, rows = summary.defined - swept, self.nests[0].stop
        trip = typical_work(self.loop.body)
        return [
            array
            for array, axis in self.axes.items()
            if array not in summary.declared and array not in self.following and not array.may_be_absent
            if array.shape[axis] == rows and all(moving.isdisjoint(a.place.symbols) for a in summary.by_array[array])
            if array.typical_size <= trip and not any(_shifts(nest, array, axis) - {0} for nest in self.nests)
        ]

    def keep_apart(self, dependences: Dependences) -> bool:
        """Whether any part of the rows can go through the loop alone."""
        return self._has_plain_handles() and self._has_repeatable_steps() and self._writes_own_rows(dependences)

    def _has_plain_handles(self) -> bool:
        """Whether a copy can stand for each: it is never written, is there to be read, and gets what the loop made."""
        summary, handles, sources = summarise(self.loop), self.following.keys(), set(self.following.values())
        read = handles & (summary.touched | sources)
        is_fresh = sources <= summary.declared | handles
        return is_fresh and handles.isdisjoint(summary.written) and not any(handle.may_be_absent for handle in read)

    def _has_repeatable_steps(self) -> bool:
        return self.has_small_counters and summarise(self.steps).touched.isdisjoint(self.axes) and self._fails_alike()

    def _fails_alike(self) -> bool:
        """Whatever errors the steps have, any part of the rows meets the same one first."""
        rows_fail = any(Effect.FAILS in summarise(nest).effects for nest in self.nests)
        return fails_alike(self.loop) or not (rows_fail or summarise(self.loop).writes_visibly)

    def _writes_own_rows(self, dependences: Dependences) -> bool:
        """Whether nothing that changes has a second name, under which its rows could be others."""
        summary = summarise(self.loop)
        names = summary.touched | self.following.keys()
        is_aliased = any(dependences.any_shared({a}, names - {a}) for a in summary.written - summary.declared)
        return not is_aliased and summary.pinned.isdisjoint(summary.written | self.following.keys())


def _nests_in(block: Block) -> list[For]:
    return [part for part in block.statements if isinstance(part, For) and is_array_loop(part)]


def _in_order(move: Move) -> dict[Array, Array]:
    """What each handle gets, if each gets the whole of an array of its own shape, and no two trade places or share."""
    following = move.whole_sources
    if len(set(following.values())) < len(move.handles):
        return {}
    try:
        order = TopologicalSorter({source: [handle] for handle, source in following.items()}).static_order()
        return {handle: following[handle] for handle in order if handle in following}
    except CycleError:
        return {}


def _without_nests(block: Block, rows: For, nests: list[For]) -> Block:
    """Moves the nests over those rows to a list."""

    def take(statement: Statement) -> Statement | Block:
        if isinstance(statement, For) and is_array_loop(statement):
            if (statement.start, statement.stop) != (rows.start, rows.stop):
                return statement
            nests.append(statement)
            return Block()
        return statement.map_blocks(lambda inner: _without_nests(inner, rows, nests))

    return block.map(take)


def _shifts(rows: For, array: Array, axis: int) -> set[Dim]:
    """How far from its own row a nest reaches into an array."""
    return {access.place.indices[axis] - rows.index for access in summarise(rows).by_array.get(array, [])}


def _row_axes(
    loop: For, nests: list[For], following: dict[Array, Array], checked: set[Array]
) -> dict[Array, int] | None:
    """None unless each row has its own part of every array that changes, which stays its own in the next trip.

    Any rows can have `checked` extremes of their own.
    """
    summary = summarise(loop)
    written = (a for each in map(summarise, nests) for a in each.by_array if a.root in each.written - each.declared)

    def suits(array: Array, axis: int) -> bool:
        shifts = {shift for rows in nests for shift in _shifts(rows, array, axis)}
        if array in summary.declared or array in following:
            return shifts <= {0}
        return len(shifts) == 1 and summary.defined.isdisjoint(free_symbols(*shifts) | array.symbols)

    changing = (*following, *following.values(), *(array for array in written if array not in checked))
    options = {array: {axis for axis in range(len(array.shape)) if suits(array, axis)} for array in changing}
    for handle, source in (*following.items(), *reversed(following.items())):
        options[handle] = options[source] = options[handle] & options[source]
    return {array: min(axes) for array, axes in options.items()} if all(options.values()) else None
