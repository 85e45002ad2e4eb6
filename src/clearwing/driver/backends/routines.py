"""Swaps NumPy's routines for the runtime's own, where a graph's shapes and uses make those faster."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from clearwing.analysis.ranges import unit_step
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.builder import dim_of
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.rebuild import Rebuilder
from clearwing.ir.types import Tensor
from clearwing.runtime import partial_sorts, shared_routines, stable_sorts
from clearwing.runtime.tall_svd import LEAST_ROWS, tall_svd
from clearwing.symbolic import Dim, Expr, Symbol, at_most, axes_in, free_symbols, hint, maximum, minimum, product, wrap

_LEAST_RADIX_LINES = {1: 128, 2: 2000}  # By the bytes of an integer. AVX-512 sorts short lines of 16 bits faster.
_SHORT_PARTITION = 256  # To sort such a line takes less than a call of Python.
_OWN_SORTS = (partial_sorts.sort, partial_sorts.argsort, stable_sorts.argsort)
_BY_LINES = (np.partition, np.argpartition, *_OWN_SORTS)


def with_own_routines(graph: Graph) -> Graph:
    tests = _may_be_tall_svd, _own_sort, _sorts_floats, _is_short_partition
    is_wanted = any(test(node) for node in graph.body.walk() for test in tests)
    return _Swapper(graph).run() if is_wanted else graph


def _own_sort(node: Node, runs_once: bool = True) -> ops.Call | None:
    """A call of Python is worth the chance that a line will be long, unless it may be made again and again."""
    op = node.op
    if not isinstance(op, ops.Call) or op.effects or not all(isinstance(x.type, Tensor) for x in node.inputs):
        return None
    if op.function is np.sort and _suits_radix(node.inputs[0], op.keywords):
        return replace(op, keywords={"axis": op.keywords["axis"], "kind": "stable"})
    keys = [value for value in node.inputs if value.shape]
    extents = [extent if runs_once else hint(extent) for key in keys for extent in key.shape]
    is_short = all(at_most(extent, stable_sorts.LEAST_LENGTH - 1) for extent in extents)
    if is_short or any(key.dtype.kind == "c" for key in keys):
        return None
    if op.function is np.argsort and op.keywords.keys() == {"axis", "kind"} and op.keywords["kind"] == "stable":
        return replace(op, function=stable_sorts.argsort, keywords={"axis": op.keywords["axis"]})
    if op.function is np.lexsort and op.keywords.keys() == {"axis"}:
        return replace(op, function=stable_sorts.lexsort)
    return None


def _suits_radix(lines: Value, keywords: Mapping[str, Any]) -> bool:
    """NumPy's stable sort of narrow integers is a radix sort, and equal integers look alike in any order."""
    least = _LEAST_RADIX_LINES.get(lines.dtype.itemsize) if lines.dtype.kind in "biu" else None
    return least is not None and "axis" in keywords and hint(lines.shape[keywords["axis"]]) >= least


def _sorts_floats(node: Node) -> bool:
    op = node.op
    if not isinstance(op, ops.Call) or op.effects or (op.function is not np.sort and op.function is not np.argsort):
        return False
    is_plain = len(node.inputs) == 1 and isinstance(node.inputs[0].type, Tensor) and "axis" in op.keywords
    return is_plain and node.inputs[0].dtype.char in "fd" and len(node.outputs) == 1


def _used_end(sort: Node, uses: Uses, known: Set[Symbol]) -> tuple[Dim, bool] | None:
    """How many places of each line are used, if they are few, and whether they are the last."""
    assert isinstance(sort.op, ops.Call)
    result, along = sort.output, sort.op.keywords["axis"]
    maps = [user.op.map for user in uses.users(result) if isinstance(user.op, ops.Reindex)]
    if uses.is_result(result) or not maps or len(maps) < len(uses.users(result)):
        return None
    ends: list[Dim] = []
    for index_map in maps:
        target = index_map.targets[along]
        if (step := unit_step(target)) is None and axes_in(target):
            return None
        ends += (step[2], step[2] + step[1] * (index_map.shape[step[0]] - 1)) if step else (target,)
    length = result.shape[along]
    options = (reduce(maximum, ends) + 1, False), (length - reduce(minimum, ends), True)
    count, at_end = min(options, key=lambda option: hint(option[0]))
    is_few = hint(length) >= partial_sorts.LEAST_LENGTH and hint(count) <= partial_sorts.GREATEST_SHARE * hint(length)
    is_few = is_few and hint(product(result.shape)) >= partial_sorts.LEAST_SIZE
    return (count, at_end) if is_few and free_symbols(count) <= known | free_symbols(*result.shape) else None


