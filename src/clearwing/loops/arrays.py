"""Memory as loops see it: arrays, places in them, and strided views of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property

from clearwing.ir.graph import Value
from clearwing.ir.types import DType
from clearwing.support.frozen import frozen
from clearwing.symbolic import (
    Dim,
    IndexMap,
    Shape,
    Symbol,
    dense_strides,
    dot,
    free_symbols,
    hint,
    interval,
    nonnegative,
    product,
)

_UNKNOWN_EXTENT = 32


def typical_extent(extent: Dim) -> int:
    """Where the data decide both ends, as in `a[lo:hi]`, their typical values say nothing of the length."""
    typical = hint(extent)
    return typical if typical > 0 else max(min(interval(extent)[1], _UNKNOWN_EXTENT), 0)


class Kind(Enum):
    OWNED = auto()  # Memory of its own, which lasts for the block that declares it.
    HANDLE = auto()  # A reference to a buffer or object: a parameter, or set by a `Move` or a `HostCall`.
    CONSTANT = auto()
    ALIAS = auto()  # The memory of `parent`, from `offset` bytes on, with other coordinates.


@frozen(eq=False)
class Array:
    """Memory with coordinates. With no axes it is a variable. Strides count elements."""

    name: str
    dtype: DType
    shape: Shape = ()
    strides: Shape = ()
    kind: Kind = Kind.OWNED
    origin: Value | None = None  # The graph's ref, if there is one, which decides what it may alias.
    visible: bool = False  # Whether the caller could see a write to it after an error.
    parent: Array | None = None
    offset: Dim = 0
    data: bytes = b""
    may_be_absent: bool = False  # A handle for a name that some path never binds, which only a check makes safe.
    per_lane: bool = False  # Its last axis is the lane of a vector loop, and it never leaves that loop.
    in_planes: bool = False  # All its real parts come before all its imaginary parts, as they do if it is `per_lane`.

    @staticmethod
    def dense(name: str, dtype: DType, shape: Shape = (), order: Sequence[int] | None = None) -> Array:
        return Array(name, dtype, shape, dense_strides(shape, order))

    @property
    def native_dtype(self) -> DType:
        """That of its elements once they are loaded."""
        return self.dtype if self.dtype.isnative else self.dtype.newbyteorder()

    @property
    def root(self) -> Array:
        return self.parent.root if self.parent else self

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        own = free_symbols(*self.shape, *self.strides, self.offset)
        return own | self.parent.symbols if self.parent else own

    @cached_property
    def fixed_size(self) -> int | None:
        """The number of elements, if that is a constant."""
        size = product(self.shape)
        return size if isinstance(size, int) else None

    @cached_property
    def greatest_size(self) -> int:
        return math.prod(max(interval(extent)[1], 0) for extent in self.shape)

    @property
    def typical_size(self) -> int:
        return math.prod(map(typical_extent, self.shape))

    @property
    def typical_bytes(self) -> int:
        return self.typical_size * self.dtype.itemsize

    @property
    def order(self) -> list[int]:
        """Its axes, from the slowest to the fastest."""
        return sorted(range(len(self.shape)), key=lambda axis: -hint(self.strides[axis]))

    def stacked(self, count: int) -> Array:
        """That many of a dense array, along a new first axis."""
        return replace(self, shape=(count, *self.shape), strides=(product(self.shape), *self.strides))

    def for_lanes(self, shape: Shape, width: int) -> Array:
        """A dense array that holds that shape of its elements for each lane."""
        return replace(Array.dense(self.name, self.native_dtype, (*shape, width)), per_lane=True)

    def at(self, *indices: Dim) -> Place:
        return Place(self, indices)

    def whole(self) -> View:
        return View(Place(self, IndexMap.identity(self.shape).targets), self.shape)

    def __repr__(self) -> str:
        return self.name


@frozen
class Place:
    """One element of an array."""

    array: Array
    indices: tuple[Dim, ...] = ()

    @cached_property
    def offset(self) -> Dim:
        """In elements, from the start of the array."""
        return dot(self.indices, self.array.strides)

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return free_symbols(*self.indices) | self.array.symbols

    @property
    def margins(self) -> list[Dim]:
        """None of these is negative if each index is in range."""
        return [margin for at, n in zip(self.indices, self.array.shape, strict=True) for margin in (at, n - 1 - at)]

    @property
    def is_within_axes(self) -> bool:
        """Whether each index is sure to be in range. That of a collapsed loop is not, as it runs on into other axes."""
        return not self.array.root.may_be_absent and all(map(nonnegative, self.margins))


@frozen
class Section:
    """The elements of an array at some `fixed` indices. Where one is None, the section spans the whole axis."""

    array: Array
    fixed: tuple[Dim | None, ...]

    @property
    def shape(self) -> Shape:
        return self._spanning(self.array.shape)

    def holds(self, other: Section) -> bool:
        return self.array is other.array and all(a in (None, b) for a, b in zip(self.fixed, other.fixed, strict=True))

    def within(self, place: Place) -> tuple[Dim, ...]:
        """The indices in the section of a place in the array."""
        return self._spanning(place.indices)

    def at(self, *indices: Dim) -> Place:
        remaining = iter(indices)
        return Place(self.array, tuple(next(remaining) if at is None else at for at in self.fixed))

    def _spanning(self, dims: Sequence[Dim]) -> tuple[Dim, ...]:
        return tuple(dim for dim, at in zip(dims, self.fixed, strict=True) if at is None)


@frozen
class View:
    """The elements at `place`, whose indices use `axis(0)`, `axis(1)`... to range over `shape`."""

    place: Place
    shape: Shape

    @property
    def array(self) -> Array:
        return self.place.array

    @cached_property
    def map(self) -> IndexMap:
        return IndexMap(self.shape, self.place.indices)

    @cached_property
    def layout(self) -> tuple[Dim, Shape] | None:
        """The offset and strides in elements, or None if the view is not strided."""
        return self.map.strides(self.array.strides)

    @property
    def is_dense(self) -> bool:
        """Whether its elements are contiguous in C order."""
        if self.layout is None:
            return False
        pairs = zip(self.shape, self.layout[1], dense_strides(self.shape), strict=True)
        return all(extent == 1 or stride == wanted for extent, stride, wanted in pairs)

    def at(self, *indices: Dim) -> Place:
        return Place(self.array, self.map(*indices))

    def reindex(self, index_map: IndexMap) -> View:
        return View(self.at(*index_map.targets), index_map.shape)

    def recast(self, dtype: DType, shape: Shape, strides: Shape) -> View:
        """The memory from this view's first element on, with other coordinates."""
        assert self.layout is not None
        base = self.array
        offset = self.layout[0] * base.dtype.itemsize
        return Array(base.name, dtype, shape, strides, Kind.ALIAS, base.origin, base.visible, base, offset).whole()
