"""Attributes and instances.

An object that existed before the call is read through the boundary. A store into one is a host call,
which is also noted so that later reads see it. An object made during the call is a real instance
that holds traced values.
"""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.capture.assignments import assign_on_host, refuse_dict
from clearwing.capture.boundary import MISSING, Deferred, Live
from clearwing.capture.boundary.attributes import member_of
from clearwing.capture.boundary.inputs import is_constant
from clearwing.capture.branches import bound, each_option
from clearwing.capture.callees import is_numerical, is_record, is_worth_interpreting
from clearwing.capture.containers import CONTAINERS
from clearwing.capture.context import Arguments, Context, Keywords
from clearwing.capture.heap import UNBOUND, Field
from clearwing.capture.host import call_host, note_use
from clearwing.capture.iteration import Progress
from clearwing.capture.layouts import same
from clearwing.capture.libraries.table import library_of
from clearwing.capture.natives import apply, natively
from clearwing.capture.probes import UNCHANGING
from clearwing.capture.sequences import Range
from clearwing.capture.signals import Raised
from clearwing.capture.sparse import transposed
from clearwing.capture.values import Closure, Method, Partial, Symbolic, Unread, Variant, is_array_helper, type_of
from clearwing.support.errors import Unsupported
from clearwing.support.instances import is_plain_class
from clearwing.support.wrappers import Compiled

_NONE = type(None)
_PLAIN_GETTERS = [getter.__code__.co_code for getter in (lambda self: self.a, lambda self: self.a.b)]


@dataclass(eq=False, repr=False)
class Super(Symbolic):
    after: type
    instance: Any

    python_type = super


def special_method(context: Context, instance: Any, name: str) -> Any:
    """A special method that Python code defines for an instance, bound, or None."""
    kind = type(instance)
    if isinstance(instance, Traced | Symbolic | Live) or kind.__module__ == "builtins" or not is_record(kind):
        return None
    member = member_of(kind, name)
    if not isinstance(member, FunctionType | Compiled):
        return None
    return MethodType(context.boundary.attribute(kind, name), instance)


def _missing(owner: Any, name: str) -> AttributeError:
    return AttributeError(f"'{getattr(type_of(owner), '__name__', 'object')}' object has no attribute '{name}'")


def get_attribute(context: Context, owner: Any, name: str) -> Any:
    if isinstance(owner, ModuleType):
        return _of_external(context, owner, name)
    if isinstance(owner, Traced | Symbolic | Live):
        return _of_stand_in(context, owner, name)
    kind = type(owner)
    if isinstance(owner, type):
        return _of_external(context, owner, name)
    if (
        isinstance(owner, CONTAINERS)
        or is_constant(owner)
        or isinstance(owner, (slice, dataclasses.Field, *UNCHANGING))
    ):
        return _of_value(context, owner, name)
    if is_array_helper(owner):
        return natively(getattr, owner, name)
    if context.boundary.is_external(owner):
        return _of_external(context, owner, name) if is_record(kind) else _of_library_object(context, owner, name)
    if is_plain_class(kind) and is_record(kind):
        return _of_new_instance(context, owner, name)
    return natively(getattr, owner, name)


def _of_stand_in(context: Context, owner: Any, name: str) -> Any:
    kind = type_of(owner)
    match owner:
        case Variant():
            return each_option(context, owner, lambda option: get_attribute(context, option, name))
        case Progress():
            return get_attribute(context, owner.bar, name)
        case Super(after, instance):
            kinds = (instance if isinstance(instance, type) else type(instance)).__mro__
            later = kinds[kinds.index(after) + 1 :]
            holder = next((base for base in later if name in vars(base)), None)
            return bound(
                context,
                UNBOUND if holder is None else _bind(context, holder, name, instance),
                lambda: _missing(owner, name),
            )
        case Closure() if name == "__name__":
            return owner.routine.name
        case Range() if name in ("start", "step"):
            return owner.bounds[0 if name == "start" else 2]
    member = MISSING if kind is None else member_of(kind, name)
    if name == "__class__" and kind is not None:
        return kind
    if callable(member):
        return Method(owner, name)
    if isinstance(owner, Live):
        return call_host(context, getattr, owner, name)
    if member is MISSING and kind is np.ndarray and name in ("flush", "filename", "offset", "mode"):
        raise Unsupported(f"`{name}` of a `np.memmap` is not compiled")
    if member is MISSING and kind is not None and kind is not FunctionType:
        raise Raised(_missing(owner, name))
    if isinstance(owner, Symbolic):
        owner.refuse(context, f"has its attribute `{name}` read")
    return apply(context, getattr, (owner, name))


def _of_value(context: Context, owner: Any, name: str) -> Any:
    member = member_of(type(owner), name)
    code = getattr(member, "fget", getattr(member, "__func__", member))
    if isinstance(code, FunctionType) and is_worth_interpreting(code):
        return _bind(context, type(owner), name, owner)
    return Method(owner, name) if callable(member) and name != "__class__" else natively(getattr, owner, name)


