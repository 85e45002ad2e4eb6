"""Copies a graph while some buffers stand in for others."""

from __future__ import annotations

from clearwing.analysis.aliasing import Aliasing, base_of
from clearwing.ir.graph import Graph, Value
from clearwing.ir.rebuild import Rebuilder
from clearwing.ir.types import Ref


class Relocator(Rebuilder):
    """A view of an old root in `homes` is made anew at each use, of the buffer that is there at the time."""

    def __init__(self, graph: Graph, aliasing: Aliasing) -> None:
        super().__init__(graph)
        self.aliasing = aliasing
        self.homes: dict[Value, Value] = {}

    def value(self, old: Value) -> Value:
        if not isinstance(old.type, Ref) or base_of(old) not in self.homes:
            return super().value(old)
        if old in self.homes:
            return self.homes[old]
        assert old.node is not None
        return self.apply(old.node, self.value(old.operands[0]))
