"""Operators as functions, and the conversions that an instance may define for itself."""

from __future__ import annotations

import functools
import operator
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.convert import as_tensor
from clearwing.array.scalars import Scalar
from clearwing.capture import operators, prelude, subscripts
from clearwing.capture.branches import each_option, negation
from clearwing.capture.builtins.table import handles
from clearwing.capture.containers import is_known
from clearwing.capture.context import Context
from clearwing.capture.host import HostCall
from clearwing.capture.natives import apply, natively
from clearwing.capture.objects import special_method
from clearwing.capture.values import Partial, Text, is_number, type_of
from clearwing.capture.words import Word, may_be_word
from clearwing.support.errors import Unsupported

_OPERATIONS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys([bool, operator.truth], lambda context, value=False: context.truth(value)),
    **dict.fromkeys([abs, operator.abs], lambda context, value: operators.unary(context, "abs", value)),
    operator.not_: lambda context, value: negation(context, context.truth(value)),
    operator.getitem: subscripts.get_item,
    operator.setitem: subscripts.set_item,
    operator.delitem: subscripts.delete_item,
    operator.countOf: lambda context, items, item: context.call(prelude.count_of, items, item),
    operator.indexOf: lambda context, items, item: context.call(prelude.index_of, items, item),
    operator.contains: operators.contains,
    operator.is_: operators.identical,
    operator.itemgetter: lambda context, *keys: Partial(prelude.pick_items, (keys,), {}),
    operator.attrgetter: lambda context, *names: Partial(prelude.pick_attributes, (names,), {}),
    functools.partial: lambda context, function, /, *given, **named: Partial(function, given, named),
    functools.wraps: lambda context, wrapped: Partial(prelude.unchanged, (), {}),
    typing.cast: lambda context, kind, value: value,
    slice: lambda context, *bounds: natively(slice, *bounds),
}
_SPECIAL_METHODS: dict[Any, list[str]] = {
    float: ["__float__"],
    int: ["__int__"],
    str: ["__str__", "__repr__"],
    repr: ["__repr__"],
}


@handles(np.vectorize)
def vectorize(context: Context, pyfunc: Any, otypes: Any = None) -> Partial:
    if otypes is not None and len(otypes) != 1:
        raise Unsupported("`np.vectorize` is compiled only for one result")
    return Partial(prelude.vectorized, (pyfunc, None if otypes is None else natively(np.dtype, otypes[0])), {})


@handles(prelude.scalar_dtype)
def _scalar_dtype(context: Context, number: Any) -> Any:
    if not is_number(number):
        raise Unsupported("`np.vectorize` is compiled only for a function that returns one number")
    return as_tensor(number).dtype


@handles(np.uint64)
def _uint64(context: Context, *arguments: Any) -> Any:
    is_word = len(arguments) == 1 and isinstance(arguments[0], Word)
    return arguments[0].exact(context) if is_word else apply(context, np.uint64, arguments)


@handles(bin)
def _bin(context: Context, number: Any, /) -> Any:
    is_integer = isinstance(number, Scalar) and number.element.kind in "iu"
    return Text("{:#b}", (number,)) if is_integer else apply(context, bin, (number,))


def _binary(name: str, context: Context, left: Any, right: Any, in_place: bool = False) -> Any:
    return operators.binary(context, name, left, right, in_place)


def _concatenate(in_place: bool, context: Context, left: Any, right: Any) -> Any:
    if not all(type_of(side) in (list, tuple, str) for side in (left, right)):
        raise Unsupported("`operator.concat` is compiled only for lists, tuples and strings")
    return operators.binary(context, "add", left, right, in_place)


def _convert(kind: Any, context: Context, /, *arguments: Any, **keywords: Any) -> Any:
    for name in _SPECIAL_METHODS[kind] if arguments else ():
        if (method := special_method(context, arguments[0], name)) is not None:
            return context.call(method)
    if len(arguments) == 1 and may_be_word(arguments[0]):
        return each_option(context, arguments[0], lambda option: _convert(kind, context, option, **keywords))
    if kind in (int, float) and len(arguments) == 1 and isinstance(arguments[0], Word):
        return arguments[0] if kind is int else arguments[0].as_float(context)
    if kind in (str, repr) and not is_known(arguments):
        return HostCall(context, kind, arguments, keywords, borrows=True).result(str, effects=False)
    return apply(context, kind, arguments, keywords)


_OPERATIONS |= {
    operators.function_of(name): functools.partial(_binary, name) for name in operators.OPERATOR_NAMES.values()
}
_OPERATIONS |= {
    operators.function_of(f"i{name}"): functools.partial(_binary, name, in_place=True)
    for name in operators.OPERATOR_NAMES.values()
    if hasattr(operator, f"__i{name}__")
}
_OPERATIONS |= {f: functools.partial(_concatenate, f is operator.iconcat) for f in (operator.concat, operator.iconcat)}
_OPERATIONS |= {kind: functools.partial(_convert, kind) for kind in _SPECIAL_METHODS}
for _original, _handler in _OPERATIONS.items():
    handles(_original, variants=True)(_handler)
