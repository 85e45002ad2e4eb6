"""Emits calls from compiled code back into Python."""

from __future__ import annotations

import copy
import functools
from collections import deque
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any, NoReturn

import numpy as np

from clearwing.array.convert import as_array
from clearwing.array.scalars import PYTHON_DTYPES, PythonScalar, Scalar, python_scalar
from clearwing.array.traced import Traced
from clearwing.capture.boundary import Live
from clearwing.capture.boundary.inputs import is_constant
from clearwing.capture.branches import each_option
from clearwing.capture.callees import Conduct, Invoke, conduct_of, is_bare_record, is_queried, is_record, qualified_name
from clearwing.capture.context import Arguments, Context, Keywords
from clearwing.capture.packing import text_object
from clearwing.capture.routines import is_user_function
from clearwing.capture.signals import NeedsUnrolling, Restart
from clearwing.capture.values import (
    DICT_VIEWS,
    MUTABLE_CONTAINERS,
    Closure,
    Failure,
    Method,
    Symbolic,
    Text,
    Variant,
    is_array_helper,
)
from clearwing.ir import ops
from clearwing.ir.graph import Node, Value
from clearwing.ir.private import Private
from clearwing.ir.types import Opaque, Ref, Tensor, Type
from clearwing.support.errors import Unsupported
from clearwing.support.instances import fields_of, instance_of, is_plain_class
from clearwing.support.wrappers import Compiled
from clearwing.symbolic import Symbol

NO_KEYWORDS: Keywords = {}

_KEPT = "is handed to code that may keep or change it"
_KEEPING_ITEMS = ("builtins.", "_operator.", "copy.copy", "itertools.", "collections.", "clearwing.capture.builtins.")
_PICKING = tuple(map(Invoke, ("choice", "choices", "sample")))


