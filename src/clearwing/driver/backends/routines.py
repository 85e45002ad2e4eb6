"""Swaps NumPy's routines for the runtime's own, where a graph's shapes and uses make those faster."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.rebuild import Rebuilder
from clearwing.ir.types import Tensor
from clearwing.runtime import stable_sorts
from clearwing.runtime.tall_svd import LEAST_ROWS, tall_svd
from clearwing.symbolic import at_most


def with_own_routines(graph: Graph) -> Graph:
    is_wanted = any(_may_be_tall_svd(node) or _own_sort(node) for node in graph.body.walk())
    return _Swapper(graph).run() if is_wanted else graph


def _own_sort(node: Node) -> ops.Call | None:
    op = node.op
    if not isinstance(op, ops.Call) or op.effects or not all(isinstance(x.type, Tensor) for x in node.inputs):
        return None
    keys = [value for value in node.inputs if value.shape]
    is_long = any(not at_most(extent, stable_sorts.LEAST_LENGTH - 1) for key in keys for extent in key.shape)
    if not is_long or any(key.dtype.kind == "c" for key in keys):
        return None
    if op.function is np.argsort and op.keywords.keys() == {"axis", "kind"} and op.keywords["kind"] == "stable":
        return replace(op, function=stable_sorts.argsort, keywords={"axis": op.keywords["axis"]})
    if op.function is np.lexsort and op.keywords.keys() == {"axis"}:
        return replace(op, function=stable_sorts.lexsort)
    return None


def _may_be_tall_svd(node: Node) -> bool:
    if not isinstance(node.op, ops.Call) or node.op.function is not np.linalg.svd or node.op.effects:
        return False
    if node.op.keywords != {"full_matrices": False} or node.symbols or len(node.inputs) != 1:
        return False
    (matrix,) = node.inputs
    return matrix.dtype.kind == "f" and len(matrix.shape) == 2 and not at_most(matrix.shape[0], LEAST_ROWS - 1)


def _holds_sums(value: Value) -> bool:
    """Whether a tensor is computed from floating-point sums, whose order and so whose last bits are not NumPy's."""
    pending, seen = [value], {value}
    while pending:
        current = pending.pop()
        if isinstance(current.op, ops.Reduce | ops.Contract) and current.dtype.kind == "f":
            if getattr(current.op, "combiner", "add") == "add":
                return True
        elif current.op is not None and current.op.pure:
            pending += set(current.operands) - seen
            seen.update(current.operands)
    return False


class _Swapper(Rebuilder):
    @cached_property
    def used(self) -> set[Value]:
        nodes = list(self.graph.body.walk())
        regions = [self.graph.body, *(region for node in nodes for region in node.regions)]
        return {value for node in nodes for value in node.inputs} | {v for region in regions for v in region.results}

    def visit(self, node: Node) -> None:
        if own := _own_sort(node):
            return self._emit(own, self.operands(node), node.outputs, (), ())
        if not _may_be_tall_svd(node):
            return self.copy(node)
        wants_left = node.outputs[0] in self.used
        options = {"wants_left": wants_left, "is_rounded": _holds_sums(node.inputs[0])}
        op = ops.Call(tall_svd, (ops.Operand(0),), options, effects=False, unpacks=True)
        return self._emit(op, self.operands(node), node.outputs[not wants_left :], (), ())
