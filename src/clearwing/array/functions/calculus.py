"""Differences, integrals and polynomials."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.control import mended
from clearwing.array.convert import as_array, as_axes, as_axis, as_operand, dims_of, result_type
from clearwing.array.functions.axes import atleast_1d
from clearwing.array.functions.toolkit import (
    along,
    check_at_most,
    composite,
    conformed,
    fixed,
    in_order,
    lying_along,
    replaced,
)
from clearwing.array.reductions import NO_VALUE
from clearwing.array.registry import NotNative
from clearwing.array.routines import emit_call
from clearwing.array.trace import current_trace
from clearwing.array.traced import concrete
from clearwing.array.tracer import new_array
from clearwing.ir.types import Tensor

_HIGHEST_DEGREE = 64  # Horner's rule is unrolled.

Slicer = Callable[[Any, Any], Any]


def _slicer(a: Any, axis: int) -> Slicer:
    return lambda start, stop: a[along(axis, slice(start, stop))]


@composite(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = NO_VALUE, append: Any = NO_VALUE) -> Any:
    if fixed(n) == 0:
        return a
    a = as_array(a)
    check(fixed(n) > 0 and a.ndim > 0, ValueError, "diff needs a positive order and at least one dimension")
    axis = as_axis(axis, a.ndim)
    parts = [as_array(part) for part in (prepend, a, append) if part is not NO_VALUE]
    if len(parts) > 1:
        a = np.concatenate([p if p.ndim else np.broadcast_to(p, replaced(a.shape, axis, 1)) for p in parts], axis)
    for _ in range(fixed(n)):
        part = _slicer(a, axis)
        a = (np.not_equal if a.dtype == bool else np.subtract)(part(1, None), part(None, -1))
    return a


@composite(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    flat = as_array(ary).flatten()
    parts = [as_array(part).flatten() for part in (to_begin, flat[1:] - flat[:-1], to_end) if part is not None]
    return np.concatenate(parts, dtype=flat.dtype, casting="same_kind")


@composite(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f, order = as_array(f), fixed(edge_order)
    if f.dtype == bool or order not in (1, 2):
        raise NotNative("`gradient` is native only for numbers, with an `edge_order` of 1 or 2")
    axes, spacings = as_axes(axis, f.ndim), [as_operand(spacing) for spacing in varargs or [1.0]]
    if len(spacings) == 1 and not dims_of(spacings[0]):
        spacings *= len(axes)
    check(len(spacings) == len(axes), TypeError, "invalid number of arguments")
    f = f if f.dtype.kind in "fc" else f.astype(float)
    slopes = tuple(_derivative(f, k, spacing, order) for k, spacing in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


def _derivative(f: Any, axis: int, spacing: Any, order: int) -> Any:
    check_at_most(order + 1, f.dims[axis], ValueError, "Shape of array too small to calculate a numerical gradient")
    if not dims_of(spacing):
        pieces = _even_slopes(_slicer(f, axis), spacing, order)
    else:
        places = conformed(spacing, (f.dims[axis],), ValueError, "distances must match the length of the dimension")
        steps = diff(places if places.dtype.kind in "fc" else places.astype(float))
        even = _even_slopes(_slicer(f, axis), steps[0], order)
        uneven = _uneven_slopes(_slicer(f, axis), _slicer(lying_along(steps, axis, f.ndim), axis), order)
        pieces = [np.where(np.all(steps == steps[0]), *pair) for pair in zip(even, uneven, strict=True)]
    joined: Any = np.concatenate(pieces, axis).astype(f.dtype)
    return in_order(conformed(joined, f.dims, ValueError, "a gradient has the shape of its array"), f.order)


def _even_slopes(f: Slicer, h: Any, order: int) -> list[Any]:
    """At the first point, between the ends, and at the last point."""
    inside = (f(2, None) - f(None, -2)) / (2.0 * h)
    if order == 1:
        return [(f(1, 2) - f(0, 1)) / h, inside, (f(-1, None) - f(-2, -1)) / h]
    first = -1.5 / h * f(0, 1) + 2.0 / h * f(1, 2) + -0.5 / h * f(2, 3)
    return [first, inside, 0.5 / h * f(-3, -2) + -2.0 / h * f(-2, -1) + 1.5 / h * f(-1, None)]


def _uneven_slopes(f: Slicer, h: Slicer, order: int) -> list[Any]:
    """As `_even_slopes`, from the parabola through three points that are `p` and `q` apart."""

    def blend(values: list[Any], p: Any, q: Any, numerators: Callable[[Any, Any], list[Any]]) -> Any:
        a, b, c = numerators(p, q)
        return a / (p * (p + q)) * values[0] + b / (p * q) * values[1] + c / (q * (p + q)) * values[2]

    inside = blend([f(None, -2), f(1, -1), f(2, None)], h(None, -1), h(1, None), lambda p, q: [-q, q - p, p])
    if order == 1:
        return [(f(1, 2) - f(0, 1)) / h(0, 1), inside, (f(-1, None) - f(-2, -1)) / h(-1, None)]
    first = blend([f(0, 1), f(1, 2), f(2, 3)], h(0, 1), h(1, 2), lambda p, q: [-(2.0 * p + q), p + q, -p])
    last = blend([f(-3, -2), f(-2, -1), f(-1, None)], h(-2, -1), h(-1, None), lambda p, q: [q, -(q + p), 2.0 * q + p])
    return [first, inside, last]


@composite(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = as_array(y)
    position = range(y.ndim)[fixed(axis)]
    if x is not None:
        dx = lying_along(diff(x), position, y.ndim) if as_array(x).ndim == 1 else diff(x, axis=axis)
    part = _slicer(y, position)
    return (as_operand(dx) * (part(1, None) + part(None, -1)) / 2.0).sum(axis)


def _cumulative(
    scan: Any, empty: int, x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: Any = False
) -> Any:
    x = atleast_1d(x)
    check(axis is not None or x.ndim == 1, ValueError, "For arrays with more than one dimension `axis` is required.")
    axis = as_axis(0 if axis is None else axis, x.ndim)
    totals = scan(x, axis, dtype)
    if not include_initial:
        return totals
    return np.concatenate([np.full_like(totals, empty, shape=replaced(x.shape, axis, 1)), totals], axis)


composite(np.cumulative_sum)(functools.partial(_cumulative, np.cumsum, 0))
composite(np.cumulative_prod)(functools.partial(_cumulative, np.cumprod, 1))


@composite(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    p = as_array(p)
    jumps, half, axis = diff(p, axis=axis), period / 2, as_axis(axis, p.ndim)
    dtype = result_type(jumps, as_operand(period))
    if dtype.kind != "f":
        raise NotNative("`unwrap` is native only for floating-point numbers")
    least = np.mod(jumps + half, period) - half
    least = np.where((least == -half) & (jumps > 0), half, least)
    corrections = np.where(abs(jumps) < (half if discont is None else discont), 0, least - jumps)
    result = p.astype(dtype)
    result[along(axis, slice(1, None))] += corrections.cumsum(axis)
    return result


@composite(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    p, x = as_array(p), as_array(x)
    if p.ndim != 1 or not isinstance(p.dims[0], int) or p.dims[0] > _HIGHEST_DEGREE:
        raise NotNative("`polyval` is native only for a fixed, small number of coefficients")
    return functools.reduce(lambda total, coefficient: total * x + coefficient, p, np.zeros_like(x))


@composite(np.polyder)
def polyder(p: Any, m: Any = 1) -> Any:
    p = _coefficients(p, order := int(concrete(m)))
    for _ in range(order):
        p = p[:-1] * np.arange(p.size - 1, 0, -1)
    return p


@composite(np.polyint)
def polyint(p: Any, m: Any = 1) -> Any:
    p = _coefficients(p, order := int(concrete(m)))
    for _ in range(order):
        p = np.concatenate([p / np.arange(p.size, 0, -1), np.zeros(1)])
    return p


def _coefficients(p: Any, order: int) -> Any:
    if (p := as_array(p)).ndim != 1 or not 1 <= order <= _HIGHEST_DEGREE:
        raise NotNative("a polynomial is differentiated or integrated natively only as a vector, a few times")
    return p


@composite(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any) -> Any:
    """In NumPy's steps and order, since a fit magnifies every rounding. NumPy's own warns of a poor one."""
    points, values, count = as_array(x) + 0.0, as_array(y) + 0.0, int(concrete(deg)) + 1
    is_plain = points.dtype == values.dtype == float and points.ndim == 1 and values.ndim in (1, 2)
    if not is_plain or not 1 <= count <= _HIGHEST_DEGREE or not current_trace().is_for_cpu:
        raise NotNative("`polyfit` is native only on the CPU, in double precision and for a low degree")
    check_at_most(1, points.dims[0], TypeError, "expected non-empty vector for x")
    values = conformed(values, (*points.dims, *values.dims[1:]), TypeError, "expected x and y to have same length")
    powers = np.vander(points, count)
    scale = np.sqrt(np.cumsum(powers * powers, axis=0)[-1])
    scaled, _, rank, _ = np.linalg.lstsq(powers / scale, values, points.size * np.finfo(float).eps)
    fit = in_order((scaled.T / scale).T)

    def by_numpy() -> Any:
        return new_array(emit_call(np.polyfit, [points, values, count - 1], {}, [Tensor(fit.element, fit.dims)])[0])

    return mended(fit, rank == count, by_numpy)
