"""Gives code the real value of something traced, and guards whatever that value came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clearwing.capture import limits
from clearwing.capture.context import Context
from clearwing.capture.effects import Effects
from clearwing.capture.signals import NeedsUnrolling, Raised
from clearwing.ir import ops
from clearwing.ir.evaluate import Evaluator
from clearwing.ir.graph import Node, Value
from clearwing.support.errors import GuardFailed, IntegerOverflow, InvalidIR, Unsupported
from clearwing.symbolic import Symbol

_NEEDED = "a value that is known only at run time is needed while compiling"


@dataclass
class Origins:
    """The nodes that a value is computed by, and the parameters and symbols that those start from."""

    nodes: set[Node] = field(default_factory=set)
    leaves: set[Value | Symbol] = field(default_factory=set)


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


class _Replay(Evaluator):
    """Runs the graph so far on the real inputs, each node once. Without effects, that cannot be noticed."""

    def __init__(self) -> None:
        super().__init__()
        self.done: list[Node] = []
        self.steps = 0

    def run(self, node: Node) -> None:
        self.steps += 1
        if self.steps > limits.DEMAND_STEPS:
            raise Unsupported(f"{_NEEDED}, and takes too long to compute")
        super().run(node)

    def catch_up(self, context: Context, nodes: Sequence[Node]) -> None:
        for parameter, real in context.boundary.values.items():
            self.define(parameter, real)
        self.symbols.update(context.boundary.symbols)
        try:
            for node in nodes[len(self.done) :]:
                self.run(node)
                self.done.append(node)
        except (IntegerOverflow, GuardFailed) as error:
            raise Unsupported(str(error)) from None
        except (Unsupported, InvalidIR):
            raise
        except Exception as error:
            raise Raised(error) from None


class Demands:
    def __init__(self) -> None:
        self._replay = _Replay()

    def value_of(self, context: Context, value: Value) -> Any:
        boundary = context.boundary
        nodes = [node for block in context.builder.blocks for node in block.nodes]
        origins = origins_of(context, value)
        are_inputs = all(leaf in boundary.symbols or leaf in boundary.values for leaf in origins.leaves)
        if are_inputs and all(node.op.pure for node in origins.nodes):
            boundary.specialise(*origins.leaves)
            replay = _Replay()
            replay.catch_up(context, [node for node in nodes if node in origins.nodes])
            return replay.values[value]
        if context.regions:
            raise NeedsUnrolling(f"{_NEEDED}, inside a loop or a branch", origins.leaves)
        if Effects(boundary.values, nodes).any():
            raise Unsupported(f"{_NEEDED}, after the call has had an effect", advice="Compute it before any write.")
        if nodes[: len(self._replay.done)] != self._replay.done:
            self._replay = _Replay()
        self._replay.catch_up(context, nodes)
        found = self._replay.values[value]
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
