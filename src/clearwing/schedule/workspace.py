"""The state of lowering: where each value is in memory, and the block that is being written."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace

from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import DType
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place, View
from clearwing.loops.nests import fresh_indices, nest, order_by_stride
from clearwing.loops.statements import Block, Statement, Store
from clearwing.loops.terms import Term, loaded_places
from clearwing.schedule.elements import Elements
from clearwing.schedule.machine import Machine
from clearwing.schedule.windows import Indices
from clearwing.simplify.folding.broadcasts import varying_axes
from clearwing.support.spans import Spans
from clearwing.symbolic import Dim, IndexMap, Shape


class Workspace:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.views: dict[Value, View] = {}
        self.homes: dict[Value, Array] = {}  # Where a tensor must be put when it is stored.
        self.known: dict[Hashable, tuple[Array, ...]] = {}  # What several nodes need, such as the bits of a mask.
        self.spans: Spans = ()
        self._parts: list[Statement | Block] = []
        self._arrays: list[Array] = []

    def elements(self) -> Elements:
        return Elements(self.views)

    def add(self, *parts: Statement | Block) -> None:
        for part in parts:
            self._parts.append(part if isinstance(part, Block) or part.spans else replace(part, spans=self.spans))

    def declare(self, array: Array) -> Array:
        self._arrays.append(array)
        return array

    def temporary(self, dtype: DType, shape: Shape = (), order: Sequence[int] | None = None, name: str = "t") -> Array:
        return self.declare(Array.dense(name, dtype, shape, order))

    def variable(self, term: Term, name: str = "t") -> Place:
        """A new variable that holds the term."""
        place = self.temporary(term.dtype, name=name).at()
        self.add(Store(place, term))
        return place

    def storage(self, value: Value, order: Sequence[int] | None = None) -> Array:
        """The array that will hold a tensor from now on."""
        array = self.homes.get(value) or self.temporary(value.dtype, value.shape, order, value.name or "t")
        self.views[value] = array.whole()
        return array

    def block(self, fill: Callable[[], object]) -> Block:
        """All that `fill` adds, as a block of its own."""
        outer = self._parts, self._arrays, self.spans, self.known
        self._parts, self._arrays, self.known = [], [], dict(self.known)
        fill()
        block = Block.of(*self._parts, arrays=self._arrays)
        self._parts, self._arrays, self.spans, self.known = outer
        return block

    def sweep(self, indices: Indices, store: Store, reduced: Collection[Dim] = ()) -> Statement | Block:
        """A nest of one store, in the order that suits all its places."""
        order = order_by_stride(indices, [store.place, *loaded_places(store.value)], reduced)
        return nest(order, replace(store, spans=self.spans), self.spans)

    def fill(self, target: View, element: Callable[[Indices], Term]) -> None:
        if 0 not in target.shape:
            indices = fresh_indices(target.shape)
            self.add(self.sweep(indices, Store(target.at(*indices), element(indices))))

    def copy(self, target: View, value: Value) -> None:
        self.fill(target, lambda indices: self.elements()(value, indices))

    def store(self, value: Value, order: Sequence[int] | None = None) -> None:
        """Computes a tensor that could be inlined into memory, by default in the layout of what it reads."""
        if 0 in value.shape:
            self.storage(value)
            return
        indices = fresh_indices(value.shape)
        term = self.elements()(value, indices)
        array = self.storage(value, layout_like(indices, indices, term) if order is None else order)
        self.add(self.sweep(indices, Store(array.at(*indices), term)))

    def store_distinct(self, value: Value) -> None:
        """Computes a tensor into memory in C order, but only once along the axes on which it is broadcast."""
        kept = varying_axes(value)
        narrow = self.temporary(value.dtype, tuple(n if k in kept else 1 for k, n in enumerate(value.shape))).whole()
        self.copy(narrow, value)
        self.views[value] = narrow.reindex(IndexMap.broadcast(narrow.shape, value.shape))

    def view(self, value: Value) -> View | None:
        """The tensor as strided memory, if it is that already."""
        if value in self.views:
            return self.views[value]
        if isinstance(value.op, ops.Reindex) and (source := self.view(value.operands[0])):
            view = source.reindex(value.op.map)
            return view if view.layout else None
        return None

    def in_memory(self, value: Value) -> View:
        """The tensor as strided memory, by a copy if need be."""
        if view := self.view(value):
            return view
        indices = fresh_indices(value.shape)
        term = self.elements()(value, indices) if 0 not in value.shape else terms.literal(0, value.dtype)
        array = self.temporary(value.dtype, value.shape, layout_like(indices, indices, term), value.name or "t")
        self.add(self.sweep(indices, Store(array.at(*indices), term)))
        return array.whole()

    def native(self, view: View, order: Sequence[int] | None = None) -> View:
        """A dense copy of the view, in native byte order."""
        copy = self.temporary(view.array.native_dtype, view.shape, order, view.array.name).whole()
        self.fill(copy, lambda indices: terms.load(view.at(*indices), self.spans))
        return copy

    def dense(self, value: Value) -> View:
        """The tensor as contiguous memory in C order and native byte order."""
        view = self.view(value)
        if view is None or not view.is_dense or not view.array.dtype.isnative:
            view = self.temporary(value.dtype, value.shape, name=value.name or "t").whole()
            self.copy(view, value)
        return view


def layout_like(kept: Indices, indices: Indices, term: Term) -> list[int]:
    """The order of the axes of an array indexed by `kept`, which matches that of what `term` reads."""
    order = order_by_stride(indices, loaded_places(term))
    return sorted(range(len(kept)), key=lambda axis: order.index(kept[axis]))