class HostCall:
    """A call under construction. Unless it only `borrows` its arguments, containers must be the real ones."""

    def __init__(
        self, context: Context, function: Any, arguments: Arguments, keywords: Keywords, borrows: bool
    ) -> None:
        self.context = context
        self.function = function
        self.borrows = borrows
        self.inputs: list[Value] = []
        self._copied: list[Any] = []  # What the callee gets only a copy of, in order.
        self._shows_records = False  # Whether it gets older objects of the user's within a container.
        self._given = [*arguments, *keywords.values()]
        self.arguments = tuple(map(self._template, arguments))
        self.keywords = {name: self._template(value) for name, value in keywords.items()}

    def emit(
        self, types: Sequence[Type], symbols: Sequence[Symbol] = (), effects: bool = True, unpacks: bool = False
    ) -> Sequence[Value]:
        return self.emit_node(types, symbols, effects, unpacks).outputs

    def emit_node(
        self, types: Sequence[Type], symbols: Sequence[Symbol] = (), effects: bool = True, unpacks: bool = False
    ) -> Node:
        is_unknown = any(isinstance(given, Live) and given.kind is None for given in self._given)
        if self.context.has_picked_on_host and is_unknown and not self.borrows:
            raise Unsupported("the host could change an object of yours that it has picked from a container")
        if any(isinstance(type_, Opaque) for type_ in types):
            self._refuse_copies()
        effects = effects or any(isinstance(value.type, Opaque) for value in self.inputs)
        op = ops.Call(self.function, self.arguments, self.keywords, effects, unpacks)
        if self._only_draws():
            self.context.draws.add(op)
        return self.context.builder.emit(op, self.inputs, types, symbols=symbols)

    def _only_draws(self) -> bool:
        is_draw = isinstance(self.function, Invoke) and conduct_of(self.function, self._given[0]) is Conduct.DRAWS
        return is_draw and sum(isinstance(value.type, Opaque) for value in self.inputs) <= 1

    def result(self, kind: type | None, effects: bool = True) -> Any:
        """Emits the call, whose result has the type `kind` if that is given."""
        if kind is type(None):
            self.emit([], effects=effects)
            return None
        if kind in PYTHON_DTYPES:
            return python_scalar(self.emit([Tensor(PYTHON_DTYPES[kind])], effects=effects)[0])
        return self.emit_object(kind, effects)

    def emit_object(self, kind: type | None, effects: bool = True) -> Live:
        """Emits the call, whose result stays on the host."""
        if kind is str:
            self._copied, self._shows_records = [], False
        return Live(self.emit([Opaque()], effects=effects)[0], kind)

    def _refuse_copies(self) -> None:
        """An object that the callee gives back may hold what it was lent, as `sorted` does the rows of a table."""
        keeps_items = qualified_name(self.function).startswith(_KEEPING_ITEMS) or self.function in _PICKING
        self.context.has_picked_on_host |= keeps_items and self._shows_records
        for value in () if isinstance(self.function, Private) else self._copied:
            is_item = not any(value is given for given in self._given) or bool(getattr(value, "widths", ()))
            if not isinstance(value, (*MUTABLE_CONTAINERS, Symbolic)):
                raise Unsupported(f"a `{type(value).__name__}` that was made during the call leaves the compiled code")
            if keeps_items and is_item:
                self._give(value)

    def _give(self, container: Any) -> None:
        """Asks for another plan for a container that the host will keep."""
        context = self.context
        if id(container) in context.picked:
            raise NeedsUnrolling(f"an item of a loop {_KEPT}")
        if isinstance(container, Symbolic):
            container.refuse(context, _KEPT)
        if context.boundary.is_external(container):
            context.boundary.make_live(container)
        if id(container) in context.sites:
            context.refuse_container(container, _KEPT, patience=0)
        context.frozen[id(container)] = container, [container]

    def _lend(self, container: Any) -> None:
        if self.borrows:
            self._copied.append(container)
        else:
            self._give(container)

    def _operand(self, value: Value, python: bool = False) -> ops.Operand:
        self.inputs.append(value)
        return ops.Operand(len(self.inputs) - 1, python)

    def _template(self, value: Any) -> Any:
        context, boundary = self.context, self.context.boundary
        match value:
            case Scalar() | Live():
                return self._operand(value.value, isinstance(value, PythonScalar))
            case Traced():
                return self._operand(as_array(value).ref)
            case Text() | Variant(is_string=True):
                return self._template(text_object(context, value))
            case Variant():
                return self._template(each_option(context, value, lambda option: boxed(context, option)))
            case Method(owner, name):
                return self._template(call_host(context, getattr, owner, name))
            case functools.partial() if value.func == context.call:
                return self._template(value.args[0])
            case _ if isinstance(value, Closure | Compiled) or is_user_function(getattr(value, "__func__", value)):
                raise Unsupported(
                    "a function of yours is handed to code that is not compiled, which could call it at any time",
                    advice="Make this call outside the jitted function, and jit the function that it takes.",
                )
            case Symbolic():
                if value.python_type in (list, deque):
                    self._lend(value)
                return self._template(value.as_object(context))
            case slice():
                return slice(*map(self._template, (value.start, value.stop, value.step)))
            case _ if is_constant(value) or boundary.inputs.is_shared(value):
                return value
            case tuple() | list() | dict() | set() | deque():
                return self._container(value)
            case _ if boundary.is_external(value):
                return self._external(value)
            case _ if names := [name for kind, name in DICT_VIEWS.items() if isinstance(value, kind)]:
                return self._template(call_host(context, Private(Invoke(*names)), value.mapping.copy()))
            case _ if is_array_helper(value):
                raise Unsupported("a part of an array's interface, such as its `flags`, leaves the compiled code")
            case _ if id(value) in context.library_objects:
                # It may hold tracers, so the host has to make it too.
                context.lessons.host_calls.add(context.library_objects[id(value)][1])
                raise Restart
            case _ if is_record(type(value)) and not isinstance(value, BaseException | FunctionType | MethodType):
                return self._instance(value)
        return value

    def _instance(self, instance: Any) -> Any:
        """A copy of an instance that was made during the call. A callee that may keep it gets the only true one."""
        context, kind = self.context, type(instance)
        context.require_held(instance)
        is_young = context.births.get(id(instance), (None, None))[1] is context.trip
        if not is_plain_class(kind) or not (self.borrows or (is_young and is_bare_record(kind))):
            raise Unsupported(f"a `{kind.__name__}` that was made during the call leaves the compiled code")
        if self.borrows:
            self._copied.append(instance)
        else:
            context.given_away.add(id(instance))
        fields = fields_of(instance)
        parts = (kind, tuple(fields), tuple(fields.values()))
        return self._template(
            HostCall(context, Private(instance_of), parts, NO_KEYWORDS, self.borrows).emit_object(kind)
        )

    def _container(self, container: Any) -> Any:
        context, kind = self.context, type(container)
        if not isinstance(container, tuple):
            self._lend(container)
        if kind in (tuple, list):
            return kind(map(self._template, container))
        if kind is dict and all(map(is_constant, container)):
            return {key: self._template(item) for key, item in container.items()}
        if context.boundary.is_external(container):
            return self._external(container)
        return self._template(boxed(context, container, self.borrows))

    def _external(self, value: Any) -> ops.Operand:
        context = self.context
        is_query = isinstance(self.function, Invoke) and value is self._given[0] and is_queried(self.function, value)
        if is_record(type(value)) or is_query:
            if not self.borrows and self.function not in (setattr, object.__setattr__):
                raise Unsupported(f"a `{type(value).__name__}` is handed to code that may change it")
            if self.borrows:  # The callee can reach the object's arrays, so writes to them must come first.
                self.inputs += [ref for ref in context.boundary.values if isinstance(ref.type, Ref)]
                self._shows_records |= not any(value is given for given in self._given)
        else:
            note_use(context, value, context.exposed)
        return self._operand(context.boundary.opaque(value))


