"""Applies a function that capture does not interpret: on tracers if it can, and otherwise by a host call."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from clearwing.array.reads import root_of
from clearwing.array.registry import NotNative, lookup
from clearwing.array.scalars import PYTHON_DTYPES, Scalar
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.capture import limits
from clearwing.capture.boundary import Live
from clearwing.capture.boundary.inputs import is_constant
from clearwing.capture.branches import each_option
from clearwing.capture.callees import Invoke, is_interpreted, is_operator
from clearwing.capture.context import Arguments, Context, Keywords
from clearwing.capture.host import NO_KEYWORDS
from clearwing.capture.identity import as_view
from clearwing.capture.probes import UNCHANGING, call_untraced, raises_too
from clearwing.capture.signals import NeedsUnrolling, Raised
from clearwing.capture.values import Closure, Method, Partial, Symbolic, Text, Variant, is_array_helper, type_of
from clearwing.support.errors import Unsupported
from clearwing.support.wrappers import Compiled, Native

_SIMPLE = (Traced, int, float, complex, np.generic, np.dtype, type, type(None), type(...))
_NESTING = (tuple, list, slice, dict)

# Functions that treat a Python number as the NumPy scalar of its default dtype.
_STRONG: frozenset[Any] = frozenset([np.array, np.asarray, np.stack, np.hstack, np.vstack, np.column_stack])

_MAKERS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray)  # Of items and a dtype.
_WRITERS = (operator.setitem, np.put, np.putmask, np.place, np.insert)  # Of an array, places and items.


def apply(context: Context, function: Any, arguments: Arguments, keywords: Keywords = NO_KEYWORDS) -> Any:
    """A call of an operator, an `Invoke`, or a function of NumPy or of any library."""
    others = [leaf for leaf in leaves_of((*arguments, *keywords.values())) if not isinstance(leaf, _SIMPLE)]
    if not others:
        return _run(context, function, arguments, keywords)
    if any(isinstance(leaf, Variant) for leaf in others):
        return _resolve(context, function, arguments, keywords, others)
    if not _has_implementation(function, arguments) or any(map(_is_foreign, others)):
        return call_untraced(context, function, arguments, keywords)
    _check_conversion(context, function, arguments, keywords)
    prepare = functools.partial(_prepared, context)
    traced_arguments, traced_keywords = replaced((tuple(arguments), dict(keywords)), prepare)
    if any(isinstance(leaf, Variant) for leaf in leaves_of((traced_arguments, traced_keywords))):
        return apply(context, function, traced_arguments, traced_keywords)
    return _run(context, function, traced_arguments, traced_keywords)


def natively(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Runs Python's own code now. What it raises, the program raises."""
    try:
        return function(*arguments, **keywords)
    except (Unsupported, RecursionError):
        raise
    except Exception as error:
        if any(isinstance(leaf, Live) for leaf in leaves_of((arguments, keywords))):
            raise Unsupported("the result of a host call is needed while compiling") from None
        raise Raised(error) from None


def leaves_of(value: Any) -> Iterator[Any]:
    """All that is within nested tuples, lists, dicts and slices."""
    parts = (value.start, value.stop, value.step) if isinstance(value, slice) else value
    for part in parts.values() if isinstance(parts, dict) else parts:
        if isinstance(part, _NESTING):
            yield from leaves_of(part)
        else:
            yield part


def replaced(value: Any, change: Callable[[Any], Any]) -> Any:
    """A value with each leaf changed. Containers in which nothing changes are kept."""
    if not isinstance(value, _NESTING):
        return change(value)
    if isinstance(value, slice):
        return slice(*replaced((value.start, value.stop, value.step), change))
    old = list(value.values() if isinstance(value, dict) else value)
    new = [replaced(part, change) for part in old]
    if all(map(operator.is_, old, new)):
        return value
    if isinstance(value, dict):
        return dict(zip(value, new))
    return tuple.__new__(type(value), new) if isinstance(value, tuple) else new


def _has_implementation(function: Any, arguments: Arguments) -> bool:
    if isinstance(function, Invoke) or function is getattr or function is setattr:
        return isinstance(arguments[0], Traced) or is_array_helper(arguments[0])
    return lookup(function) is not None or is_operator(function)


def _is_callback(value: Any) -> bool:
    return isinstance(value, Closure | Partial | Method | Compiled) or is_interpreted(getattr(value, "__func__", value))


def _is_foreign(value: Any) -> bool:
    """Whether only the real function can make sense of a value."""
    if isinstance(value, Symbolic | Live):
        return isinstance(value, Live | Text) or getattr(value, "is_hosted", False)
    is_numpy = type(value).__module__.startswith("numpy") and (callable(value) or hasattr(value, "__getitem__"))
    is_known = is_constant(value) or is_array_helper(value) or isinstance(value, UNCHANGING)
    return not (is_numpy or is_known or _is_callback(value) or lookup(value) or isinstance(value, set))


def _prepared(context: Context, value: Any) -> Any:
    if not isinstance(value, _SIMPLE) and _is_callback(value):
        return functools.partial(context.call, value)
    operand = value.as_operand(context) if isinstance(value, Symbolic) else value
    if isinstance(operand, Variant) and operand is not value:
        return dataclasses.replace(operand, options=tuple(map(_as_list_if_empty, operand.options)))
    return operand if operand is value else _as_list_if_empty(operand)


