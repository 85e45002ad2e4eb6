"""Matrix factorisations in plain StableHLO, for modules that cannot count on any one device's libraries.

Each takes one matrix that is not empty. Loops keep their shapes by masking the rows that are finished.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from clearwing.backends.stablehlo import tensors
from clearwing.backends.stablehlo.elementwise import cast
from clearwing.backends.stablehlo.floats import copysign, hypot
from clearwing.backends.stablehlo.integers import modulo
from clearwing.backends.stablehlo.reductions import first_extreme
from clearwing.backends.stablehlo.tensors import item, reshape, total, with_item
from clearwing.backends.stablehlo.terms import Term, conjugate, log, maximum, sqrt, where
from clearwing.ir.types import BOOL

_MOST_SWEEPS = 40  # Jacobi's method converges quadratically, and seldom needs more than ten.


def rows(x: Term) -> Term:
    return x.code.iota((x.shape[-2], 1), 0)


def columns(x: Term) -> Term:
    return x.code.iota((1, x.shape[-1]), 1)


def adjoint(x: Term) -> Term:
    return conjugate(tensors.move_axis(x, -1, -2))


def identity(like: Term, height: int, width: int) -> Term:
    return cast(like.code.iota((height, width), 0).equals(like.code.iota((height, width), 1)), like.dtype)


def _diagonal(x: Term) -> Term:
    return tensors.gather(x, [x.code.iota((min(x.shape),))] * 2)


def _squared(x: Term) -> Term:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def _phase(x: Term) -> Term:
    return where(x.equals(0), 1, x / cast(abs(x), x.dtype))


def _scale(x: Term) -> Term:
    """What to divide by, so that squares neither overflow nor vanish."""
    largest = tensors.reduce(abs(x), 0, range(x.rank), maximum)
    return where(largest > 0, largest, 1)


def _eliminate(a: Term) -> list[Term]:
    """Gaussian elimination with partial pivoting: the upper triangle, and the sign of the permutation."""

    def step(k: Term, a: Term, sign: Term) -> list[Term]:
        column = item(a, k, 1)
        pivot = reshape(first_extreme(where(rows(a) < k, -1, abs(column.real) + abs(column.imag)), "maximum", 0), ())
        top = item(a, pivot)
        a = with_item(with_item(a, pivot, item(a, k)), k, top)
        factors = where(item(top, k, 1).equals(0), 0, item(a, k, 1) / item(top, k, 1))
        return [where(rows(a) > k, a - factors * top, a), where(pivot.equals(k), sign, -sign)]

    return tensors.repeat(a.shape[0], step, [a, a.code.constant(1, a.dtype)])


def solve(a: Term, b: Term) -> list[Term]:
    size = a.shape[0]
    reduced = _eliminate(tensors.concatenate([a, b], 1))[0]

    def substitute(done: Term, x: Term) -> list[Term]:
        k = size - 1 - done
        column = item(reduced, k, 1)
        found = item(x, k) / item(column, k)
        return [where(rows(x) < k, x - column * found, where(rows(x).equals(k), found, x))]

    return tensors.repeat(size, substitute, [tensors.along(reduced, 1, range(size, reduced.shape[1]))])


def slogdet(a: Term) -> list[Term]:
    upper, sign = _eliminate(a)
    pivots = _diagonal(upper)
    sign = sign * tensors.reduce(_phase(pivots), 1, [0], Term.__mul__)
    return [where(total(pivots.equals(0)), 0, sign), total(log(abs(pivots)))]


def cholesky(a: Term) -> list[Term]:
    return [where(rows(a) >= columns(a), a.derive("cholesky", a.shape, "lower = true"), 0)]


def _reflected(x: Term, vector: Term, weight: Term) -> Term:
    return x - (vector * weight) * tensors.dot(conjugate(vector), x, [(0, 0)])


def qr(a: Term, complete: bool) -> list[Term]:
    """Householder's method, with LAPACK's choice of signs."""
    (height, width), count = a.shape, min(a.shape)

    def reduce_column(k: Term, r: Term, vectors: Term, weights: Term) -> list[Term]:
        column = item(r, k, 1)
        head, tail = item(column, k), where(rows(r) > k, column, 0)
        length = sqrt(total(_squared(tail / cast(_scale(tail), a.dtype)))) * _scale(tail)
        is_done = length.equals(0) & head.imag.equals(0)
        image = cast(-copysign(hypot(abs(head), length), head.real), a.dtype)
        vector = where(rows(r).equals(k), 1, where(is_done, 0, tail / (head - image)))
        weight = where(is_done, 0, (image - head) / image)
        r = where(columns(r) >= k, _reflected(r, vector, conjugate(weight)), r)
        return [r, with_item(vectors, k, vector, 1), with_item(weights, k, weight, 1)]

    blanks = [a.code.full(shape, 0, a.dtype) for shape in ((height, count), (1, count))]
    r, vectors, weights = tensors.repeat(count, reduce_column, [a, *blanks])

    def undo(done: Term, q: Term) -> list[Term]:
        return [_reflected(q, item(vectors, count - 1 - done, 1), item(weights, count - 1 - done, 1))]

    inner = height if complete else count
    (q,) = tensors.repeat(count, undo, [identity(a, height, inner)])
    return [q, tensors.fit(where(rows(r) <= columns(r), r, 0), (inner, width))]


Pairing = Callable[[Term, Term], tuple[Term, Term]]
"""Gives the diagonal of a Hermitian matrix, and in each of its columns the entry in the partner's row."""


