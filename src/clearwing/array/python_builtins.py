"""Python's built-in functions, and the methods of its numbers, on traced values. None of them demands a value."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from clearwing.array.attributes import only_element
from clearwing.array.checks import check, elementwise
from clearwing.array.convert import as_array, as_tensor
from clearwing.array.exact_floats import MOST_PLACES, rounded_decimally
from clearwing.array.python_numbers import dim_in, to_integer, type_of
from clearwing.array.registry import NotNative, call, implements, method, refusing_other_arguments
from clearwing.array.scalars import PYTHON_DTYPES, NumpyScalar, PythonScalar, Scalar, python_int, python_scalar
from clearwing.array.trace import builder, current_trace
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, FLOAT64
from clearwing.symbolic import maximum, minimum

Function = Callable[..., Any]


def on_traced(*originals: Function) -> Callable[[Function], Function]:
    """Registers a function for calls with a traced argument. The original serves the others."""

    def register(function: Function) -> Function:
        for original in originals:
            implements(original)(functools.partial(_either, original, refusing_other_arguments(function, original)))
        return function

    return register


def _either(original: Function, function: Function, /, *arguments: Any, **keywords: Any) -> Any:
    if any(isinstance(argument, Traced) for argument in (*arguments, *keywords.values())):
        return function(*arguments, **keywords)
    return original(*arguments, **keywords)


def number_in(value: Any) -> Value:
    """The scalar that `float` or `int` would convert."""
    if isinstance(value, Traced) and value.dims:
        if _CONVERTS_SINGLE_ELEMENTS:
            return only_element(value, TypeError, "only length-1 arrays can be converted to Python scalars")
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    if isinstance(value, list | tuple | str):
        raise TypeError(f"must be real number, not {type(value).__name__}")
    return as_tensor(value)


_CONVERTS_SINGLE_ELEMENTS = np.lib.NumpyVersion(np.__version__) < "2.4.0"


def real_in(value: Any) -> Value:
    number = number_in(value)
    if number.dtype.kind != "c":
        return number
    if not isinstance(value, NumpyScalar | np.generic):
        raise TypeError("argument must be a real number, not 'complex'")
    return elementwise("real", number)


@on_traced(bool, operator.truth)
def truth(value: Traced, /) -> Any:
    message = "The truth value of an array with other than one element is ambiguous. Use a.any() or a.all()"
    if isinstance(value, PythonScalar) and value.python_type is int:
        return value != 0
    return python_scalar(builder().cast(only_element(value, ValueError, message), BOOL))


@on_traced(operator.not_)
def _not(value: Traced, /) -> Any:
    return truth(value) ^ True


@on_traced(int)
def to_int(value: Traced, /) -> Any:
    return value if value.python_type is int else to_integer(real_in(value))


@on_traced(operator.index)
def _index(value: Traced, /) -> Any:
    if value.dims or (value.element.kind not in "iu" and value.python_type is not bool):
        raise TypeError(f"'{value.python_type.__name__}' object cannot be interpreted as an integer")
    return to_int(value)


@on_traced(float)
def _float(value: Traced, /) -> Any:
    return python_scalar(builder().cast(real_in(value), FLOAT64))


@on_traced(complex)
def _complex(real: Any = 0, imag: Any = None) -> Any:
    if imag is None:
        return python_scalar(builder().cast(number_in(real), PYTHON_DTYPES[complex]))
    parts = [number_in(part) for part in (real, imag)]
    if any(part.dtype.kind == "c" for part in parts):
        raise NotNative("`complex` is not compiled for complex parts")
    return python_scalar(elementwise("complex", *(builder().cast(part, FLOAT64) for part in parts)))


@on_traced(len)
def _len(value: Traced, /) -> Any:
    if not value.dims:
        raise TypeError("len() of unsized object")
    return python_int(value.dims[0])


@on_traced(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if isinstance(number, Traced) and (isinstance(number, Tracer) or not hasattr(number.python_type, "__round__")):
        raise TypeError(f"type {number.python_type.__name__} doesn't define __round__ method")
    if ndigits is None:
        value = real_in(number)
        return to_integer(elementwise("rint", value)) if value.dtype.kind == "f" else to_int(number)
    if isinstance(number, NumpyScalar):
        return np.round(number, ndigits)
    if type(ndigits) is not int or not 0 <= ndigits <= MOST_PLACES:
        raise NotNative("a Python number is rounded natively only to a constant number of decimal places")
    return rounded_decimally(NumpyScalar(number.read()), ndigits) if number.python_type is float else to_int(number)


@implements(operator.contains)
def _contains(container: Any, item: Any, /) -> Any:
    if isinstance(container, Tracer | np.ndarray):
        return call(method("__contains__"), as_array(container), item)
    if isinstance(container, range) and container.step == 1 and type_of(item) is int:
        return (container.start <= item) & (item < container.stop)
    if isinstance(container, list | tuple) or (
        isinstance(container, set | frozenset | dict) and isinstance(item, Scalar)
    ):
        return _any([item is member or member == item for member in container])
    return item in container


def choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false`, for a Python boolean that may be traced."""
    if not isinstance(condition, Traced):
        return if_true if condition else if_false
    kind = type_of(if_true)
    if kind is not type_of(if_false) or not (kind in PYTHON_DTYPES or issubclass(kind, np.number | np.bool_)):
        return current_trace().select(condition, if_true, if_false)
    dtype = PYTHON_DTYPES.get(kind)
    chosen = builder().elementwise("where", condition.read(), as_tensor(if_true, dtype), as_tensor(if_false, dtype))
    return NumpyScalar(chosen) if dtype is None else python_scalar(chosen)


