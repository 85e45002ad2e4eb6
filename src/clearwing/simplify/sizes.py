"""Which arrays are small enough, or cheap enough, that a second copy of them costs nothing."""

from __future__ import annotations

from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.symbolic import hint, product

SMALL = 64  # Elements. Back ends keep such arrays in registers or on the stack.


def typical_size(value: Value) -> int:
    return hint(product(value.shape))


def is_small(value: Value) -> bool:
    size = product(value.shape)
    return isinstance(size, int) and size <= SMALL


def needs_no_storage(tensor: Value, depth: int = 4) -> bool:
    """Whether a tensor is small, or is a few cheap operations on indices and small tensors."""
    match tensor.op:
        case _ if is_small(tensor):
            return True
        case ops.Iota():
            return True
        case ops.Reindex() | ops.Cast() | ops.Elementwise("where" | "equal" | "less_equal" | "greater_equal"):
            return depth > 0 and all(needs_no_storage(operand, depth - 1) for operand in tensor.operands)
    return False
