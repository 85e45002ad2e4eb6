"""Built-in functions about types, attributes and instances."""

from __future__ import annotations

import copy
import dataclasses
import functools
from types import SimpleNamespace
from typing import Any

import numpy as np

from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.capture import prelude
from clearwing.capture.boundary import Live
from clearwing.capture.builtins.table import HANDLERS, handles
from clearwing.capture.callees import Invoke
from clearwing.capture.containers import is_known
from clearwing.capture.context import Context
from clearwing.capture.heap import fields_of
from clearwing.capture.host import call_host
from clearwing.capture.lists import made
from clearwing.capture.natives import apply, natively
from clearwing.capture.objects import Super, set_attribute, store_attribute
from clearwing.capture.signals import Raised
from clearwing.capture.values import Closure, Method, Partial, Symbolic, Variant, is_plain_class, type_of
from clearwing.support.errors import Unsupported


def _known_type(value: Any) -> type:
    kind = type_of(value)
    if kind is None:
        raise Unsupported("the type of this object is known only at run time")
    return kind


@handles(type)
def _type(context: Context, value: Any, *rest: Any) -> type:
    if rest:
        raise Unsupported("a class is made during the call")
    return type(context.boundary.real(value)) if isinstance(value, Tracer) else _known_type(value)


@handles(isinstance)
def _isinstance(context: Context, value: Any, kinds: Any) -> Any:
    if isinstance(value, Live) and value.kind is None:
        return call_host(context, isinstance, value, kinds, kind=bool)
    return natively(issubclass, _type(context, value), kinds)


@handles(np.isscalar)
def _isscalar(context: Context, value: Any) -> bool:
    return issubclass(_known_type(value), (np.generic, *np.ScalarType))


@handles(callable)
def _callable(context: Context, value: Any) -> bool:
    return isinstance(value, Closure | Method | Partial) or "__call__" in dir(_known_type(value))


@handles(getattr)
def _getattr(context: Context, owner: Any, name: Any, *default: Any) -> Any:
    if isinstance(owner, Live) or not isinstance(name, str):
        return call_host(context, getattr, owner, name, *default)
    try:
        return context.attribute(owner, name)
    except Raised as raised:
        if not default or not isinstance(raised.error, AttributeError):
            raise
        return default[0]


@handles(hasattr)
def _hasattr(context: Context, owner: Any, name: Any) -> Any:
    if isinstance(owner, Live):
        return call_host(context, hasattr, owner, name, kind=bool)
    if isinstance(owner, Traced | Symbolic):
        return hasattr(_known_type(owner), name)
    if is_plain_class(type(owner)) and isinstance(fields_of(owner).get(name), Variant):
        raise Unsupported(f"whether the attribute `{name}` exists may depend on the data")
    return _getattr(context, owner, name, prelude.ABSENT) is not prelude.ABSENT


@handles(super)
def _super(context: Context, *arguments: Any) -> Super:
    scope = context.scope
    free = scope.function.__code__.co_freevars
    if arguments:
        return Super(*arguments)
    if "__class__" not in free or scope.parent is not None:
        raise Unsupported("`super()` is used outside a method")
    return Super(context.boundary.read_cell(scope.function, free.index("__class__")), scope.first_argument)


handles(issubclass)(lambda context, kind, kinds: natively(issubclass, kind, kinds))
handles(setattr, variants=True)(set_attribute)
handles(object.__setattr__, variants=True)(store_attribute)
handles(object.__init__)(lambda context, instance: None)
handles(SimpleNamespace, variants=True)(lambda context, /, **fields: natively(SimpleNamespace, **fields))


@handles(eval, exec, globals, locals, vars, id, compile, breakpoint, delattr, dir, __import__)
def _introspection(context: Context, *arguments: Any, **keywords: Any) -> None:
    raise Unsupported("a built-in function that looks into the running program is not compiled")


@handles(dataclasses.replace)
def _replace(context: Context, instance: Any, /, **changes: Any) -> Any:
    names = [field.name for field in natively(dataclasses.fields, instance) if field.init]
    kept = {name: context.attribute(instance, name) for name in names if name not in changes}
    return context.call(type(instance), **kept, **changes)


def _copy(context: Context, value: Any, deep: bool) -> Any:
    if isinstance(value, Tracer):
        return apply(context, Invoke("copy"), (value, "K"))
    if type(value) in (tuple, list, dict):
        parts = value.values() if isinstance(value, dict) else value
        if deep and len({id(part) for part in parts if not is_known(part)}) < sum(not is_known(part) for part in parts):
            raise Unsupported("`deepcopy` is given one object twice")
        items = [_copy(context, part, deep) if deep else part for part in parts]
        copied = dict(zip(value, items)) if isinstance(value, dict) else type(value)(items)
        return copied if isinstance(value, tuple) else made(context, copied)
    if isinstance(value, Traced) or is_known(value):
        return value
    return call_host(context, copy.deepcopy if deep else copy.copy, value, kind=type_of(value))


HANDLERS.update({copy.copy: functools.partial(_copy, deep=False), copy.deepcopy: functools.partial(_copy, deep=True)})
