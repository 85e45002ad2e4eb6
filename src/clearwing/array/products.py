"""Contractions, and `matmul` on top of them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from clearwing.array.broadcasting import broadcast_shapes, stretching
from clearwing.array.checks import check, is_equal
from clearwing.array.convert import as_array, as_tensor, native
from clearwing.array.layout import result_order
from clearwing.array.reductions import NO_VALUE, deliver
from clearwing.array.registry import NotNative, call, implements
from clearwing.array.trace import builder
from clearwing.array.traced import concrete
from clearwing.array.tracer import Tracer, array_or_scalar
from clearwing.array.ufuncs import as_output
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import FLOAT32, DType
from clearwing.symbolic import Dim, IndexMap, axis

Labels = Sequence[Hashable]


def contract(operands: Sequence[Tracer], labels: Sequence[Labels], result: Labels, dtype: Any = None) -> Any:
    """As `einsum`, in C order. Extents that share a label broadcast, and no operand may repeat a label."""
    dtype = np.result_type(*(operand.element for operand in operands)) if dtype is None else native(dtype)
    return array_or_scalar(contracted(operands, labels, result, dtype))


def contracted(operands: Sequence[Tracer], labels: Sequence[Labels], result: Labels, dtype: DType) -> Value:
    found: dict[Hashable, list[tuple[Dim]]] = {}
    for operand, own in zip(operands, labels, strict=True):
        for label, extent in zip(own, operand.dims, strict=True):
            found.setdefault(label, []).append((extent,))
    extents = {label: broadcast_shapes(shapes)[0] for label, shapes in found.items()}
    numbers = {label: number for number, label in enumerate(extents)}
    wide = FLOAT32 if dtype == np.float16 else dtype
    aligned = [
        _aligned(builder().cast(as_tensor(operand, dtype), wide), own, extents)
        for operand, own in zip(operands, labels, strict=True)
    ]
    op = ops.Contract(tuple(tuple(numbers[k] for k in own) for _, own in aligned), tuple(numbers[k] for k in result))
    return builder().cast(builder().apply(op, *(value for value, _ in aligned)), dtype)


def _aligned(value: Value, labels: Labels, extents: dict[Hashable, Dim]) -> tuple[Value, Labels]:
    """The operand with each label's one extent. An axis that would only be repeated is dropped instead."""
    kept = [label for label, extent in zip(labels, value.shape, strict=True) if extent != 1 or extents[label] == 1]
    full = stretching(value.shape, tuple(extents[label] for label in labels))
    indices = [axis(kept.index(label)) if label in kept else 0 for label in labels]
    return builder().reindex(value, IndexMap(tuple(extents[label] for label in kept), full(*indices))), kept


@implements(np.matmul)
def matmul(
    x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind", axes: Any = NO_VALUE
) -> Any:
    left, right, output = as_array(x1), as_array(x2), as_output(out)
    if axes is not NO_VALUE:
        return _along_axes(left, right, output, concrete(axes), dtype=dtype, casting=casting)
    options: dict[str, Any] = {} if dtype is None else {"signature": (None, None, native(dtype))}
    dtypes = (left.element, right.element, None if output is None else output.element)
    loop = np.matmul.resolve_dtypes(dtypes, casting=casting, **options)[2]
    if not left.dims or not right.dims:
        raise ValueError("matmul: Input operand does not have enough dimensions")
    inner, other = left.dims[-1], right.dims[-min(right.ndim, 2)]
    message = "matmul: Input operand 1 has a mismatch in its core dimension 0 (size {} is different from {})"
    check(is_equal(inner, other), ValueError, message, other, inner)
    extents = list(right.dims)
    extents[-min(right.ndim, 2)] = inner
    right = right.reindexed(IndexMap.identity(tuple(extents)))
    rows, columns = ["row"] * (left.ndim > 1), ["column"] * (right.ndim > 1)
    stacked = max(left.ndim, right.ndim, 2) - 2
    labels = [
        [*range(stacked)[stacked - max(left.ndim - 2, 0) :], *rows, "inner"],
        [*range(stacked)[stacked - max(right.ndim - 2, 0) :], "inner", *columns],
    ]
    result = contracted([left, right], labels, [*range(stacked), *rows, *columns], loop)
    return deliver(result, [*_stack_order([left, right], stacked), *range(stacked, len(result.shape))], output)


def _along_axes(left: Tracer, right: Tracer, output: Tracer | None, axes: Any, **options: Any) -> Any:
    """The matrices lie along a given pair of axes in each operand, and in the result."""
    are_pairs = type(axes) is list and [type(pair) is tuple and len(pair) for pair in axes] == [2, 2, 2]
    if not are_pairs or min(left.ndim, right.ndim) < 2:
        raise NotNative("`matmul` is native only with a pair of `axes` for each operand and the result")
    left, right = (call(np.moveaxis, operand, pair, (-2, -1)) for operand, pair in zip((left, right), axes))
    result = call(np.moveaxis, matmul(left, right, **options), (-2, -1), axes[2])
    if output is not None and output.element != result.element:
        raise NotNative("`matmul` with `axes` is native only into an array of the result's dtype")
    return result if output is None else deliver(result.read(), None, output)


def _stack_order(operands: Sequence[Tracer], rank: int) -> Sequence[int]:
    if rank < 2:
        return range(rank)
    corners = [
        operand.reindexed(IndexMap(operand.dims[:-2], (*IndexMap.identity(operand.dims[:-2]).targets, 0, 0)))
        for operand in operands
        if operand.ndim > 2
    ]
    return result_order(corners, rank)
