"""Lists whose length is known only at run time.

Items are packed by one layout into columns. A column of numbers is a native buffer, and a column of
arrays or objects is a real list, which keeps their identity.
"""

from __future__ import annotations

import functools
import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np

from clearwing.array.checks import check
from clearwing.array.convert import as_dim
from clearwing.array.scalars import python_int, python_scalar
from clearwing.array.trace import builder as current_builder
from clearwing.array.tracer import NO_TOKEN, Tracer, new_array
from clearwing.capture import limits, prelude, sequences
from clearwing.capture.boundary import Live
from clearwing.capture.boundary.inputs import is_constant
from clearwing.capture.branches import branch
from clearwing.capture.context import Context, Site
from clearwing.capture.heap import Store
from clearwing.capture.host import NO_KEYWORDS, HostCall, boxed
from clearwing.capture.layouts import (
    NOTHING,
    Array,
    Choice,
    Edge,
    Free,
    Group,
    Layout,
    Number,
    Object,
    Same,
    leaves,
    put_together,
)
from clearwing.capture.natives import apply, natively
from clearwing.capture.number_columns import NoOneArray, array_of
from clearwing.capture.packing import Packer, declare, stored_dtypes
from clearwing.capture.probes import NoDummy
from clearwing.capture.signals import NeedsUnrolling, Restart
from clearwing.capture.values import PYTHON_NUMBERS, Symbolic, is_number, reachable, type_of
from clearwing.ir.graph import Value
from clearwing.ir.private import Private, item_of_column, new_column, put_in_column, stack_column
from clearwing.ir.types import FLOAT64, DType, Opaque, Ref, Tensor
from clearwing.support.frozen import frozen
from clearwing.symbolic import (
    LARGEST_EXTENT,
    Dim,
    Expr,
    IndexMap,
    Shape,
    Symbol,
    axis,
    dense_strides,
    maximum,
    minimum,
    wrap,
)

_FIRST_CAPACITY = 16
_STATE = ("start", "length", "columns")
_AT_THE_ENDS = ("append", "extend", "pop", "popleft", "clear")
_ANYWHERE = ("insert", "reverse", "appendleft")


class _AnyEdge(Edge):
    """An item outlives whatever region appended it, so it can name nothing but the call's own sizes."""

    def is_inside(self, item: Value | Dim) -> bool:
        return isinstance(item, Value) or (
            isinstance(item, Expr) and not item.symbols <= self.context.boundary.symbols.keys()
        )

    def _array(self, array: Tracer) -> Array:
        return replace(super()._array(array), has_token=False)  # A real list holds the object.


def with_items(context: Context, layout: Layout, items: Sequence[Any]) -> Layout | None:
    """The layout that also fits the items, or None if columns cannot hold them."""
    edge = _AnyEdge(context, [])
    try:
        layout = functools.reduce(edge.join, items, layout)
    except NeedsUnrolling:
        return None
    layout = edge.open(layout.value) if isinstance(layout, Same) and is_number(layout.value) else layout
    if _is_row(layout):
        return layout if all(id(item) in context.sites for item in items) else None
    return layout if _is_storable(layout) else None


def _is_row(layout: Layout) -> bool:
    """Whether it is a list of numbers. Columns lose its identity, so it can only be read as a row of an array."""
    if not isinstance(layout, Group) or layout.kind is not list or not layout.parts:
        return False
    return all(isinstance(part, Number) or is_number(getattr(part, "value", None)) for part in layout.parts)


def _is_storable(layout: Layout) -> bool:
    match layout:
        case Same(value):
            return is_constant(value)
        case Group(kind, _, parts):
            return issubclass(kind, tuple) and all(map(_is_storable, parts))
        case Choice(options):
            return all(map(_is_storable, options)) and all(isinstance(leaf, Number) for leaf in leaves(layout))
    return True


def _is_integer(index: Any) -> bool:
    kind = type_of(index)
    return kind is not None and issubclass(kind, int | np.integer) and not isinstance(index, Symbolic)


def _can_grow(container: Any) -> bool:
    return type(container) is list or (type(container) is deque and container.maxlen != 0)