def note_use(context: Context, library_object: Any, uses: set[int]) -> None:
    """Attributes that are read as the call begins would be stale after a host call has had their object."""
    key = id(library_object)
    uses.add(key)
    if key in context.inspected and key in context.exposed and key not in context.lessons.live_objects:
        context.lessons.live_objects.add(key)
        raise Restart


def call_host(context: Context, function: Any, *arguments: Any, kind: type | None = None, borrows: bool = True) -> Any:
    """An ordered call with positional arguments, whose result has the type `kind` if that is given."""
    return HostCall(context, function, arguments, NO_KEYWORDS, borrows).result(kind)


def boxed(context: Context, value: Any, borrows: bool = True) -> Live:
    """Any value as an object at run time. A container is a fresh one with the same items."""
    if isinstance(value, Live):
        return value
    kind = type(value)
    call: tuple[Any, ...] = (_identity, value)
    if isinstance(value, tuple) and kind is not tuple:
        call = (tuple.__new__, kind, tuple(value))
    elif isinstance(value, dict):
        empty = value.copy()
        empty.clear()
        call = (_filled, _Prototype(empty), tuple(value.items()))
    elif isinstance(value, list | set | deque):
        call = (deque, tuple(value), value.maxlen) if isinstance(value, deque) else (kind, tuple(value))
    output = HostCall(context, call[0], call[1:], NO_KEYWORDS, borrows).emit([Opaque()])[0]
    return Live(output, kind if isinstance(value, list | dict | set | deque) else None)


def unpacked(context: Context, iterable: Live, count: int) -> list[Live]:
    call = HostCall(context, _exactly, (iterable, count), NO_KEYWORDS, True)
    return [Live(output) for output in call.emit([Opaque()] * count, unpacks=True)]


def emit_failure(context: Context, error: Any) -> None:
    """Emits what raises an exception, real or a `Failure`. The last node is a check that never holds."""
    failure = error if isinstance(error, Failure) else Failure(type(error), error.args, {})
    message = failure.arguments[0] if failure.arguments else ""
    initialisers = (getattr(failure.kind, name) for name in ("__init__", "__new__"))
    is_plain = len(failure.arguments) <= 1 and not any(isinstance(code, FunctionType) for code in initialisers)
    text = Text("", ())
    if is_plain and not failure.keywords and isinstance(message, str | Text):
        text = message if isinstance(message, Text) else Text(escaped(message), ())
    elif isinstance(error, Failure):
        HostCall(context, Private(_raise_new), (error.kind, *error.arguments), error.keywords, True).emit([])
    else:
        call_host(context, Private(_raise_copy), error.with_traceback(None), kind=type(None))
    kind = failure.kind if is_plain else AssertionError
    context.builder.check(context.builder.constant(np.False_), kind, text.template, *(n.value for n in text.numbers))


def escaped(literal: str) -> str:
    """Text as it is written within a template of `str.format`."""
    return literal.replace("{", "{{").replace("}", "}}")


# What host calls run.


class _Prototype:
    """Keeps an empty mapping out of a call's template, which would rebuild it as a plain dict."""

    def __init__(self, empty: dict[Any, Any]) -> None:
        self.copy: Callable[[], dict[Any, Any]] = empty.copy


def _filled(prototype: _Prototype, items: Sequence[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping = prototype.copy()
    for key, item in items:
        mapping[key] = item
    return mapping


def _identity(value: Any) -> Any:
    return value


def _exactly(iterable: Any, count: int) -> list[Any]:
    items = [item for _, item in zip(range(count + 1), iterable)]
    if len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {len(items)})")
    return items


def _raise_new(kind: type[BaseException], /, *arguments: Any, **keywords: Any) -> NoReturn:
    raise kind(*arguments, **keywords)


def _raise_copy(error: BaseException) -> NoReturn:
    fresh = type(error).__new__(type(error))
    fresh.args = error.args
    vars(fresh).update(copy.copy(vars(error)))
    raise fresh
