"""Python's operators, truth and identity, on all that the interpreter holds."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from clearwing.array.reads import root_of
from clearwing.array.scalars import NumpyScalar, PythonScalar, python_int, python_scalar
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.capture import containers, prelude, sequences, sparse, words
from clearwing.capture.boundary import Live
from clearwing.capture.boundary.attributes import member_of
from clearwing.capture.boundary.inputs import is_constant
from clearwing.capture.branches import branch, each_option, negation
from clearwing.capture.callees import is_record
from clearwing.capture.containers import CONTAINERS, is_known
from clearwing.capture.context import Context
from clearwing.capture.heap import Contents
from clearwing.capture.host import NO_KEYWORDS, HostCall, call_host
from clearwing.capture.layouts import same
from clearwing.capture.lists import GrowingList, made
from clearwing.capture.natives import apply, natively
from clearwing.capture.objects import special_method
from clearwing.capture.packing import text_object
from clearwing.capture.signals import Raised
from clearwing.capture.tables import Table
from clearwing.capture.values import (
    MUTABLE_CONTAINERS,
    PYTHON_NUMBERS,
    Symbolic,
    Text,
    Variant,
    is_number,
    type_of,
)
from clearwing.capture.words import Word
from clearwing.ir import ops
from clearwing.ir.types import INT64
from clearwing.support.errors import Unsupported

_BINARY_NAMES: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_COMPARISON_NAMES: dict[type, str] = {
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.GtE: "ge",
    ast.Gt: "gt",
}
_MIRRORED = {"lt": "gt", "le": "ge", "eq": "eq", "ne": "ne", "ge": "le", "gt": "lt"}

OPERATOR_NAMES: dict[type, str] = {**_BINARY_NAMES, **_COMPARISON_NAMES}
UNARY_NAMES: dict[type, str] = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}

_NUMERIC = (Traced, int, float, complex, np.generic)


def function_of(name: str) -> Callable[..., Any]:
    return getattr(operator, f"__{name}__")  # type: ignore[no-any-return]


def binary(context: Context, name: str, left: Any, right: Any, in_place: bool = False) -> Any:
    """An arithmetic operator or a comparison, by the name of its special method."""
    function = function_of(f"i{name}" if in_place and not (is_number(left) or isinstance(left, Word)) else name)
    if type(left) in PYTHON_NUMBERS and type(right) in PYTHON_NUMBERS:
        return natively(function, left, right)
    if _is_derived(left, right) or _is_derived(right, left):
        return _beside_derived(context, name, left, right)
    if words.is_integer(left) and words.is_integer(right):
        return words.binary(context, name, function_of(name), left, right)
    if isinstance(left, Word) and isinstance(right, _NUMERIC):
        left = left.beside(context, right)
    elif isinstance(right, Word) and isinstance(left, _NUMERIC):
        right = right.beside(context, left)
    splits = Variant in (type(left), type(right)) and (words.is_wide(left) or words.is_wide(right))
    if is_numeric(left) and is_numeric(right) and not splits:
        return apply(context, function_of(name) if isinstance(left, Variant) else function, (left, right))
    if name in _MIRRORED and (ranks := _ranks(context, left, right)) is not None:
        return binary(context, name, *ranks)
    if isinstance(left, Live) or isinstance(right, Live):
        left, right = (text_object(context, x) if isinstance(x, Variant) and x.is_string else x for x in (left, right))
    for side in (left, right):
        if isinstance(side, Variant):
            return each_option(
                context,
                side,
                lambda o, v=side: binary(context, name, o if left is v else left, o if right is v else right, in_place),  # type: ignore[misc]
            )
    if (result := _by_special_method(context, name, left, right, in_place)) is not NotImplemented:
        return result
    if not in_place and (result := sparse.product(context, name, left, right)) is not NotImplemented:
        return result
    if isinstance(left, Live) or isinstance(right, Live):
        return _on_host(context, function, left, right)
    is_numpy = any(isinstance(side, Tracer) for side in (left, right)) and not _formats(name, left)
    if not is_numpy and any(isinstance(side, (*CONTAINERS, Symbolic)) for side in (left, right)):
        return _on_containers(context, name, left, right, in_place)
    if name in ("eq", "ne") and type(left) is MethodType is type(right):
        return (left.__func__ is right.__func__ and left.__self__ is right.__self__) == (name == "eq")
    if name in ("eq", "ne") and _equals_only_itself(left) and _equals_only_itself(right):
        return (left is right) == (name == "eq")
    if (left is None and is_number(right)) or (right is None and is_number(left)):
        return natively(function, *(side if side is None else (type_of(side) or int)(1) for side in (left, right)))
    return apply(context, function, (left, right))


def _is_derived(number: Any, other: Any) -> bool:
    """Whether a number of a class such as an `IntEnum` meets what may be a Python number that is not known yet."""
    is_subclass = isinstance(number, int | float) and not is_number(number)
    return is_subclass and isinstance(other, PythonScalar | Word | Variant)


def _beside_derived(context: Context, name: str, left: Any, right: Any) -> Any:
    derived, other = (left, right) if _is_derived(left, right) else (right, left)

    def with_sides(one: Any, another: Any) -> Any:
        return binary(context, name, *((one, another) if derived is left else (another, one)))

    if isinstance(other, Variant):
        return each_option(context, other, lambda option: with_sides(derived, option))
    base = int if isinstance(derived, int) else float
    methods = f"__{name}__", f"__{_reflection(name)}__"
    if all(member_of(type(derived), method) is member_of(base, method) for method in methods):
        return with_sides(base.__pos__(derived), other)
    return _on_host(context, function_of(name), left, right)


def _reflection(name: str) -> str:
    return _MIRRORED.get(name, f"r{name}")


def _formats(name: str, left: Any) -> bool:
    return name == "mod" and type_of(left) in (str, bytes)


def _ranks(context: Context, *sides: Any) -> list[Any] | None:
    """Integers that compare as two variants of strings do, which spares a branch for each pair of options."""
    if not all(isinstance(side, Variant) and side.is_string for side in sides):
        return None
    texts = sorted({text for side in sides for text in side.options})
    tables = [context.builder.constant([texts.index(text) for text in side.options], INT64) for side in sides]
    return [python_scalar(context.builder.apply(ops.Gather(), table, side.tag)) for table, side in zip(tables, sides)]


def is_numeric(value: Any) -> bool:
    return isinstance(value, _NUMERIC) or (isinstance(value, Variant) and all(map(is_number, value.options)))


def _equals_only_itself(value: Any) -> bool:
    """Whether comparing it with something that is not a number comes down to identity, once its `__eq__` was tried."""
    kind: Any = type(value)
    has_declined = (
        isinstance(kind.__eq__, FunctionType) and not isinstance(value, Traced | Symbolic) and is_record(kind)
    )
    return value is None or kind.__eq__ is object.__eq__ or has_declined or is_number(value)


def _by_special_method(context: Context, name: str, left: Any, right: Any, in_place: bool) -> Any:
    tries, reflected = [(left, f"__{name}__", right)], f"__{_reflection(name)}__"
    declines_numpy = getattr(type(right), "__array_ufunc__", True) is None
    if declines_numpy or not isinstance(left, Tracer):
        ours, theirs = (member_of(type(side), reflected) for side in (left, right))
        is_first = type(left) in type(right).__mro__[1:] and (name in _MIRRORED or ours is not theirs)
        is_handed_on = not declines_numpy and special_method(context, right, reflected) is not None
        attempt = right, reflected, _handed_on(context, left, right) if is_handed_on else left
        tries = [attempt, *tries] if is_first else [*tries, attempt]
    if in_place:
        tries.insert(0, (left, f"__i{name}__", right))
    for owner, method_name, other in tries:
        method = special_method(context, owner, method_name)
        if method is not None and (result := context.call(method, other)) is not NotImplemented:
            return result
    if name == "ne" and any(special_method(context, side, "__eq__") is not None for side in (left, right)):
        return negation(context, truth(context, binary(context, "eq", left, right)))
    return NotImplemented


def _handed_on(context: Context, number: Any, instance: Any) -> Any:
    """What an instance's reflected method gets for its left operand. A NumPy scalar has its own way first."""
    if not isinstance(number, NumpyScalar | np.number | np.bool_) or hasattr(type(instance), "__array_priority__"):
        return number
    if hasattr(kind := type(instance), "__array__") or (hasattr(kind, "__len__") and hasattr(kind, "__getitem__")):
        raise Unsupported(f"NumPy makes an array of a `{kind.__name__}` that is an operand")
    return context.call(context.attribute(number, "item"))