def refuse_growth(
    context: Context, container: Any, items: Sequence[Any], what_happens: str, patience: int = limits.CHEAP_TRIPS
) -> NoReturn:
    """Unrolls a short loop, or else starts again with the list as one that can grow at run time."""
    _, site = context.sites.get(id(container), (None, None))
    layout = with_items(context, NOTHING, items) if _can_grow(container) else None
    if site is None or layout is None or site in context.lessons.lists or site in context.lessons.impatient_lists:
        context.refuse_container(container, what_happens, patience=4 * patience)
    is_native = all(isinstance(leaf, Number) for leaf in leaves(layout))

    def let_it_grow() -> NoReturn:
        context.lessons.lists[site] = layout
        if patience and (is_native or type(container) is list):
            context.lessons.impatient_lists[site] = True
        raise Restart

    budget = limits.CHEAP_NODES if is_native else limits.STEADY_NODES
    raise NeedsUnrolling(f"a list {what_happens}", None, let_it_grow, patience, budget)


def made(context: Context, container: Any) -> Any:
    """A container that the program has just made, in the form that earlier runs have found it to need."""
    site = context.site
    if site in context.lessons.live_containers:
        return boxed(context, container, borrows=False)
    if site in context.lessons.lists and _can_grow(container):
        growing = GrowingList.empty(context, site, type(container), getattr(container, "maxlen", None))
        for item in container:
            growing.append(context, item)
        return growing
    context.sites[id(container)] = container, site
    return container


