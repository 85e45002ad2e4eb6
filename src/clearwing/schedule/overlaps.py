"""Writes whose right-hand side reads the array that they change, which must see it as it was."""

from __future__ import annotations

import math

from clearwing.loops import terms
from clearwing.loops.arrays import Place
from clearwing.loops.dependence import Dependences
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, If, Store
from clearwing.loops.terms import Choose, Let, Term
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace, layout_like, loaded_places
from clearwing.symbolic import Symbol, hint, nonnegative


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
        _write_from_copies(space, indices, store, clashes)
    else:
        held = _snapshot(space, indices, term, place)
        space.add(space.sweep(indices, Store(place, terms.load(held, space.spans))))


def _write_from_copies(space: Workspace, indices: Indices, store: Store, clashes: list[Place]) -> None:
    """As in `a -= a[:, k, None] * a[k]`. An empty sweep reads nothing, so the copies wait for a test of that."""

    def write() -> None:
        copies = {at: _snapshot(space, _used(indices, at), terms.load(at, space.spans)) for at in clashes}
        term = Rewriter(relocate=lambda at: copies.get(at, at))(store.value)
        space.add(space.sweep(indices, Store(store.place, term)))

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
    return math.prod(hint(index.high) + 1 for index in indices if isinstance(index, Symbol))
