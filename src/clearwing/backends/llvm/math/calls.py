"""Formulas that stay out of line, once in each module: the long ones, and loops over the C library's functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from clearwing.backends.llvm.assembler import Function, Value, constant, type_suffix
from clearwing.backends.llvm.math.terms import Term, repeat
from clearwing.ir.types import FLOAT64, INT32
from clearwing.support.errors import Unsupported

_PURE = "nounwind willreturn memory(none)"


def outlined(
    name: str, formula: Callable[..., Sequence[Term]], arguments: Sequence[Term], count: int = 1, early: bool = False
) -> list[Term]:
    """Call `formula` as a function. It has `count` results, each of its first argument's type.

    LLVM may make an `early` call before a loop, even if no trip would reach it.
    """
    caller, model = arguments[0].function, arguments[0].value
    symbol = f"math.{name}.{type_suffix(model.dtype, model.lanes)}"
    values = [argument.value for argument in arguments]
    if symbol not in caller.module.functions:
        returns = _result_type(model, count)
        attributes = f"noinline {_PURE}" + " speculatable" * early
        callee = caller.module.define(symbol, returns, values, linkage="internal", attributes=attributes)
        results = formula(*(Term(callee, parameter) for parameter in callee.parameters))
        _return(callee, [result.value for result in results])
    return _call(caller, symbol, values, count)


def each_lane(
    name: str, formula: Callable[..., Sequence[Term]], arguments: Sequence[Term], count: int = 1
) -> list[Term]:
    """Like `outlined`, for a formula that takes one lane at a time."""

    def loop(*vectors: Term) -> Sequence[Term]:
        function, lanes = vectors[0].function, vectors[0].lanes
        if lanes == 1:
            return formula(*vectors)

        def step(lane: Term, *results: Term) -> list[Term]:
            scalars = formula(*(lane.wrap(function.extract(vector.value, lane.value)) for vector in vectors))
            updated = (function.insert(old.value, new.value, lane.value) for old, new in zip(results, scalars))
            return [lane + 1, *map(lane.wrap, updated)]

        first = Term(function, constant(0, INT32))
        return repeat(lambda lane, *_: lane < lanes, step, first, *vectors[:1] * count)[1:]

    return outlined(f"each.{name}", loop, arguments, count)


def library(name: str, arguments: Sequence[Term], count: int = 1) -> list[Term]:
    """The C library's double-precision function. A complex number is two arguments, or two results."""
    if not arguments[0].target.has_c_library:
        raise Unsupported(f"this device has no `{name}`", advice="Write it with functions of real numbers.")

    def call(*scalars: Term) -> list[Term]:
        function, doubles = scalars[0].function, [scalar.convert("fpext", FLOAT64).value for scalar in scalars]
        function.module.declare(name, _result_type(doubles[0], count), ["double"] * len(doubles), f"nobuiltin {_PURE}")
        return [result.convert("fptrunc", scalars[0].dtype) for result in _call(function, name, doubles, count)]

    return each_lane(name, call, arguments, count)


def _result_type(model: Value, count: int) -> str:
    return model.type if count == 1 else "{" + ", ".join([model.type] * count) + "}"


def _call(function: Function, symbol: str, arguments: Sequence[Value], count: int) -> list[Term]:
    model = arguments[0]
    type_ = _result_type(model, count)
    result = function.assign(f"call {type_} @{symbol}({', '.join(map(str, arguments))})")
    names = [result] if count == 1 else [function.assign(f"extractvalue {type_} {result}, {n}") for n in range(count)]
    return [Term(function, Value(name, model.dtype, model.lanes)) for name in names]


def _return(function: Function, results: Sequence[Value]) -> None:
    if len(results) == 1:
        function.ret(results[0])
        return
    type_, packed = _result_type(results[0], len(results)), "poison"
    for position, result in enumerate(results):
        packed = function.assign(f"insertvalue {type_} {packed}, {result}, {position}")
    function.terminate(f"ret {type_} {packed}")