@dataclass(eq=False, repr=False)
class GrowingList(sequences.Sequence):
    """A list or a deque. `state` holds its `columns`, the row at which it has its `start`, and its `length`."""

    site: Site
    layout: Layout
    state: Store
    kind: type
    maxlen: int | None = field(default=None, kw_only=True)

    @staticmethod
    def empty(context: Context, site: Site, kind: type, maxlen: int | None = None) -> GrowingList:
        layout = context.lessons.lists[site]
        if _is_row(layout):
            context.restricted_lists.add(site)
        columns = tuple(
            new_array(Tensor(leaf.dtype, (_FIRST_CAPACITY,)))
            if isinstance(leaf, Number)
            else HostCall(context, new_column, (), NO_KEYWORDS, True).result(list)
            for leaf in leaves(layout)
        )
        growing = GrowingList(site, layout, context.new_store(start=0, length=0, columns=columns), kind, maxlen=maxlen)
        context.sites[id(growing)] = growing, site
        return growing

    def pieces(self) -> tuple[tuple[Any, ...], Sequence[Any]]:
        return (self.site, self.layout, self.kind, self.maxlen), [self.state.variables[name] for name in _STATE]

    @classmethod
    def assemble(cls, fixed: tuple[Any, ...], parts: Sequence[Any]) -> GrowingList:
        site, layout, kind, maxlen = fixed
        return cls(site, layout, Store(-1, dict(zip(_STATE, parts))), kind, maxlen=maxlen)

    def before_change(self, context: Context) -> None:
        if id(self) in context.frozen:
            context.lessons.live_containers.update(
                context.sites[id(copy)][1] for copy in context.frozen[id(self)][1] if id(copy) in context.sites
            )
            self.refuse(context, "is changed after a branch or a loop has copied it")

    @property
    def python_type(self) -> type:
        return self.kind

    @property
    def size(self) -> Any:
        return self.state.variables["length"]

    @property
    def columns(self) -> tuple[Any, ...]:
        return self.state.variables["columns"]  # type: ignore[no-any-return]

    @property
    def length(self) -> Dim:
        return _extent(self.size)

    @property
    def start(self) -> Dim:
        return _extent(self.state.variables["start"])

    @property
    def is_hosted(self) -> bool:
        return any(isinstance(column, Live) for column in self.columns)

    @property
    def is_flat(self) -> bool:
        """Whether each item is one row of native columns."""
        return not self.is_hosted

    def sizes(self) -> tuple[Any, ...]:
        return self.size, self.state.variables["start"]

    def parts(self) -> Sequence[Any]:
        return [self.state]

    def refuse(self, context: Context, what_happens: str) -> NoReturn:
        """A loop that was not worth unrolling for a list that can grow may be, now that the other way is the host."""
        lessons = context.lessons
        if lessons.impatient_lists.get(self.site):
            lessons.impatient_lists[self.site] = False
            del lessons.lists[self.site]
        else:
            lessons.live_containers.add(self.site)
        raise Restart

    def _require_items(self, context: Context) -> None:
        if _is_row(self.layout):
            self.refuse(context, "gives back a list that it holds")

    def item(self, context: Context, index: Dim) -> Any:
        self._require_items(context)
        values = []
        for leaf, column in zip(leaves(self.layout), self.columns):
            if isinstance(column, Tracer):
                values.append(column.reindexed(IndexMap((), (self.start + index,))).read())
            else:
                call = HostCall(context, item_of_column, (column, python_int(index)), NO_KEYWORDS, True)
                values += call.emit(*declare(leaf))
        return self.unpacked(context, values)

    def unpacked(self, context: Context, values: Sequence[Value]) -> Any:
        """An item. Its arrays only stand for those that the real list holds."""
        item = Packer(context).unpack(self.layout, iter(values))
        arrays = (part for part in reachable([item], context.boundary.is_external) if isinstance(part, Tracer))
        context.listed_arrays += [(array, array.ref, array.writeable) for array in arrays]
        return item

    def put(self, context: Context, index: Dim, item: Any) -> None:
        self.before_change(context)
        layout = with_items(context, self.layout, [item])
        if layout is None:
            self.refuse(context, "holds an item that has no layout")
        if layout != self.layout:
            context.lessons.lists[self.site] = layout
            raise Restart
        for column, value in zip(self.columns, Packer(context).pack(layout, item)):
            if isinstance(column, Tracer):
                column.reindexed(IndexMap((), (self.start + index,))).write(value)
            else:
                held = Live(value) if isinstance(value.type, Opaque) else Tracer(value)
                arguments = (column, python_int(index), _is_view(context, item, value), held)
                HostCall(context, put_in_column, arguments, NO_KEYWORDS, True).emit([])

    def append(self, context: Context, item: Any) -> None:
        if self.maxlen is not None:
            branch(context, self.size >= self.maxlen, lambda: self._drop_first(context), lambda: None)
        length = self.length
        capacities = [column.dims[0] for column in self.columns if isinstance(column, Tracer)]
        if capacities:
            is_full = python_int(self.start + length) >= python_int(capacities[0])
            branch(context, is_full, lambda: self._move(context, length, 2 * length + _FIRST_CAPACITY), lambda: None)
        self.put(context, length, item)
        context.assign("length", self.size + 1, self.state)

    def extend(self, context: Context, items: Any) -> None:
        context.call(prelude.extend, self, items)

    def has_method(self, name: str) -> bool:
        """Real lists of arrays change only at their ends."""
        is_native = name in _AT_THE_ENDS or (name in _ANYWHERE and not self.is_hosted)
        return is_native and hasattr(self.kind, name)

    def pop(self, context: Context, index: Any = -1) -> Any:
        natively(check, self.size > 0, IndexError, f"pop from an empty {self.kind.__name__}")
        if type(index) is not int or index not in (0, -1):
            return self._pop_within(context, index)
        item = self.item(context, self.length - 1 if index else 0)
        if index == 0:
            self._drop_first(context)
        else:
            self._drop_last(context)
        return item

    def _pop_within(self, context: Context, index: Any) -> Any:
        if self.is_hosted or self.kind is deque or not _is_integer(index):
            self.refuse(context, "loses an item from its middle")
        position = sequences.index_within(index, self.length, "pop")
        item = self.item(context, position)
        self._shift(maximum(self.length - position - 1, 0), position + 1, position)
        self._drop_last(context)
        return item

    def _shift(self, count: Dim, source: Dim, target: Dim) -> None:
        for column in self.columns:
            self.stretch(column, count, target).write(self.stretch(column, count, source).read())

    def _drop_first(self, context: Context) -> None:
        """Numbers stay where they are, and a real list lets go of its item."""
        for column in self.columns:
            if isinstance(column, Live):
                HostCall(context, Private(operator.delitem), (column, 0), NO_KEYWORDS, True).emit([])
        context.assign("length", self.size - 1, self.state)
        context.assign("start", self.state.variables["start"] + 1, self.state)

    def appendleft(self, context: Context, item: Any) -> None:
        if self.maxlen is not None:
            branch(context, self.size >= self.maxlen, lambda: self._drop_last(context), lambda: None)
        length, spare = self.length, self.length + _FIRST_CAPACITY
        is_full = python_int(self.start) == 0
        branch(context, is_full, lambda: self._move(context, length, length + 2 * spare, spare), lambda: None)
        context.assign("start", self.state.variables["start"] - 1, self.state)
        context.assign("length", self.size + 1, self.state)
        self.put(context, 0, item)

    def _drop_last(self, context: Context) -> None:
        context.assign("length", self.size - 1, self.state)

    def popleft(self, context: Context) -> Any:
        return self.pop(context, 0)

    def insert(self, context: Context, index: Any, item: Any) -> None:
        if self.kind is deque or not _is_integer(index):
            self.refuse(context, "gains an item in its middle")
        length = self.length
        position = minimum(maximum(wrap(natively(as_dim, index), length), 0), length)
        self.append(context, item)
        self._shift(maximum(length - position, 0), position, position + 1)
        self.put(context, position, item)

    def reverse(self, context: Context) -> None:
        for column in self.columns:
            rows = self.stretch(column, self.length)
            rows.write(rows[::-1].read())

    def stretch(self, column: Tracer, length: Dim, first: Dim = 0) -> Tracer:
        return column.reindexed(IndexMap((length,), (self.start + first + axis(0),)))

    def clear(self, context: Context) -> None:
        context.assign("length", 0, self.state)

    def reserve(self, context: Context, count: Dim) -> None:
        """Makes room for more items, so that appending them needs no test and the columns stay where they are."""
        if isinstance(self.size, int) and id(self) not in context.frozen and self.maxlen is None:
            self._move(context, self.size, self.size + maximum(count, 0) + 1)

    def _move(self, context: Context, length: Dim, capacity: Dim, start: Dim = 0) -> None:
        def moved(column: Tracer) -> Tracer:
            larger = new_array(Tensor(column.dtype, (capacity,)))
            if length != 0:
                larger.reindexed(IndexMap((length,), (start + axis(0),))).write(self.stretch(column, length).read())
            return larger

        context.assign("columns", tuple(moved(c) if isinstance(c, Tracer) else c for c in self.columns), self.state)
        context.assign("start", python_int(start), self.state)

    def listed(self, context: Context, length: Dim, first: Dim = 0) -> Any:
        """A real list of some items. Those in real lists are taken from the start."""
        self._require_items(context)
        columns = [self.stretch(c, length, first) if isinstance(c, Tracer) else c for c in self.columns]
        arguments = (_Builder(self.layout), python_int(length), *columns)
        return HostCall(context, Private(_build_list), arguments, NO_KEYWORDS, True).result(list)

    def as_object(self, context: Context) -> Any:
        items = self.listed(context, self.length)
        if self.kind is list:
            return items
        return HostCall(context, Private(deque), (items, self.maxlen), NO_KEYWORDS, True).result(deque)

    def as_operand(self, context: Context) -> Any:
        length = self.length
        is_empty = python_int(length) == 0
        if self.layout == Number(float) or self.layout == Number(np.float64):
            return self._numbers(context, length)
        return branch(
            context, is_empty, lambda: new_array(Tensor(FLOAT64, (0,))), lambda: self._filled(context, length)
        )

    def check_fit(self, context: Context, dtype: DType) -> None:
        """It is enough that the extremes fit, if all its numbers are converted by one rule."""
        numbers = [] if self.is_hosted else list(_numbers_in(self.layout))
        kinds = _kinds_in(self.layout) if numbers else set()
        classes = {np.dtype(kind).kind for kind in kinds}
        is_mixed = len(kinds if dtype.kind == "u" else classes - {"b"}) > 1
        if ("c" in classes and dtype.kind in "iuf") or (is_mixed and dtype.kind in "iu"):
            self.refuse(context, "has numbers that NumPy converts one by one")
        if numbers and dtype.kind in "iu":
            ends = [number.value * (self.size > 0) for number in numbers if isinstance(number, Same)]
            for leaf, column in zip(leaves(self.layout), self.columns):
                if isinstance(leaf, Number) and not np.can_cast(leaf.dtype, dtype):
                    rows = self.stretch(column, self.length)
                    ends += [leaf.wrap(extreme(initial=0).read()) for extreme in (rows.min, rows.max)]
            apply(context, np.array, (ends, dtype))

    def example(self, dummies: Any) -> list[Any]:
        def sample(leaf: Number | Array | Object) -> list[Any]:
            if isinstance(leaf, Object) or isinstance(self.layout, Choice):
                raise NoDummy
            extents = leaf.shape if isinstance(leaf, Array) else ()
            shape = tuple(extent.hint if isinstance(extent, Free) else dummies.size(extent) for extent in extents)
            order = leaf.order if isinstance(leaf, Array) else ()
            return [dummies.filled(shape, leaf.dtype, order)[()] for _ in range(length)]

        length = dummies.list_length(may_be_shape=any(np.dtype(kind).kind in "iu" for kind in _kinds_in(self.layout)))
        return _build_list(_Builder(self.layout), length, *map(sample, leaves(self.layout)))

    def stacked(self, context: Context) -> Tracer | None:
        """`np.stack` of arrays that have one shape, with the shape that this is known to give."""
        leaf = self.layout
        if not isinstance(leaf, Array) or leaf.order != tuple(sorted(leaf.order)):
            return None
        types, symbols = declare(leaf)
        assert isinstance(types[0], Ref)
        shape = (self.length, *types[0].shape)
        call = HostCall(context, stack_column, (self.columns[0], self.size), NO_KEYWORDS, True)
        fresh = [symbol for symbol in symbols if symbol in shape]
        (ref,) = call.emit([Ref(leaf.dtype.newbyteorder("="), shape, dense_strides(shape))], fresh)
        return Tracer(ref, True, range(len(shape)))

    def joined(self, context: Context, promoted: Callable[[Shape], Shape], along: Callable[[int], int]) -> Any:
        """`np.concatenate` of arrays that are sure to have one shape, once that is `promoted`.

        `along` gives the axis for their rank.
        """
        shape = self.layout.shape if isinstance(self.layout, Array) else ()
        if not shape or any(isinstance(extent, Free) for extent in shape):
            return None
        rank = len(promoted((0,) * len(shape)))
        if not -rank <= along(rank) < rank or (whole := self.stacked(context)) is None:
            return None
        (count, *extents), position = whole.dims, along(rank) % rank
        extents = list(promoted(tuple(extents)))
        items = whole.reshape(tuple(map(python_int, (count, *extents))))
        extents[position] *= count
        items = context.call(prelude.with_first_axis_at, items, position) if position else items
        return items.reshape(tuple(map(python_int, extents)))

    def _filled(self, context: Context, length: Dim) -> Any:
        stacked = self.stacked(context)
        return self._numbers(context, length) if stacked is None else stacked

    def _numbers(self, context: Context, length: Dim) -> Any:
        columns = [self.stretch(c, length).read() if isinstance(c, Tracer) else None for c in self.columns]
        try:
            return array_of(context, self.layout, iter(columns), length)
        except NoOneArray as error:
            self.refuse(context, str(error))


