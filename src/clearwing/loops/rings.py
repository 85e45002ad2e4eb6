"""Lasting buffers for the arrays that each trip of a time loop would make anew, for all its bands to share."""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops.arrays import Array, Kind
from clearwing.loops.rewriter import renaming
from clearwing.loops.statements import Block, Move
from clearwing.loops.stencils import Stencil
from clearwing.loops.summary import summarise


class Rings:
    """An array that is handed on becomes a handle, which goes round as many buffers as are in use at once.

    `following` says what each handle, old or new, holds in the next trip.
    """

    def __init__(self, stencil: Stencil) -> None:
        following, declared = stencil.again.whole_sources, summarise(stencil.loop).declared
        self.spans = stencil.loop.spans
        self.made = [array for array in stencil.axes if array in declared]
        rings = {
            array: [replace(array, kind=Kind.HANDLE) for _ in range(_lifetime(array, following))]
            for array in self.made
            if array in following.values()
        }
        self.heads = {array: ring[0] for array, ring in rings.items()}
        self.buffers = {handle: replace(array, origin=None) for array, ring in rings.items() for handle in ring}
        self.following = {handle: self.heads.get(source, source) for handle, source in following.items()}
        for first, *others in rings.values():
            self.following |= zip([first, *others], [*others, first], strict=True)

    def around(self, block: Block) -> Block:
        kept = [array for array in self.made if array not in self.heads]
        return Block.of(self.move(self.buffers), block, arrays=[*kept, *self.buffers, *self.buffers.values()])

    def trip(self, body: Block, own: dict[Array, Array]) -> Block:
        """A trip's body in those buffers, and its last move. Some handles and variables may have their `own` names."""
        names = own | {array: own.get(head, head) for array, head in self.heads.items()}
        following = {own.get(handle, handle): own.get(source, source) for handle, source in self.following.items()}
        return Block.of(renaming(names)(self._undeclared(body)), self.move(following, replaces=True))

    def move(self, sources: dict[Array, Array], replaces: bool = False) -> Block:
        views = tuple(source.whole() for source in sources.values())
        return Block.of(Move(tuple(sources), views, replaces=replaces, spans=self.spans)) if sources else Block()

    def _undeclared(self, block: Block) -> Block:
        inside = block.map(lambda statement: statement.map_blocks(self._undeclared))
        return Block(inside.statements, tuple(array for array in block.arrays if array not in self.made))


def _lifetime(array: Array, following: dict[Array, Array]) -> int:
    """In trips."""
    holders = (handle for handle, source in following.items() if source is array)
    return 1 + max((_lifetime(handle, following) for handle in holders), default=0)
