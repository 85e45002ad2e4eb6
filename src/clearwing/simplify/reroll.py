"""Turns the parts of a concatenation back into a loop, if each does the same work on its own slices or arrays.

A comprehension over the heads of an attention layer is traced once for each head, and need be compiled only once.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Ref, Tensor
from clearwing.simplify.base import Pass
from clearwing.simplify.sizes import is_small
from clearwing.simplify.twins import Twins, steps_of
from clearwing.symbolic import Dim, IndexMap, Symbol, axis

_FEWEST_PARTS = 4
_FEWEST_SWEEPS = 3  # In each part. With fewer, the parts are better fused with each other.
_SWEEPS = (ops.Contract, ops.Reduce, ops.ArgReduce, ops.Scan)
_FREE = (*ops.VIEWS, ops.Read, ops.Constant, ops.Iota)


def reroll_concatenations(graph: Graph) -> Graph:
    rerolling = _Reroll(graph)
    return rerolling.run() if rerolling.bodies else graph


def _operands(twins: Twins) -> list[Twins] | None:
    """Those of the node that gives each of them in its turn, or None if no one node can."""
    first = twins[0]
    if first.op is None or not (first.op.pure or isinstance(first.op, ops.Read)) or first.op == ops.Undefined():
        return None
    forms = {(type(value.op), *(operand.type for operand in value.operands)) for value in twins}
    if len(forms) > 1 or (len({value.op for value in twins}) > 1 and steps_of(twins) is None):
        return None
    return list(zip(*(value.operands for value in twins), strict=True))


def _is_choice(twins: Twins) -> bool:
    """Whether a trip can pick its own among them at no cost: they are numbers, or refs."""
    return isinstance(twins[0].type, Ref) or all(constant_of(value) is not None for value in twins)


class _Reroll(Pass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        joins = [node for node in graph.body.walk() if isinstance(node.op, ops.Concatenate)]
        self.bodies = {node: body for node in joins if len(node.inputs) >= _FEWEST_PARTS and (body := self._body(node))}

    @cached_property
    def uses(self) -> Uses:
        return Uses(self.graph)

    @cached_property
    def aliasing(self) -> Aliasing:
        return Aliasing(self.graph)

    @cached_property
    def order(self) -> dict[Node | None, int]:
        return {node: position for position, node in enumerate(self.graph.body.walk())}

    def _body(self, join: Node) -> dict[Twins, list[Twins] | None] | None:
        """All the twins that differ between the parts, in order, each with its operands unless it is a choice."""
        found: dict[Twins, list[Twins] | None] = {}
        pending = [join.inputs]
        for twins in pending:
            if twins in found or len(set(twins)) == 1:
                continue
            if len({value.type for value in twins}) > 1:
                return None
            found[twins] = operands = _operands(twins)
            if not (_is_choice(twins) if operands is None else self._can_move(twins, join)):
                return None
            pending += operands or ()
        sweeps = [first for first, *_ in found if isinstance(first.op, _SWEEPS) and not is_small(first.operands[0])]
        if len(sweeps) < _FEWEST_SWEEPS:
            return None
        body = {twins: found[twins] for twins in sorted(found, key=lambda twins: self.order.get(twins[0].node, -1))}
        return body if self._is_private(body, join) else None

    def _can_move(self, twins: Twins, join: Node) -> bool:
        """Whether they would be the same, and be computed no more often, just before the concatenation."""
        if isinstance(twins[0].op, ops.Read):
            return all(self.aliasing.is_constant(value.operands[0]) for value in twins)
        return isinstance(twins[0].op, _FREE) or all(self.uses.home(value) is self.uses.home(join) for value in twins)

    def _is_private(self, body: dict[Twins, list[Twins] | None], join: Node) -> bool:
        """Whether nothing else needs any of the work, which would then be done twice."""
        nodes, costly = {join, *(value.node for twins in body for value in twins)}, set[Twins]()
        for twins, operands in body.items():
            if operands is not None and not (isinstance(twins[0].op, _FREE) and costly.isdisjoint(operands)):
                costly.add(twins)
        work = (value for twins in costly for value in twins)
        return all(nodes.issuperset(self.uses.users(value)) and not self.uses.is_result(value) for value in work)

    def visit(self, node: Node) -> None:
        if node not in self.bodies:
            return self.copy(node)
        assert isinstance(node.op, ops.Concatenate)
        builder, count, along = self.builder, len(node.inputs), node.op.axis
        index, shape = Symbol("part", 0, count - 1, count // 2), self.dims(node.inputs[0].shape)
        joined = builder.allocate(Tensor(node.output.dtype, self.dims(node.output.shape)))
        always = builder.constant(True)
        with builder.block() as block:
            part = self._part(self.bodies[node], index)[node.inputs]
            place = IndexMap(shape, tuple(axis(k) + index * extent * (k == along) for k, extent in enumerate(shape)))
            builder.write(builder.reindex(joined, place), part)
        builder.emit(ops.Loop(index, count), [always], regions=[block.finish([always])])
        return self.define(node.output, builder.read(joined))

    def _part(self, body: dict[Twins, list[Twins] | None], index: Symbol) -> dict[Twins, Value]:
        made: dict[Twins, Value] = {}
        for twins, operands in body.items():
            first = twins[0]
            if operands is None or first.node is None:
                made[twins] = self._choose([self.value(value) for value in twins], index)
                continue
            op = first.node.op
            if isinstance(op, ops.Reindex | ops.Iota) and (steps := steps_of(twins)) is not None:
                targets = (target + index * step for target, step in zip(op.map.targets, steps, strict=True))
                op = type(op)(IndexMap(op.map.shape, tuple(targets)))
            inputs = [made.get(operand) or self.value(operand[0]) for operand in operands]
            with self.builder.located(first.node.spans):
                made[twins] = self.builder.emit(self.op(op), inputs, [self.type(first.type)]).output
            self.lend_name(first, made[twins])
        return made

    def _choose(self, options: Sequence[Value], index: Dim) -> Value:
        builder, half = self.builder, len(options) // 2
        if not isinstance(options[0].type, Ref):
            table = builder.constant(np.array([constant_of(option) for option in options]))
            return builder.reindex(table, IndexMap((), (index,)))
        if not half:
            return options[0]
        regions: list[Region] = []
        for first, side in ((0, options[:half]), (half, options[half:])):
            with builder.block() as block:
                regions.append(block.finish([self._choose(side, index - first)]))
        is_low = builder.elementwise("less", builder.index(index), builder.index(half))
        return builder.emit(ops.If(), [is_low], [options[0].type], regions).output
