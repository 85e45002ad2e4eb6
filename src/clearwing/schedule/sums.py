"""The terms of a sum or a contraction, and which of these are short enough to be spelt out."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from clearwing.ir import ops
from clearwing.ir.graph import Node
from clearwing.loops.arrays import typical_extent
from clearwing.schedule.windows import Indices
from clearwing.symbolic import Dim, hint, product

_MOST_COMPONENTS = 3
_LEAST_POINTS = 1 << 15


def label_extents(node: Node) -> dict[int, Dim]:
    assert isinstance(node.op, ops.Contract)
    pairs = zip(node.op.operands, node.inputs, strict=True)
    return {label: extent for labels, x in pairs for label, extent in zip(labels, x.shape, strict=True)}


def summed_extents(node: Node) -> list[Dim]:
    if isinstance(node.op, ops.Reduce):
        return [node.inputs[0].shape[axis] for axis in node.op.axes]
    if isinstance(node.op, ops.Contract):
        return [extent for label, extent in label_extents(node).items() if label not in node.op.result]
    return []


def is_short_sum(node: Node) -> bool:
    """Whether it adds up the few components of each of many points, as in a table of distances."""
    extents, out = summed_extents(node), node.output
    is_short = all(isinstance(n, int) for n in extents) and 1 <= hint(product(extents)) <= _MOST_COMPONENTS
    return is_short and out.dtype.char in "fd" and typical_extent(product(out.shape)) >= _LEAST_POINTS


def summands(node: Node, indices: Indices) -> Iterator[list[Indices]]:
    """For each term of one element of a sum of fixed length, the indices of each operand."""
    for summed in itertools.product(*(range(hint(extent)) for extent in summed_extents(node))):
        kept, steps = iter(indices), iter(summed)
        if isinstance(node.op, ops.Contract):
            at = dict(zip(node.op.result, kept, strict=True))
            at |= {label: next(steps) for label in label_extents(node) if label not in at}
            yield [tuple(at[label] for label in labels) for labels in node.op.operands]
        else:
            assert isinstance(node.op, ops.Reduce)
            yield [tuple(next(steps if k in node.op.axes else kept) for k in range(len(node.inputs[0].shape)))]
