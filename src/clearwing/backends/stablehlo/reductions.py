"""Reductions, scans and contractions. `float16` accumulates in `float32`."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from clearwing.backends.stablehlo import tensors
from clearwing.backends.stablehlo.elementwise import cast, elementwise
from clearwing.backends.stablehlo.extents import Extents
from clearwing.backends.stablehlo.terms import Term, broadcast, where
from clearwing.ir import ops
from clearwing.ir.elementwise import COMBINERS, identity_of
from clearwing.ir.types import BOOL, FLOAT16, FLOAT32, INT32
from clearwing.symbolic import Shape


def _widened(x: Term) -> Term:
    return x.convert(FLOAT32) if x.dtype == FLOAT16 else x


def reduce(extents: Extents, op: ops.Reduce, x: Term, shape: Shape) -> Term:
    identity = identity_of(op.combiner, x.dtype)
    whole = _widened(extents.masked(x, shape, identity, op.axes))
    return tensors.reduce(whole, identity, op.axes, functools.partial(elementwise, op.combiner)).convert(x.dtype)


def arg_reduce(extents: Extents, op: ops.ArgReduce, x: Term, shape: Shape) -> Term:
    return first_extreme(extents.masked(x, shape, identity_of(op.combiner, x.dtype), [op.axis]), op.combiner, op.axis)


def first_extreme(x: Term, combiner: str, axis: int) -> Term:
    """Where the first NaN is, or else the first maximum or minimum."""

    def better(a: Term, here: Term, b: Term, there: Term) -> list[Term]:
        beats, ties = elementwise("greater" if combiner == "maximum" else "less", a, b), a.equals(b)
        if a.dtype.kind in "fc":
            ours, theirs = elementwise("isnan", a), elementwise("isnan", b)
            beats, ties = beats | (ours & ~theirs), ties | (ours & theirs)
        wins = beats | (ties & (here < there))
        return [where(wins, a, b), where(wins, here, there)]

    initial = [x.code.constant(identity_of(combiner, x.dtype), x.dtype), x.code.constant(0)]
    return tensors.reduce_together([x, x.code.iota(x.shape, axis)], initial, [axis], better)[1]


def scan(op: ops.Scan, x: Term) -> Term:
    """Padding comes last, so it needs no mask."""
    combine = functools.partial(elementwise, op.combiner)
    if op.combiner in COMBINERS and x.dtype != FLOAT16:
        identity = identity_of(op.combiner, x.dtype)
        is_float_sum = op.combiner == "add" and x.dtype.kind in "fc"
        return tensors.accumulate(x, -identity if is_float_sum else identity, op.axis, combine)  # type: ignore[operator]
    if 0 in x.shape:
        return x

    def step(k: Term, done: Term, last: Term) -> list[Term]:
        running = combine(last, tensors.item(x, k + 1, op.axis))
        return [tensors.with_item(done, k + 1, running, op.axis), running]

    return tensors.repeat(x.shape[op.axis] - 1, step, [x, tensors.item(x, 0, op.axis)])[0]


class _Factor(NamedTuple):
    term: Term
    labels: tuple[int, ...]


def contract(extents: Extents, op: ops.Contract, xs: Sequence[Term], shapes: Sequence[Shape]) -> Term:
    """Multiplies two factors at a time, always the pair with the smallest product."""
    factors = []
    for x, shape, labels in zip(xs, shapes, op.operands, strict=True):
        summed = [k for k, label in enumerate(labels) if label not in op.result]
        factors.append(_Factor(_widened(extents.masked(x, shape, 0, summed)), labels))
    sizes = {label: size for term, labels in factors for label, size in zip(labels, term.shape, strict=True)}

    def needed(pair: Sequence[int]) -> set[int]:
        return set(op.result).union(*(labels for k, (_, labels) in enumerate(factors) if k not in pair))

    def cost(pair: Sequence[int]) -> int:
        return math.prod(sizes[label] for label in needed(pair) & {*factors[pair[0]].labels, *factors[pair[1]].labels})

    while len(factors) > 1:
        pair = min(itertools.combinations(range(len(factors)), 2), key=cost)
        product = _multiply(factors[pair[0]], factors[pair[1]], needed(pair))
        factors = [product, *(factor for k, factor in enumerate(factors) if k not in pair)]
    term, labels = _summed(factors[0], set(op.result))
    return tensors.transpose(term, [labels.index(label) for label in op.result]).convert(xs[0].dtype)


def _summed(factor: _Factor, kept: set[int]) -> _Factor:
    axes = [k for k, label in enumerate(factor.labels) if label not in kept]
    return _Factor(tensors.total(factor.term, axes), tuple(label for label in factor.labels if label in kept))


def _multiply(left: _Factor, right: _Factor, kept: set[int]) -> _Factor:
    (a, ours), (b, theirs) = _summed(left, kept | set(right.labels)), _summed(right, kept | set(left.labels))
    shared = [label for label in ours if label in theirs]
    batch, summed = ([label for label in shared if (label in kept) == wanted] for wanted in (True, False))
    if not summed:
        labels = (*ours, *(label for label in theirs if label not in ours))
        shape = tuple(a.shape[ours.index(k)] if k in ours else b.shape[theirs.index(k)] for k in labels)
        places = sorted(map(labels.index, theirs))
        b = broadcast(tensors.transpose(b, [theirs.index(labels[k]) for k in places]), shape, places)
        return _Factor(elementwise("multiply", broadcast(a, shape, range(a.rank)), b), labels)
    pairs = [[(ours.index(label), theirs.index(label)) for label in group] for group in (summed, batch)]
    if a.dtype == BOOL:
        product = cast(tensors.dot(a.convert(INT32), b.convert(INT32), *pairs), BOOL)
    else:
        product = tensors.dot(a, b, *pairs)
    return _Factor(product, (*batch, *(label for label in (*ours, *theirs) if label not in shared)))
