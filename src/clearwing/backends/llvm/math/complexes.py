"""Complex arithmetic as NumPy does it, and complex functions.

The common functions have vector formulas for ordinary numbers. Like NumPy, they leave C99's special
values, and the rarer functions, to the C library.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from clearwing.backends.llvm.math import exponential, floats, logarithm, terms, trigonometric
from clearwing.backends.llvm.math.calls import library, outlined
from clearwing.backends.llvm.math.powers import exact_product, exact_sum, hypot, is_extreme
from clearwing.backends.llvm.math.terms import Term, at_least, at_most, copysign, multiply_add, patch, patch_all, where
from clearwing.ir.types import BOOL
from clearwing.support.frozen import frozen

_LONGEST_CHAIN = 100  # NumPy multiplies out the integer powers below this.


@frozen(slots=True, eq=False)
class ComplexTerm:
    real: Term
    imag: Term

    @property
    def parts(self) -> list[Term]:
        return [self.real, self.imag]

    def like(self, number: complex) -> ComplexTerm:
        return ComplexTerm(self.real.like(number.real), self.real.like(number.imag))

    def scaled(self, factor: Term | float) -> ComplexTerm:
        return ComplexTerm(self.real * factor, self.imag * factor)

    def __add__(self, other: ComplexTerm) -> ComplexTerm:
        return ComplexTerm(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: ComplexTerm) -> ComplexTerm:
        return ComplexTerm(self.real - other.real, self.imag - other.imag)

    def __neg__(self) -> ComplexTerm:
        return ComplexTerm(-self.real, -self.imag)

    def __abs__(self) -> Term:
        return hypot(self.real, self.imag)

    def __mul__(self, other: ComplexTerm) -> ComplexTerm:
        """The products that are fused are those that NumPy's vector loop fuses."""
        return ComplexTerm(
            multiply_add(self.real, other.real, -(self.imag * other.imag)),
            multiply_add(self.real, other.imag, self.imag * other.real),
        )

    def __truediv__(self, other: ComplexTerm) -> ComplexTerm:
        """Smith's method: dividing through by the larger part of the divisor avoids overflow."""
        is_real = other.imag.constant == 0
        wide = other.real.like(True, BOOL) if is_real else abs(other.real) >= abs(other.imag)
        larger, smaller = where(wide, other.real, other.imag), where(wide, other.imag, other.real)
        first, second = where(wide, self.real, self.imag), where(wide, self.imag, self.real)
        by_zero = wide & larger.equals(0)
        ratio = smaller * copysign(larger.like(1), larger) if is_real else smaller / larger
        factor = 1 / where(by_zero, 0, larger + smaller * ratio)
        imag = where(wide, second - first * ratio, first * ratio - second)
        return select(by_zero, self, ComplexTerm(first + second * ratio, imag)).scaled(factor)


def select(condition: Term, a: ComplexTerm, b: ComplexTerm) -> ComplexTerm:
    return ComplexTerm(where(condition, a.real, b.real), where(condition, a.imag, b.imag))


def multiply_finite(a: ComplexTerm, b: ComplexTerm) -> ComplexTerm:
    """The product, without the terms that a constant zero makes zero."""
    for z, factor in (a, b), (b, a):
        if factor.imag.constant == 0:
            return z.scaled(factor.real)
        if factor.real.constant == 0:
            return _times_i(z).scaled(factor.imag)
    return a * b


def squared_modulus(z: ComplexTerm) -> Term:
    """`abs(z) ** 2`, without the root."""
    total = multiply_add(z.real, z.real, z.imag * z.imag)
    return patch(terms.isnan(total), total, lambda: where(isinf(z), math.inf, total))


def isnan(z: ComplexTerm) -> Term:
    return terms.isnan(z.real) | terms.isnan(z.imag)


def isinf(z: ComplexTerm) -> Term:
    return terms.isinf(z.real) | terms.isinf(z.imag)


def isfinite(z: ComplexTerm) -> Term:
    return terms.isfinite(z.real) & terms.isfinite(z.imag)


def equal(a: ComplexTerm, b: ComplexTerm) -> Term:
    return a.real.equals(b.real) & a.imag.equals(b.imag)


def less(a: ComplexTerm, b: ComplexTerm) -> Term:
    return _ordered(a, b, a.imag < b.imag)


def less_equal(a: ComplexTerm, b: ComplexTerm) -> Term:
    return _ordered(a, b, a.imag <= b.imag)


