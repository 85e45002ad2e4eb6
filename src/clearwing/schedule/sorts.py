"""Sorts without Python: each line goes straight to NumPy's C function, so ties fall as they do in NumPy."""

from __future__ import annotations

import numpy as np

from clearwing.ir import ops
from clearwing.ir.graph import Node, Value
from clearwing.ir.types import Tensor
from clearwing.loops import terms
from clearwing.loops.arrays import View
from clearwing.loops.nests import fresh_indices, nest
from clearwing.loops.statements import Sort
from clearwing.schedule.machine import Machine
from clearwing.schedule.workspace import Workspace
from clearwing.symbolic import IndexMap, axis

_PREFIXES = {None: "", "quicksort": "", "stable": "stable_"}


def is_direct_sort(node: Node, machine: Machine) -> bool:
    return machine.has_sorts and _routine(node) is not None


def _routine(node: Node) -> str | None:
    op = node.op
    if not isinstance(op, ops.Call) or op.effects or not all(isinstance(x.type, Tensor) for x in node.inputs):
        return None
    if type(op.keywords.get("axis")) is not int or not all(keys.shape for keys in node.inputs):
        return None
    if op.function is np.lexsort:
        return "stable_argsort" if op.arguments == ([*map(ops.Operand, range(len(node.inputs)))],) else None
    prefix = _PREFIXES.get(op.keywords.get("kind")) if op.function is np.sort or op.function is np.argsort else None
    return None if prefix is None or op.arguments != (ops.Operand(0),) else prefix + op.function.__name__


def lower_sort(space: Workspace, node: Node) -> None:
    """One of many lines is sorted in a temporary, so that fusion can still shrink the result."""
    name, shape = _routine(node), node.output.shape
    assert isinstance(node.op, ops.Call)
    assert name is not None
    along = node.op.keywords["axis"] % len(shape)
    out = space.storage(node.output, sorted(range(len(shape)), key=lambda k: k == along)).whole()
    batch = fresh_indices((*shape[:along], *shape[along + 1 :]))
    line = IndexMap((shape[along],), (*batch[:along], axis(0), *batch[along:]))

    def copied(keys: Value, target: View) -> View:
        space.fill(target, lambda at: space.elements()(keys, line(*at)))
        return target

    def sort_line() -> None:
        result = space.temporary(node.output.dtype, line.shape).whole() if batch else out
        if name.endswith("argsort"):
            space.fill(result, lambda at: terms.index(at[0]))
        for keys in node.inputs:
            held = space.temporary(keys.dtype, line.shape).whole() if name.endswith("argsort") else result
            space.add(Sort(name, (copied(keys, held),), (result,)))
        if batch:
            space.fill(out.reindex(line), lambda at: terms.load(result.at(*at)))

    if 0 not in shape:
        space.add(nest(batch, space.block(sort_line), node.spans))
