"""Fourier transforms as NumPy's own passes along each axis, with no Python between them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import fft

from clearwing.ir import ops
from clearwing.ir.builder import dim_of
from clearwing.ir.graph import Node, Value
from clearwing.ir.types import FLOAT16, FLOAT64, DType, real_dtype
from clearwing.loops import terms
from clearwing.loops.arrays import View, typical_extent
from clearwing.loops.statements import If
from clearwing.loops.terms import Term, apply
from clearwing.schedule.gufuncs import Supplier, call_gufunc, converted, is_routine, scalar
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace
from clearwing.symbolic import Dim, IndexMap, Shape, axis, floor_divide, hint, minimum, modulo, product

_RUN_POINTS, _SHARED_POINTS = 1 << 15, 1 << 12
_CROWDED_STRIDE, _PADDED_ROW, _PADDING = 2048, 512, 64  # In bytes.
_FEWEST_LINES, _MOST_LINES = 4, 32  # Those of one call share a plan, and go side by side in vectors.

_RFFTN_GOES_FORWARD = np.lib.NumpyVersion(np.__version__) < "2.1.2"  # Through its axes, after the last.
_LAST_PASSES = {
    getattr(fft, name + suffix): name for name in ("fft", "ifft", "rfft", "irfft") for suffix in ("", "2", "n")
}


def lower_fourier(space: Workspace, node: Node) -> bool:
    """Lowers a `Call` if it is a transform, and says whether it did."""
    op = node.op
    assert isinstance(op, ops.Call)
    if not is_routine(op, node.inputs, _LAST_PASSES) or 0 in node.inputs[0].shape or node.inputs[0].dtype == FLOAT16:
        return False
    last, source, shape = _LAST_PASSES[op.function], node.inputs[0], node.output.shape
    *others, final = op.keywords["axes"] if "axes" in op.keywords else [op.keywords["axis"]]
    if (points := _real_points(node, op, final) if last == "rfft" else shape[final]) is None:
        return False
    if last == "rfft" and _RFFTN_GOES_FORWARD:
        others.reverse()
    passes = [*(("ifft" if last.startswith("i") else "fft", k, shape[k]) for k in others), (last, final, points)]
    lines: View | Value = source
    for name, along, count in passes if last == "irfft" else reversed(passes):
        lines = _transformed(space, lines, name, along, count, op.keywords["norm"])
    assert isinstance(lines, View)
    space.views[node.output] = lines
    return True


def _transformed(space: Workspace, lines: View | Value, name: str, along: int, points: Dim, norm: str | None) -> View:
    """NumPy works in single precision only if that is the very type of both the lines and a factor."""
    given = lines.array.native_dtype if isinstance(lines, View) else lines.dtype
    real = real_dtype(given) if given.kind in "fc" else FLOAT64
    factor = _factor(name, terms.cast(terms.index(points), real), norm)
    working = real if factor and (given.kind == "c" or name == "rfft") else FLOAT64
    extent = floor_divide(points, 2) + 1 if name == "rfft" else points
    shape = (*lines.shape[:along], extent, *lines.shape[along + 1 :])
    result = _room_for_lines(space, working if name == "irfft" else _complex(working), shape, along)
    order, needed = _order_of_axes(shape, along), floor_divide(points, 2) + 1 if name == "irfft" else points
    source = _source(space, lines, order, working if name == "rfft" else _complex(working), needed)
    target = result.reindex(IndexMap.transpose(shape, order))
    _run_pass(space, name, points, (source, scalar(space, terms.cast(factor or terms.literal(1), working))), target)
    return converted(space, result, real if name == "irfft" else _complex(real))


def _source(space: Workspace, lines: View | Value, order: list[int], dtype: DType, needed: Dim) -> View | Supplier:
    """Rows are computed, converted and padded as they are needed. NumPy would take short ones one at a time."""
    *stack, along = order
    view, given = lines if isinstance(lines, View) else space.view(lines), minimum(lines.shape[along], needed)
    is_ready = view is not None and view.array.dtype == dtype and hint(given) == hint(needed)
    if is_ready or along < len(stack) or not stack or typical_extent(lines.shape[stack[-1]]) < _FEWEST_LINES:
        whole = converted(space, lines if isinstance(lines, View) else space.in_memory(lines), dtype)
        return whole.reindex(IndexMap.transpose(whole.shape, order))

    def supply(indices: Indices, first: Dim, count: Dim, most: int) -> View:
        def element(at: Indices) -> Term:
            place = tuple((*indices, first + at[0], at[1])[order.index(k)] for k in range(len(order)))
            term = terms.load(lines.at(*place)) if isinstance(lines, View) else space.elements()(lines, place)
            return terms.cast(term, dtype)

        rows = space.temporary(dtype, (most, needed), name="rows").whole()
        space.fill(rows.reindex(IndexMap.identity((count, given))), element)
        zeros = rows.reindex(IndexMap((count, needed - given), (axis(0), given + axis(1))))
        space.fill(zeros, lambda _: terms.literal(0, dtype))
        return rows.reindex(IndexMap.identity((count, needed)))

    return supply


def _room_for_lines(space: Workspace, dtype: DType, shape: Shape, along: int) -> View:
    """Rows are padded where the points of a line across them would all compete for a few sets of the cache."""
    is_crowded = along < len(shape) - 1 and hint(product(shape[along + 1 :])) * dtype.itemsize % _CROWDED_STRIDE == 0
    if not is_crowded or typical_extent(shape[-1]) * dtype.itemsize < _PADDED_ROW:
        return space.temporary(dtype, shape).whole()
    padded = space.temporary(dtype, (*shape[:-1], shape[-1] + _PADDING // dtype.itemsize))
    return padded.whole().reindex(IndexMap.identity(shape))


def _complex(real: DType) -> DType:
    return np.result_type(real, 1j)


def _real_points(node: Node, op: ops.Call, along: int) -> Dim | None:
    """The shape of the result leaves open whether they are odd."""
    given: Any = (op.keywords["s"] or [None])[-1] if "s" in op.keywords else op.keywords["n"]
    if isinstance(given, ops.Operand):
        return dim_of(node.inputs[given.position])
    return node.inputs[0].shape[along] if given is None else int(given)


def _factor(name: str, points: Term, norm: str | None) -> Term | None:
    one = terms.literal(1, points.dtype)
    if norm == "ortho":
        return apply("divide", one, apply("sqrt", points))
    return apply("divide", one, points) if name.startswith("i") != (norm == "forward") else None


def _order_of_axes(shape: Shape, along: int) -> list[int]:
    """The lines come last. A call takes several along the axis before them, so that should be a long one."""
    others = (k for k in range(len(shape)) if k != along)
    return [*sorted(others, key=lambda k: min(typical_extent(shape[k]), _MOST_LINES // 2)), along]


def _run_pass(space: Workspace, name: str, points: Dim, inputs: Sequence[View | Supplier], result: View) -> None:
    count = min(max(_RUN_POINTS // max(typical_extent(points), 1), _FEWEST_LINES), _MOST_LINES)
    count -= count % _FEWEST_LINES
    if len(result.shape) == 2 and (lines := typical_extent(result.shape[0])) * hint(points) >= _SHARED_POINTS:
        runs = 2 * math.ceil(lines / (2 * count))  # An even number of equal ones, for the threads.
        count = _FEWEST_LINES * math.ceil(lines / (runs * _FEWEST_LINES))

    def run(gufunc: str) -> None:
        call_gufunc(space, gufunc, inputs, [result], result.shape[:-1], count)

    if name != "rfft":
        run(name)
    elif isinstance(parity := modulo(points, 2), int):
        run("rfft_n_odd" if parity else "rfft_n_even")
    else:
        odd, even = space.block(lambda: run("rfft_n_odd")), space.block(lambda: run("rfft_n_even"))
        space.add(If(terms.all_nonnegative([parity - 1]), odd, even))