def _ordered(a: ComplexTerm, b: ComplexTerm, tie: Term) -> Term:
    comparable = ~(terms.isnan(a.imag) | terms.isnan(b.imag))
    return ((a.real < b.real) & comparable) | (a.real.equals(b.real) & tie)


def maximum(a: ComplexTerm, b: ComplexTerm) -> ComplexTerm:
    return select(isnan(a) | less_equal(b, a), a, b)


def minimum(a: ComplexTerm, b: ComplexTerm) -> ComplexTerm:
    return select(isnan(a) | less_equal(a, b), a, b)


def sign(z: ComplexTerm) -> ComplexTerm:
    size, zero = abs(z), z.real.like(0)
    along_real = terms.isinf(z.real)
    unit = where(where(along_real, z.real, z.imag) > 0, zero.like(1), -1)
    infinite = select(along_real, ComplexTerm(unit, zero), ComplexTerm(zero, unit))
    infinite = select(along_real & terms.isinf(z.imag), z.like(complex(math.nan, math.nan)), infinite)
    finite = select(size.equals(0), z.like(0), ComplexTerm(z.real / size, z.imag / size))
    return select(size.equals(math.inf), infinite, finite)


def from_library(name: str, *operands: ComplexTerm) -> ComplexTerm:
    return ComplexTerm(*library(name, [part for z in operands for part in z.parts], count=2))


def out_of_line(formula: Callable[..., ComplexTerm]) -> Callable[..., ComplexTerm]:
    def on_parts(*parts: Term) -> Sequence[Term]:
        return formula(*map(ComplexTerm, parts[::2], parts[1::2])).parts

    def call(*operands: ComplexTerm) -> ComplexTerm:
        parts = [part for z in operands for part in z.parts]
        return ComplexTerm(*outlined(f"complex.{formula.__name__}", on_parts, parts, count=2))

    return call


def _unless(unusual: Term, usual: ComplexTerm, name: str, z: ComplexTerm) -> ComplexTerm:
    return ComplexTerm(*patch_all(unusual, usual.parts, lambda: from_library(name, z).parts))


def _beyond_exp(growth: Term, angle: Term) -> Term:
    """Whether `exp(growth)` may overflow or `angle` is not reducible, or either is NaN."""
    return ~((growth < growth.format.bias * math.log(2)) & (abs(angle) < trigonometric.REDUCIBLE[angle.width]))


def _times_i(z: ComplexTerm) -> ComplexTerm:
    return ComplexTerm(-z.imag, z.real)


def exp(z: ComplexTerm) -> ComplexTerm:
    # A pure phase, as in `exp(1j * x)`, is the commonest argument, and needs no real exponential.
    size = patch(z.real.differs(0), z.real.like(1), lambda: exponential.exp(z.real), rare=False)
    sine, cosine = trigonometric.sin_and_cos(z.imag)
    return _unless(_beyond_exp(z.real, z.imag), ComplexTerm(cosine, sine).scaled(size), "cexp", z)


def exp2(z: ComplexTerm) -> ComplexTerm:
    return exp(z.scaled(math.log(2)))


@out_of_line
def expm1(z: ComplexTerm) -> ComplexTerm:
    half_sine = trigonometric.sin(z.imag * 0.5)
    real = exponential.expm1(z.real) * trigonometric.cos(z.imag) - 2 * half_sine * half_sine
    return ComplexTerm(real, exponential.exp(z.real) * trigonometric.sin(z.imag))


@out_of_line
def log(z: ComplexTerm) -> ComplexTerm:
    """The squared modulus is a pair, since its logarithm is all rounding error near the unit circle."""
    x, y = abs(z.real), abs(z.imag)
    larger, smaller = at_least(x, y), at_most(y, x)
    (first, first_error), (second, second_error) = exact_product(larger, larger), exact_product(smaller, smaller)
    total, lost = exact_sum(first, second)
    real = 0.5 * (logarithm.log(total) + (lost + (first_error + second_error)) / total)
    return _unless(is_extreme(total), ComplexTerm(real, trigonometric.arctan2(z.imag, z.real)), "clog", z)


def log2(z: ComplexTerm) -> ComplexTerm:
    return log(z).scaled(math.log2(math.e))


def log10(z: ComplexTerm) -> ComplexTerm:
    return log(z).scaled(math.log10(math.e))


@out_of_line
def log1p(z: ComplexTerm) -> ComplexTerm:
    """NumPy's formula, which magnifies the rounding of `hypot`: so that is the C library's too."""
    moved = z.real + 1
    return ComplexTerm(logarithm.log(library("hypot", [moved, z.imag])[0]), trigonometric.arctan2(z.imag, moved))