def _on_host(context: Context, function: Any, left: Any, right: Any) -> Any:
    is_in_place = function.__name__.startswith("i")
    if is_in_place and isinstance(left, Tracer):
        call_host(context, function, left, right, kind=type(None))
        return left
    kind = type_of(left) if function in (operator.add, operator.iadd) and type_of(left) is type_of(right) else None
    borrows = not (is_in_place and isinstance(left, (*MUTABLE_CONTAINERS, GrowingList)))
    result = call_host(context, function, left, right, kind=kind if kind in (str, list) else None, borrows=borrows)
    return left if function is operator.iadd and _is_extended(left, right) else result


def _is_extended(items: Any, more: Any) -> bool:
    """Whether `items += more` surely keeps a list, of which NumPy's `+` would make an array."""
    is_unknown = isinstance(more, Live) and more.kind is None
    return (
        type_of(items) is list and not is_unknown and not issubclass(type_of(more) or object, np.ndarray | np.generic)
    )


def _on_containers(context: Context, name: str, left: Any, right: Any, in_place: bool) -> Any:
    if in_place and name == "add" and _is_extended(left, right):
        containers.call_method(context, left, "extend", [right], NO_KEYWORDS)
        return left
    if name == "mul" and not in_place:
        for items, times in ((left, right), (right, left)):
            if isinstance(items, list | tuple) and is_number(times):
                return containers.repeated(context, items, times)
    if name == "add" and type_of(left) is list is type_of(right) and GrowingList in (type(left), type(right)):
        return containers.to_list(context, context.call(prelude.chained, left, right))
    if (
        name in ("eq", "ne")
        and type(left) is type(right)
        and type(left) in (tuple, list)
        and not is_known([left, right])
    ):
        equal = len(left) == len(right) and _are_equal(context, list(zip(left, right)))
        return equal if name == "eq" else negation(context, equal)
    is_structural = name in ("add", "or", "mul") and all(isinstance(side, (*CONTAINERS, int)) for side in (left, right))
    if is_structural or is_known([left, right]):
        if in_place and isinstance(left, MUTABLE_CONTAINERS):
            context.before_change(Contents(left))
        result = natively(function_of(f"i{name}" if in_place else name), left, right)
        return made(context, result) if isinstance(result, MUTABLE_CONTAINERS) and result is not left else result
    is_numpy = any(isinstance(side, NumpyScalar | np.generic) for side in (left, right))
    repeats = name == "mul" and any(isinstance(side, GrowingList) for side in (left, right))
    if is_numpy and not repeats and not _formats(name, left):
        return apply(context, function_of(name), (left, right))
    kind = bool if name in _MIRRORED else str if type_of(left) is str else None
    if in_place and isinstance(left, (*MUTABLE_CONTAINERS, GrowingList)):
        return _on_host(context, function_of(f"i{name}"), left, right)
    return HostCall(context, function_of(name), (left, right), NO_KEYWORDS, True).result(kind, effects=False)


