"""The check that an array of indices is in range, unless the way in which it was made shows that."""

from __future__ import annotations

from clearwing.analysis.magnitudes import bounds_of
from clearwing.analysis.reach import reach_of
from clearwing.array.checks import all_of, any_of, check, elementwise, is_equal
from clearwing.array.subscripts import OUT_OF_BOUNDS
from clearwing.array.trace import builder
from clearwing.ir import ops
from clearwing.ir.builder import primitive_of
from clearwing.ir.graph import Value
from clearwing.symbolic import Dim, Shape, at_most, product

_MOST_SHIFTS, _LONGEST_SHIFT = 3, 2**60


def require_in_range(indices: Value, extent: Dim, position: int, shape: Shape) -> None:
    """The extremes decide, and name the culprit, so that no index need be kept for the message."""
    low, high = reach_of(indices)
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
