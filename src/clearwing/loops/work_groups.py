"""Turns a kernel into loops for the CPU, by splitting it at its barriers.

One thread runs a whole work-group. Each region between barriers becomes a loop over the group's items, and the control
flow around barriers runs once for all of them. What an item keeps from one region to the next gains an axis for each
of its ids, unless all items would hold the same.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from clearwing.ir.ops import Check
from clearwing.ir.types import BOOL, INT64
from clearwing.loops import statements as st
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Kind, Place
from clearwing.loops.kernel import Kernel, Uniformity, extent_of, synchronises, with_bound_as_test
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.work_items import assigned_for, each_item
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Symbol

_DIVERGES = Check(RuntimeError, "divergent barrier: only some work-items of a group take this way to a barrier")
_TRUE, _FALSE = terms.literal(True, BOOL), terms.literal(False, BOOL)

_Piece = st.Statement | st.Block
"""A statement that the group runs once, or a region that each item runs."""


def as_loops(kernel: Kernel, vector_bytes: int) -> st.Block:
    if not kernel.groups:
        return each_item(kernel.items, kernel.program.body, vector_bytes, free=True)
    body = st.Block.of(_Splitter(kernel, vector_bytes).block(kernel.program.body), arrays=kernel.shared)
    spans = next((statement.spans for statement in body.statements), ())
    for index in reversed(kernel.groups):
        body = st.Block.of(st.For(index, 0, extent_of(index), body, free=True, spans=spans))
    return body


class _Splitter:
    def __init__(self, kernel: Kernel, vector_bytes: int) -> None:
        self.items, self.vector_bytes = kernel.items, vector_bytes
        self.uniform = Uniformity(kernel)
        self.pinned = summarise(kernel.program.body).pinned
        self.per_item: dict[Array, Array] = {}
        self.spilled: dict[Symbol, Array] = {}
        self.common: set[Array] = set()  # Variables and handles of which the group has one.

    def block(self, block: st.Block) -> st.Block:
        pieces = list(self._pieces(block))
        users = {array: [piece for piece in pieces if array in summarise(piece).touched] for array in block.arrays}
        lasting = [array for array, found in users.items() if len(found) > 1 or not all(map(_is_region, found))]
        declared = [self._keep(array, users[array][0]) for array in lasting]
        parts = []
        for position, piece in enumerate(pieces):
            if isinstance(piece, st.Block):
                own = [array for array in block.arrays if users[array] == [piece]]
                parts.append(self._region(st.Block.of(piece, arrays=own), st.Block.of(*pieces[position + 1 :])))
            else:
                parts.append(self._once(piece))
        return st.Block.of(*parts, arrays=declared)

    def _pieces(self, block: st.Block) -> Iterator[_Piece]:
        region: list[st.Statement] = []
        for statement in block.statements:
            moves = Effect.MOVES in summarise(statement).effects
            if not synchronises(statement) and not ((moves or not region) and self.uniform.holds(statement)):
                region.append(statement)
                continue
            if region:
                yield st.Block(tuple(region))
            region = []
            if not isinstance(statement, st.Barrier):
                yield statement
        if region:
            yield st.Block(tuple(region))

    def _keep(self, array: Array, user: _Piece) -> Array:
        """What holds a private array that outlasts a region."""
        if array not in self.uniform.arrays:
            self.common.add(array)
            return array
        if array in self.pinned:
            raise _rebinding(user)
        self.per_item[array] = Array.dense(array.name, array.dtype, (*array.shape, *map(extent_of, self.items)))
        return self.per_item[array]

    # What each item runs

    def _region(self, region: st.Block, later: st.Block) -> st.Block:
        summary = summarise(region)
        moved = {handle for part in region.walk() if isinstance(part, st.Move) for handle in part.handles}
        if not moved <= summary.declared:
            raise _rebinding(region)
        needed = sorted(summary.free_symbols & self.spilled.keys(), key=lambda symbol: symbol.key)
        restores = [st.Assign(symbol, terms.load(self.spilled[symbol].at())) for symbol in needed]
        saves, after, declared = [], [], []
        for symbol in assigned_for(region.statements, later):
            variable = Array(symbol.name, INT64)
            saves.append(st.Store(variable.at(), terms.index(symbol)))
            if symbol in self.uniform.symbols:
                self.uniform.arrays.add(variable)
                self.spilled[symbol] = variable
            else:
                after.append(st.Assign(symbol, terms.load(variable.at())))
            declared.append(self._keep(variable, region))
        changed = [array for array in summary.by_array if array in self.common & summary.written]
        loops = self._each_item(st.Block.of(*restores, region, *saves), [a for a in changed if a.kind is Kind.OWNED])
        return st.Block.of(loops, *after, arrays=declared)

    def _each_item(self, region: st.Block, changed: list[Array]) -> st.Block:
        """Each item changes its own copy of the group's variables, and all end with the same values."""
        before, own = ({array: replace(array) for array in changed} for _ in range(2))

        def relocate(place: Place) -> Place:
            if place.array in self.per_item:
                return Place(self.per_item[place.array], (*place.indices, *self.items))
            return own[place.array].at() if place.array in own else place

        body = st.Block.of(
            *(_copy(own[array], before[array]) for array in changed),
            Rewriter(relocate=relocate)(region),
            *(_copy(array, own[array]) for array in changed),
            arrays=own.values(),
        )
        loops = each_item(self.items, body, self.vector_bytes, free=False)
        return st.Block.of(*(_copy(before[array], array) for array in changed), loops, arrays=before.values())

    # What the group runs

    def _once(self, statement: st.Statement) -> st.Block:
        if not synchronises(statement):
            return st.Block.of(statement)
        if self.uniform.decides(statement):
            return st.Block.of(statement.map_blocks(self.block))
        if isinstance(statement, st.If):
            return self._voted(statement.map_blocks(self.block))
        if isinstance(statement, st.For):
            longest, loop = with_bound_as_test(statement).statements
            return st.Block.of(longest, self._voting_loop(loop))
        return self._voting_loop(statement)

    def _voting_loop(self, loop: st.Statement) -> st.Block:
        assert isinstance(loop, st.For | st.While) and loop.proceed is not None
        going = Array("going", BOOL)
        trip = st.If(loop.proceed, self.block(loop.body), st.Block.of(st.Store(going.at(), _FALSE)), spans=loop.spans)
        loop = replace(loop, proceed=terms.load(going.at()), body=self._voted(trip))
        return st.Block.of(st.Store(going.at(), _TRUE), loop, arrays=[going])

    def _voted(self, branch: st.Statement) -> st.Block:
        """A branch on what could differ between the items, which must all agree."""
        assert isinstance(branch, st.If)
        sides, spans = [Array(name, BOOL) for name in ("ayes", "noes")], branch.spans
        vote = st.If(branch.condition, *(st.Block.of(st.Store(side.at(), _TRUE)) for side in sides), spans=spans)
        ayes, noes = (terms.load(side.at()) for side in sides)
        return st.Block.of(
            *(st.Store(side.at(), _FALSE) for side in sides),
            self._region(st.Block.of(vote), st.Block()),
            st.If(terms.apply("bitwise_and", ayes, noes), st.Block.of(st.Fail(_DIVERGES, spans=spans)), spans=spans),
            replace(branch, condition=ayes),
            arrays=sides,
        )


def _is_region(piece: _Piece) -> bool:
    return isinstance(piece, st.Block)


def _copy(target: Array, source: Array) -> st.Store:
    return st.Store(target.at(), terms.load(source.at()))


def _rebinding(piece: _Piece) -> Unsupported:
    return Unsupported(
        "a name that each work-item binds to an array of its own choice is used across a barrier",
        next((span for statement in st.Block.of(piece).walk() for span in statement.spans), None),
        "Keep both arrays in one, and choose between them with an index.",
    )
