"""Registers with Python's operators, so that a formula reads like mathematics and writes LLVM IR as it runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from clearwing.backends.llvm.assembler import Function, Value, constant
from clearwing.backends.llvm.target import Target
from clearwing.ir.types import DType
from clearwing.support.frozen import frozen

Like: TypeAlias = "Term | float"
Operator: TypeAlias = "Callable[[Term, Like], Term]"


def _arithmetic(floating: str, signed: str, unsigned: str = "", *, reflected: bool = False) -> Operator:
    def apply(self: Term, other: Like) -> Term:
        opcode = floating if self.kind == "f" else signed if self.kind == "i" else unsigned or signed
        a, b = (self.like(other), self) if reflected else (self, self.like(other))
        return self.wrap(self.function.binary(opcode, a.value, b.value))

    return apply


def _comparison(floating: str, signed: str, unsigned: str) -> Operator:
    def apply(self: Term, other: Like) -> Term:
        predicate = floating if self.kind == "f" else signed if self.kind == "i" else unsigned
        return self.wrap(self.function.compare(predicate, self.value, self.like(other).value))

    return apply


@frozen(slots=True, eq=False)
class Term:
    """A real or boolean value. Operators are single instructions: integer `/` and `%` truncate, and can trap."""

    function: Function
    value: Value

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__ = _arithmetic("fsub", "sub")
    __rsub__ = _arithmetic("fsub", "sub", reflected=True)
    __truediv__ = _arithmetic("fdiv", "sdiv", "udiv")
    __rtruediv__ = _arithmetic("fdiv", "sdiv", "udiv", reflected=True)
    __mod__ = _arithmetic("", "srem", "urem")
    __and__ = _arithmetic("", "and")
    __or__ = _arithmetic("", "or")
    __xor__ = _arithmetic("", "xor")
    __lshift__ = _arithmetic("", "shl")
    __rshift__ = _arithmetic("", "ashr", "lshr")
    __lt__ = _comparison("olt", "slt", "ult")
    __le__ = _comparison("ole", "sle", "ule")
    __gt__ = _comparison("ogt", "sgt", "ugt")
    __ge__ = _comparison("oge", "sge", "uge")
    equals = _comparison("oeq", "eq", "eq")
    differs = _comparison("une", "ne", "ne")

    def __neg__(self) -> Term:
        if self.constant is not None:
            return self.like(-self.constant)
        return (
            self.wrap(self.function.emit(f"fneg {self.value}", self.dtype, self.lanes))
            if self.kind == "f"
            else 0 - self
        )

    def __invert__(self) -> Term:
        return self ^ -1

    def __abs__(self) -> Term:
        if self.constant is not None:
            return self.like(abs(self.constant))
        if self.kind == "f":
            return intrinsic("fabs", self)
        return where(self < 0, -self, self) if self.kind == "i" else self

    def __bool__(self) -> bool:
        raise TypeError("a term has no value until the code runs")

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def kind(self) -> str:
        return self.value.dtype.kind

    @property
    def lanes(self) -> int:
        return self.value.lanes

    @property
    def width(self) -> int:
        return self.value.dtype.itemsize * 8

    @property
    def constant(self) -> Any:
        return self.value.constant

    @property
    def target(self) -> Target:
        return self.function.module.target

    @property
    def format(self) -> Format:
        """The float format of this width."""
        return FORMATS[self.width]

    @property
    def bits(self) -> Term:
        return self.view("u")

    def wrap(self, value: Value) -> Term:
        return Term(self.function, value)

    def like(self, other: Like, dtype: DType | None = None) -> Term:
        """A number as a constant with the lanes of this term, and by default its dtype."""
        if isinstance(other, Term):
            return other
        return self.wrap(constant(other, self.dtype if dtype is None else dtype, self.lanes))

    def spread(self, lanes: int) -> Term:
        return self.wrap(self.function.splat(self.value, lanes))

    def convert(self, opcode: str, dtype: DType | str) -> Term:
        return self.wrap(self.function.convert(opcode, self.value, np.dtype(dtype)))

    def view(self, kind: str) -> Term:
        """The same bits as another kind of number."""
        return self.convert("bitcast", f"{kind}{self.dtype.itemsize}")


@frozen(slots=True)
class Format:
    """An IEEE 754 binary format."""

    fraction_bits: int
    bias: int

    @property
    def smallest_normal(self) -> float:
        return math.ldexp(1, 1 - self.bias)

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, which the low bits of the sum then hold."""
        return math.ldexp(1.5, self.fraction_bits)


