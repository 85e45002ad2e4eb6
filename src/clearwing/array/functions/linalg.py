"""The factorisations and solvers of `np.linalg`, as routines whose result shapes are known while compiling.

Back ends meet each in one form: array operands by position, and every option by keyword.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from clearwing.array.checks import check
from clearwing.array.control import either
from clearwing.array.convert import as_array, as_extents, as_operand
from clearwing.array.functions.toolkit import conformed, in_order
from clearwing.array.registry import NotNative, call, implements
from clearwing.array.routines import routine
from clearwing.array.trace import current_trace
from clearwing.array.traced import concrete
from clearwing.array.tracer import Tracer
from clearwing.symbolic import Symbol, at_most, hint, minimum

_PINV_CUTOFF = 1e-15  # NumPy's default for `rcond`.
_MANY_SIDES = 8
_WELL_CONDITIONED = 1e-3  # The least singular value over the greatest.


def _matrices(a: Any) -> Tracer:
    array = as_array(a)
    check(array.ndim >= 2, LinAlgError, "Array must be at least two-dimensional")
    return array


def _square(a: Any) -> Tracer:
    array = _matrices(a)
    shape = (*array.dims[:-1], array.dims[-2])
    return conformed(array, shape, LinAlgError, "Last 2 dimensions of the array must be square")


def _promoted(*arrays: Tracer) -> list[Any]:
    """The operands in the dtype of the result."""
    check(all(a.element != np.float16 for a in arrays), TypeError, "array type float16 is unsupported in linalg")
    dtype = np.result_type(*(a.element if a.element.kind in "fc" else float for a in arrays))
    return [a.astype(dtype, copy=False) for a in arrays]


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    """`b` is one vector, or has the same leading axes as `a`."""
    a, b = _promoted(_square(a), as_array(b))
    rows, complaint = a.dims[-1], "solve: the operands differ in their core dimension"
    if b.ndim <= 1:
        return routine(np.linalg.solve, [a, conformed(b, (rows,), ValueError, complaint)], [a.dims[:-1]])
    b = conformed(b, (*b.dims[:-2], rows, b.dims[-1]), ValueError, complaint)
    batch = call(np.broadcast_shapes, a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b))
    return routine(np.linalg.solve, [a, b], [(*as_extents(batch), *b.dims[-2:])])


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    (a,) = _promoted(_square(a))
    return routine(np.linalg.inv, [a], [a.dims])


@implements(np.linalg.det)
def det(a: Any) -> Any:
    (a,) = _promoted(_square(a))
    return routine(np.linalg.det, [a], [a.dims[:-2]])


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    (a,) = _promoted(_square(a))
    return routine(np.linalg.slogdet, [a], [a.dims[:-2]] * 2)


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Any:
    (a,) = _promoted(_square(a))
    return routine(np.linalg.cholesky, [a], [a.dims], (), **({"upper": True} if upper else {}))


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    (a,) = _promoted(_square(a))
    return routine(np.linalg.eigh, [a], [a.dims[:-1], a.dims], UPLO=UPLO.upper())


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    (a,) = _promoted(_square(a))
    return routine(np.linalg.eigvalsh, [a], [a.dims[:-1]], UPLO=UPLO.upper())


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Any:
    (a,) = _promoted(_matrices(a))
    *batch, rows, columns = a.dims
    count = minimum(rows, columns)
    if not compute_uv:
        return routine(np.linalg.svd, [a], [(*batch, count)], compute_uv=False)
    left, right = (rows, columns) if full_matrices else (count, count)
    shapes = [(*batch, rows, left), (*batch, count), (*batch, right, columns)]
    return routine(np.linalg.svd, [a], shapes, full_matrices=bool(full_matrices))


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise NotNative(f"`qr` in the mode {mode!r} has no native implementation")
    (a,) = _promoted(_matrices(a))
    *batch, rows, columns = a.dims
    inner = rows if mode == "complete" else minimum(rows, columns)
    q, r = (*batch, rows, inner), (*batch, inner, columns)
    return routine(np.linalg.qr, [a], [r] if mode == "r" else [q, r], mode=mode)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: Any = False, **options: Any) -> Any:
    a = _square(a) if hermitian else _matrices(a)
    options = _tolerances(rcond=rcond, **options)
    if current_trace().is_for_cpu and a.element == np.float64 and not hermitian and options.keys() == {"rcond"}:
        return _through_svd(a, _PINV_CUTOFF if rcond is None else as_array(rcond))
    shape = (*a.dims[:-2], a.dims[-1], a.dims[-2])
    return routine(np.linalg.pinv, [a], [shape], hermitian=bool(hermitian), **options)


def _through_svd(a: Tracer, cutoff: Any) -> Any:
    left, values, right = svd(a, full_matrices=False)
    inverses = np.where(values > cutoff * values.max(axis=-1, keepdims=True, initial=0), 1 / values, 0)
    return in_order(right.mT @ (inverses[..., None] * left.mT))


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: Any = False, *, rtol: Any = None) -> Any:
    a = as_array(A)
    if a.ndim < 2:
        raise NotNative("`matrix_rank` is native only for matrices")
    options = _tolerances(tol=tol, rtol=rtol)
    return routine(np.linalg.matrix_rank, [a], [a.dims[:-2]], hermitian=bool(hermitian), **options)


def _tolerances(**given: Any) -> dict[str, Any]:
    tolerances = {name: None if value is None else as_operand(value) for name, value in given.items()}
    if any(getattr(value, "dims", ()) for value in tolerances.values()):
        raise NotNative("a tolerance for each matrix of a stack")
    return tolerances


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    x, p = _matrices(x), concrete(p)
    return routine(np.linalg.cond, [x], [x.dims[:-2]], p=p)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = _promoted(_matrices(a), as_array(b))
    check(a.ndim == 2 and b.ndim in (1, 2), LinAlgError, "Array must be two-dimensional")
    b = conformed(b, (a.dims[0], *b.dims[1:]), LinAlgError, "Incompatible dimensions")
    rows, columns = a.dims
    has_many_sides = b.ndim == 2 and hint(b.dims[1]) >= max(_MANY_SIDES, 2 * hint(columns))
    is_tall = at_most(1, columns) and hint(rows) >= hint(columns)
    if has_many_sides and is_tall and a.element == np.float64 and current_trace().is_for_cpu:
        return _fit_by_products(a, b, rcond)
    return _fit_by_lapack(a, b, rcond)


def _fit_by_lapack(a: Tracer, b: Tracer, rcond: Any) -> Any:
    residuals = Symbol("residuals", 0, b.dims[1] if b.ndim == 2 else 1, 1)
    shapes = [(a.dims[1], *b.dims[1:]), (residuals,), (), (minimum(*a.dims),)]
    return routine(np.linalg.lstsq, [a, b], shapes, [residuals], **_tolerances(rcond=rcond))


def _fit_by_products(a: Tracer, b: Tracer, rcond: Any) -> Any:
    """LAPACK takes all of `b` through each reflection. It is still asked where rounding would be magnified."""
    (rows, columns), cutoff = a.shape, _tolerances(rcond=rcond)["rcond"]
    left, values, right = svd(a, full_matrices=False)
    solution = in_order((right.T / values) @ (left.T @ b))
    least = np.maximum(_WELL_CONDITIONED, 0 if cutoff is None else 2 * cutoff) * values.max(initial=0)
    least = np.maximum(least, np.sqrt(np.finfo(values.dtype).tiny))  # Only LAPACK rescales what would underflow.
    is_clear = (values.min(initial=np.inf) > least) & np.isfinite(solution).all() & (rows >= columns)

    def as_found() -> tuple[Any, ...]:
        return np.square(b - a @ solution).sum(axis=0), as_array(columns).astype(np.int32)[()], values

    def by_lapack() -> tuple[Any, ...]:
        solution[...], residuals, *others = _fit_by_lapack(a, b, rcond)
        return np.pad(residuals, (0, b.shape[1] - residuals.size)), *others

    # Both ways give a residual for each column, so that their shapes agree. NumPy has them only for a tall, full fit.
    squares, rank, values = either(is_clear, as_found, by_lapack)
    has_residuals = (rank == columns) & (rows > columns)
    return solution, squares[: squares.size * has_residuals].copy(), rank, values
