"""Elementwise primitives and casts as LLVM IR: the table from a name and a kind of number to its formula.

Emitting one may start new blocks, so a caller that builds a phi reads `Function.block` afterwards.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any, TypeAlias

from clearwing.backends.llvm.assembler import Complex, Function, Operand
from clearwing.backends.llvm.math import (
    complexes,
    exponential,
    floats,
    integers,
    logarithm,
    powers,
    terms,
    trigonometric,
)
from clearwing.backends.llvm.math.calls import outlined
from clearwing.backends.llvm.math.casts import cast
from clearwing.backends.llvm.math.complexes import ComplexTerm
from clearwing.backends.llvm.math.terms import Term
from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.types import FLOAT16, FLOAT32, DType, real_dtype

Formula: TypeAlias = Callable[..., Any]


def _found_in(*modules: ModuleType) -> dict[str, Formula]:
    """A function that has the name of a primitive is its formula."""
    return {
        name: formula
        for module in modules
        for name, formula in vars(module).items()
        if name in PRIMITIVES and formula.__module__ == module.__name__
    }


def _out_of_line(module: ModuleType, names: str) -> dict[str, Formula]:
    """Formulas so long that a call costs little beside them, and every copy would slow the compile."""

    def call(name: str, *operands: Term) -> Term:
        return outlined(name, lambda *parameters: [getattr(module, name)(*parameters)], operands)[0]

    return {name: partial(call, name) for name in names.split()}


def _relaxed(opcode: str) -> Formula:
    """No flag here makes poison of NaN or infinity, which masked-off lanes may hold."""
    return lambda a, b: a.wrap(a.function.binary(f"{opcode} reassoc contract arcp nsz", a.value, b.value))


_ARITHMETIC: dict[str, Formula] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "absolute": operator.abs,
}
_ORDERED: dict[str, Formula] = {
    "equal": Term.equals,
    "not_equal": Term.differs,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "where": terms.where,
}
_BITWISE: dict[str, Formula] = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
}
_BOOLEAN: dict[str, Formula] = {
    **_ORDERED,
    **_BITWISE,
    **dict.fromkeys(["add", "maximum"], operator.or_),
    **dict.fromkeys(["multiply", "minimum"], operator.and_),
}
_INTEGER: dict[str, Formula] = {
    **_ARITHMETIC,
    **_ORDERED,
    **_BITWISE,
    **_found_in(integers),
    "maximum": terms.at_least,
    "minimum": terms.at_most,
}
_FLOAT: dict[str, Formula] = {
    **_ARITHMETIC,
    **_ORDERED,
    **_found_in(terms, floats, exponential, logarithm, trigonometric, powers),
    **_out_of_line(logarithm, "arcsinh arccosh arctanh"),
    **_out_of_line(trigonometric, "tan arctan2"),
    **_out_of_line(powers, "cbrt"),
    "divide": operator.truediv,
    "complex": ComplexTerm,
}
_COMPLEX: dict[str, Formula] = {
    **_ARITHMETIC,
    **_found_in(complexes),
    **{
        name: partial(complexes.from_library, "c" + name.replace("arc", "a"))
        for name in ["tan", "tanh", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"]
    },
    "divide": operator.truediv,
    "not_equal": lambda a, b: ~complexes.equal(a, b),
    "greater": lambda a, b: complexes.less(b, a),
    "greater_equal": lambda a, b: complexes.less_equal(b, a),
    "where": complexes.select,
    "real": operator.attrgetter("real"),
    "imag": operator.attrgetter("imag"),
}

FORMULAS = {"b": _BOOLEAN, "i": _INTEGER, "u": _INTEGER, "f": _FLOAT, "c": _COMPLEX}

_FAST: dict[tuple[str, str], Formula] = {
    ("f", "add"): _relaxed("fadd"),
    ("f", "subtract"): _relaxed("fsub"),
    ("f", "multiply"): _relaxed("fmul"),
    ("f", "divide"): _relaxed("fdiv"),
    ("f", "maximum"): terms.at_least,
    ("f", "minimum"): terms.at_most,
    ("f", "power"): partial(powers.power, fast=True),
    ("f", "shared_power"): partial(powers.shared_power, fast=True),
    ("c", "multiply"): complexes.multiply_finite,
}

_ON_FLOAT16_BITS = {"where", "nextafter"}


def emit_primitive(function: Function, name: str, operands: Sequence[Operand], fast: bool = False) -> Operand:
    """A row of `PRIMITIVES`, on operands with the same lanes, unless it is a power. Constants get cheaper code."""
    dtype = operands[1 if name == "where" else 0].dtype
    formula = FORMULAS[dtype.kind][name]
    if fast:
        formula = _FAST.get((dtype.kind, name), formula)
    arguments: list[Any] = [_term(function, operand) for operand in operands]
    if dtype != FLOAT16 or name in _ON_FLOAT16_BITS:
        return _operand(formula(*arguments))
    # As in NumPy, float16 is computed in float32 and rounded after each operation.
    result = formula(*(cast(term, FLOAT32) if term.dtype == FLOAT16 else term for term in arguments))
    return _operand(cast(result, FLOAT16) if isinstance(result, Term) and result.kind == "f" else result)


def emit_squared_modulus(function: Function, z: Complex) -> Operand:
    return complexes.squared_modulus(ComplexTerm(Term(function, z.real), Term(function, z.imag))).value


def emit_cast(function: Function, value: Operand, dtype: DType) -> Operand:
    """`astype`, which drops an imaginary part."""
    term = _term(function, value)
    if dtype.kind == "c":
        parts = term.parts if isinstance(term, ComplexTerm) else [term, term.like(0)]
        return _operand(ComplexTerm(*(cast(part, real_dtype(dtype)) for part in parts)))
    if isinstance(term, Term):
        return cast(term, dtype).value
    return (term.real.differs(0) | term.imag.differs(0) if dtype.kind == "b" else cast(term.real, dtype)).value


def _term(function: Function, operand: Operand) -> Term | ComplexTerm:
    if isinstance(operand, Complex):
        return ComplexTerm(Term(function, operand.real), Term(function, operand.imag))
    return Term(function, operand)


def _operand(term: Term | ComplexTerm) -> Operand:
    return Complex(term.real.value, term.imag.value) if isinstance(term, ComplexTerm) else term.value
