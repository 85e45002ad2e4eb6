"""What a loop computes anew in each trip, but could as well have computed before it began."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.totality import is_total
from clearwing.ir import ops
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Node, Value
from clearwing.symbolic import Dim, Symbol, maximum


def full_trips(loop: Node) -> Dim | None:
    """How often a loop runs, unless it may stop early."""
    assert isinstance(loop.op, ops.Loop)
    goes_on = all(map(constant_of, (loop.inputs[0], loop.regions[0].results[0])))
    return maximum(loop.op.count, 0) if goes_on and loop.op.count is not None else None


class Invariance:
    """For one loop, with all the regions inside it."""

    def __init__(self, loop: Node, aliasing: Aliasing) -> None:
        self.loop, self.aliasing = loop, aliasing
        self.nodes = list(loop.regions[0].walk())
        self.regions = [region for node in (loop, *self.nodes) for region in node.regions]

    @cached_property
    def symbols(self) -> set[Symbol]:
        """Those that it defines for its trips."""
        return {symbol for node in (self.loop, *self.nodes) for symbol in node.defined_symbols()} - {*self.loop.symbols}

    def leaves_alone(self, ref: Value) -> bool:
        """Whether the ref can be read just before the loop, and then holds the same in all its trips."""
        return not self.aliasing.may_be_undefined(ref) and not self.aliasing.may_write(self.loop, ref)

    def needs(self, values: Iterable[Value]) -> list[Node] | None:
        """Its nodes that give the values, in order. None unless they are the same in all trips, and safe before any."""
        wanted, needs = set(values), []
        for node in reversed(self.nodes):
            if not wanted.isdisjoint(node.outputs):
                is_stale = isinstance(node.op, ops.Read) and not self.leaves_alone(node.inputs[0])
                if is_stale or not is_total(node, self.aliasing) or not self.symbols.isdisjoint(node.used_symbols()):
                    return None
                wanted.update(node.inputs)
                needs.append(node)
        is_carried = any(not wanted.isdisjoint(region.parameters) for region in self.regions)
        return None if is_carried else needs[::-1]
