"""Which nodes may run where the program would not have run them."""

from __future__ import annotations

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.ranges import in_range
from clearwing.ir import ops
from clearwing.ir.graph import Node, Value
from clearwing.symbolic import nonnegative, product


def is_total(node: Node, aliasing: Aliasing) -> bool:
    """Whether a node cannot fault or mislead even where the checks and branches before it would stop it."""
    match node.op:
        case ops.Constant() | ops.Undefined() | ops.Elementwise() | ops.Cast() | ops.Reinterpret() | ops.Gather():
            return True
        case ops.Reduce() | ops.ArgReduce() | ops.Scan() | ops.Contract() | ops.Concatenate():
            return True
        case ops.Iota(index_map):
            return all(map(nonnegative, index_map.shape))
        case ops.Reindex(index_map) | ops.Update(index_map):
            return in_range(index_map, node.inputs[0].shape)
        case ops.Reshape(shape):
            return all(map(nonnegative, shape)) and product(shape) == product(node.inputs[0].shape)
        case ops.Read():
            return not aliasing.may_be_undefined(node.inputs[0]) and _is_always_in_range(node.inputs[0], aliasing)
    return False


def _is_always_in_range(ref: Value, aliasing: Aliasing) -> bool:
    """A view may have been made without touching memory, so reading it needs its own proof."""
    while ref.node is not None and isinstance(ref.op, ops.VIEWS):
        if not is_total(ref.node, aliasing):
            return False
        ref = ref.operands[0]
    return True
