"""The methods that `dataclass` writes, which have no source to interpret."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from clearwing.capture import operators
from clearwing.capture.context import Arguments, Context, Keywords
from clearwing.capture.host import NO_KEYWORDS, HostCall
from clearwing.capture.natives import natively
from clearwing.capture.objects import store_attribute
from clearwing.capture.values import type_of

Method = Callable[[Context, FunctionType, Arguments, Keywords], Any]


def generated_method(function: FunctionType, arguments: Arguments) -> Method | None:
    """What stands in for a function, if `dataclass` has written it."""
    method = _METHODS.get(function.__name__)
    if method is None or not arguments or not dataclasses.is_dataclass(type_of(arguments[0])):
        return None
    return method if inspect.unwrap(function).__code__.co_filename == "<string>" else None


def _fields(function: FunctionType, instance: Any) -> tuple[dataclasses.Field[Any], ...]:
    kinds = (type_of(instance) or object).__mro__
    return dataclasses.fields(next(base for base in kinds if vars(base).get(function.__name__) is function))


def _initialise(context: Context, function: FunctionType, arguments: Arguments, keywords: Keywords) -> None:
    instance = arguments[0]
    given = natively(inspect.signature(function).bind, *arguments, **keywords).arguments
    fields = _fields(function, instance)
    for field in fields:
        if field.name in given:
            store_attribute(context, instance, field.name, given[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            store_attribute(context, instance, field.name, context.call(field.default_factory))
        elif field.init:
            store_attribute(context, instance, field.name, context.boundary.default(function, field.name))
    if "__post_init__" in function.__code__.co_names:
        parameters = list(inspect.signature(function).parameters)[1:]
        extras = [name for name in parameters if all(name != field.name for field in fields)]
        values = [given[name] if name in given else context.boundary.default(function, name) for name in extras]
        context.call(context.attribute(instance, "__post_init__"), *values)


def _compare(context: Context, function: FunctionType, arguments: Arguments, keywords: Keywords) -> Any:
    left, right = arguments
    if context.call(type, right) is not type_of(left):
        return NotImplemented
    names = [field.name for field in _fields(function, left) if field.compare]
    mine, theirs = (tuple(context.attribute(side, name) for name in names) for side in (left, right))
    return operators.binary(context, function.__name__.strip("_"), mine, theirs)


def _describe(context: Context, function: FunctionType, arguments: Arguments, keywords: Keywords) -> Any:
    return HostCall(context, repr, arguments, NO_KEYWORDS, borrows=True).result(str, effects=False)


_METHODS: dict[str, Method] = {
    "__init__": _initialise,
    "__repr__": _describe,
    **dict.fromkeys(("__eq__", "__lt__", "__le__", "__gt__", "__ge__"), _compare),
}
