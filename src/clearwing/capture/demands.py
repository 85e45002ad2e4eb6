"""Gives code the real value of something traced, and guards whatever that value came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clearwing.capture.boundary import Boundary
from clearwing.capture.context import Context
from clearwing.capture.effects import Effects
from clearwing.capture.replay import Replay
from clearwing.capture.signals import NeedsUnrolling
from clearwing.ir import ops
from clearwing.ir.builder import Builder
from clearwing.ir.graph import Node, Value
from clearwing.support.errors import GuardFailed, Unsupported
from clearwing.symbolic import Symbol

_NEEDED = "a value that is known only at run time is needed while compiling"


@dataclass
class Origins:
    """The nodes that a value is computed by, and the parameters and symbols that those start from."""

    nodes: set[Node] = field(default_factory=set)
    leaves: set[Value | Symbol] = field(default_factory=set)

    def are_inputs(self, boundary: Boundary) -> bool:
        return all(leaf in boundary.symbols or leaf in boundary.values for leaf in self.leaves)


def origins_of(context: Context, value: Value) -> Origins:
    definers = {symbol: node for block in context.builder.blocks for node in block.nodes for symbol in node.symbols}
    origins = Origins()
    pending: list[Value | Symbol] = [value]
    while pending:
        item = pending.pop()
        node = item.node if isinstance(item, Value) else definers.get(item)
        if node is None:
            origins.leaves.add(item)
        elif node not in origins.nodes:
            for part in (node, *(inner for region in node.regions for inner in region.walk())):
                origins.nodes.add(part)
                pending += [*part.inputs, *part.used_symbols(), *(r for region in part.regions for r in region.results)]
    return origins


class Demands:
    def __init__(self, boundary: Boundary) -> None:
        self._replay = Replay(boundary)
        self._entry = Builder()

    @property
    def entry_checks(self) -> list[Node]:
        """The nodes that must come before all others."""
        return self._entry.blocks[0].nodes

    def assume(self, context: Context, holds: Value, reason: str) -> bool:
        """A condition on the sizes of the inputs is a guard, or fixes them if it fails now.

        Any other leaves the call to Python, while that is possible.
        """
        origins = origins_of(context, holds)
        is_on_inputs = all(leaf in context.boundary.symbols for leaf in origins.leaves)
        if is_on_inputs and all(node.op.pure and not node.symbols for node in origins.nodes):
            with self._entry.located(context.builder.spans):
                guard = self._at_entry(holds)
                if not Replay(context.boundary).value_of(guard, self.entry_checks):
                    context.boundary.specialise(*origins.leaves)
                else:
                    self._entry.check(guard, GuardFailed, reason)
        elif context.may_have_had_effects:
            return False
        else:
            context.check_representable(holds, reason)
        return True

    def _at_entry(self, value: Value) -> Value:
        assert value.op is not None
        return self._entry.apply(value.op, *map(self._at_entry, value.operands))

    def value_of(self, context: Context, value: Value) -> Any:
        boundary = context.boundary
        nodes = [node for block in context.builder.blocks for node in block.nodes]
        origins = origins_of(context, value)
        if origins.are_inputs(boundary) and all(node.op.pure for node in origins.nodes):
            boundary.specialise(*origins.leaves)
            return Replay(boundary).value_of(value, [node for node in nodes if node in origins.nodes])
        if context.regions:
            raise NeedsUnrolling(f"{_NEEDED}, inside a loop or a branch", origins.leaves)
        if Effects(boundary.values, nodes).any():
            raise Unsupported(f"{_NEEDED}, after the call has had an effect", advice="Compute it before any write.")
        found = self._replay.value_of(value, nodes)
        _guard(context, value, found)
        return found


def _guard(context: Context, value: Value, found: Any) -> None:
    builder = context.builder
    message = "a value that the function was compiled for has changed"
    for extent, actual in zip(value.shape, np.shape(found)):
        builder.check(builder.elementwise("equal", builder.index(extent), builder.index(actual)), GuardFailed, message)
    if value.shape != np.shape(found):
        value = builder.apply(ops.Reshape(np.shape(found)), value)
    if value.dtype.kind in "fc":  # By their bits, for NaN and the sign of zero.
        bits = np.dtype(f"u{min(value.dtype.itemsize, 8)}")
        expected = np.array(found, order="C")[..., None].view(bits)
        value = builder.apply(ops.Reinterpret(bits), value)
        found = expected if len(value.shape) == expected.ndim else expected[..., 0]
    equal = builder.elementwise("equal", value, builder.constant(found, value.dtype))
    builder.check(builder.apply(ops.Reduce("bitwise_and", tuple(range(len(value.shape)))), equal), GuardFailed, message)
