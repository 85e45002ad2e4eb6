"""Computes small tables of constants while compiling, such as the taps of a filter and the sizes that follow."""

from __future__ import annotations

from typing import Any

from clearwing.ir import ops
from clearwing.ir.builder import Builder
from clearwing.ir.evaluate import compute, compute_iota
from clearwing.ir.graph import Value
from clearwing.simplify.sizes import is_small


def of_constants(builder: Builder, op: ops.Op, *operands: Value) -> Value | None:
    """Indices stay expressions for as long as they are integers, since ranges and views are worked out from those."""
    leaves_integers = isinstance(op, ops.Cast) and op.dtype.kind in "fc"
    arrays = [_contents(value, with_indices=leaves_integers) for value in operands]
    if any(array is None for array in arrays):
        return None
    return builder.constant(compute(op, arrays))


def _contents(value: Value, with_indices: bool) -> Any:
    match value.op if is_small(value) else None:
        case ops.Constant() as constant:
            return constant.array
        case ops.Iota(index_map) if with_indices and not index_map.symbols:
            return compute_iota(index_map)
    return None
