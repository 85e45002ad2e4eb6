"""Medians and quantiles. Short lines go through a sorting network, longer ones are sorted, and the rest partitioned."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clearwing.array.checks import check, elementwise
from clearwing.array.control import either
from clearwing.array.convert import as_array, as_axes, as_operand, dims_of
from clearwing.array.functions.axes import moveaxis
from clearwing.array.functions.order_statistics import order_statistics
from clearwing.array.functions.sorting import exchanges, has_negative_zero, sort
from clearwing.array.functions.toolkit import choice, composite, in_order, iota, looked_up
from clearwing.array.registry import NotNative, call
from clearwing.array.reshaping import reshaped
from clearwing.array.routines import emit_call, modelled_on, rehearse, routine
from clearwing.array.scalars import PythonScalar, python_int
from clearwing.array.trace import current_trace
from clearwing.array.tracer import Tracer, array_or_scalar, new_array
from clearwing.ir.types import Tensor
from clearwing.symbolic import Dim, Shape, at_most, axis, hint, product

_WIDEST_NETWORK = 32
_WIDEST_BUSY_NETWORK = 64  # Worth its compile time for an array of `_BUSY` elements.
_BUSY = 1 << 18
_LONGEST_SORT = 4096  # Beyond this, a selection repays its call of Python.
_LONG_FOR_NUMPY = 600  # From here, its `nanmedian` goes line by line, and gives C order.

_SKIPPING_NAN = (np.nanmedian, np.nanquantile, np.nanpercentile)


@dataclass(frozen=True, slots=True)
class _Lines:
    """The lines that a reduction runs along, each in order."""

    at: Callable[[Any, Any], Iterable[Any]]  # Each line's elements at two places, which broadcast against the lines.
    count: Any  # How many elements of each line count.


def _by_network(wires: list[Any], skips_nan: bool) -> _Lines:
    """Each wire holds one element of every line, so the lines are sorted side by side. A NaN reaches all wires."""
    count = sum(~np.isnan(wire) for wire in wires) if skips_nan else len(wires)
    values = [(np.fmin(wire, np.inf) if skips_nan else wire).read() for wire in wires]
    for low, high in exchanges(len(wires)):
        values[low], values[high] = (elementwise(name, values[low], values[high]) for name in ("minimum", "maximum"))

    def at(place: Any) -> Any:
        if isinstance(place, int):
            return array_or_scalar(values[place])
        return functools.reduce(lambda other, k: choice(place == k, at(k), other), range(1, len(values)), at(0))

    return _Lines(lambda *places: map(at, places), count)


def _by_sorting(lines: Tracer, skips_nan: bool) -> _Lines:
    ordered, kept = sort(lines), lines.dims[:-1]

    def at(place: Any) -> Any:
        indices = call(np.broadcast_arrays, *(iota(kept, axis(k)) for k in range(len(kept))), place)
        found = looked_up(ordered, *indices)
        return found if skips_nan else choice(np.isnan(ordered[..., -1]), ordered[..., -1], found)

    count = (~np.isnan(lines)).sum(axis=-1) if skips_nan else lines.shape[-1]
    return _Lines(lambda *places: map(at, places), count)


def _by_selection(lines: Tracer) -> _Lines:
    def at(*pair: Any) -> Iterable[Any]:
        """The places end in an axis of 1 for each axis across the lines, which the result has in full."""
        places = call(np.stack, pair)
        places = places.reshape(places.shape[: max(places.ndim - lines.ndim + 1, 1)])
        found = Tensor(lines.element, (*places.dims, *lines.dims[:-1]))
        return new_array(emit_call(order_statistics, [lines, places], {}, [found])[0])

    return _Lines(at, lines.shape[-1])


def _lines(a: Tracer, axes: tuple[int, ...], skips_nan: bool, is_one_place: bool) -> _Lines:
    moved = moveaxis(a, axes, range(-len(axes), 0))
    kept, within = moved.dims[: a.ndim - len(axes)], moved.dims[a.ndim - len(axes) :]
    length, widest = product(within), _WIDEST_BUSY_NETWORK if hint(product(a.dims)) >= _BUSY else _WIDEST_NETWORK
    if is_one_place and isinstance(length, int) and length <= widest:
        return _by_network([moved[(..., *index)] for index in np.ndindex(within)], skips_nan)
    lines = new_array(reshaped(moved.read(), (*kept, length)))
    return _by_sorting(lines, skips_nan) if hint(length) <= _LONGEST_SORT else _by_selection(lines)


def _middle(lines: _Lines, dtype: Any) -> Any:
    """As a mean, which starts from zero."""
    low, high = (found.astype(dtype) for found in lines.at((lines.count - 1) // 2, lines.count // 2))
    return choice(lines.count % 2 == 1, 0 + low, (0 + low + high) / 2)


def _interpolated(lines: _Lines, fraction: Any) -> Any:
    """From the nearer of two elements, in the steps that NumPy takes."""
    position = (lines.count - 1) * fraction
    place = position.astype(np.intp)
    weight, (low, high) = position - place, lines.at(place, np.minimum(place + 1, lines.count - 1))
    return choice(weight >= 0.5, high - (high - low) * (1 - weight), low + (high - low) * weight)


@dataclass(frozen=True, slots=True)
class _Statistic:
    """One call of a median or a quantile."""

    function: Any
    a: Tracer
    q: tuple[Any, ...]  # Nothing, for a median.
    keywords: dict[str, Any]

    @staticmethod
    def of(function: Any, a: Any, q: tuple[Any, ...], axis: Any, keepdims: Any, **keywords: Any) -> _Statistic:
        array = as_array(a)
        axes = as_axes(axis, array.ndim)
        named = None if axis is None else axes[0] if len(axes) == 1 else axes
        return _Statistic(function, array, q, {**keywords, "axis": named, "keepdims": bool(keepdims)})

    @property
    def axes(self) -> tuple[int, ...]:
        return as_axes(self.keywords["axis"], self.a.ndim)

    @property
    def shape(self) -> Shape:
        kept = (k for k in range(self.a.ndim) if self.keywords["keepdims"] or k not in self.axes)
        return (*(dims_of(self.q[0]) if self.q else ()), *(1 if k in self.axes else self.a.dims[k] for k in kept))

    @property
    def skips_nan(self) -> bool:
        return self.function in _SKIPPING_NAN and self.a.element.kind == "f"

    @property
    def length(self) -> Dim:
        return product(self.a.dims[k] for k in self.axes)

    @property
    def has_formula(self) -> bool:
        is_real = self.a.element.kind in "iuf" and self.a.element != np.float16
        has_lines = bool(self.axes) and 0 not in self.a.dims
        is_long_with_gaps = self.skips_nan and hint(self.length) > _LONGEST_SORT
        return current_trace().is_for_cpu and is_real and has_lines and not is_long_with_gaps

    def sample(self) -> Any:
        return rehearse(self.function, self.a, *self.q, **self.keywords)

    def by_numpy(self) -> Any:
        return routine(self.function, [self.a, *self.q], [self.shape], **self.keywords)

    def by_formula(self, formula: Callable[[_Lines], Any]) -> Any:
        def computed() -> Any:
            lines = _lines(self.a, self.axes, self.skips_nan, not any(map(dims_of, self.q)))
            result = choice(lines.count > 0, formula(lines), np.nan)
            return modelled_on(self.sample(), reshaped(result.read(), self.shape))

        suits = as_array(True)[()]
        if not all(at_most(1, extent) for extent in self.a.dims):  # Then the data decide, and a hint says little.
            outgrows_sort = hint(self.length) <= _LONGEST_SORT and python_int(self.length) > _LONGEST_SORT
            suits = suits & (self.a.size > 0) & call(np.logical_not, outgrows_sort)
        if self.function is not np.median and self.a.element.kind == "f":
            # What these give depends on how NumPy orders equal numbers, and on which of its formulas overflows.
            suits = suits & ~(has_negative_zero(self.a) | np.any(abs(self.a) > np.finfo(self.a.element).max / 2))
        return either(suits, computed, self.by_numpy)


def _median(function: Any, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    statistic = _Statistic.of(function, a, (), axis, keepdims)
    array = statistic.a
    is_permuted = array.ndim - len(statistic.axes) > 1 and array.order != tuple(range(array.ndim))
    if function is np.nanmedian and is_permuted and python_int(statistic.length) >= _LONG_FOR_NUMPY:
        statistic = replace(statistic, a=in_order(array))
    if not statistic.has_formula:
        return statistic.by_numpy()
    return statistic.by_formula(lambda lines: _middle(lines, statistic.sample().dtype))


def _quantile(function: Any, a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: Any = False) -> Any:
    q, is_percent = as_operand(q), function in (np.percentile, np.nanpercentile)
    statistic = _Statistic.of(function, a, (q,), axis, keepdims, method=method)
    array, dtype = statistic.a, statistic.sample().dtype
    is_whole = isinstance(q, PythonScalar) and q.element.kind != "f" and not is_percent
    may_be_empty = not all(at_most(1, extent) for extent in array.dims)
    if is_whole or (function in _SKIPPING_NAN and (may_be_empty or (statistic.skips_nan and dtype != array.dtype))):
        raise NotNative("the type or the shape of this quantile depends on the data")
    fraction = as_array(q) / 100 if is_percent else as_array(q)
    is_double = dtype == fraction.dtype == float and array.element != np.float32
    if not (statistic.has_formula and is_double and method == "linear"):
        return statistic.by_numpy()
    check(np.all((fraction >= 0) & (fraction <= 1)), ValueError, "Quantiles must be in the range [0, 1]")
    if fraction.ndim:
        fraction = fraction[(..., *[None] * (array.ndim - len(statistic.axes)))]
    return statistic.by_formula(lambda lines: _interpolated(lines, fraction))


for _middle_of in (np.median, np.nanmedian):
    composite(_middle_of)(functools.partial(_median, _middle_of))
for _quantile_of in (np.quantile, np.percentile, np.nanquantile, np.nanpercentile):
    composite(_quantile_of)(functools.partial(_quantile, _quantile_of))