def _extreme(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
    if len(arguments) == 1 and isinstance(arguments[0], Tracer) and arguments[0].ndim == 1 and not keywords:
        return _extreme_element(original, arguments[0])
    items = list(arguments[0]) if len(arguments) == 1 else arguments
    if not items or keywords.keys() - {"default"} or not any(isinstance(item, Traced) for item in items):
        return original(items, **keywords)
    return functools.reduce(functools.partial(_better, original), items)


def _better(original: Function, best: Any, item: Any) -> Any:
    if type_of(best) is int is type_of(item) and None not in (dims := (dim_in(best), dim_in(item))):
        return python_int((minimum if original is min else maximum)(*dims))  # type: ignore[arg-type]
    return choose(call(bool, item < best if original is min else item > best), item, best)


def _extreme_element(original: Function, array: Tracer) -> Any:
    """No comparison with a NaN holds, so one wins only by coming first."""
    if array.element.kind == "c":
        raise NotNative(f"`{original.__name__}` is not compiled for complex elements")
    check(array.size > 0, ValueError, f"{original.__name__}() arg is an empty sequence")
    return choose(truth(np.isnan(array[0])), array[0], (np.fmin if original is min else np.fmax).reduce(array))


implements(min)(functools.partial(_extreme, min))
implements(max)(functools.partial(_extreme, max))


@implements(sum)
def _sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    if not isinstance(items, Tracer) or not items.dims:
        return sum(items, start)
    dtype = (start + NumpyScalar(builder().constant(0, items.element))).dtype
    return choose(items.shape[0] > 0, start + np.add.reduce(items, 0, dtype), start)


def _quantified(combine: Function, start: bool, items: Iterable[Any], /) -> Any:
    if isinstance(items, Tracer) and items.ndim == 1:
        return truth(items.all() if start else items.any())
    if not isinstance(items, list | tuple):
        return all(items) if start else any(items)  # An iterator must not run past the item that decides.
    result: Any = start
    for item in items:
        result = combine(result, call(bool, item))
        if result is (not start):
            break
    return result


_any = implements(any)(functools.partial(_quantified, operator.or_, False))
implements(all)(functools.partial(_quantified, operator.and_, True))


def _bit_length(number: PythonScalar) -> Any:
    smeared = np.abs(np.int64(0) + number).astype(np.uint64)
    for shift in (1, 2, 4, 8, 16, 32):
        smeared = smeared | smeared >> shift
    return to_int(np.bitwise_count(smeared))


def _is_integer(number: Traced) -> Any:
    value = NumpyScalar(number.read())
    return truth(np.isfinite(value) & (np.floor(value) == value))


_MEMBERS: dict[type, dict[str, Function]] = {
    int: {
        "real": to_int,
        "imag": lambda number: 0,
        "conjugate": to_int,
        "bit_length": _bit_length,
        "bit_count": lambda number: to_int(np.bitwise_count(np.int64(0) + number)),
    },
    float: {"real": _float, "imag": lambda number: 0.0, "conjugate": _float, "is_integer": _is_integer},
    complex: {
        "real": lambda number: python_scalar(elementwise("real", as_tensor(number))),
        "imag": lambda number: python_scalar(elementwise("imag", as_tensor(number))),
        "conjugate": lambda number: python_scalar(np.conjugate(number).read()),
    },
    **{kind: {"is_integer": _is_integer} for kind in (np.float16, np.float32, np.float64)},
}

for _owner, _members in _MEMBERS.items():
    for _name, _function in _members.items():
        on_traced(getattr(_owner, _name))(_function)
