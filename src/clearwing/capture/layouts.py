"""How a Python value travels through a region's edge: as graph values, and a layout that says what they mean.

Layouts form a lattice. `join` gives the least one that also fits another value, `pack` takes a
value apart, and `unpack` puts one together.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field, replace
from typing import Any, NoReturn, TypeAlias

import numpy as np

from clearwing.array.scalars import PYTHON_DTYPES, NumpyScalar, PythonScalar, Scalar, python_scalar
from clearwing.array.tracer import NO_TOKEN, Order, Tracer
from clearwing.capture import limits
from clearwing.capture.boundary import Live
from clearwing.capture.boundary.inputs import is_constant
from clearwing.capture.context import Context
from clearwing.capture.heap import DEAD
from clearwing.capture.signals import NeedsUnrolling, Restart
from clearwing.capture.values import (
    PYTHON_NUMBERS,
    Closure,
    Symbolic,
    Text,
    Variant,
    fits_a_word,
    is_number,
    reachable,
    type_of,
)
from clearwing.ir.builder import Block
from clearwing.ir.graph import Value
from clearwing.ir.types import DType
from clearwing.support.frozen import frozen
from clearwing.support.instances import fields_of, instance_of, is_plain_class
from clearwing.support.spans import Span
from clearwing.symbolic import Dim, Expr, Symbol, dense_strides, hint


@frozen(slots=True, eq=False)
class Same:
    """One value, which exists outside the region and so need not travel."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and same(self.value, other.value)

    __hash__ = None  # type: ignore[assignment]


@frozen(slots=True)
class Number:
    kind: type

    @property
    def dtype(self) -> DType:
        return PYTHON_DTYPES[self.kind] if self.kind in PYTHON_DTYPES else np.dtype(self.kind)

    def wrap(self, value: Value) -> Any:
        return python_scalar(value) if self.kind in PYTHON_NUMBERS else NumpyScalar(value)


@frozen(slots=True)
class Free:
    """An extent or a stride that differs between the paths."""

    hint: int = field(compare=False)


@frozen(slots=True)
class Array:
    """`strides` follow from the shape if the array is `dense` on every path.

    If it is a view on any, it `has_token`, and that travels with it.
    """

    dtype: DType
    shape: tuple[Dim | Free, ...]
    strides: tuple[Dim | Free, ...]
    order: Order
    dense: bool
    writeable: bool
    has_token: bool


@frozen(slots=True)
class Object:
    kind: type | None


@frozen(slots=True)
class Group:
    """A container or an instance, part by part. `keys` are those of a dict, or the names of attributes."""

    kind: type
    keys: tuple[Any, ...] | None
    parts: tuple[Layout, ...]


@frozen(slots=True)
class Choice:
    """A tag, and options of which no two could be joined."""

    options: tuple[Layout, ...]


Layout: TypeAlias = Same | Number | Array | Object | Group | Choice
NOTHING = Same(DEAD)

_OUTLIVES = "outlives the branch or the iteration that made it"


def same(left: Any, right: Any) -> bool:
    """Whether either value can stand for the other."""
    if left is right:
        return True
    if type(left) is not type(right):
        return False
    match left:
        case Tracer():
            return bool((left.ref, left.writeable, left.token) == (right.ref, right.writeable, right.token))
        case PythonScalar():
            return bool(left.held == right.held)
        case NumpyScalar() | Live():
            return left.value is right.value
        case tuple():
            return len(left) == len(right) and all(map(same, left, right))
        case Closure():
            return left.routine is right.routine and left.parent is right.parent and not left.defaults
        case Span():
            return bool(left == right)
        case float() | complex() | np.generic():
            return repr(left) == repr(right)
    return is_constant(left) and bool(left == right)


def take_apart(context: Context, value: Any) -> tuple[tuple[Any, ...] | None, Sequence[Any]] | None:
    """The keys and the parts of a value that can travel as a `Group`."""
    if isinstance(value, tuple) or type(value) is list:
        return None, value
    if isinstance(value, Symbolic):
        return value.pieces()
    if type(value) is slice:
        return None, (value.start, value.stop, value.step)
    if type(value) is dict and all(map(is_constant, value)):
        return tuple(value), list(value.values())
    if is_plain_class(type(value)) and not context.boundary.is_external(value):
        context.require_held(value)
        fields = fields_of(value)
        return tuple(fields), list(fields.values())
    return None


def put_together(group: Group, parts: Sequence[Any]) -> Any:
    if issubclass(group.kind, tuple):
        return tuple.__new__(group.kind, parts)
    if group.keys is None:
        return slice(*parts) if group.kind is slice else list(parts)
    if issubclass(group.kind, Symbolic):
        return group.kind.assemble(group.keys, parts)
    if group.kind is dict:
        return dict(zip(group.keys, parts))
    return instance_of(group.kind, group.keys, parts)


