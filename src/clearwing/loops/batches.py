"""Takes each small member of a batch through a whole run of statements by itself, as a molecule through its steps.

The member's state is then in small arrays of its own. So a vector can hold one element of several members, however
awkward the shapes, strides and gathers within one member are.
"""

from __future__ import annotations

from collections import Counter
from functools import cached_property, partial

from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place, Section
from clearwing.loops.collapse import collapse
from clearwing.loops.contract import contract
from clearwing.loops.costs import typical_work
from clearwing.loops.cuts import Cut, cut_runs
from clearwing.loops.dependence import Dependences
from clearwing.loops.fuse import fuse
from clearwing.loops.layouts import choose_layouts
from clearwing.loops.nests import copy_nest, fresh_index, with_runs
from clearwing.loops.rewriter import Rewriter, body_at
from clearwing.loops.statements import Block, For, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.vector_choice import Chooser
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, hint, product

_LEAST_MEMBERS = 16
MOST_MEMBER_ELEMENTS = 512  # Of one array, in one member.
_LEAST_WORK = 20_000
_REUSE = 3  # How often the elements of an array must be touched for a member's own copy to pay.
_LINE_BYTES = 64
_MOST_STREAMS = 32
_UNCACHED_BYTES = 1 << 15
_IN_REGISTERS = range(5, 33)  # Fewer elements stay near in any case.
_FETCH = 2  # For a vector.
_GAIN = 1.1


def run_members_apart(block: Block, dependences: Dependences, vector_bytes: int) -> Block:
    return cut_runs(block, dependences, _batch_sizes, partial(_Batch, vector_bytes=vector_bytes))


def _batch_sizes(block: Block) -> list[Dim]:
    summary = summarise(block)
    sides = ((array, n) for array in summary.by_array if array.root in summary.written for n in array.shape)
    long = ((array, n) for array, n in sides if hint(n) >= _LEAST_MEMBERS)
    return list({n: None for array, n in long if 1 < array.typical_size // hint(n) <= MOST_MEMBER_ELEMENTS})


@frozen
class _Batch(Cut):
    vector_bytes: int

    @cached_property
    def member(self) -> Symbol:
        return fresh_index(self.run.axis.extent, name="member")

    def _part(self, array: Array) -> Section:
        return Section(array, tuple(self.member if k == self.axes[array] else None for k in range(len(array.shape))))

    def _part_size(self, array: Array) -> Dim:
        return product(self._part(array).shape)

    def _is_small(self, array: Array) -> bool:
        return isinstance(size := self._part_size(array), int) and size <= MOST_MEMBER_ELEMENTS

    @cached_property
    def touches(self) -> Counter[Array]:
        touches: Counter[Array] = Counter()
        for statement, runs in with_runs(self.run.body):
            places = {term.place for term in statement.terms if isinstance(term, terms.Load)}
            for place in places | ({statement.place} if isinstance(statement, Store) else set()):
                touches[place.array] += runs
        return touches

    @cached_property
    def reuse(self) -> dict[Array, float]:
        """How often the run touches each element of the arrays that outlive it."""
        return {a: self.touches[a] / max(a.typical_size, 1) for a in self.axes if a not in self.private}

    @cached_property
    def held(self) -> list[Array]:
        """Those of which a member copies its part at the start, and back at the end if it writes it."""
        summary = summarise(self.run.body)
        return [
            array
            for array, times in self.reuse.items()
            if times >= _REUSE and self._is_small(array) and array.shape[self.axes[array]] == self.run.axis.extent
            if array.root not in summary.declared and not array.root.may_be_absent
            if array.symbols.isdisjoint(summary.defined)
        ]

    def _streams(self, array: Array) -> float:
        """How many distant stretches of memory a member would visit, which the cost of a vector does not count."""
        is_long_held = array in self.held and self.reuse[array] >= _MOST_STREAMS
        if is_long_held or abs(hint(array.strides[self.axes[array]])) * array.dtype.itemsize >= _LINE_BYTES:
            return 0
        return min(self.reuse[array], 1) * array.typical_size / hint(self.run.axis.extent) * (len(array.shape) > 1)

    @cached_property
    def gain(self) -> float:
        """What vectors across the members save over the best vectors for the run as it is."""
        if len(self.run.sweeps) < 2 or typical_work(self.run.body) < _LEAST_WORK:
            return 0
        if not all(map(self._is_small, self.private)) or sum(map(self._streams, self.reuse)) > _MOST_STREAMS:
            return 0
        chooser = Chooser(self.vector_bytes, self.dependences)
        cost = chooser.choose(Block.of(self.loop))
        if self.loop not in chooser.choices:
            return 0
        return chooser.choose(collapse(choose_layouts(self.scope))) + self._waiting() - _GAIN * cost

    def _waiting(self) -> float:
        """What the run loses as it is by fetching from beyond the first cache, where a member would use registers."""
        own = [a for a in self.axes if (a in self.private or a in self.held) and self._part_size(a) in _IN_REGISTERS]
        if sum(array.typical_bytes for array in own) < _UNCACHED_BYTES:
            return 0
        return _FETCH * sum(self.touches[array] * array.dtype.itemsize for array in own) / self.vector_bytes

    @cached_property
    def loop(self) -> For:
        sweeps, spans = set(self.run.sweeps), self.run.sweeps[0].spans
        parts = {array: self._part(array) for array in self.axes if array in self.private or array in self.held}
        own = {array: Array.dense(array.name, array.native_dtype, part.shape) for array, part in parts.items()}

        def alone(statement: Statement) -> Statement | Block:
            if isinstance(statement, For) and statement in sweeps:
                return body_at(statement, self.member)
            return statement.map_blocks(lambda inner: inner.map(alone))

        def relocate(place: Place) -> Place:
            return own[place.array].at(*parts[place.array].within(place)) if place.array in own else place

        body = Block.of(
            *(copy_nest(own[array], parts[array], spans) for array in self.held),
            Rewriter(relocate=relocate, arrays=own)(self.scope.map(alone)),
            *(copy_nest(parts[array], own[array], spans) for array in self.held if array in self.run.written),
            arrays=(own[array] for array in self.held),
        )
        body = contract(fuse(body, self.dependences))
        return For(self.member, 0, self.run.axis.extent, body, free=True, spans=spans)
