"""What a library is given, and what it changes there.

An object that existed before the call, such as a fitted model, is given as a stand-in whose attributes have been
read through the boundary. So its arrays are hidden arguments, and all else about it is guarded.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from clearwing.array.convert import as_array
from clearwing.array.registry import NotNative, lookup
from clearwing.array.scalars import NumpyScalar, PythonScalar
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.capture.boundary.inputs import is_constant
from clearwing.capture.context import Context
from clearwing.capture.heap import UNBOUND, Contents, Field, Location
from clearwing.capture.host import note_use
from clearwing.capture.libraries.table import EFFECTFUL_OPTIONS, Library, library_of
from clearwing.capture.values import MUTABLE_CONTAINERS, reachable
from clearwing.support.instances import fields_of
from clearwing.symbolic import IndexMap, Symbol, evaluate, free_symbols


def is_library_object(value: Any) -> bool:
    return library_of(type(value)) is not None and hasattr(value, "__dict__")


def _is_pure_function(value: Any) -> bool:
    return callable(value) and bool(library_of(value) or lookup(value))


def refuse_effectful_options(options: dict[str, Any]) -> None:
    for name, harmless in EFFECTFUL_OPTIONS.items():
        if name in options and not (is_constant(options[name]) and options[name] in harmless):
            raise NotNative(f"the option `{name}` has effects")


class Arguments:
    """Prepares values for a library, which needs real numbers for sizes. `sizes` are the symbols that it got so."""

    def __init__(self, context: Context, library: Library) -> None:
        self.context = context
        self.library = library
        self.sizes: set[Symbol] = set()
        self._given: dict[int, tuple[Any, Any]] = {}  # By the identity of a value: it, and what the library gets.
        self.stand_ins: set[int] = set()

    def prepared(self, value: Any) -> Any:
        if id(value) not in self._given:
            self._given[id(value)] = value, self._prepare(value)
        return self._given[id(value)][1]

    def lent(self) -> list[Any]:
        """The stand-ins, and the copies of containers, whose changes would not reach what they stand for."""
        return [given for value, given in self._given.values() if given is not value]

    def _prepare(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(self.prepared, value))
        if type(value) is dict and all(map(is_constant, value)):
            return {key: self.prepared(item) for key, item in value.items()}
        if isinstance(value, Tracer | np.ndarray):
            return self._with_fixed_shape(as_array(value))
        if isinstance(value, PythonScalar) and self.library.fixes_numbers:
            return value.concrete()
        if is_library_object(value):
            return self._object(value)
        if isinstance(value, NumpyScalar) or is_constant(value) or _is_pure_function(value):
            return value
        raise NotNative(f"a library cannot be traced with a `{type(value).__name__}`")

    def _with_fixed_shape(self, array: Tracer) -> Tracer:
        known, symbols = self.context.boundary.symbols, free_symbols(*array.dims)
        if not symbols <= known.keys() or array.dtype == np.float16:
            raise NotNative("a library would treat this array differently from a real one")
        self.sizes |= symbols
        shape = tuple(int(evaluate(extent, known.__getitem__)) for extent in array.dims)
        return array.reindexed(IndexMap.identity(shape)) if symbols else array

    def _object(self, instance: Any) -> Any:
        context = self.context
        if not context.boundary.is_external(instance):
            refuse_effectful_options(vars(instance))
            return instance
        if id(instance) in context.lessons.live_objects:
            raise NotNative("a host call may have changed the object")
        note_use(context, instance, context.inspected)
        stand_in: Any = object.__new__(type(instance))
        self._given[id(instance)] = instance, stand_in
        self.stand_ins.add(id(stand_in))
        vars(stand_in).update(self.prepared(context.boundary.attributes(instance)))
        refuse_effectful_options(vars(stand_in))
        return stand_in


def adopted(value: Any, stand_ins: Container[int], seen: dict[int, Any]) -> Any:
    """What a library has made, as the interpreter can hold it: with a tracer for each real array."""
    if id(value) in stand_ins:
        raise NotNative("the library keeps an object that outlives the call")
    if isinstance(value, Traced) or is_constant(value) or _is_pure_function(value):
        return value
    if id(value) in seen:
        return seen[id(value)][1]
    seen[id(value)] = value, value
    if type(value) is np.ndarray:
        seen[id(value)] = value, as_array(value)
    elif isinstance(value, tuple) and not getattr(value, "__dict__", None):
        seen[id(value)] = value, tuple.__new__(type(value), [adopted(item, stand_ins, seen) for item in value])
    elif type(value) is list:
        value[:] = [adopted(item, stand_ins, seen) for item in value]
    elif type(value) is dict or (is_library_object(value) and not isinstance(value, tuple)):
        parts = value if type(value) is dict else vars(value)
        parts.update({key: adopted(item, stand_ins, seen) for key, item in parts.items()})
    else:
        raise NotNative(f"the library has made a `{type(value).__name__}`, whose state cannot be traced")
    return seen[id(value)][1]


class Snapshot:
    """The state of all objects and containers within some values, to find what a library has changed."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.holders = [
            value
            for value in reachable(roots, lambda value: False)
            if isinstance(value, MUTABLE_CONTAINERS) or is_library_object(value)
        ]
        self.before = self._state()

    def _state(self) -> dict[Location, Any]:
        state: dict[Location, Any] = {}
        for holder in self.holders:
            if isinstance(holder, MUTABLE_CONTAINERS):
                state[Contents(holder)] = Contents(holder).get()
            else:
                state |= {Field(holder, name): value for name, value in fields_of(holder).items()}
        return state

    def undo(self) -> dict[Location, Any]:
        """Restores each location that has changed, and gives what the library had put there."""
        after = self._state()
        changes = {
            location: after.get(location, UNBOUND)
            for location in self.before | after
            if not _is_same(self.before.get(location, UNBOUND), after.get(location, UNBOUND))
        }
        for location in changes:
            location.put(self.before.get(location, UNBOUND))
        return changes


def _is_same(old: Any, new: Any) -> bool:
    if type(old) is tuple and type(new) is tuple:
        return len(old) == len(new) and all(map(_is_same, old, new))
    return old is new
