"""Products of vectors, matrices and tensors. Each that sums is one contraction, which the rewriter can reorder."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.convert import as_array, as_axis, result_type
from clearwing.array.functions.axes import moveaxis
from clearwing.array.functions.toolkit import (
    check_equal,
    composite,
    conformed,
    fixed,
    in_order,
    is_sequence,
    items,
    sizes,
)
from clearwing.array.layout import result_order
from clearwing.array.products import contract
from clearwing.array.registry import NotNative, call, method
from clearwing.array.traced import concrete
from clearwing.array.tracer import Tracer


def _summed_over(a: Tracer, b: Tracer, left: Sequence[int], right: Sequence[int]) -> Any:
    """The product summed over pairs of axes, with the other axes of `a` and then those of `b`."""
    check(len(left) == len(right), ValueError, "shape-mismatch for sum")
    partner = dict(zip(right, left, strict=True))
    shape = tuple(a.dims[partner[k]] if k in partner else extent for k, extent in enumerate(b.dims))
    b = conformed(b, shape, ValueError, "shapes are not aligned")
    first, second = tuple(range(a.ndim)), tuple(partner.get(k, a.ndim + k) for k in range(b.ndim))
    return contract([a, b], [first, second], tuple(label for label in first + second if label not in left))


@composite(np.dot, method("dot"))
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = as_array(a), as_array(b)
    result = _summed_over(a, b, [a.ndim - 1], [max(b.ndim - 2, 0)]) if a.ndim and b.ndim else _scaled(a, b)
    if out is None:
        return result
    if not isinstance(result, Tracer):
        raise NotNative("`dot` with `out` is native only for a result with axes")
    complaint = "output array is not acceptable (must have the right datatype, number of dimensions, and be a C-Array)"
    check(out.dtype == result.dtype and out.flags.c_contiguous, ValueError, complaint)
    out[...] = conformed(result, out.dims, ValueError, complaint)
    return out


def _scaled(a: Tracer, b: Tracer) -> Any:
    if max(a.ndim, b.ndim) and result_type(a, b).kind in "fc":
        raise NotNative("`dot` of a number and an array goes through BLAS, where zero times anything is zero")
    return a * b


@composite(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    return dot(as_array(a).flatten().conj(), as_array(b).flatten())


@composite(np.inner)
def inner(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return _summed_over(a, b, [a.ndim - 1], [b.ndim - 1]) if a.ndim and b.ndim else _scaled(a, b)


@composite(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply(as_array(a).flatten()[:, None], as_array(b).flatten()[None, :], out=out)


@composite(np.linalg.outer)
def outer_of_vectors(x1: Any, x2: Any) -> Any:
    x1, x2 = as_array(x1), as_array(x2)
    check(x1.ndim == x2.ndim == 1, ValueError, "Input arrays must be one-dimensional")
    return outer(x1, x2)


@composite(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tracer:
    a, b = as_array(a), as_array(b)
    left, right = concrete(axes) if is_sequence(axes) else (range(-fixed(axes), 0), range(fixed(axes)))
    left, right = ([range(x.ndim)[k] for k in items(chosen)] for x, chosen in ((a, left), (b, right)))
    check(len({*left}) == len(left) and len({*right}) == len(right), ValueError, "duplicate axes in tensordot")
    return as_array(_summed_over(a, b, left, right))


@composite(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    x1, x2 = (moveaxis(x, axis, -1) for x in (x1, x2))
    check_equal(x1.dims[-1], x2.dims[-1], ValueError, "vecdot: the operands differ in their core dimension")
    rank = max(x1.ndim, x2.ndim)
    total = contract([x1.conj(), x2], [range(rank - x.ndim, rank) for x in (x1, x2)], range(rank - 1))
    return in_order(total, [position for position in result_order([x1, x2], rank) if position < rank - 1])


def matvec(x1: Any, x2: Any, /) -> Any:
    x1, x2 = as_array(x1), as_array(x2)
    check(x1.ndim >= 2 and x2.ndim >= 1, ValueError, "matvec: an operand does not have enough dimensions")
    return (x1 @ x2[..., None])[..., 0]


def vecmat(x1: Any, x2: Any, /) -> Any:
    x1, x2 = as_array(x1), as_array(x2)
    check(x1.ndim >= 1 and x2.ndim >= 2, ValueError, "vecmat: an operand does not have enough dimensions")
    return (x1.conj()[..., None, :] @ x2)[..., 0, :]


if hasattr(np, "matvec"):  # Since NumPy 2.2.
    composite(np.matvec)(matvec)
    composite(np.vecmat)(vecmat)


@composite(np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Any:
    return as_array(x1) @ as_array(x2)


@composite(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    """The order of the products is left to the rewriter."""
    first, *middle, last = (as_array(array) for array in arrays)
    if middle and not (all(a.ndim == 2 for a in middle) and {first.ndim, last.ndim} <= {1, 2}):
        raise np.linalg.LinAlgError("Array must be two-dimensional")
    return functools.reduce(dot, [first, *middle, last])


@composite(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    a, n = as_array(a), fixed(n)
    check(a.ndim >= 2, np.linalg.LinAlgError, "Array must be at least two-dimensional")
    check_equal(a.dims[-2], a.dims[-1], np.linalg.LinAlgError, "Last 2 dimensions of the array must be square")
    if n == 0:
        return in_order(np.broadcast_to(call(np.eye, *a.shape[-2:], dtype=a.dtype), a.shape), a.order)
    if n < 0:
        return matrix_power(np.linalg.inv(a), -n)
    if n == 1:
        return a
    return matrix_power(a, n - 1) @ a if n % 2 else matrix_power(a @ a, n // 2)


@composite(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if not (a.ndim and b.ndim):
        return a * b
    rank = max(a.ndim, b.ndim)
    a, b = (x[(None,) * (rank - x.ndim)] for x in (a, b))
    blocks = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return blocks.reshape(sizes(m * n for m, n in zip(a.dims, b.dims, strict=True)))


@composite(np.cross)
def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)
    if a.dims[-1] != 3 or b.dims[-1] != 3:
        raise NotNative("`cross` is native only for vectors of three elements")
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in [(1, 2), (2, 0), (0, 1)]]
    result = in_order(np.stack(parts, axis=-1))
    return np.moveaxis(result, -1, as_axis(axisc, result.ndim))


@composite(np.linalg.cross)
def cross_along(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    return cross(x1, x2, axis=axis)
