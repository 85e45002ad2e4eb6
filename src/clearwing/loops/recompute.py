"""Computes again, where it is read, a large temporary that fusion could not shrink and that costs less than memory.

The plan cannot see to this, since it does not know which of the tensors that it stores will shrink.
"""

from __future__ import annotations

from clearwing.loops.arrays import Array, Kind, Place
from clearwing.loops.contract import users_of
from clearwing.loops.costs import term_cost
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import typical_step, with_runs
from clearwing.loops.rewriter import ReplacingLoads, Rewriter
from clearwing.loops.statements import Block, For, Return, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Choose, Let, Load, Term, loaded_places, subterms
from clearwing.loops.vector_costs import INTERLEAVED
from clearwing.support.frozen import frozen
from clearwing.symbolic import Symbol

_UNCACHED_BYTES = 1 << 20
_STORE_COST, _LOAD_COST, _STRIDED_COST = 14, 7, 30  # Of an element that the cache does not hold.


def recompute_temporaries(block: Block, dependences: Dependences) -> Block:
    """Each is then left to the nest that makes it, so contraction removes it."""
    block = block.map(lambda statement: statement.map_blocks(lambda inner: recompute_temporaries(inner, dependences)))
    for array in reversed(block.arrays):
        if array.kind is Kind.OWNED and _is_uncached(array) and array not in summarise(block).pinned:
            block = _recomputed(block, array, dependences)
    return block


def _recomputed(block: Block, array: Array, dependences: Dependences) -> Block:
    users = users_of(block)[array]
    if len(users) < 2 or not isinstance(users[0], For) or not (formula := _formula(array, users[0], dependences)):
        return block
    readers = Block(tuple(users[1:]))
    later = Block(block.statements[block.statements.index(users[0]) + 1 : block.statements.index(users[-1]) + 1])
    needed = {array, *(place.array.root for place in loaded_places(formula.value))}
    if dependences.any_shared(needed, summarise(later).written) or not formula.pays(readers):
        return block
    inline = ReplacingLoads(lambda place: formula.at(place) if place.array is array else None)
    return block.map(lambda statement: inline(statement) if statement in readers.statements else statement)


@frozen
class _Formula:
    """What a nest leaves at each place of an array, in terms of what is in memory once it has ended."""

    place: Place
    value: Term

    def at(self, place: Place) -> Term:
        pairs = zip(self.place.indices, place.indices, strict=True)
        return Rewriter({own: index for own, index in pairs if isinstance(own, Symbol)})(self.value)

    def pays(self, readers: Block) -> bool:
        array, cost = self.place.array, sum(map(term_cost, subterms([self.value])))
        gain = _STORE_COST * array.typical_size
        loops = ((part, runs * part.typical_trips) for part, runs in with_runs(readers) if isinstance(part, For))
        for loop, runs in loops:
            met = {term.place for step in loop.body.statements for term in step.terms if isinstance(term, Load)}
            if reads := [place for place in met if place.array is array]:
                more = {place for read in reads for place in loaded_places(self.at(read))} - met
                gain += runs * (_LOAD_COST - len(reads) * cost - sum(_extra_cost(place, loop) for place in more))
        return gain > 0


def _formula(array: Array, maker: For, dependences: Dependences) -> _Formula | None:
    """Follows the variables of the body that fills the array, for as long as they hold plain arithmetic."""
    made = summarise(maker)
    stores = [part for part in maker.body.walk() if isinstance(part, Store)]
    last = next((store for store in stores if store.place.array is array), None)
    if last is None or made.effects or (body := _filling_body(maker, last)) is None:
        return None
    variables: dict[Place, Term] = {}
    settled: set[Place] = set()  # What the body has written, and the nest leaves so.

    def lasts(place: Place) -> bool:
        written = made.written - {place.array} if place in settled else made.written | made.declared
        return not dependences.any_shared({place.array.root}, written)

    for step in body.statements[: body.statements.index(last) + 1]:
        if not isinstance(step, Store) or step.combiner or sum(s.place.array is step.place.array for s in stores) > 1:
            continue
        value = ReplacingLoads(variables.get)(step.value)
        is_plain = all(map(lasts, loaded_places(value))) and not any(
            isinstance(t, Let | Choose) for t in subterms([value])
        )
        if step is last:
            has_own_indices = summarise(Return((value,))).mentioned & made.defined <= last.place.symbols
            return _Formula(last.place, value) if is_plain and has_own_indices else None
        if is_plain and step.place.array in body.arrays and not step.place.indices:
            variables[step.place] = value
        elif step.place.array not in made.declared | made.pinned and _filling_body(maker, step) is body:
            settled.add(step.place)
    return None


def _filling_body(loop: For, store: Store) -> Block | None:
    """The body that holds a store, if the loops around it go once through each element of its array."""
    axes = [pair for pair in zip(store.place.indices, store.place.array.shape, strict=True) if pair != (0, 1)]
    while loop.start == 0 and loop.proceed is None and (loop.index, loop.stop) in axes:
        axes.remove((loop.index, loop.stop))
        holder = next(part for part in loop.body.statements if store in Block.of(part).walk())
        if not isinstance(holder, For):
            return loop.body if holder is store and not axes else None
        loop = holder
    return None


def _is_uncached(array: Array) -> bool:
    return array.typical_bytes >= _UNCACHED_BYTES


def _extra_cost(place: Place, loop: For) -> int:
    step = typical_step(place, loop.index)
    return _STRIDED_COST if step > INTERLEAVED else _LOAD_COST * (step > 0 and _is_uncached(place.array))