def _bind(context: Context, holder: type, name: str, instance: Any) -> Any:
    """A class's member, as an instance sees it."""
    member = member_of(holder, name)
    if isinstance(member, classmethod):
        return MethodType(member.__func__, instance if isinstance(instance, type) else type(instance))
    if isinstance(member, MemberDescriptorType):
        return Field(instance, name).get()
    if holder is object:
        return Partial(member, (instance,), {})
    guarded = _of_external(context, holder, name)
    if isinstance(member, property):
        return context.call(member.fget, instance)
    if isinstance(member, functools.cached_property):
        value = context.call(member.func, instance)
        store_field(context, instance, name, value)
        return value
    if isinstance(member, FunctionType | Compiled):
        return MethodType(guarded, instance)
    if hasattr(type(member), "__get__") and not isinstance(member, staticmethod):
        raise Unsupported(f"the attribute `{name}` is a `{type(member).__name__}`, which is not compiled")
    return guarded


def _of_new_instance(context: Context, instance: Any, name: str) -> Any:
    kind = type(instance)
    context.require_held(instance)
    if name == "__class__":
        return kind
    if name == "__dict__" or isinstance(member_of(kind, "__getattribute__"), FunctionType):
        raise Unsupported(f"the attributes of a `{kind.__name__}` are reached in a way that is not compiled")
    member = member_of(kind, name)
    value = UNBOUND if isinstance(member, property) else Field(instance, name).get()
    if isinstance(value, Unread):
        value.refuse(context, "is read only in some trips")
    if member is not MISSING and value is UNBOUND:
        return _bind(context, kind, name, instance)
    if member is not MISSING and isinstance(value, Variant):
        return each_option(context, value, lambda own: _bind(context, kind, name, instance) if own is UNBOUND else own)
    if value is UNBOUND and (last_resort := special_method(context, instance, "__getattr__")) is not None:
        return context.call(last_resort, name)
    return bound(context, value, lambda: _missing(instance, name))


def _key(owner: Any, name: str) -> tuple[int, str]:
    return id(vars(owner) if isinstance(owner, ModuleType) else owner), name


def _of_external(context: Context, owner: Any, name: str) -> Any:
    if stored := context.outside.variables:
        inherits = name not in getattr(owner, "__dict__", ())
        bases = (owner if isinstance(owner, type) else type(owner)).__mro__ if inherits else ()
        for holder in (owner, *bases):
            if (value := stored.get(_key(holder, name), UNBOUND)) is not UNBOUND:
                return bound(context, value, lambda: _missing(owner, name))
            if name in getattr(holder, "__dict__", ()):
                break
    value = context.boundary.attribute(owner, name)
    if value is MISSING:
        raise Raised(_missing(owner, name))
    if name == "__dict__":
        if stored or isinstance(value, Live):
            refuse_dict()
        context.seen_whole |= {id(value), _key(owner, name)[0]}
    return context.call(value.function, *value.arguments) if isinstance(value, Deferred) else value


def _of_library_object(context: Context, owner: Any, name: str) -> Any:
    member = member_of(type(owner), name)
    if library_of(type(owner)) and hasattr(member, "__wrapped__") and hasattr(owner, name):
        member = member.__wrapped__  # A method that only some instances offer.
    is_function = callable(owner) and not is_numerical(owner)  # A ufunc's methods are known by their identity.
    if callable(member) and name != "__class__" and not is_function and name not in getattr(owner, "__dict__", ()):
        return Method(owner, name)
    if name == "T" and (flipped := transposed(context, owner)) is not None:
        return flipped
    if id(owner) not in context.lessons.live_objects:
        value = context.boundary.attribute(owner, name)
        if isinstance(value, Deferred) and isinstance(member, property) and (path := _path_of(member.fget)):
            return functools.reduce(context.attribute, path, owner)
        if not isinstance(value, Deferred):
            note_use(context, owner, context.inspected)
            return bound(context, UNBOUND if value is MISSING else value, lambda: _missing(owner, name))
    return apply(context, getattr, (owner, name)) if is_numerical(owner) else call_host(context, getattr, owner, name)


def _path_of(getter: Any) -> tuple[str, ...]:
    """The attributes that a property follows, if it does nothing else."""
    is_plain = isinstance(getter, FunctionType) and getter.__code__.co_code in _PLAIN_GETTERS
    return getter.__code__.co_names if is_plain else ()


