"""Reduces a sliding window one axis at a time. Neighbours then share their rows, and `k * k` steps become `2 * k`."""

from __future__ import annotations

import math

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.simplify.base import Pass
from clearwing.symbolic import Dim, IndexMap, Symbol, axes_in, axis, hint, nonnegative, split_linear, substitute

_LEAST_SAVING = 2.5  # How many times fewer steps make up for the rows in memory.
_DEEPEST = 4


def separate_windows(graph: Graph) -> Graph:
    while any(map(_sliding_pair, graph.body.walk())):  # Each round leaves a reduction over one axis fewer.
        graph = _Separate(graph).run()
    return graph


def _window_under(tensor: Value, depth: int = _DEEPEST) -> tuple[IndexMap, tuple[Dim, ...]] | None:
    """The map and the shape of its source, if a tensor is an elementwise function of views that have these alike."""
    view = tensor.operands[0] if isinstance(tensor.op, ops.Read) else tensor
    if isinstance(view.op, ops.Reindex):
        return view.op.map, view.operands[0].shape
    if not isinstance(tensor.op, ops.Elementwise | ops.Cast) or depth == 0:
        return None
    found = {_window_under(operand, depth - 1) for operand in tensor.operands if operand.shape}
    return found.pop() if len(found) == 1 else None


def _sliding_pair(node: Node) -> tuple[int, int, int] | None:
    """An axis of the source, and the kept and the reduced axis that slide along it, if the rest should go first."""
    if not isinstance(node.op, ops.Reduce) or len(node.op.axes) < 2 or node.output.dtype.char == "e":
        return None
    if (window := _window_under(node.inputs[0])) is None:
        return None
    (index_map, source), reduced = window, node.op.axes
    shape, mentions = index_map.shape, [k for target in index_map.targets for k in axes_in(target)]
    for along, target in enumerate(index_map.targets):
        match sorted(axes_in(target), key=reduced.__contains__):
            case [kept, summed] if kept not in reduced and summed in reduced and nonnegative(shape[summed] - 1):
                is_plain = all(split_linear(target, axis(k)) and mentions.count(k) == 1 for k in (kept, summed))
                rest, length = math.prod(hint(shape[k]) for k in reduced if k != summed), hint(shape[summed])
                steps = hint(shape[kept]) * length
                if is_plain and steps * rest >= _LEAST_SAVING * (hint(source[along]) * rest + steps) > 0:
                    return along, kept, summed
    return None


class _Separate(Pass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.wholes: dict[Value, Value] = {}  # For each read of a view, what the whole held at that time.

    def visit(self, node: Node) -> None:
        if isinstance(node.op, ops.Read) and isinstance(node.inputs[0].op, ops.Reindex):
            self.wholes[node.output] = self.builder.read(self.value(node.inputs[0].operands[0]))
        if (found := _sliding_pair(node)) is None:
            return self.copy(node)
        window, (along, kept, summed) = _window_under(node.inputs[0]), found
        assert isinstance(node.op, ops.Reduce) and window is not None
        shape, targets, source = self.dims(window[0].shape), self.dims(window[0].targets), self.dims(window[1])

        # First every row of the source, where the windows had only those of theirs.
        rows = [source[along] if k == kept else 1 if k == summed else extent for k, extent in enumerate(shape)]
        by_rows = IndexMap(tuple(rows), tuple(axis(kept) if k == along else at for k, at in enumerate(targets)))
        partial = self.builder.apply(node.op, self._seen_through(node.inputs[0], by_rows))

        left = [k for k in range(len(shape)) if k not in node.op.axes]
        renumbered: dict[Symbol, Dim] = {axis(k): axis(at) for at, k in enumerate([*left, summed])}
        places = (substitute(targets[along] if k == kept else axis(k), renumbered) for k in left)
        sliding = self.builder.reindex(partial, IndexMap(tuple(shape[k] for k in [*left, summed]), tuple(places)))
        return self.define(node.output, self.builder.apply(ops.Reduce(node.op.combiner, (len(left),)), sliding))

    def _seen_through(self, tensor: Value, index_map: IndexMap) -> Value:
        if tensor.is_scalar:
            return self.value(tensor)
        assert tensor.node is not None
        if isinstance(tensor.op, ops.Reindex | ops.Read):
            return self.builder.reindex(self.wholes.get(tensor) or self.value(tensor.operands[0]), index_map)
        with self.builder.located(tensor.node.spans):
            return self.apply(tensor.node, *(self._seen_through(operand, index_map) for operand in tensor.operands))