def _as_list_if_empty(operand: Any) -> Any:
    """An empty list is no array of floats: as an index, it is one of integers."""
    return [] if isinstance(operand, Tracer) and operand.dims == (0,) and operand.element == np.float64 else operand


def _check_conversion(context: Context, function: Any, arguments: Arguments, keywords: Keywords) -> None:
    """Where NumPy would cast an array whatever it holds, the numbers of a list have to fit."""
    if any(function is maker for maker in _MAKERS):
        items, dtype = arguments[:1], arguments[1] if len(arguments) > 1 else keywords.get("dtype")
    elif any(function is writer for writer in _WRITERS) or (isinstance(function, Invoke) and function.name == "put"):
        items, dtype = arguments[2:3], getattr(arguments[0], "element", None) if arguments else None
    else:
        return
    for leaf in leaves_of(items):
        if isinstance(leaf, Symbolic) and isinstance(dtype, str | type | np.dtype):
            leaf.check_fit(context, natively(np.dtype, dtype))


def _run(context: Context, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
    site = context.site
    if not _has_implementation(function, arguments) or (
        context.lessons.host_calls and site in context.lessons.host_calls
    ):
        return call_untraced(context, function, arguments, keywords)
    try:
        return _told_apart(context, (lookup(function) or function)(*arguments, **keywords), arguments)
    except NotNative:
        pass
    except NeedsUnrolling as request:
        if request.remedy is None and request.causes is not None and context.site == site:
            request.remedy, request.patience = context.remedy_by_host_call(), limits.PATIENT_TRIPS
            request.budget = limits.NODES  # The extents of a host call's result are unknown, which costs more.
        raise
    except (ArithmeticError, LookupError, ValueError, TypeError, AttributeError, np.linalg.LinAlgError) as error:
        # Trust the tracer's error only if NumPy agrees. Otherwise NumPy itself decides at run time.
        if isinstance(next(iter(arguments), None), Native) or raises_too(context, error, function, arguments, keywords):
            raise Raised(error) from None
    return call_untraced(context, function, arguments, keywords)


def _told_apart(context: Context, result: Any, arguments: Arguments) -> Any:
    """Gives a view such as `x[:]` a ref of its own, by which it is still known as a view where paths meet."""
    if not isinstance(result, Tracer) or any(result is argument for argument in arguments):
        return result
    is_alias = any(isinstance(given, Tracer) and root_of(given.ref) is result.ref for given in arguments)
    return as_view(context, result) if is_alias else result


def _resolve(context: Context, function: Any, arguments: Arguments, keywords: Keywords, leaves: list[Any]) -> Any:
    """Replaces the variants among the arguments by their payloads where that is exact, and branches on another."""
    variants = list({id(leaf): leaf for leaf in leaves if isinstance(leaf, Variant)}.values())

    def with_changes(changes: dict[int, Any]) -> Any:
        return apply(context, function, *replaced((tuple(arguments), dict(keywords)), lambda v: changes.get(id(v), v)))

    if alike := {id(v): v.number for v in variants if _acts_as_payload(v, function, arguments)}:
        return with_changes(alike)
    if math.prod(len(variant.options) for variant in variants) > limits.CASES:
        raise Unsupported(
            "too many operands have types that depend on the data",
            advice="Give each variable one type, such as `np.float64(0)` in place of `0`.",
        )
    return each_option(context, variants[0], lambda option: with_changes({id(variants[0]): option}))


def _acts_as_payload(variant: Variant, function: Any, arguments: Arguments) -> bool:
    """Whether the function gives one result for the variant's payload and for the option that equals it."""
    payload = variant.number
    if payload is None:
        return False
    kinds = [type_of(option) or object for option in variant.options]
    dtypes = {PYTHON_DTYPES[kind] if kind in PYTHON_DTYPES else np.dtype(kind) for kind in kinds}
    if function is operator.getitem or function is operator.setitem:
        is_stored = function is operator.setitem and arguments[2] is variant and arguments[1] is not variant
        if is_stored and isinstance(arguments[0], Traced):
            return bool(np.can_cast(payload.element, arguments[0].element)) or arguments[0].element.kind in "fc"
        return isinstance(arguments[0], Traced) and all(dtype.kind == "i" for dtype in dtypes)
    if function is float or (getattr(function, "__module__", "") == "math" and dtypes == {np.dtype(float)}):
        return payload.element.kind != "c"
    if isinstance(function, Invoke):
        return False
    if function in _STRONG:
        return len(dtypes) == 1
    is_arithmetic = isinstance(function, np.ufunc) or is_operator(function)
    return is_arithmetic and len(arguments) == 2 and _promotes_alike(variant, payload, arguments, kinds)


def _promotes_alike(variant: Variant, payload: Scalar, operands: Arguments, kinds: list[type]) -> bool:
    if operands[0] is not variant and operands[1] is not variant:
        return False
    other = operands[1] if operands[0] is variant else operands[0]
    if type_of(other) in PYTHON_DTYPES or not isinstance(other, Traced | np.number):
        return False
    dtype = other.element if isinstance(other, Traced) else other.dtype
    common = np.result_type(dtype, payload.python_type(0))
    return all(np.result_type(dtype, kind(0)) == common for kind in kinds)
