"""Built-in functions about types, attributes and instances."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.capture import prelude
from clearwing.capture.boundary import MISSING, Live
from clearwing.capture.boundary.attributes import member_of
from clearwing.capture.builtins.table import handles
from clearwing.capture.context import Context
from clearwing.capture.host import call_host
from clearwing.capture.natives import natively
from clearwing.capture.objects import Super, set_attribute, store_attribute
from clearwing.capture.signals import Raised
from clearwing.capture.values import Closure, Method, Partial, Symbolic, Variant, is_array_helper, type_of
from clearwing.support.errors import Unsupported
from clearwing.support.instances import fields_of, is_plain_class


def _known_type(value: Any) -> type:
    kind = type_of(value)
    if kind is None or (is_array_helper(value) and not isinstance(value, Traced)):
        raise Unsupported("the type of this object is known only at run time")
    return kind


@handles(type)
def _type(context: Context, value: Any, *rest: Any) -> type:
    if rest:
        raise Unsupported("a class is made during the call")
    return _known_type(context.boundary.real(value) if isinstance(value, Tracer) else value)  # It may be a memmap.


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
        return member_of(_known_type(owner), name) is not MISSING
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


@handles(eval, exec, globals, locals, id, compile, breakpoint, delattr, dir, __import__)
def _introspection(context: Context, *arguments: Any, **keywords: Any) -> None:
    raise Unsupported("a built-in function that looks into the running program is not compiled")
