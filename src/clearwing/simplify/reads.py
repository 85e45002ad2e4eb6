"""Reuses what a ref is known to hold: an earlier read of it, or a small or cheap tensor stored in it."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence

from clearwing.analysis.aliasing import Aliasing
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.simplify.base import Pass, bases
from clearwing.simplify.sizes import needs_no_storage

_MOST_TRACKED = 48  # Every write is compared with each ref that is tracked.


def share_reads(graph: Graph) -> Graph:
    return _ShareReads(graph).run()


class _ShareReads(Pass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.aliasing = Aliasing(graph)
        self.lasting: ChainMap[Value, Value] = ChainMap()  # What old refs that are never written hold.
        self.current: dict[Value, Value] = {}  # What other old refs hold, until the next write to them.
        self.stored: set[Value] = set()  # Tensors that are known from a store, whose views are free too.

    def visit(self, node: Node) -> None:
        match node.op, node.inputs:
            case ops.Read(), [ref]:
                known = self._recall(ref)
                self.define(node.output, known or self.builder.read(self.value(ref)))
                self._remember(ref, self.value(node.output))
            case ops.Write(), [ref, tensor]:
                if self.current.get(ref) is not self.value(tensor):
                    self.copy(node)
                    self._forget(node)
                    self._note_store(ref, self.value(tensor))
            case ops.Allocate(), [tensor]:
                self.copy(node)
                self._note_store(node.output, self.value(tensor))
            case ops.Loop(), _:
                self._forget(node)
                self.copy(node)
            case _:
                self.copy(node)
                if not node.op.pure:
                    self._forget(node)

    def copy_region(
        self, owner: Node, region: Region, results: Sequence[Value], parameters: Sequence[Value] = ()
    ) -> Region:
        outer = self.lasting, self.current
        self.lasting, self.current = self.lasting.new_child(), dict(self.current)
        copied = super().copy_region(owner, region, results, parameters)
        self.lasting, self.current = outer
        return copied

    def _recall(self, ref: Value) -> Value | None:
        for base in bases(ref) or [ref]:
            contents = self.current.get(base) or self.lasting.get(base)
            if contents is not None and (base is ref or contents in self.stored):
                return self.view_of(ref, base, contents)
        return None

    def _note_store(self, ref: Value, tensor: Value) -> None:
        if needs_no_storage(tensor):
            self.stored.add(tensor)
            self._remember(ref, tensor)

    def _remember(self, ref: Value, tensor: Value) -> None:
        if self.aliasing.is_constant(ref):
            self.lasting[ref] = tensor
            return
        self.current[ref] = tensor
        if len(self.current) > _MOST_TRACKED:
            del self.current[next(iter(self.current))]

    def _forget(self, node: Node) -> None:
        if self.current and self.aliasing.writes(node):
            self.current = {ref: known for ref, known in self.current.items() if not self.aliasing.may_write(node, ref)}