def _is_short_partition(node: Node) -> bool:
    op = node.op
    if not isinstance(op, ops.Call) or op.effects or op.function is not np.partition or not node.outputs:
        return False
    is_plain = isinstance(node.inputs[0].type, Tensor) and node.inputs[0].dtype.kind in "iuf" and "axis" in op.keywords
    return is_plain and hint(node.output.shape[op.keywords["axis"]]) <= _SHORT_PARTITION


def _shows_only_its_pivot(partition: Node, uses: Uses) -> bool:
    """Whether a sort would do as well, since nothing else of each line is used."""
    assert isinstance(partition.op, ops.Call)
    result, along, kth = partition.output, partition.op.keywords["axis"], partition.op.arguments[1]
    pivot = dim_of(partition.inputs[kth.position]) if isinstance(kth, ops.Operand) else kth
    length = result.shape[along]
    if not isinstance(pivot, int | Expr) or not (at_most(-length, pivot) and at_most(pivot, length - 1)):
        return False
    places = (user.op.map.targets[along] if isinstance(user.op, ops.Reindex) else None for user in uses.users(result))
    return not uses.is_result(result) and all(place == wrap(pivot, length) for place in places)


def _may_be_tall_svd(node: Node, runs_once: bool = True) -> bool:
    if not isinstance(node.op, ops.Call) or node.op.function is not np.linalg.svd or node.op.effects:
        return False
    if node.op.keywords != {"full_matrices": False} or node.symbols or len(node.inputs) != 1:
        return False
    (matrix,) = node.inputs
    rows = matrix.shape[0] if runs_once else hint(matrix.shape[0])
    return matrix.dtype.kind == "f" and len(matrix.shape) == 2 and not at_most(rows, LEAST_ROWS - 1)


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
    def uses(self) -> Uses:
        return Uses(self.graph)

    def visit(self, node: Node) -> None:
        if _sorts_floats(node) and (end := _used_end(node, self.uses, set(self.graph.body.symbols))):
            return self._sort_one_end(node, *end)
        if isinstance(node.op, ops.Call) and _is_short_partition(node) and _shows_only_its_pivot(node, self.uses):
            sort = replace(node.op, function=np.sort, arguments=(ops.Operand(0),))
            return self._emit(sort, self.operands(node)[:1], node.outputs, (), ())
        runs_once = self.uses.home(node) is self.graph.body
        if own := _own_sort(node, runs_once):
            return self._emit(own, self.operands(node), node.outputs, (), ())
        if not _may_be_tall_svd(node, runs_once):
            return self.copy(node)
        wants_left = bool(self.uses.users(node.outputs[0])) or self.uses.is_result(node.outputs[0])
        options = {"wants_left": wants_left, "is_rounded": _holds_sums(node.inputs[0])}
        op = ops.Call(tall_svd, (ops.Operand(0),), options, effects=False, unpacks=True)
        return self._emit(op, self.operands(node), node.outputs[not wants_left :], (), ())

    def _sort_one_end(self, node: Node, count: Dim, at_end: bool) -> None:
        assert isinstance(node.op, ops.Call)
        function = partial_sorts.sort if node.op.function is np.sort else partial_sorts.argsort
        arguments, keywords = (ops.Operand(0), ops.Operand(1, True)), {**node.op.keywords, "at_end": at_end}
        op = replace(node.op, function=function, arguments=arguments, keywords=keywords)
        self._emit(op, [*self.operands(node), self.builder.index(self.dim(count))], node.outputs, (), ())


def with_shared_routines(graph: Graph) -> Graph:
    """Puts on threads the routines that treat each line of a large array alone."""
    return _Sharer(graph).run() if any(map(_goes_by_lines, graph.body.walk())) else graph


def _goes_by_lines(node: Node) -> bool:
    op = node.op
    if not isinstance(op, ops.Call) or op.effects or not any(op.function is known for known in _BY_LINES):
        return False
    if op.arguments[:1] != (ops.Operand(0),) or not isinstance(node.inputs[0].type, Tensor) or node.symbols:
        return False
    has_axis = type(op.keywords.get("axis")) is int
    return has_axis and len(shape := node.inputs[0].shape) > 1 and hint(product(shape)) >= shared_routines.LEAST_SIZE


class _Sharer(Rebuilder):
    def visit(self, node: Node) -> None:
        if not isinstance(node.op, ops.Call) or not _goes_by_lines(node):
            return self.copy(node)
        op = replace(node.op, function=shared_routines.Shared(node.op.function))
        return self._emit(op, self.operands(node), node.outputs, (), ())