def _jacobi(a: Term, pairing: Pairing, both_sides: bool) -> Sequence[Term]:
    """Rotates pairs of columns, all pairs of a round at once, until they no longer couple. Gives the rotations too."""
    size, precision = a.shape[1], float(np.finfo(a.dtype).eps)
    own = a.code.iota((size,))

    def round_(number: Term, a: Term, rotations: Term, moved: Term) -> list[Term]:
        partners = modulo(number - own, a.code.constant(size))
        ours, coupling = pairing(a, partners)
        theirs = tensors.gather(ours, [partners])
        coupling = (coupling + conjugate(tensors.gather(coupling, [partners]))) * 0.5  # Both must see one number.
        active = own.differs(partners) & (abs(coupling) > precision * (sqrt(abs(ours * theirs)) + precision))
        ratio = (theirs - ours) / (2 * abs(coupling))
        slope = 1 / (abs(ratio) + sqrt(1 + ratio * ratio))
        slope = where(active, where((ratio > 0) | (ratio.equals(0) & (own < partners)), slope, -slope), 0)
        cosine = cast(1 / sqrt(1 + slope * slope), a.dtype)
        sine = cast(slope, a.dtype) * cosine * _phase(coupling)

        def rotated(x: Term) -> Term:
            return x * cosine - tensors.gather(x, [partners], 1) * sine

        return [rotated(adjoint(rotated(a))) if both_sides else rotated(a), rotated(rotations), moved | total(active)]

    def sweep(count: Term, a: Term, rotations: Term, moved: Term) -> list[Term]:
        return [count + 1, *tensors.repeat(size, round_, [a, rotations, a.code.constant(False, BOOL)])]

    initial = [a.code.constant(0), a, identity(a, size, size), a.code.constant(True, BOOL)]
    return tensors.loop(lambda count, a, rotations, moved: moved & (count < _MOST_SWEEPS), sweep, initial)[1:3]


def _in_order(keys: Term, *matrices: Term) -> list[Term]:
    """The keys ascending, and the columns of each matrix in that order."""
    keys, order = tensors.sort([keys, keys.code.iota(keys.shape)], 0, lambda a, b: a[0] < b[0])
    return [keys, *(tensors.gather(matrix, [order], 1) for matrix in matrices)]


def eigh(a: Term, lower: bool) -> list[Term]:
    given = rows(a) > columns(a) if lower else rows(a) < columns(a)
    a = where(rows(a).equals(columns(a)), cast(a.real, a.dtype), where(given, a, adjoint(a)))

    def pairing(a: Term, partners: Term) -> tuple[Term, Term]:
        return _diagonal(a).real, tensors.gather(a, [partners, a.code.iota(partners.shape)])

    diagonal, vectors = _jacobi(a / cast(_scale(a), a.dtype), pairing, both_sides=True)
    return _in_order(_diagonal(diagonal).real * _scale(a), vectors)


def svd(a: Term, full: bool) -> list[Term]:
    """Makes the columns of the triangular factor orthogonal. A QR then finds directions for those that vanish."""
    height, width = a.shape
    if height < width:
        left, values, right = svd(adjoint(a), full)
        return [adjoint(right), values, adjoint(left)]

    def pairing(a: Term, partners: Term) -> tuple[Term, Term]:
        return total(_squared(a), [0]), total(conjugate(tensors.gather(a, [partners], 1)) * a, [0])

    basis, triangle = qr(a / cast(_scale(a), a.dtype), complete=False)
    scaled, right = _jacobi(triangle, pairing, both_sides=False)
    negated, scaled, right = _in_order(-sqrt(total(_squared(scaled), [0])), scaled, right)
    left, lengths = qr(tensors.dot(basis, scaled, [(1, 0)]), complete=full)
    phases = tensors.concatenate([_phase(_diagonal(lengths)), a.code.full((left.shape[1] - width,), 1, a.dtype)], 0)
    return [left * phases, -negated * _scale(a), adjoint(right)]


def singular_values(a: Term) -> list[Term]:
    return [svd(a, full=False)[1]]


def for_each_matrix(factorise: Callable[..., Sequence[Term]], operands: Sequence[Term]) -> list[Term]:
    """Applies a function of matrices to stacks of them."""
    code, batch = operands[0].code, operands[0].shape[:-2]
    if not batch:
        return list(factorise(*operands))
    stacks, count = [tensors.flatten(x, len(batch)) for x in operands], math.prod(batch)

    def of(index: Term | int) -> Sequence[Term]:
        return factorise(*(reshape(item(stack, index), stack.shape[1:]) for stack in stacks))

    def step(index: Term, *results: Term) -> list[Term]:
        return [with_item(whole, index, part) for whole, part in zip(results, of(index), strict=True)]

    blanks = [code.full((count, *sample.shape), 0, sample.dtype) for sample in of(0)]
    return [reshape(stack, batch + stack.shape[1:]) for stack in tensors.repeat(count, step, blanks)]


PORTABLE: dict[str, Callable[..., list[Term]]] = {
    function.__name__: function for function in (solve, slogdet, cholesky, qr, eigh, svd, singular_values)
}
