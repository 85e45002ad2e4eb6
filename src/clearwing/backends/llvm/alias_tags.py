"""Tells LLVM which arrays have their memory to themselves, so that a store does not make it load all others again."""

from __future__ import annotations

from clearwing.backends.llvm.assembler import Module
from clearwing.loops.arrays import Array, Kind
from clearwing.loops.statements import Block, Program
from clearwing.loops.summary import Effect, summarise


class AliasTags:
    """For the `body` of one function. An access with no tag may reach any memory."""

    def __init__(self, module: Module, program: Program, body: Block) -> None:
        self.module, self.program, self.summary = module, program, summarise(body)
        self._tags: dict[Array, str] = {}

    def of(self, array: Array) -> str:
        """The metadata for a load or a store."""
        if (root := array.root) not in self._tags:
            self._tags[root] = self._fresh() if root.shape and self._is_known(root) and self._is_alone(root) else ""
        return self._tags[root]

    def within(self, body: Block) -> AliasTags:
        """For a part that becomes a function of its own."""
        return AliasTags(self.module, self.program, body)

    def _fresh(self) -> str:
        arrays = self.module.metadata('!{!"arrays"}')
        own = self.module.metadata(f'!{{!"array {len(self._tags)}", {arrays}, i64 0}}')
        return ", !tbaa " + self.module.metadata(f"!{{{own}, {own}, i64 0}}")

    def _is_known(self, array: Array) -> bool:
        """Whether it names the same memory throughout the function, and the graph says what else may name that."""
        if array.kind is not Kind.HANDLE:
            return array.origin is not None or array not in summarise(self.program.body).shared
        may_be_rebound = self.summary.effects & (Effect.MOVES | Effect.CALLS_HOST)
        return array.origin is not None and (array in self.program.parameters or not may_be_rebound)

    def _is_alone(self, array: Array) -> bool:
        rivals = self.summary.touched if array in self.summary.written else self.summary.written
        return not array.origin or not any(self.program.may_share(array, other) for other in rivals - {array})