def sqrt(z: ComplexTerm) -> ComplexTerm:
    squares = multiply_add(z.real, z.real, z.imag * z.imag)
    larger = terms.sqrt(0.5 * (abs(z.real) + terms.sqrt(squares)))
    smaller = abs(z.imag) / (larger + larger)
    left = z.real < 0
    root = ComplexTerm(where(left, smaller, larger), copysign(where(left, larger, smaller), z.imag))
    return _unless(is_extreme(squares), root, "csqrt", z)


def _hyperbolic_products(growth: Term, angle: Term) -> tuple[Term, Term, Term, Term]:
    """`sinh * sin`, `sinh * cos`, `cosh * sin` and `cosh * cos`."""
    sine, cosine = trigonometric.sin_and_cos(angle)
    odd, even = exponential.sinh(growth), exponential.cosh(growth)
    return odd * sine, odd * cosine, even * sine, even * cosine


@out_of_line
def sinh(z: ComplexTerm) -> ComplexTerm:
    _, real, imag, _ = _hyperbolic_products(z.real, z.imag)
    return _unless(_beyond_exp(abs(z.real), z.imag), ComplexTerm(real, imag), "csinh", z)


@out_of_line
def cosh(z: ComplexTerm) -> ComplexTerm:
    imag, _, _, real = _hyperbolic_products(z.real, z.imag)
    return _unless(_beyond_exp(abs(z.real), z.imag), ComplexTerm(real, imag), "ccosh", z)


@out_of_line
def sin(z: ComplexTerm) -> ComplexTerm:
    _, imag, real, _ = _hyperbolic_products(z.imag, z.real)
    return _unless(_beyond_exp(abs(z.imag), z.real), ComplexTerm(real, imag), "csin", z)


def cos(z: ComplexTerm) -> ComplexTerm:
    return cosh(_times_i(z))


def power(z: ComplexTerm, w: ComplexTerm) -> ComplexTerm:
    match w.real.constant, w.imag.constant:
        case 0, 0:
            return z.like(1)
        case 2, 0:
            return z * z
        case 0.5, 0:
            return sqrt(z)
        case float(n), 0 if n.is_integer() and abs(n) < _LONGEST_CHAIN:
            return _unless_zero(z, w, _constant_power(z, int(n)))
        case _:
            return _general_power(z, w)


def _unless_zero(z: ComplexTerm, w: ComplexTerm, usual: ComplexTerm) -> ComplexTerm:
    of_zero = select(w.real > 0, z.like(0), z.like(complex(math.nan, math.nan)))
    return select(equal(z, z.like(0)), of_zero, usual)


def _plain_product(a: ComplexTerm, b: ComplexTerm) -> ComplexTerm:
    """NumPy's powers fuse nothing, and a long chain would magnify the difference."""
    return ComplexTerm(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _constant_power(z: ComplexTerm, n: int) -> ComplexTerm:
    if 0 < n <= 3:
        return z if n == 1 else _plain_product(z, _constant_power(z, n - 1))
    total = z.like(1)
    for digit in reversed(f"{abs(n):b}"):
        total, z = _plain_product(total, z) if digit == "1" else total, _plain_product(z, z)
    return total if n > 0 else z.like(1) / total


@out_of_line
def _general_power(z: ComplexTerm, w: ComplexTerm) -> ComplexTerm:
    n = w.real
    whole = w.imag.equals(0) & floats.rint(n).equals(n) & (abs(n) < _LONGEST_CHAIN)

    def step(left: Term, *parts: Term) -> list[Term]:
        total, square = ComplexTerm(*parts[:2]), ComplexTerm(*parts[2:])
        total = select((left & 1).differs(0), _plain_product(total, square), total)
        return [left >> 1, *total.parts, *_plain_product(square, square).parts]

    count = where(whole, abs(n), 0).convert("fptosi", "i4")
    total = ComplexTerm(*terms.repeat(lambda left, *_: left > 0, step, count, *z.like(1).parts, *z.parts)[1:3])
    total = select(n < 0, z.like(1) / total, total)
    for small in 1, 2, 3:
        total = select(n.equals(small), _constant_power(z, small), total)
    total = ComplexTerm(*patch_all(~whole, total.parts, lambda: from_library("cpow", z, w).parts, rare=False))
    return select(equal(w, w.like(0)), z.like(1), _unless_zero(z, w, total))