class Edge:
    """The end of some regions. What they define cannot be named beyond it, and has to travel."""

    def __init__(self, context: Context, blocks: Iterable[Block], defined: Iterable[Value | Symbol] = ()) -> None:
        self.context = context
        self._defined: set[Value | Expr] = set(defined)
        for block in blocks:
            for node in block.nodes:
                self._defined.update(node.outputs, node.symbols)

    def is_inside(self, item: Value | Dim) -> bool:
        return not self._defined.isdisjoint(item.symbols) if isinstance(item, Expr) else item in self._defined

    def join(self, layout: Layout, value: Any) -> Layout:
        """The least layout that fits all that `layout` does, and `value` too."""
        if value is DEAD or (isinstance(layout, Same) and same(layout.value, value)):
            return layout
        if layout == NOTHING:
            return self.open(value) if self._holds_anything_inside(value) else Same(value)
        if isinstance(layout, Same) and isinstance(layout.value, Variant):
            layout = self.open(layout.value)
        options: list[Layout] = list(layout.options) if isinstance(layout, Choice) else [layout]
        for alternative in value.options if isinstance(value, Variant) else [value]:
            self._add(options, alternative)
        return self._choice(options)

    def open(self, value: Any) -> Layout:
        """The least layout of a value that is not simply that value, if there is one."""
        match value:
            case Tracer():
                return self._array(value)
            case Live() | Text():
                return Object(type_of(value))
            case Variant():
                return self._choice([self.join(NOTHING, option) for option in value.options])
            case _ if is_number(value):
                return Number(type_of(value) or object) if fits_a_word(value) else Same(value)
        if (pieces := take_apart(self.context, value)) is not None:
            return Group(type(value), pieces[0], tuple(self.join(NOTHING, part) for part in pieces[1]))
        if self._holds_anything_inside(value):
            if isinstance(value, Symbolic):
                value.refuse(self.context, _OUTLIVES)
            self.context.refuse_container(value, _OUTLIVES)
        return Same(value)

    def _add(self, options: list[Layout], value: Any) -> None:
        for position, option in enumerate(options):
            if isinstance(option, Same) and same(option.value, value):
                return
            opened = self.open(option.value) if isinstance(option, Same) else option
            if is_like(self.context, opened, value):
                options[position] = self._widen(opened, value)
                return
        options.append(self.join(NOTHING, value))

    def _widen(self, layout: Layout, value: Any) -> Layout:
        match layout:
            case Array():
                return _join_arrays(layout, self._array(value))
            case Object(kind) if kind is not type_of(value):
                return Object(None)
            case Group(kind, keys, parts):
                pieces = take_apart(self.context, value)
                assert pieces is not None
                return Group(kind, keys, tuple(map(self.join, parts, pieces[1])))
        return layout

    def _choice(self, options: list[Layout]) -> Layout:
        options = self._with_few_strings(options)
        if len(options) > (limits.LETTERS if all(map(_is_letter, options)) else limits.ALTERNATIVES):
            reason = f"a value has more than {limits.ALTERNATIVES} types or shapes, by the path taken"
            remedy = self._host_strings if sum(map(_is_string, options)) > 1 else None
            raise NeedsUnrolling(reason, None, remedy, limits.PATIENT_TRIPS if remedy else limits.UNROLLED_TRIPS)
        if len(options) == 1:
            return options[0]
        # Numbers travel, so that they share a payload. A constant of another dtype is better known as such.
        opened = [self.open(o.value) if isinstance(o, Same) and is_number(o.value) else o for o in options]
        dtypes = {o.dtype for o in opened if isinstance(o, Number) and o.kind not in PYTHON_NUMBERS}
        kept = [
            new if isinstance(new, Number) and (new.dtype in dtypes or isinstance(_value_of(old), Scalar)) else old
            for old, new in zip(options, opened)
        ]
        return Choice(tuple(sorted(kept, key=_rank)))

    def _with_few_strings(self, options: list[Layout]) -> list[Layout]:
        """Strings travel as objects if another option does, or if they have proved too many, as when one grows."""
        strings, others = [o for o in options if _is_string(o)], [o for o in options if not _is_string(o)]
        held = next((o for o in others if isinstance(o, Object) or isinstance(_value_of(o), Live | Text)), None)
        are_many = len(options) > limits.ALTERNATIVES and not all(map(_is_letter, options))
        if strings and held is not None:
            whole = self._widen(self.open(held.value) if isinstance(held, Same) else held, "")
            return [whole if option is held else option for option in others]
        return [*others, Object(str)] if strings and are_many and self.context.lessons.hosts_strings else options

    def _host_strings(self) -> NoReturn:
        self.context.lessons.hosts_strings = True
        raise Restart

    def _array(self, array: Tracer) -> Array:
        ref = array.ref
        shape, strides = (
            tuple(Free(hint(dim)) if self.is_inside(dim) else dim for dim in dims) for dims in (ref.shape, ref.strides)
        )
        axes = zip(ref.shape, ref.strides, dense_strides(ref.shape, array.order))
        dense = all(extent == 1 or actual == expected for extent, actual, expected in axes)
        has_token = array.token != NO_TOKEN
        return Array(ref.dtype, shape, strides, array.order, dense, array.writeable, has_token)

    def _holds_anything_inside(self, value: Any) -> bool:
        for part in reachable([value], self.context.boundary.is_external):
            match part:
                case Tracer(ref=item) | PythonScalar(held=item) | NumpyScalar(value=item) | Live(value=item):
                    if self.is_inside(item):
                        return True
                case Value() | Expr() if self.is_inside(part):
                    return True
        return False


