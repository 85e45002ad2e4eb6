"""Takes values apart into graph values by their layout, and puts them together again."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from clearwing.analysis.magnitudes import Bounds
from clearwing.array.scalars import Scalar
from clearwing.array.tracer import Tracer
from clearwing.capture.boundary import Live
from clearwing.capture.context import Context
from clearwing.capture.heap import DEAD
from clearwing.capture.layouts import (
    Array,
    Choice,
    Free,
    Group,
    Layout,
    Number,
    Object,
    Same,
    is_like,
    leaves,
    payload_of,
    put_together,
    take_apart,
)
from clearwing.capture.signals import NeedsUnrolling
from clearwing.capture.values import Symbolic, Text, Variant, is_number
from clearwing.ir import ops
from clearwing.ir.builder import Builder, constant_of
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, INT64, DType, Opaque, Ref, Tensor, Type
from clearwing.symbolic import LARGEST_EXTENT, Dim, Symbol, dense_strides

_GROWN = 32  # An extent that starts small, and changes, will most likely grow.


class Declarer:
    """Makes the types of what travels through one edge, and the fresh `symbols` in them.

    Free extents that have one key share a symbol, which has any of the `ranges` that is given for the key.
    """

    def __init__(self, ranges: Mapping[Hashable, Bounds] | None = None) -> None:
        self.ranges = ranges or {}
        self.symbols: list[Symbol] = []
        self.by_key: dict[Hashable, Symbol] = {}

    def types(self, layout: Layout, keys: Iterable[Hashable] = ()) -> list[Type]:
        remaining = iter(keys)

        def fresh(free: Free, is_stride: bool) -> Dim:
            if is_stride:
                self.symbols.append(Symbol("stride", -LARGEST_EXTENT, LARGEST_EXTENT, free.hint))
                return self.symbols[-1]
            if (key := next(remaining, object())) not in self.by_key:
                low, high = self.ranges.get(key, (0, LARGEST_EXTENT))
                self.by_key[key] = Symbol("n", low, high, min(max(free.hint, _GROWN, low), high))
                self.symbols.append(self.by_key[key])
            return self.by_key[key]

        return [_type_of(leaf, fresh) for leaf in leaves(layout)]


def declare(layout: Layout) -> tuple[list[Type], list[Symbol]]:
    """The types of a layout's graph values, and the fresh symbols in them."""
    declarer = Declarer()
    return declarer.types(layout), declarer.symbols


def free_extents(context: Context, layout: Layout, value: Any) -> list[Dim | None]:
    """What a value has wherever its layout has a free extent, or None where that depends on a choice."""
    if isinstance(layout, Group) and value is not DEAD and (pieces := take_apart(context, value)):
        return [dim for part, piece in zip(layout.parts, pieces[1]) for dim in free_extents(context, part, piece)]
    if isinstance(layout, Array) and isinstance(value, Tracer):
        return [dim for extent, dim in zip(layout.shape, value.dims) if isinstance(extent, Free)]
    return [None for leaf in leaves(layout) if isinstance(leaf, Array) for n in leaf.shape if isinstance(n, Free)]


def _type_of(leaf: Number | Array | Object, fill: Callable[[Free, bool], Dim]) -> Type:
    if isinstance(leaf, Number):
        return Tensor(leaf.dtype)
    if isinstance(leaf, Object):
        return Opaque()
    shape = tuple(fill(extent, False) if isinstance(extent, Free) else extent for extent in leaf.shape)
    if leaf.dense:
        return Ref(leaf.dtype, shape, dense_strides(shape, leaf.order))
    return Ref(leaf.dtype, shape, tuple(fill(step, True) if isinstance(step, Free) else step for step in leaf.strides))