def _are_equal(context: Context, pairs: list[tuple[Any, Any]]) -> Any:
    if not pairs:
        return True
    left, right = pairs[0]
    are_arrays = isinstance(left, Tracer) and isinstance(right, Tracer)
    is_same = identical(context, left, right) if are_arrays else left is right
    equal = is_same or truth(context, binary(context, "eq", left, right))
    return branch(context, equal, lambda: _are_equal(context, pairs[1:]), lambda: False)


def unary(context: Context, name: str, operand: Any) -> Any:
    if type(operand) in PYTHON_NUMBERS:
        return natively(function_of(name), operand)
    if words.may_be_word(operand):
        return each_option(context, operand, lambda option: unary(context, name, option))
    if isinstance(operand, Word) and name in ("neg", "invert"):
        return binary(context, "sub", 0 if name == "neg" else -1, operand)
    if isinstance(operand, Word) and (operand.is_exact or name == "pos"):
        return operand
    if (method := special_method(context, operand, f"__{name}__")) is not None:
        return context.call(method)
    if isinstance(operand, sequences.Sequence):
        raise Raised(TypeError(f"bad operand type for `{name}`: {operand.description}"))
    return apply(context, abs if name == "abs" else function_of(name), (operand,))


def truth(context: Context, value: Any) -> Any:
    """A `bool`, or a traced one."""
    match value:
        case bool():
            return value
        case Traced():
            return value if value.python_type is bool else apply(context, bool, (value,))
        case Variant():
            number = value.number
            return each_option(context, value, context.truth) if number is None else truth(context, number)
        case sequences.Range() | GrowingList():
            return python_int(value.length) > 0
        case Word():
            return binary(context, "ne", value, 0)
        case Live() | Text():
            return call_host(context, bool, value, kind=bool)
        case Symbolic():
            return True
    for name in ("__bool__", "__len__"):
        if (method := special_method(context, value, name)) is not None:
            return truth(context, context.call(method))
    has_state = hasattr(type(value), "__bool__") or hasattr(type(value), "__len__")
    if has_state and not (is_constant(value) or isinstance(value, CONTAINERS)):
        return call_host(context, bool, value, kind=bool)
    return bool(value)


