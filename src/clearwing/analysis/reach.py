"""Where an array of indices can point, from how it was made."""

from __future__ import annotations

from clearwing.analysis.magnitudes import bounds_of
from clearwing.ir import ops
from clearwing.ir.builder import dim_of, primitive_of
from clearwing.ir.elementwise import ORDERINGS
from clearwing.ir.graph import Value
from clearwing.symbolic import Dim, Symbol, at_most, maximum, minimum

_MOST_TESTS = 32


def reach_of(indices: Value, depth: int = 4) -> tuple[Dim, Dim]:
    """The least and the greatest index, in terms of sizes where those decide."""
    match indices.op:
        case ops.Iota(index_map):
            (index,) = index_map(*(Symbol("i", 0, extent - 1) for extent in index_map.shape))
            return index, index
        case ops.ArgReduce(_, position):
            return 0, indices.operands[0].shape[position] - 1
        case ops.Reindex() | ops.Reshape() if depth:
            return reach_of(indices.operands[0], depth - 1)
        case ops.Compress() if depth:
            source, mask = indices.operands
            return _reach_where(mask, source, depth - 1)
        case ops.Elementwise("where") if depth:
            mask, chosen, other = indices.operands
            (a, b), (c, d) = _reach_where(mask, chosen, depth - 1), reach_of(other, depth - 1)
            return minimum(a, c), maximum(b, d)
        case ops.Elementwise("minimum" | "maximum" | "remainder" as name) if depth:
            (a, b), (c, d) = (reach_of(operand, depth - 1) for operand in indices.operands)
            if name != "remainder":
                return (minimum(a, c), minimum(b, d)) if name == "minimum" else (maximum(a, c), maximum(b, d))
            if at_most(1, c):
                return 0, d - 1
    return bounds_of(indices)


def _reach_where(mask: Value, indices: Value, depth: int) -> tuple[Dim, Dim]:
    """The same where a mask is true, which may test them, as `(i >= 0) & (i < n)` does."""
    low, high = reach_of(indices, depth)
    tests = [mask]
    for test in tests:
        name = primitive_of(test)
        if name == "bitwise_and" and len(tests) < _MOST_TESTS:
            tests += test.operands
        elif name in ORDERINGS and indices in test.operands:
            (sign, slack), (left, right) = ORDERINGS[name], test.operands
            if (limit := dim_of(right if left is indices else left)) is None:
                continue
            if (sign > 0) == (left is indices):
                low = maximum(low, limit + slack)
            else:
                high = minimum(high, limit - slack)
    return low, high
