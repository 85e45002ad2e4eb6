"""Functions from the indices of one array to those of another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from clearwing.support.frozen import frozen
from clearwing.symbolic.expr import Dim, Shape, Symbol, add_up, free_symbols, split_affine
from clearwing.symbolic.simplify import floor_divide, modulo, substitute

LARGEST_EXTENT = 2**48
"""No array that fits in memory has a longer axis."""


class _Axis(Symbol):
    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return axis, (_AXES.index(self),)


_AXES: tuple[Symbol, ...] = tuple(_Axis(f"i{position}", 0, LARGEST_EXTENT) for position in range(64))
AXES = frozenset(_AXES)


def axis(position: int) -> Symbol:
    """The placeholder for the index along an axis, within an `IndexMap`."""
    return _AXES[position]


def axes_in(dim: Dim) -> list[int]:
    """The positions of the axes that `dim` mentions, in order."""
    return sorted(_AXES.index(symbol) for symbol in free_symbols(dim) & AXES)


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def dot(left: Iterable[Dim], right: Iterable[Dim]) -> Dim:
    return add_up([a * b for a, b in zip(left, right, strict=True)])


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """Strides in elements of a gapless array whose axes, slowest first, are `order` (C by default)."""
    strides: list[Dim] = [0] * len(shape)
    step: Dim = 1
    for position in reversed(range(len(shape)) if order is None else order):
        strides[position], step = step, step * shape[position]
    return tuple(strides)


@frozen(slots=True)
class IndexMap:
    """Maps each index within `shape` to `targets`, which are written in terms of `axis(0)`, `axis(1)`..."""

    shape: Shape
    targets: tuple[Dim, ...]

    def __post_init__(self) -> None:
        if 1 in self.shape:  # An axis of one element has one index, which gives equal maps one form.
            single: dict[Symbol, Dim] = {axis(k): 0 for k, extent in enumerate(self.shape) if extent == 1}
            object.__setattr__(self, "targets", tuple(substitute(target, single) for target in self.targets))

    @staticmethod
    def identity(shape: Shape) -> IndexMap:
        return IndexMap(shape, _AXES[: len(shape)])

    @staticmethod
    def transpose(source: Shape, order: Sequence[int]) -> IndexMap:
        """The map of `np.transpose(x, order)`."""
        return IndexMap(tuple(source[k] for k in order), tuple(axis(order.index(k)) for k in range(len(source))))

    @staticmethod
    def broadcast(source: Shape, shape: Shape) -> IndexMap:
        """The map of `np.broadcast_to(x, shape)`, where only extents of exactly 1 stretch."""
        extra = len(shape) - len(source)
        return IndexMap(shape, tuple(0 if extent == 1 else axis(extra + k) for k, extent in enumerate(source)))

    @staticmethod
    def reshape(source: Shape, shape: Shape) -> IndexMap:
        """The map of `np.reshape(x, shape)`."""
        flat = dot(_AXES[: len(shape)], dense_strides(shape))
        digits = zip(dense_strides(source), source, strict=True)
        return IndexMap(
            shape, tuple(0 if 0 in (step, n) else modulo(floor_divide(flat, step), n) for step, n in digits)
        )

    def __call__(self, *indices: Dim) -> tuple[Dim, ...]:
        values = dict(zip(_AXES, indices, strict=False))
        return tuple(substitute(target, values) for target in self.targets)

    def after(self, first: IndexMap) -> IndexMap:
        """The map that applies `first` and then this one: that of a view `first` of a view `self`."""
        return IndexMap(first.shape, self(*first.targets))

    def strides(self, source_strides: Shape) -> tuple[Dim, Shape] | None:
        """The offset and strides of this view of strided memory, or None if it is not strided."""
        parts = split_affine(dot(self.targets, source_strides), _AXES[: len(self.shape)])
        return None if parts is None or free_symbols(*parts[1]) & AXES else parts

    @property
    def symbols(self) -> frozenset[Symbol]:
        return free_symbols(*self.shape, *self.targets) - AXES
