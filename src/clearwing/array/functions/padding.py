"""`np.pad`: along each axis in turn, the array between two borders. The interior thus needs no index arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from clearwing.array.checks import MOST_BYTES, check
from clearwing.array.convert import as_array, as_axis, as_dim, as_stored, as_tensor
from clearwing.array.functions.toolkit import (
    along,
    axes_of,
    check_at_most,
    composite,
    in_order,
    is_sequence,
    items,
    remapped,
    replaced,
)
from clearwing.array.layout import order_or_fortran
from clearwing.array.registry import NotNative, call
from clearwing.array.scalars import NumpyScalar, python_int
from clearwing.array.tracer import Tracer, new_array
from clearwing.symbolic import Dim, Symbol, at_most, axis, maximum, minimum, modulo, substitute


def _mirrored(place: Dim, period: Dim, last: Dim) -> Dim:
    phase = modulo(place, maximum(period, 1))
    return minimum(phase, last - phase)


# Which element of an axis of `n` stands at the place `i` beyond its ends.
_SOURCES: dict[str, Callable[[Dim, Dim], Dim]] = {
    "edge": lambda i, n: minimum(maximum(i, 0), n - 1),
    "wrap": modulo,
    "reflect": lambda i, n: _mirrored(i, 2 * n - 2, 2 * n - 2),
    "symmetric": lambda i, n: _mirrored(i, 2 * n, 2 * n - 1),
}
_STATISTICS: dict[str, Callable[..., Any]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}

# The one keyword that a mode takes, and its default.
_OPTIONS: dict[str, tuple[str, Any]] = {
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(("empty", "edge", "wrap"), ("", 0)),
    **dict.fromkeys(("reflect", "symmetric"), ("reflect_type", "even")),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
}


@dataclass(frozen=True, slots=True)
class _Border:
    """What is added at one end of an axis."""

    array: Any
    position: int
    width: Dim
    is_before: bool

    @property
    def extent(self) -> Dim:
        return self.array.dims[self.position]  # type: ignore[no-any-return]

    def filled(self, mode: str, option: Any) -> Any:
        if mode in ("constant", "empty"):
            return self._repeating(new_array(as_stored(option, self.array.element)))
        check((python_int(self.extent) > 0) | (python_int(self.width) == 0), ValueError, "can't extend an empty axis")
        if mode in _SOURCES:
            return self._turned(mode) if mode in ("reflect", "symmetric") and option == "odd" else self._copied(mode)
        if not all(at_most(1, extent) for extent in self.array.dims):
            raise NotNative(f"`pad` in the mode {mode!r} is native only for an array that is never empty")
        return self._ramp(option) if mode == "linear_ramp" else self._statistic(_STATISTICS[mode], option)

    def _repeating(self, values: Any) -> Any:
        return np.broadcast_to(values, replaced(self.array.shape, self.position, python_int(self.width)))

    def _nearest(self, count: Any) -> Any:
        return self.array[along(self.position, slice(count) if self.is_before else slice(-count, None))]

    def _copied(self, mode: str) -> Any:
        step = Symbol("step", 0, self.width - 1)  # Its bounds let the index simplify.
        place = step - self.width if self.is_before else step + self.extent
        source = substitute(_SOURCES[mode](place, self.extent), {step: axis(self.position)})
        shape = replaced(self.array.dims, self.position, self.width)
        return remapped(self.array, shape, replaced(axes_of(self.array.ndim), self.position, source))

    def _turned(self, mode: str) -> Any:
        """The reflection, mirrored again in the value at the edge."""
        if not at_most(2, self.extent) or not at_most(self.width + (mode == "reflect"), self.extent):
            raise NotNative("an odd reflection is native only where it is not reflected again")
        return (2 * self._nearest(1) - self._copied(mode)).astype(self.array.dtype)

    def _ramp(self, end: Any) -> Any:
        edge, count = self._nearest(1).squeeze(self.position), python_int(self.width)
        ramp = call(np.linspace, end, edge, count, endpoint=False, dtype=self.array.dtype, axis=self.position)
        return ramp if self.is_before else np.flip(ramp, self.position)

    def _statistic(self, function: Callable[..., Any], length: Any) -> Any:
        if length is not None and (type(length) is not int or length < 1):
            raise NotNative("`stat_length` is native only as a positive constant")
        value = function(self.array if length is None else self._nearest(length), self.position, keepdims=True)
        return self._repeating((value.round() if self.array.dtype.kind in "iu" else value).astype(self.array.dtype))


@composite(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    array = as_array(array)
    if mode not in _OPTIONS or kwargs.keys() - {_OPTIONS[mode][0]}:
        raise NotNative(f"`pad` in the mode {mode!r} with these options has no native implementation")
    if isinstance(pad_width, dict):
        given = {as_axis(key, array.ndim): width for key, width in pad_width.items()}
        pad_width = [_pairs(given.get(position, 0), 1)[0] for position in range(array.ndim)]
    option = kwargs.get(*_OPTIONS[mode])
    order, options = order_or_fortran(array), _pairs(option, array.ndim)
    if mode in ("constant", "linear_ramp"):
        options = _typed(options, as_array(option))
    for position, widths in enumerate(_pairs(pad_width, array.ndim)):
        borders = [_Border(array, position, _width(width), side == 0) for side, width in enumerate(widths)]
        before, after = (
            [b.filled(mode, given)] if b.width != 0 else [] for b, given in zip(borders, options[position])
        )
        array = np.concatenate([*before, array, *after], axis=position)
    return in_order(array, order)


def _pairs(given: Any, rank: int) -> list[list[Any]]:
    """A number, a pair or a pair for each axis, as a pair for each axis."""
    rows = [items(row) for row in given] if any(map(is_sequence, items(given))) else [items(given)]
    fits = len(rows) in (1, rank) and {len(row) for row in rows} in ({1}, {2})
    check(fits, ValueError, "operands could not be broadcast to a pair for each axis")
    return [[row[0], row[-1]] for row in (rows * rank if len(rows) == 1 else rows)]


def _typed(pairs: list[list[Any]], given: Tracer) -> list[list[Any]]:
    """The numbers in their common dtype: NumPy's scalars if there is one number or one pair, and else Python's."""
    scalars: list[list[Any]] = [[NumpyScalar(as_tensor(number, given.element)) for number in pair] for pair in pairs]
    is_one_pair = given.dims in ((), (1,), (2,), (1, 1), (1, 2))
    return scalars if is_one_pair else [[number.item() for number in pair] for pair in scalars]


def _width(width: Any) -> Dim:
    check(as_array(width).dtype.kind == "i", TypeError, "`pad_width` must be of integral type.")
    check_at_most(0, as_dim(width), ValueError, "index can't contain negative values")
    check_at_most(as_dim(width), MOST_BYTES // 4, ValueError, "array is too big")
    return maximum(as_dim(width), 0)