FORMATS = {16: Format(10, 15), 32: Format(23, 127), 64: Format(52, 1023)}


def where(condition: Term, a: Like, b: Like) -> Term:
    """One of `a` and `b` must be a term."""
    model = a if isinstance(a, Term) else b
    assert isinstance(model, Term)
    return model.wrap(model.function.select(condition.value, model.like(a).value, model.like(b).value))


def intrinsic(name: str, x: Term, *others: Like) -> Term:
    return x.wrap(x.function.intrinsic(name, x.value, *(x.like(other).value for other in others)))


def at_most(x: Term, bound: Like) -> Term:
    """The smaller of the two, or `x` if either is NaN. It is one instruction."""
    return where(x > bound, bound, x)


def at_least(x: Term, bound: Like) -> Term:
    return where(x < bound, bound, x)


def isnan(x: Term) -> Term:
    return x.differs(x)


def isinf(x: Term) -> Term:
    return abs(x).equals(math.inf)


def isfinite(x: Term) -> Term:
    return abs(x) < math.inf


def signbit(x: Term) -> Term:
    return x.view("i") < 0


def sqrt(x: Term) -> Term:
    return intrinsic("sqrt", x)


def copysign(x: Term, sign: Term) -> Term:
    return intrinsic("copysign", x, sign)


def fma(a: Term, b: Like, c: Like) -> Term:
    """`a * b + c` rounded once. A CPU with no such instruction calls the C library."""
    return intrinsic("fma", a, b, c)


def multiply_add(a: Term, b: Like, c: Like) -> Term:
    """`a * b + c`, fused where that is faster."""
    return intrinsic("fmuladd", a, b, c)


def polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """Constant term first. A long one runs as two chains, its even and odd terms, which halves the latency."""
    if len(coefficients) > 5:
        square = x * x
        return multiply_add(_horner(square, coefficients[1::2]), x, _horner(square, coefficients[::2]))
    return _horner(x, coefficients)


def _horner(x: Term, coefficients: Sequence[float]) -> Term:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, coefficient)
    return total


def patch_all(
    needed: Term, usual: Sequence[Term], other: Callable[[], Sequence[Term]], *, rare: bool = True
) -> list[Term]:
    """`other()` in the lanes where it is needed and `usual` elsewhere. It runs only if some lane needs it."""
    function = needed.function
    before, patch, after = function.block, function.fresh("patch"), function.fresh("patched")
    function.branch(function.any_lane(needed.value), patch, after, likely=False if rare else None)
    function.start(patch)
    patched = [new if needed.lanes == 1 else where(needed, new, old) for new, old in zip(other(), usual)]
    end = function.block
    function.start(after)
    return [
        old.wrap(function.phi(old.dtype, old.lanes, [(old.value, before), (new.value, end)]).value)
        for new, old in zip(patched, usual)
    ]


def patch(needed: Term, usual: Term, other: Callable[[], Term], *, rare: bool = True) -> Term:
    return patch_all(needed, [usual], lambda: [other()], rare=rare)[0]


def repeat(unfinished: Callable[..., Term], step: Callable[..., Sequence[Term]], *state: Term) -> list[Term]:
    """Take steps while any lane is unfinished. A step must leave the results of finished lanes alone."""
    function = state[0].function
    before, head, body, after = function.block, function.fresh("repeat"), function.fresh("step"), function.fresh("end")
    function.start(head)
    phis = [function.phi(term.dtype, term.lanes, [(term.value, before)]) for term in state]
    current = [Term(function, phi.value) for phi in phis]
    function.branch(function.any_lane(unfinished(*current).value), body, after)
    function.start(body)
    for phi, term in zip(phis, step(*current)):
        phi.add(term.value, function.block)
    function.jump(head)
    function.start(after)
    return current
