"""Gathers, scatters and masks, with NumPy's negative indices and its order of writes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from clearwing.backends.stablehlo import tensors
from clearwing.backends.stablehlo.elementwise import elementwise
from clearwing.backends.stablehlo.extents import Extents
from clearwing.backends.stablehlo.terms import Term, broadcast, maximum, where
from clearwing.ir.elementwise import COMBINERS
from clearwing.ir.types import INT64
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Shape

_MOST_COMPARED = 64  # Up to this many indices, comparing every pair beats marking the whole target.
_IN_ANY_ORDER = (*COMBINERS, "subtract", "divide")


def _wrapped(extents: Extents, indices: Sequence[Term], shape: Shape) -> list[Term]:
    return [where(index < 0, index + extents.term(extent), index) for index, extent in zip(indices, shape)]


def gather(extents: Extents, x: Term, shape: Shape, indices: Sequence[Term]) -> Term:
    return tensors.gather(x, _wrapped(extents, indices, shape))


def scatter(
    extents: Extents, x: Term, shape: Shape, indices: Sequence[Term], valid: Term, values: Term, combiner: str | None
) -> Term:
    """`x` after `x[indices] = values`, or `ufunc.at`, for the indices that are `valid`."""
    if combiner is not None and combiner not in _IN_ANY_ORDER:
        raise Unsupported(f"`np.{combiner}.at` depends on the order of its writes, which XLA does not keep")
    if 0 in x.shape or 0 in values.shape:
        return x
    first, *others = _wrapped(extents, indices, shape)
    first = where(valid, first, -1)
    if combiner is not None:
        return tensors.scatter(x, [first, *others], values, functools.partial(elementwise, combiner))
    if values.known is None and math.prod(first.shape) > 1:
        first = where(_is_last([first, *others], x), first, -1)
    return tensors.scatter(x, [first, *others], values)


def _is_last(indices: Sequence[Term], x: Term) -> Term:
    """Where no later index repeats this one. XLA may keep any of the writes to one element."""
    code, shape = x.code, indices[0].shape
    count = math.prod(shape)
    turn = code.iota((count,))
    flat = [tensors.flatten(index) for index in indices]
    if count <= _MOST_COMPARED:
        repeats = turn > tensors.reshape(turn, (count, 1))
        for index in flat:
            repeats &= index.equals(tensors.reshape(index, (count, 1)))
        return tensors.reshape(~tensors.total(repeats, [1]), shape)
    latest = tensors.scatter(code.full(x.shape[: len(flat)], -1, INT64), flat, turn, maximum)
    return tensors.reshape(tensors.gather(latest, flat).equals(turn), shape)


def _places(extents: Extents, mask: Term, shape: Shape) -> Term:
    """Where each true element goes when the others are dropped, and -1 for the others."""
    flat = tensors.flatten(extents.masked(mask, shape, False))
    return tensors.reshape(where(flat, tensors.accumulate(flat.convert(INT64), 0, 0, Term.__add__) - 1, -1), mask.shape)


def compress(extents: Extents, x: Term, mask: Term, mask_shape: Shape, shape: Shape) -> Term:
    packed = broadcast(x.code.constant(0, x.dtype), extents.sizes(shape))
    return tensors.scatter(packed, [_places(extents, mask, mask_shape)], x)


def expand(extents: Extents, x: Term, mask: Term, mask_shape: Shape) -> Term:
    return tensors.gather(x, [_places(extents, mask, mask_shape)])
