"""The check that an array of indices is in range, unless the way in which it was made shows that."""

from __future__ import annotations

from clearwing.analysis.magnitudes import bounds_of
from clearwing.array.checks import all_of, any_of, check, elementwise, is_equal
from clearwing.array.subscripts import OUT_OF_BOUNDS
from clearwing.array.trace import builder
from clearwing.ir import ops
from clearwing.ir.builder import dim_of, primitive_of
from clearwing.ir.graph import Value
from clearwing.simplify.facts import ORDERINGS
from clearwing.symbolic import Dim, Shape, Symbol, at_most, maximum, minimum, product

_MOST_SHIFTS, _LONGEST_SHIFT = 3, 2**60
_MOST_TESTS = 32


def require_in_range(indices: Value, extent: Dim, position: int, shape: Shape) -> None:
    """The extremes decide, and name the culprit, so that no index need be kept for the message."""
    low, high = _reach(indices)
    may_be_under, may_be_over = not at_most(-extent, low), not at_most(high, extent - 1)
    if not may_be_under and not may_be_over:
        return
    base, shift = _unshifted(indices)
    every_axis = tuple(range(len(base.shape)))

    def test(combiner: str, comparison: str, end: Dim) -> tuple[Value, Value]:
        extreme = builder().apply(ops.Reduce(combiner, every_axis), base)
        return elementwise(comparison, extreme, elementwise("subtract", builder().index(end), shift)), extreme

    tests = [
        *([test("minimum", "greater_equal", -extent)] if may_be_under else []),
        *([test("maximum", "less", extent)] if may_be_over else []),
    ]
    (first_holds, first), (last_holds, last) = tests[0], tests[-1]
    culprit = elementwise("add", elementwise("where", first_holds, last, first), shift)
    unused = indices.shape != shape and is_equal(product(shape), 0)
    check(any_of(all_of(first_holds, last_holds), unused), IndexError, OUT_OF_BOUNDS, culprit, position, extent)


def _unshifted(indices: Value) -> tuple[Value, Value]:
    """`x + k` as its two parts, so that the checks for all `k` read `x` once.

    A sum that wraps around is far out of range, and so is its `x`.
    """
    shift = builder().index(0)
    for _ in range(_MOST_SHIFTS):
        if (name := primitive_of(indices)) not in ("add", "subtract"):
            break
        base, step = indices.operands[:: -1 if name == "add" and indices.operands[0].is_scalar else 1]
        if not step.is_scalar or max(map(abs, bounds_of(step))) > _LONGEST_SHIFT:
            break
        indices, shift = base, elementwise(name, shift, step)
    return indices, shift


def _reach(indices: Value, depth: int = 4) -> tuple[Dim, Dim]:
    """The least and the greatest index, in terms of sizes where those decide."""
    match indices.op:
        case ops.Iota(index_map):
            (index,) = index_map(*(Symbol("i", 0, extent - 1) for extent in index_map.shape))
            return index, index
        case ops.ArgReduce(_, position):
            return 0, indices.operands[0].shape[position] - 1
        case ops.Reindex() | ops.Reshape() if depth:
            return _reach(indices.operands[0], depth - 1)
        case ops.Compress() if depth:
            source, mask = indices.operands
            return _reach_where(mask, source, depth - 1)
        case ops.Elementwise("where") if depth:
            mask, chosen, other = indices.operands
            (a, b), (c, d) = _reach_where(mask, chosen, depth - 1), _reach(other, depth - 1)
            return minimum(a, c), maximum(b, d)
        case ops.Elementwise("minimum" | "maximum" | "remainder" as name) if depth:
            (a, b), (c, d) = (_reach(operand, depth - 1) for operand in indices.operands)
            if name != "remainder":
                return (minimum(a, c), minimum(b, d)) if name == "minimum" else (maximum(a, c), maximum(b, d))
            if at_most(1, c):
                return 0, d - 1
    return bounds_of(indices)


def _reach_where(mask: Value, indices: Value, depth: int) -> tuple[Dim, Dim]:
    """The same where a mask is true, which may test them, as `(i >= 0) & (i < n)` does."""
    low, high = _reach(indices, depth)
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
