"""Copies of what a vector loop would read with a stride, laid out so that its lanes are neighbours."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from clearwing.loops.arrays import Array, Kind, Place, Section
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import Nest, copy_nest, typical_runs
from clearwing.loops.rewriter import Rewriter, renaming
from clearwing.loops.statements import Block, For, Statement
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.terms import Let
from clearwing.support.frozen import frozen
from clearwing.support.spans import Spans
from clearwing.symbolic import Symbol, at_most, free_symbols, hint, product, split_linear

_REUSE = 4  # How often the elements must be read for a copy to pay.
_UNCACHED_REUSE = 64
_COLUMN_REUSE = 16  # A walk down one column wastes most of each cache line.
_CACHED_BYTES = 1 << 20
_ROW_ELEMENTS = 64


@frozen
class Transposed:
    """A whole array with `axis` last, copied once before the loop whose index is `before`."""

    array: Array
    axis: int
    before: Symbol

    def allocate(self) -> Array:
        order = sorted(range(len(self.array.shape)), key=lambda position: position == self.axis)
        return Array.dense(self.array.name, self.array.native_dtype, self.array.shape, order)


def transposable(
    place: Place, loop: For, repeats: int, outer: Nest, dependences: Dependences
) -> tuple[Transposed, float] | None:
    """The copy that would serve a load that runs `repeats` times a trip, and how often each element is then read."""
    array = place.array
    axes = [axis for axis, at in enumerate(place.indices) if loop.index in free_symbols(at)]
    if len(axes) != 1 or array.kind is Kind.ALIAS:
        return None
    parts = split_linear(place.indices[axes[0]], loop.index)
    if parts is None or parts[0] != 1 or not all(a.place.is_within_axes for a in summarise(loop).by_array[array]):
        return None
    around = list(takewhile(lambda each: _leaves_alone(each, array, dependences), reversed(outer)))
    reuse = typical_runs((*around, loop)) * repeats / max(array.typical_size, 1)
    is_cheap = array.typical_bytes <= _CACHED_BYTES or _is_picked(place, loop)
    least = _REUSE if is_cheap else _COLUMN_REUSE if repeats == 1 else _UNCACHED_REUSE
    return (Transposed(array, axes[0], around[-1].index), reuse) if around and reuse >= least else None


def _is_picked(place: Place, loop: For) -> bool:
    """Whether the data choose its column, so that no load finds its cache line left by the one before."""
    lets = (term for part in loop.body.walk() for term in part.terms if isinstance(term, Let))
    return any(let.symbol in place.symbols for let in lets)


def _leaves_alone(loop: For, array: Array, dependences: Dependences) -> bool:
    """A loop that may stop at any trip cannot be counted on to repay a copy."""
    summary = summarise(loop)
    if loop.proceed is not None:
        return False
    if array in summary.declared or array.symbols & summary.defined or Effect.CALLS_HOST in summary.effects:
        return False
    return not dependences.any_shared({array}, summary.written)


def row_of(place: Place, loop: For, repeats: int) -> tuple[Section, float] | None:
    """Like `transposable`, for the few elements that one trip reads again and again, copied at its start."""
    body = summarise(loop.body)
    if place.array.root in body.written | body.declared or place.array.symbols & body.defined:
        return None
    row = _row(place, loop)
    size = product(row.shape)
    if not at_most(size, _ROW_ELEMENTS) or not isinstance(size, int) or repeats < _REUSE * size:
        return None
    in_range = all(access.place.is_within_axes for access in body.by_array[place.array])
    return (row, repeats / max(hint(size), 1)) if in_range else None


def _row(place: Place, loop: For) -> Section:
    inner = summarise(loop.body).defined
    return Section(place.array, tuple(None if free_symbols(at) & inner else at for at in place.indices))


def reading_rows(loop: For, rows: list[Section]) -> For:
    widest = [row for row in rows if not any(other != row and other.holds(row) for other in rows)]
    copies = {row: Array.dense(row.array.name, row.array.native_dtype, row.shape) for row in widest}

    def relocate(place: Place) -> Place:
        row = next((row for row in widest if row.holds(_row(place, loop))), None)
        return copies[row].at(*row.within(place)) if row else place

    fills = [copy_nest(copy, row, loop.spans) for row, copy in copies.items()]
    return replace(loop, body=Block.of(*fills, Rewriter(relocate=relocate)(loop.body), arrays=copies.values()))


def reading_transposed(loop: For, copies: dict[Transposed, Array]) -> For:
    return renaming({transposed.array: copy for transposed, copy in copies.items()})(loop)


def fill_transposed(transposed: Transposed, copy: Array, spans: Spans) -> Statement | Block:
    return copy_nest(copy, Section(transposed.array, (None,) * len(copy.shape)), spans)