def _numbers_in(layout: Layout) -> Iterator[Number | Same]:
    if isinstance(layout, Group | Choice):
        for part in layout.parts if isinstance(layout, Group) else layout.options:
            yield from _numbers_in(part)
    elif isinstance(layout, Number) or (isinstance(layout, Same) and is_number(layout.value)):
        yield layout


def _kinds_in(layout: Layout) -> set[Any]:
    return {number.kind if isinstance(number, Number) else type_of(number.value) for number in _numbers_in(layout)}


def _is_view(context: Context, item: Any, ref: Value) -> Any:
    """Whether the array within an item that has this ref is a view."""
    parts = reachable([item], context.boundary.is_external)
    token = next((part.token for part in parts if isinstance(part, Tracer) and part.ref is ref), NO_TOKEN)
    return (python_scalar(token) if isinstance(token, Value) else token) != NO_TOKEN


def _extent(size: Any) -> Dim:
    if isinstance(getattr(size, "held", None), Value):
        return current_builder().bind(size.value, Symbol("length", 0, LARGEST_EXTENT))
    return as_dim(size)


# What host calls run.


@frozen(eq=False)
class _Builder:
    layout: Layout


def _build_list(builder: _Builder, length: int, *columns: Any) -> list[Any]:
    return _built(builder.layout, length, iter(columns))


def _built(layout: Layout, length: int, columns: Iterator[Any]) -> list[Any]:
    """The items of so many rows, column by column."""
    match layout:
        case Same(value):
            return [value] * length
        case Number(kind):
            return _scalars(kind, next(columns))
        case Group(parts=parts):
            built = [_built(part, length, columns) for part in parts]
            rows = list(zip(*built)) if parts else [()] * length
            return rows if layout.kind is tuple else [put_together(layout, row) for row in rows]
        case Choice(options):
            tags, stored = next(columns), {dtype: next(columns) for dtype in stored_dtypes(layout)}
            built = [_built(o, length, iter([stored[o.dtype]]) if isinstance(o, Number) else columns) for o in options]
            return [built[tag][row] for row, tag in enumerate(_scalars(int, tags))]
    return list(next(columns)[:length])


def _scalars(kind: type, column: Any) -> list[Any]:
    return np.asarray(column).tolist() if kind in PYTHON_NUMBERS else list(column)