def is_like(context: Context, layout: Layout, value: Any) -> bool:
    """Whether a layout fits a value that is no variant, or can be widened to without a tag."""
    match layout:
        case Same():
            return same(layout.value, value)
        case Number(kind):
            return is_number(value) and type_of(value) is kind and fits_a_word(value)
        case Array() if isinstance(value, Tracer):
            alike = (layout.dtype, len(layout.shape), layout.writeable) == (value.dtype, value.ndim, value.writeable)
            return alike and _common_order(layout, value.dims, value.order) is not None
        case Object():
            return isinstance(value, Live | Text) or type(value) is str
        case Group(kind, keys, parts) if type(value) is kind:
            pieces = take_apart(context, value)
            return pieces is not None and same(pieces[0], keys) and len(pieces[1]) == len(parts)
    return False


def _value_of(layout: Layout) -> Any:
    return layout.value if isinstance(layout, Same) else None


def _is_string(layout: Layout) -> bool:
    return type(_value_of(layout)) is str


def _is_letter(layout: Layout) -> bool:
    return _is_string(layout) and len(_value_of(layout)) <= 1


def _rank(layout: Layout) -> str:
    """Puts the usual options in one order everywhere, so that their tags pass from edge to edge unchanged."""
    kind = layout.kind if isinstance(layout, Number) else type(_value_of(layout))
    return kind.__name__ if isinstance(layout, Number | Same) else "~"


def _common_order(layout: Array, shape: Sequence[Dim | Free], order: Order) -> Order | None:
    """An order of axes that describes both arrays. Where an axis of one element stands means nothing."""
    for kept, other, extents in ((layout.order, order, shape), (order, layout.order, layout.shape)):
        if [axis for axis in kept if extents[axis] != 1] == [axis for axis in other if extents[axis] != 1]:
            return kept
    return None


def _join_arrays(left: Array, right: Array) -> Array:
    def common(a: Dim | Free, b: Dim | Free) -> Dim | Free:
        return a if a == b else Free(max((d.hint if isinstance(d, Free) else hint(d) for d in (a, b)), key=abs))

    order = _common_order(left, right.shape, right.order)
    assert order is not None
    axes = zip(left.shape, left.strides, right.shape, right.strides)
    strides = tuple(a if n == 1 else b if m == 1 else common(a, b) for m, a, n, b in axes)
    shape = tuple(map(common, left.shape, right.shape))
    dense, has_token = left.dense and right.dense, left.has_token or right.has_token
    return replace(left, shape=shape, strides=strides, order=order, dense=dense, has_token=has_token)


def payload_of(choice: Choice) -> Number | None:
    """The type of the one scalar that can hold each of a choice's numbers exactly, if there is one."""
    numbers = [option for option in choice.options if isinstance(option, Number)]
    if len({number.dtype for number in numbers}) != 1:
        return None
    constants = [option.value for option in choice.options if isinstance(option, Same) and is_number(option.value)]
    if not all(_is_exact(constant, numbers[0].dtype) for constant in constants):
        return None
    return max(numbers, key=lambda number: number.kind not in PYTHON_NUMBERS)


def _is_exact(constant: Any, dtype: DType) -> bool:
    kinds = {bool: "biufc", int: "iufc", float: "fc", complex: "c"}[type(constant)]
    try:
        with np.errstate(all="ignore"):
            held = np.array(constant, dtype).item() if dtype.kind in kinds else None
    except OverflowError:
        return False
    return bool(held == constant or (isinstance(held, float) and math.isnan(held) and math.isnan(constant)))


def leaves(layout: Layout) -> Iterator[Number | Array | Object]:
    """What each of a layout's graph values is, in order."""
    match layout:
        case Array(has_token=True):
            yield from (layout, Number(np.int64))
        case Number() | Array() | Object():
            yield layout
        case Group(parts=parts):
            for part in parts:
                yield from leaves(part)
        case Choice(options):
            yield Number(np.int64)
            yield from {option.dtype: option for option in options if isinstance(option, Number)}.values()
            for option in options:
                yield from () if isinstance(option, Number) else leaves(option)