def identical(context: Context, left: Any, right: Any) -> Any:
    """`left is right`."""
    for side, other in ((left, right), (right, left)):
        if isinstance(side, Variant) and side is not other:
            return each_option(context, side, lambda option, other=other: identical(context, option, other))  # type: ignore[misc]
    kinds = type_of(left), type_of(right)
    if left is right or (None not in kinds and kinds[0] is not kinds[1]):
        return left is right
    if isinstance(left, Live) or isinstance(right, Live):
        return call_host(context, operator.is_, left, right, kind=bool)
    if kinds[0] in (bool, np.bool_):
        return truth(context, binary(context, "eq", left, right))
    if isinstance(left, Tracer) and isinstance(right, Tracer):
        if not _is_chosen(context, left) and not _is_chosen(context, right):
            return False
    elif isinstance(left, tuple) and isinstance(right, tuple) and any(_is_chosen(context, x) for x in left + right):
        raise Unsupported("`is` compares tuples of arrays that are known only at run time")
    elif isinstance(left, tuple) and all(map(context.boundary.is_external, (left, right))):
        raise Unsupported("`is` compares two tuples from outside the call", advice="Use `==`, or `None` as a marker.")
    elif not any(
        isinstance(side, Traced | Text | Word | Table) or id(side) in context.frozen for side in (left, right)
    ):
        return is_number(left) and same(left, right)
    raise Unsupported("`is` compares objects whose identity is known only at run time")


def _is_chosen(context: Context, value: Any) -> bool:
    """Whether it is an array that a branch, a loop or a real list gives, and so could be any other."""
    root = root_of(value.ref) if isinstance(value, Tracer) else None
    if any(value is array for array, _, _ in context.listed_arrays):
        return True
    return root is not None and not isinstance(root.op, ops.Allocate) and root not in context.boundary.values


def contains(context: Context, container: Any, item: Any) -> Any:
    for side in (container, item):
        if isinstance(side, Variant):
            return each_option(
                context,
                side,
                lambda o, v=side: contains(context, o if container is v else container, o if item is v else item),  # type: ignore[misc]
            )
    if (method := special_method(context, container, "__contains__")) is not None:
        return truth(context, context.call(method, item))
    if isinstance(container, Traced):
        return truth(context, apply(context, operator.contains, (container, item)))
    if isinstance(container, (*CONTAINERS, Symbolic)) and not isinstance(container, Text):
        return containers.contains(context, container, item)
    return call_host(context, operator.contains, container, item, kind=bool)
