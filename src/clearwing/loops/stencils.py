"""Finds the time loops in which each row of a grid depends only on the rows near it, and how near those are.

The rows lie on a circle, so that a periodic boundary is like any other row.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import combinations

from clearwing.loops.arrays import Array, Kind
from clearwing.loops.dependence import Dependences
from clearwing.loops.peel import peel
from clearwing.loops.reductions import Reduction, reductions_of
from clearwing.loops.statements import Assign, Block, For, If, Move, Statement, Store, While
from clearwing.loops.steps import Stepping
from clearwing.loops.summary import Summary, summarise
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, at_most, free_symbols, hint, maximum, nonnegative
from clearwing.symbolic.proofs import near_range

_FARTHEST = 8
_LEAST_ROWS = 32

Axes = dict[Array, int | None]
"""The axis of the rows in each array that the stages change. One without rows belongs to a single stage."""


@frozen
class Reach:
    """Accesses to an array, from `low` to `high` rows past that of their stage."""

    array: Array
    writes: bool
    low: int
    high: int


@frozen(eq=False)
class Stage:
    """A statement of a trip that belongs to one `row`, or a loop whose trips each do, if it `sweeps`.

    A sweep may add to `totals`, such as an energy, that are there for the record and for no stage to read.
    """

    statement: Statement
    row: Dim
    sweeps: bool
    reaches: frozenset[Reach]
    totals: list[Reduction]


@frozen
class Stencil(Stepping):
    """A loop of `stages` and steps, each trip of which is followed by the move `again`."""

    again: Move
    stages: dict[Statement, Stage]
    axes: Axes
    rows: Dim

    @property
    def rotating(self) -> set[Array]:
        """The arrays whose memory goes from one name to another."""
        return {*self.again.handles, *self.again.whole_sources.values()}


def as_stencils(loop: For, dependences: Dependences) -> Iterator[Stencil]:
    """One for each axis that can be its rows."""
    match loop.body.statements:
        case (*statements, Move() as again):
            loop = replace(loop, body=replace(loop.body, statements=tuple(statements)))
        case _:
            again = Move((), ())
    is_plain = all(isinstance(part, Store | Assign | If | For | While) for part in loop.body.walk())
    if not is_plain or again.symbols or len(again.whole_sources) < len(again.handles):
        return
    for grids in _choices_of_rows(loop, again):
        rows = reduce(maximum, (array.shape[axis] for array, axis in grids.items()))
        axes = _with_written(loop.body, dict(grids))
        stages = {stage.statement: stage for stage in _stages(loop.body, axes, rows)}
        stencil = Stencil(loop, loop.body.replacing(dict.fromkeys(stages, Block())), again, stages, axes, rows)
        if _is_all_seen(stencil) and _only_records_totals(stencil) and _has_no_aliases(stencil, dependences):
            yield stencil


def _choices_of_rows(loop: For, again: Move) -> Iterator[dict[Array, int]]:
    """For each long outer axis of the largest array that changes: those with one about as long, and which it is."""
    summary, private = summarise(loop), _within_nests(loop)
    changing = [array for array in summary.by_array if array in summary.written and array not in private]
    changing += [*again.handles, *again.whole_sources.values()]
    largest = max(changing, key=lambda array: array.typical_bytes, default=None)
    extents = [largest.shape[axis] for axis in largest.order[:-1] or largest.order] if largest else []
    for rows in dict.fromkeys(extent for extent in extents if hint(extent) >= _LEAST_ROWS):
        found = ((array, axis) for array in changing for axis in reversed(array.order))
        yield {array: axis for array, axis in found if near_range([array.shape[axis] - rows], _FARTHEST)}


def _within_nests(loop: For) -> set[Array]:
    return {array for part in loop.body.walk() if isinstance(part, For) for array in summarise(part).declared}


def _with_written(block: Block, axes: Axes) -> Axes:
    """With whatever is written by the statements that touch any of them, their totals aside."""
    for statement in block.statements:
        summary = summarise(statement)
        if isinstance(statement, If):
            axes = reduce(lambda found, arm: _with_written(arm, found), statement.blocks.values(), axes)
        elif not summary.touched.isdisjoint(axes):
            own = summary.declared | {total.array for total in _totals(statement)}
            axes = dict.fromkeys(a.root for a in summary.by_array if a.root in summary.written - own) | axes
    return axes


def _totals(statement: Statement) -> list[Reduction]:
    reductions = reductions_of(statement) if isinstance(statement, For) and statement.free else []
    return [reduction for reduction in reductions if not reduction.array.shape]


def _stages(block: Block, axes: Axes, rows: Dim) -> Iterator[Stage]:
    """Those too that are within a branch, or within a free loop over something else, such as components."""
    for statement in block.statements:
        if summarise(statement).touched.isdisjoint(axes):
            continue
        if stage := _as_stage(statement, axes, rows):
            yield stage
        elif isinstance(statement, If) or (isinstance(statement, For) and statement.free):
            yield from (stage for inner in statement.blocks.values() for stage in _stages(inner, axes, rows))


def _as_stage(statement: Statement, axes: Axes, rows: Dim) -> Stage | None:
    """The row is that of a write, if one suits."""
    summary = summarise(statement)
    accesses = sorted((a for a in summary.accesses if a.place.array in axes), key=lambda access: not access.writes)
    places = [a.place.indices[axis] for a in accesses if (axis := axes[a.place.array]) is not None]
    fixed = next((at for at in places if summary.defined.isdisjoint(free_symbols(at))), None)
    others = summary.written - summary.declared - axes.keys()
    is_plain = not (others or isinstance(statement, Assign) or any(access.combiner for access in accesses))
    if fixed is not None and is_plain and (reaches := _reaches(statement, fixed, axes, rows)):
        return Stage(statement, fixed, False, reaches, [])
    if not isinstance(statement, For) or not statement.free or len(places) < len(accesses):
        return None
    row = next((at for at in places if isinstance(at - statement.index, int)), None)
    only_totals = others == {total.array for total in _totals(statement)}
    return _as_sweep(statement, row, axes, rows) if row is not None and only_totals else None


def _as_sweep(loop: For, row: Dim, axes: Axes, rows: Dim) -> Stage | None:
    """Its borders go apart, since an index that wraps or clamps is plain on each piece."""
    pieces = [piece for piece in peel(loop) or [loop] if not at_most(piece.trips, 0)]
    found = [_reaches(piece, row - loop.index + piece.index, axes, rows) for piece in pieces]
    if None in found or not nonnegative(row) or not at_most(row, rows - 1):
        return None
    return Stage(loop, row, True, frozenset().union(*filter(None, found)), _totals(loop))


def _reaches(statement: Statement, row: Dim, axes: Axes, rows: Dim) -> frozenset[Reach] | None:
    accesses = ((a.place.array, a.writes, a.place.indices) for a in summarise(statement).accesses)
    gaps = {(array, writes, at[axis] - row) for array, writes, at in accesses if (axis := axes.get(array)) is not None}
    found = set()
    for array, writes, gap in gaps:
        if not (ends := next(filter(None, (near_range([gap + turn * rows], _FARTHEST) for turn in (0, -1, 1))), None)):
            return None
        found.add(Reach(array, writes, *ends))
    return frozenset(found)


def _is_all_seen(stencil: Stencil) -> bool:
    """Whether the reaches show every way in which one stage can depend on another."""
    summary, axes = summarise(stencil.loop), stencil.axes
    if not stencil.has_small_counters or not summarise(stencil.steps).touched.isdisjoint(axes):
        return False
    private = _within_nests(stencil.loop)
    if not private.isdisjoint(axes) or not summary.pinned.isdisjoint((summary.written - private) | axes.keys()):
        return False
    if not summary.defined.isdisjoint(free_symbols(stencil.rows).union(*(array.symbols for array in axes))):
        return False
    if any(all(access.combiner for access in summary.by_array[array]) for array in axes.keys() & summary.written):
        return False  # It would pass for a reduction over the bands.
    for array in (array for array, axis in axes.items() if axis is None):
        stage, *others = (stage for stage in stencil.stages.values() if array in summarise(stage.statement).touched)
        if others or free_symbols(stage.row) & summary.defined:
            return False
    made = stencil.rotating - set(stencil.again.handles)
    are_fresh = all(array.kind is Kind.OWNED and array in summary.declared for array in made)
    return are_fresh and all(axes.get(array) is not None for array in stencil.rotating)


def _only_records_totals(stencil: Stencil) -> bool:
    """Whether no stage depends on a total, which is not complete until all bands have passed."""
    totals = {total.array for stage in stencil.stages.values() for total in stage.totals}
    if not totals:
        return True
    parts = stencil.loop.body.statements
    staged = [part for part in parts if not stencil.stages.keys().isdisjoint(Block.of(part).walk())]
    steps = [summarise(part) for part in parts if part not in staged]
    if any(step.effects or step.has_user_loops for step in steps):  # The bands take them with totals that mean nothing.
        return False
    late = _made_of(totals, steps)
    met = (access for part in staged for access in summarise(part).accesses if access.place.array in late)
    return totals.isdisjoint(_within_nests(stencil.loop)) and all(a.combiner and a.place.array in totals for a in met)


def _made_of(arrays: set[Array], steps: list[Summary]) -> set[Array]:
    more = {array for step in steps if step.touched & arrays for array in step.written}
    return arrays if more <= arrays else _made_of(arrays | more, steps)


def _has_no_aliases(stencil: Stencil, dependences: Dependences) -> bool:
    """Once one handle is written, any of the others may be next."""
    summary, handles = summarise(stencil.loop), set(stencil.again.handles)
    written = summary.written | handles if summary.written & handles else summary.written
    pairs = combinations((summary.touched | handles) - summary.declared, 2)
    return not any(dependences.may_share(*pair) for pair in pairs if not written.isdisjoint(pair))