def set_attribute(context: Context, owner: Any, name: str, value: Any) -> None:
    kind = type(owner)
    if isinstance(owner, Variant):
        each_option(context, owner, lambda option: set_attribute(context, option, name, value))
    elif isinstance(owner, Traced) or is_array_helper(owner):
        if context.regions and name not in ("real", "imag", "flat") and not _is_made_here(context, owner):
            raise Unsupported(f"`{name}` of an array is set inside a loop or a branch", advice="Make a new view.")
        context.heap.version += 1
        apply(context, setattr, (owner, name, value))
    elif isinstance(owner, Symbolic) and not isinstance(owner, Progress):
        owner.refuse(context, f"has its attribute `{name}` set")
    elif isinstance(owner, CONTAINERS) or (is_constant(owner) and not isinstance(owner, type | ModuleType)):
        raise Raised(AttributeError(f"the attribute '{name}' of a '{kind.__name__}' object cannot be set"))
    elif isinstance(owner, Live | Progress) or not (isinstance(owner, type | ModuleType) or is_record(kind)):
        call_host(context, setattr, owner, name, value, kind=_NONE, borrows=False)
    elif getattr(getattr(kind, "__dataclass_params__", None), "frozen", False):
        raise Raised(dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}"))
    elif (custom := special_method(context, owner, "__setattr__")) is not None:
        context.call(custom, name, value)
    else:
        store_attribute(context, owner, name, value)


def _is_made_here(context: Context, array: Any) -> bool:
    return isinstance(array, Tracer) and any(node is array.ref.node for node in context.builder.blocks[-1].nodes)


def store_attribute(context: Context, owner: Any, name: str, value: Any) -> None:
    """As `object.__setattr__`."""
    member = member_of(type(owner), name)
    if isinstance(member, property):
        if member.fset is None:
            raise Raised(AttributeError(f"property '{name}' of '{type(owner).__name__}' object has no setter"))
        context.call(member.fset, owner, value)
    elif hasattr(type(member), "__set__") and not isinstance(member, MemberDescriptorType):
        raise Unsupported(f"the attribute `{name}` is a `{type(member).__name__}`, which is not compiled")
    elif not hasattr(owner, "__dict__") and member is MISSING:
        raise Raised(_missing(owner, name))
    else:
        store_field(context, owner, name, value)


def store_field(context: Context, owner: Any, name: str, value: Any) -> None:
    if not isinstance(owner, type | ModuleType) and not context.boundary.is_external(owner):
        context.require_held(owner)
        if Field(owner, name).get() is not value:  # As after `+=` on an array.
            context.before_change(Field(owner, name))
            Field(owner, name).put(value)
        return
    setter = setattr if isinstance(owner, type | ModuleType) else object.__setattr__
    earlier = functools.partial(context.boundary.attribute, owner, name)
    store_outside(context, _key(owner, name), earlier, (setter, owner, name, value))


def delete_attribute(context: Context, owner: Any, name: str) -> None:
    kind = type(owner)
    is_new = is_plain_class(kind) and is_record(kind) and not context.boundary.is_external(owner)
    if not is_new or member_of(kind, name) is not MISSING or special_method(context, owner, "__delattr__"):
        raise Unsupported(
            "deleting an attribute is compiled only for a plain object that the call has made", advice="Set it to None."
        )
    bound(context, Field(owner, name).get(), lambda: _missing(owner, name))
    store_field(context, owner, name, UNBOUND)


def store_outside(context: Context, key: Any, earlier: Any, call: tuple[Any, ...]) -> None:
    """Stores the last argument of a host call into an older object. `earlier()` is what that held, or `MISSING`."""
    value, stored = call[-1], context.outside.variables
    # Paths that merge need the earlier value. So does `self.x += 1` on an array, which stores nothing new.
    if stored.get(key, UNBOUND) is UNBOUND and (context.regions or context.boundary.is_external(value)):
        found = earlier()
        stored[key] = UNBOUND if found is MISSING or isinstance(found, Deferred) else found
    if is_constant(value) or not same(stored.get(key, UNBOUND), value):
        before = stored.get(key, UNBOUND)
        options = before.options if isinstance(before, Variant) else [before]
        assign_on_host(context, key, call, replaces=all(option is not UNBOUND for option in options))
        context.assign(key, value, context.outside)


def construct(context: Context, kind: type, arguments: Arguments, keywords: Keywords) -> Any:
    """An instance of a class that is nothing but its attributes."""
    instance = new_instance(context, kind)
    initialiser = member_of(kind, "__init__")
    if isinstance(initialiser, FunctionType):
        context.call(context.boundary.attribute(kind, "__init__"), instance, *arguments, **keywords)
    elif arguments or keywords:
        raise Raised(TypeError(f"{kind.__name__}() takes no arguments"))
    return instance


def new_instance(context: Context, kind: type) -> Any:
    if hasattr(kind, "__del__") or isinstance(member_of(type(kind), "__call__"), FunctionType):
        raise Unsupported(f"instances of `{kind.__name__}` are made or destroyed by code of their own")
    instance = natively(kind.__new__, kind)
    context.births[id(instance)] = instance, context.trip
    return instance


def attributes_of(context: Context, instance: Any) -> dict[str, Any]:
    """A copy of the `__dict__` of an instance."""
    if context.boundary.is_external(instance):
        if context.outside.variables:
            refuse_dict()
        return context.boundary.attributes(instance)
    return {name: context.attribute(instance, name) for name in vars(instance)}
