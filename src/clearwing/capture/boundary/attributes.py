"""Reads attributes of real modules, classes and instances without running any of their Python code."""

from __future__ import annotations

import functools
import threading
import weakref
from types import FunctionType, MethodType, ModuleType
from typing import Any

from clearwing.capture.boundary import guards
from clearwing.capture.boundary.inputs import Inputs
from clearwing.capture.boundary.sources import MISSING, Attribute, Fixed, Item, describe
from clearwing.support.errors import Unsupported
from clearwing.support.frozen import frozen
from clearwing.support.wrappers import Compiled

# Their attributes are not where `object` looks.
_FORWARDING: tuple[type, ...] = (threading.local, weakref.ProxyType, weakref.CallableProxyType)
_LIBRARIES_OF_CONSTANTS = ("numpy", "math", "cmath", "scipy")


@frozen(slots=True, eq=False)
class Deferred:
    """An attribute whose value is `function(*arguments)`, which is for the interpreter to run."""

    function: Any
    arguments: tuple[Any, ...]


def read_attribute(inputs: Inputs, owner: Any, name: str) -> Any:
    """The lifted attribute, `Deferred` or `MISSING`."""
    if isinstance(owner, ModuleType):
        return _of_module(inputs, owner, name)
    if isinstance(owner, type):
        return _of_class(inputs, owner, name)
    return _of_instance(inputs, owner, name)


def _of_module(inputs: Inputs, module: ModuleType, name: str) -> Any:
    steady = module.__name__.partition(".")[0] in _LIBRARIES_OF_CONSTANTS
    if name in vars(module):
        return inputs.read(Item(Fixed(vars(module)), name, f"{module.__name__}.{name}"), steady)
    return inputs.read(Attribute(Fixed(module), name, generic=False), steady)


def _of_class(inputs: Inputs, kind: type, name: str) -> Any:
    member = member_of(kind, name)
    if isinstance(getter := member_of(type(member), "__get__"), FunctionType) and not isinstance(member, Compiled):
        return Deferred(getter, (_guarded_member(inputs, kind, name), None, kind))
    return inputs.read(Attribute(Fixed(kind), name, generic=False))


def _of_instance(inputs: Inputs, instance: Any, name: str) -> Any:
    kind, source = type(instance), inputs.source_of(instance)
    if isinstance(custom := member_of(kind, "__getattribute__"), FunctionType):
        return Deferred(custom, (instance, name))
    member = member_of(kind, name)
    if isinstance(member, functools.cached_property):
        cached = inputs.read(Item(Attribute(source, "__dict__"), name, f"{describe(source)}.{name}"))
        if cached is MISSING:
            raise Unsupported(f"the cached property `{name}` has not been computed yet")
        return cached
    if isinstance(member, property) and member.fget is not None:
        return Deferred(_guarded_member(inputs, kind, name).fget, (instance,))
    getter = member_of(type(member), "__get__")
    is_shadowed = not hasattr(type(member), "__set__") and name in getattr(instance, "__dict__", ())
    if isinstance(getter, FunctionType) and not is_shadowed:
        if not hasattr(type(member), "__set__") and hasattr(instance, "__dict__"):
            inputs.read(Item(Attribute(source, "__dict__"), name))
        member = _guarded_member(inputs, kind, name)
        return (
            MethodType(member, instance) if isinstance(member, Compiled) else Deferred(getter, (member, instance, kind))
        )
    value = inputs.read(Attribute(source, name, generic=not issubclass(kind, _FORWARDING)))
    if value is MISSING and (last_resort := member_of(kind, "__getattr__")) is not MISSING:
        return Deferred(last_resort, (instance, name))
    return value


def member_of(kind: type, name: str) -> Any:
    """What the class or one of its bases stores under the name."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


def _guarded_member(inputs: Inputs, kind: type, name: str) -> Any:
    for base in kind.__mro__:
        member = vars(base).get(name, MISSING)
        inputs.require(guards.Is(Item(Fixed(vars(base)), name, f"{base.__name__}.{name}"), member))
        if member is not MISSING:
            break
    return member
