"""Writes whose right-hand side reads the array that they change, which must see it as it was."""

from __future__ import annotations

import math
from functools import reduce

from clearwing.loops import terms
from clearwing.loops.arrays import Place, typical_extent
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import nest, order_by_stride
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, If, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Choose, Let, Term, loaded_places
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace, layout_like
from clearwing.symbolic import Symbol, free_symbols, nonnegative

_WORTH_A_TEST = 4096  # Elements.


def write_safely(space: Workspace, dependences: Dependences, indices: Indices, store: Store) -> None:
    """Sweeps in place if no element is read after it is written. Otherwise it copies whichever side is smaller."""
    place, term = store.place, store.value
    sweep = space.sweep(indices, store)
    loads = dict.fromkeys(loaded_places(term))
    clashes = [at for at in loads if at != place and dependences.may_share(at.array, place.array)]
    loops = (loop for loop in Block.of(sweep).walk() if isinstance(loop, For))
    if not clashes or all(dependences.trips_are_independent(loop) for loop in loops):
        space.add(sweep)
    elif _reads_plainly(term) and 2 * sum(_size(_used(indices, at)) for at in clashes) <= _size(indices):
        _write_from_copies(space, dependences, indices, store, clashes)
    elif _size(indices) >= _WORTH_A_TEST and (are_apart := _on_other_levels(indices, store, clashes)):
        space.add(If(are_apart, Block.of(sweep), space.block(lambda: _write_from_snapshot(space, indices, store))))
    else:
        _write_from_snapshot(space, indices, store)


def _on_other_levels(indices: Indices, store: Store, clashes: list[Place]) -> Term | None:
    """A test that no load is from the part that is written, as in `u[new, 1:] = u[old, :-1]`."""
    if any(at.array is not store.place.array for at in clashes):
        return None
    moving, gaps = {*indices, *summarise(store).defined}, []
    for at in clashes:
        pairs = zip(store.place.indices, at.indices, strict=True)
        unknown = [a - b for a, b in pairs if moving.isdisjoint(free_symbols(a, b)) and a != b]
        if not unknown:
            return None
        gaps.append(unknown[0])
    tests = (terms.apply("not_equal", terms.index(gap), terms.literal(0)) for gap in dict.fromkeys(gaps))
    return reduce(lambda a, b: terms.apply("bitwise_and", a, b), tests)


def _write_from_snapshot(space: Workspace, indices: Indices, store: Store) -> None:
    held = _snapshot(space, indices, store.value, store.place)
    space.add(space.sweep(indices, Store(store.place, terms.load(held, space.spans))))


def _write_from_copies(
    space: Workspace, dependences: Dependences, indices: Indices, store: Store, clashes: list[Place]
) -> None:
    """As in `a -= a[:, k, None] * a[k]`. An empty sweep reads nothing, so the copies wait for a test of that.

    What a row reads of itself is copied when its turn comes, by the thread that has it in cache.
    """
    row = next(index for index in order_by_stride(indices, [store.place]) if isinstance(index, Symbol))

    def from_copies(places: list[Place], over: Indices, term: Term) -> Term:
        copies = {at: _snapshot(space, _used(over, at), terms.load(at, space.spans)) for at in places}
        return Rewriter(relocate=lambda at: copies.get(at, at))(term)

    def sweep(places: list[Place], over: Indices, term: Term) -> None:
        space.add(space.sweep(over, Store(store.place, from_copies(places, over, term))))

    def write() -> None:
        term = from_copies([at for at in clashes if row not in at.symbols], indices, store.value)
        own, others = [at for at in clashes if row in at.symbols], tuple(at for at in indices if at is not row)
        by_rows = nest([row], space.block(lambda: sweep(own, others, term)), space.spans)
        if isinstance(by_rows, For) and dependences.trips_are_independent(by_rows):
            space.add(by_rows)
        else:
            sweep(own, indices, term)

    if unsure := [index.high for index in indices if isinstance(index, Symbol) and not nonnegative(index.high)]:
        space.add(If(terms.all_nonnegative(unsure), space.block(write)))
    else:
        write()


def _snapshot(space: Workspace, indices: Indices, term: Term, like: Place | None = None) -> Place:
    """A temporary that holds the term for all `indices`, laid out as the term's operands or `like` a place."""
    shape = tuple(index.high + 1 if isinstance(index, Symbol) else 1 for index in indices)
    order = layout_like(indices, indices, terms.load(like) if like else term)
    held = space.temporary(term.dtype, shape, order)
    space.add(space.sweep(indices, Store(held.at(*indices), term)))
    return held.at(*indices)


def _reads_plainly(term: Term) -> bool:
    """Whether every load runs for every element, at indices that the sweep's own decide."""
    return not any(isinstance(part, Choose | Let) for part in terms.subterms([term]))


def _used(indices: Indices, place: Place) -> Indices:
    return tuple(index for index in indices if index in place.symbols)


def _size(indices: Indices) -> int:
    return math.prod(typical_extent(index.high + 1) for index in indices if isinstance(index, Symbol))
