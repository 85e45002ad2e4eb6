"""Which checks keep a later load in range. Loops that have no effect may move across the others."""

from __future__ import annotations

from clearwing.ir import ops
from clearwing.ir.builder import primitive_of
from clearwing.ir.elementwise import ORDERINGS
from clearwing.ir.graph import Graph, Value
from clearwing.support.errors import GuardFailed


class Protection:
    """A check of an array's contents guards only effects, a `Bind` and the user's loops, which stay after it."""

    def __init__(self, graph: Graph) -> None:
        self.bound: set[Value] = set()  # The scalars that go into a symbol.
        for node in reversed(list(graph.body.walk())):
            if isinstance(node.op, ops.Bind) or (node.op.pure and not self.bound.isdisjoint(node.outputs)):
                self.bound.update(value for value in node.inputs if value.is_scalar)

    def is_needed(self, check: ops.Check, holds: Value) -> bool:
        return check.error is GuardFailed or not self._is_about_contents(holds)

    def _is_about_contents(self, condition: Value, truth: bool = True) -> bool:
        """Whether to know that it has that truth says nothing of any symbol."""
        match primitive_of(condition):
            case "invert":
                return self._is_about_contents(condition.operands[0], not truth)
            case "bitwise_and" | "bitwise_or" as name:
                parts = (self._is_about_contents(part, truth) for part in condition.operands)
                return all(parts) if (name == "bitwise_and") == truth else any(parts)
            case name if name in ORDERINGS:
                return any(map(self._is_loose_extreme, condition.operands))
        return isinstance(condition.op, ops.Reduce)

    def _is_loose_extreme(self, value: Value) -> bool:
        if isinstance(value.op, ops.Cast):
            return self._is_loose_extreme(value.operands[0])
        return isinstance(value.op, ops.Reduce) and value not in self.bound