class Packer:
    """Packs the values that meet at one edge. Mutable ones travel as copies, so all involved end up frozen."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.views: list[Tracer] = []  # The arrays that were unpacked with a token.
        self._mutable: list[Any] = []

    def pack(self, layout: Layout, value: Any) -> list[Value]:
        builder = self.context.builder
        if value is DEAD:
            types = [_type_of(leaf, lambda free, is_stride: 0) for leaf in leaves(layout)]
            return [builder.emit(ops.Undefined(), types=[type_]).output for type_ in types]
        match layout:
            case Number():
                return [value.value if isinstance(value, Scalar) else builder.constant(value, layout.dtype)]
            case Array(has_token=True):
                return [value.ref, value.traced_token]
            case Array():
                return [value.ref]
            case Object():
                return [(value if isinstance(value, Live) else text_object(self.context, value)).value]
            case Group(parts=parts):
                pieces = take_apart(self.context, value)
                assert pieces is not None
                self._note(value)
                return [packed for part, piece in zip(parts, pieces[1]) for packed in self.pack(part, piece)]
            case Choice():
                return self._pack_choice(layout, value)
        return []

    def unpack(self, layout: Layout, values: Iterator[Value]) -> Any:
        match layout:
            case Same(value):
                return value
            case Number():
                return layout.wrap(next(values))
            case Array():
                array = Tracer(next(values), layout.writeable, layout.order)
                if layout.has_token:
                    array.token = next(values)
                    self.views.append(array)
                return array
            case Object(kind):
                return Live(next(values), kind)
            case Group(parts=parts):
                return self._note(put_together(layout, [self.unpack(part, values) for part in parts]))
        tag = next(values)
        stored = {dtype: next(values) for dtype in stored_dtypes(layout)}
        options = tuple(
            option.wrap(stored[option.dtype]) if isinstance(option, Number) else self.unpack(option, values)
            for option in layout.options
        )
        if (known := constant_of(tag)) is not None:
            return options[known]
        payload = payload_of(layout)
        number = payload.wrap(stored[payload.dtype]) if payload else None
        return Variant(tag, options, number if isinstance(number, Scalar) else None)

    def _note(self, value: Any) -> Any:
        if not isinstance(value, tuple | slice):
            self._mutable.append(value)
            for holder in (value, *(value.parts() if isinstance(value, Symbolic) else ())):
                self.context.frozen[id(holder)] = holder, self._mutable
        return value

    def _pack_choice(self, choice: Choice, value: Any) -> list[Value]:
        builder = self.context.builder
        variant = value if isinstance(value, Variant) else Variant(builder.constant(0, INT64), (value,))
        places = [_place_of(self.context, choice, option) for option in variant.options]
        tags = {k: builder.constant(place, INT64) for k, place in enumerate(places)}
        packed = [variant.tag if places == list(range(len(places))) else _by_tag(builder, variant.tag, tags)]
        has_payload = payload_of(choice) is not None
        for dtype in stored_dtypes(choice):
            if has_payload and variant.payload is not None and variant.payload.element == dtype:
                packed.append(variant.payload.value)
                continue
            numbers = {
                k: option.value if isinstance(option, Scalar) else builder.constant(option, dtype)
                for k, option in enumerate(variant.options)
                if is_number(option) and (has_payload or _is_stored_as(choice.options[places[k]], dtype))
            }
            packed.append(_by_tag(builder, variant.tag, numbers or {0: builder.constant(0, dtype)}))
        for place, option in enumerate(choice.options):
            sources = [source for source, at in zip(variant.options, places) if at == place]
            if isinstance(option, Object) and len(sources) > 1 and all(type(source) is str for source in sources):
                packed += self.pack(option, variant)
            elif not isinstance(option, Number | Same):
                packed += self._pack_one_of(option, sources)
        return packed

    def _pack_one_of(self, layout: Layout, sources: Sequence[Any]) -> list[Value]:
        if len(sources) > 1:
            raise NeedsUnrolling("arrays that differ in layout meet where paths join")
        return self.pack(layout, sources[0] if sources else DEAD)


def text_object(context: Context, text: Text | Variant | str) -> Live:
    """The string itself, at run time. A variant gives an empty one for any option that is no string."""
    if isinstance(text, Variant):
        strings = tuple(option if type(option) is str else "" for option in text.options)
        call, inputs = ops.Call(operator.getitem, (strings, ops.Operand(0, True)), effects=False), [text.tag]
    elif isinstance(text, Text):
        is_python = [not hasattr(number.python_type, "dtype") for number in text.numbers]
        operands = tuple(ops.Operand(position, python) for position, python in enumerate(is_python))
        call, inputs = ops.Call(str.format, (text.template, *operands), effects=False), [n.value for n in text.numbers]
    else:
        call, inputs = ops.Call(str, (text,), effects=False), []
    return Live(context.builder.emit(call, inputs, [Opaque()]).output, str)


def has_tag(builder: Builder, tag: Value, position: int) -> Value:
    """Whether a tag has one value, without the detour of a choice between two constant tags."""
    if tag.op == ops.Elementwise("where"):
        condition, first, second = tag.operands
        if constant_of(first) is not None and constant_of(second) is not None:
            matches = constant_of(first) == position, constant_of(second) == position
            if matches[0] == matches[1]:
                return builder.constant(matches[0], BOOL)
            return condition if matches[0] else builder.elementwise("invert", condition)
    return builder.elementwise("equal", tag, builder.constant(position, INT64))


def _is_stored_as(layout: Layout, dtype: DType) -> bool:
    return isinstance(layout, Number) and layout.dtype == dtype


def stored_dtypes(choice: Choice) -> list[DType]:
    return list(dict.fromkeys(option.dtype for option in choice.options if isinstance(option, Number)))


def _place_of(context: Context, choice: Choice, value: Any) -> int:
    return next(place for place, option in enumerate(choice.options) if is_like(context, option, value))


def _by_tag(builder: Builder, tag: Value, scalars: dict[int, Value]) -> Value:
    *others, (_, chosen) = scalars.items()
    for position, scalar in others:
        chosen = builder.elementwise("where", has_tag(builder, tag, position), scalar, chosen)
    return chosen
