"""The functions of `dataclasses`, `copy` and `vars`, which go over all the attributes of an instance."""

from __future__ import annotations

import copy
import dataclasses
import functools
from types import ModuleType
from typing import Any

from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.capture.builtins.table import HANDLERS, handles
from clearwing.capture.callees import Invoke, is_record
from clearwing.capture.containers import is_known
from clearwing.capture.context import Context
from clearwing.capture.heap import Field
from clearwing.capture.host import call_host
from clearwing.capture.lists import made
from clearwing.capture.natives import apply, natively
from clearwing.capture.objects import attributes_of, new_instance
from clearwing.capture.values import type_of
from clearwing.support.errors import Unsupported
from clearwing.support.instances import is_plain_class

_COPYING_METHODS = ("__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")


def _class_of(value: Any) -> type:
    if (kind := value if isinstance(value, type) else type_of(value)) is None:
        raise Unsupported("the type of this object is known only at run time")
    return kind


handles(dataclasses.fields)(lambda context, value: natively(dataclasses.fields, _class_of(value)))
handles(dataclasses.is_dataclass)(lambda context, value: dataclasses.is_dataclass(_class_of(value)))


@handles(dataclasses.replace)
def _replace(context: Context, instance: Any, /, **changes: Any) -> Any:
    names = [field.name for field in natively(dataclasses.fields, _class_of(instance)) if field.init]
    kept = {name: context.attribute(instance, name) for name in names if name not in changes}
    return context.call(_class_of(instance), **kept, **changes)


def _as_builtins(kind: type, context: Context, instance: Any) -> Any:
    """`asdict` or `astuple`."""

    def converted(value: Any) -> Any:
        if dataclasses.is_dataclass(type_of(value)):
            return _as_builtins(kind, context, value)
        return (
            _each_part(context, value, converted) if type(value) in (tuple, list, dict) else _copy(context, value, {})
        )

    names = [field.name for field in natively(dataclasses.fields, _class_of(instance))]
    values = [converted(context.attribute(instance, name)) for name in names]
    return made(context, dict(zip(names, values))) if kind is dict else tuple(values)


HANDLERS[dataclasses.asdict] = functools.partial(_as_builtins, dict)
HANDLERS[dataclasses.astuple] = functools.partial(_as_builtins, tuple)


@handles(vars)
def _vars(context: Context, *instance: Any) -> Any:
    if len(instance) != 1 or isinstance(instance[0], type | ModuleType):
        raise Unsupported("a built-in function that looks into the running program is not compiled")
    return context.attribute(instance[0], "__dict__")


def _each_part(context: Context, container: Any, change: Any) -> Any:
    if isinstance(container, dict):
        return made(context, {key: change(item) for key, item in container.items()})
    return tuple(map(change, container)) if isinstance(container, tuple) else made(context, [*map(change, container)])


def _copy(context: Context, value: Any, copies: dict[int, Any] | None = None) -> Any:
    """A shallow copy, or a deep one if it is given the `copies` so far, by the identity of their originals."""
    if copies is not None and id(value) in copies:
        return copies[id(value)]

    def part(item: Any) -> Any:
        return item if copies is None else _copy(context, item, copies)

    kind = type(value)
    if isinstance(value, Tracer):
        result = apply(context, Invoke("copy"), (value, "K"))
    elif kind in (tuple, list, dict):
        result = _each_part(context, value, part)
    elif isinstance(value, Traced) or (is_known(value) and not isinstance(value, set | tuple | dict)):
        return value
    elif _is_copied_by_attributes(kind):
        result = new_instance(context, kind)
        for name, item in attributes_of(context, value).items():
            Field(result, name).put(part(item))
    else:
        result = call_host(context, copy.copy if copies is None else copy.deepcopy, value, kind=type_of(value))
    if copies is not None:
        copies[id(value)] = result
    return result


def _is_copied_by_attributes(kind: type) -> bool:
    is_plain = is_plain_class(kind) and is_record(kind) and not hasattr(kind, "__slots__")
    return is_plain and not any(name in vars(base) for base in kind.__mro__[:-1] for name in _COPYING_METHODS)


handles(copy.copy)(_copy)
handles(copy.deepcopy)(lambda context, value: _copy(context, value, {}))
