"""Integer expressions in a normal form: polynomials over symbols and a few compound atoms.

A constant is a plain `int`, so fixed shapes cost nothing. `==` compares normal forms: True proves
that two expressions are equal, and False proves nothing.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import Any, TypeAlias

import numpy as np

Dim: TypeAlias = "int | Expr"
Shape: TypeAlias = "tuple[Dim, ...]"
Monomial: TypeAlias = "tuple[Atom, ...]"

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1


class Expr:
    """An integer known only at run time. `key` identifies and orders normal forms."""

    __slots__ = ("key", "symbols")
    key: str
    symbols: frozenset[Symbol]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __bool__(self) -> bool:
        raise TypeError(f"the truth of {self} is not known before run time")

    def __add__(self, other: Dim) -> Dim:
        if other == 0:
            return self
        total = dict(terms(self))
        for monomial, coefficient in terms(other).items():
            total[monomial] = total.get(monomial, 0) + coefficient
        return from_terms(total)

    def __mul__(self, other: Dim) -> Dim:
        if other == 1:
            return self
        total: dict[Monomial, int] = {}
        for (left, a), (right, b) in itertools.product(terms(self).items(), terms(other).items()):
            monomial = tuple(sorted(left + right, key=key_of)) if left and right else left or right
            total[monomial] = total.get(monomial, 0) + a * b
        return from_terms(total)

    def __radd__(self, other: int) -> Dim:
        return self + other

    def __rmul__(self, other: int) -> Dim:
        return self * other

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __repr__(self) -> str:
        return format_dim(self)


class Atom(Expr):
    """An expression that arithmetic does not look into."""

    __slots__ = ()


class Symbol(Atom):
    """A named integer within inclusive bounds, which hold wherever the symbol is in scope.

    Bounds mention only older symbols. `hint` is a typical value: it guides costs, never results.
    """

    __slots__ = ("high", "hint", "low", "name")
    _serials = itertools.count()

    def __init__(self, name: str, low: Dim = INT64_MIN, high: Dim = INT64_MAX, hint: int = 64) -> None:
        self.name, self.low, self.high, self.hint = name, low, high, hint
        self.key = f"s{next(self._serials):010x}"
        self.symbols = frozenset([self])


class Operator(Enum):
    """The operations that polynomials cannot express. Divisors are positive."""

    FLOOR_DIVIDE = "floor_divide"
    MODULO = "modulo"
    MINIMUM = "min"
    MAXIMUM = "max"
    WRAP = "wrap"  # `a + b if a < 0 else a`: the position that the index `a` means in an extent `b`.


class Compound(Atom):
    """An operator applied to two expressions. The functions in `simplify` build these."""

    __slots__ = ("left", "operator", "right")

    def __init__(self, operator: Operator, left: Dim, right: Dim) -> None:
        self.operator, self.left, self.right = operator, left, right
        self.key = f"{operator.value[:2]}({key_of(left)},{key_of(right)})"
        self.symbols = free_symbols(left, right)


class Polynomial(Expr):
    """A sum of products of atoms. The empty monomial holds the constant."""

    __slots__ = ("terms",)

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        keyed = sorted(("*".join([atom.key for atom in monomial]), monomial) for monomial in terms)
        self.terms = {monomial: terms[monomial] for _, monomial in keyed}
        self.key = "[" + "+".join([f"{terms[monomial]}{key}" for key, monomial in keyed]) + "]"
        self.symbols = frozenset().union(*[atom.symbols for monomial in terms for atom in monomial])


def key_of(dim: Dim) -> str:
    return dim.key if isinstance(dim, Expr) else str(dim)


def terms(dim: Dim) -> Mapping[Monomial, int]:
    """The coefficient of each monomial."""
    if isinstance(dim, Polynomial):
        return dim.terms
    if isinstance(dim, Atom):
        return {(dim,): 1}
    assert not isinstance(dim, Expr)
    return {(): int(dim)} if dim else {}


def from_terms(coefficients: Mapping[Monomial, int]) -> Dim:
    """The normal form of a sum of monomials."""
    kept = {monomial: coefficient for monomial, coefficient in coefficients.items() if coefficient}
    if len(kept) > 1:
        return Polynomial(kept)
    for monomial, coefficient in kept.items():
        if not monomial:
            return coefficient
        return monomial[0] if coefficient == 1 and len(monomial) == 1 else Polynomial(kept)
    return 0


def free_symbols(*dims: Dim) -> frozenset[Symbol]:
    return frozenset().union(*[dim.symbols for dim in dims if isinstance(dim, Expr)])


def subexpressions(dim: Dim) -> Iterator[Atom]:
    """Every atom in `dim`, each after the atoms inside it."""
    for monomial in terms(dim):
        for atom in monomial:
            if isinstance(atom, Compound):
                yield from subexpressions(atom.left)
                yield from subexpressions(atom.right)
            yield atom


def split_atom(dim: Dim, atom: Atom) -> tuple[Dim, Dim]:
    """`(factor, rest)` with `dim == factor * atom + rest`, where no monomial of `rest` holds `atom`."""
    factor: dict[Monomial, int] = {}
    rest: dict[Monomial, int] = {}
    for monomial, coefficient in terms(dim).items():
        if atom in monomial:
            at = monomial.index(atom)
            factor[monomial[:at] + monomial[at + 1 :]] = coefficient
        else:
            rest[monomial] = coefficient
    return from_terms(factor), from_terms(rest)


def split_linear(dim: Dim, symbol: Symbol) -> tuple[Dim, Dim] | None:
    """`(slope, offset)` with `dim == slope * symbol + offset`, or None if `dim` is not linear in it."""
    if not isinstance(dim, Expr) or symbol not in dim.symbols:
        return 0, dim
    slope, offset = split_atom(dim, symbol)
    return None if symbol in free_symbols(slope, offset) else (slope, offset)


def evaluate(dim: Dim, lookup: Callable[[Symbol], Any]) -> Any:
    """The value of `dim` when each symbol is an `int` or an array of them."""
    if isinstance(dim, Symbol):
        return lookup(dim)
    if isinstance(dim, Polynomial):
        return sum(c * math.prod(evaluate(atom, lookup) for atom in m) for m, c in dim.terms.items())
    if isinstance(dim, Compound):
        return apply_operator(dim.operator, evaluate(dim.left, lookup), evaluate(dim.right, lookup))
    return dim


def apply_operator(operator: Operator, left: Any, right: Any) -> Any:
    """An operator on numbers. An empty extent may be a divisor, and then counts as 1."""
    plain = isinstance(left, int) and isinstance(right, int)
    least, greatest = (min, max) if plain else (np.minimum, np.maximum)
    match operator:
        case Operator.FLOOR_DIVIDE:
            return left // greatest(right, 1)
        case Operator.MODULO:
            return left % greatest(right, 1)
        case Operator.MINIMUM:
            return least(left, right)
        case Operator.MAXIMUM:
            return greatest(left, right)
        case Operator.WRAP:
            return left + (left < 0) * right


def hint(dim: Dim) -> int:
    """A typical value of `dim`."""
    return int(evaluate(dim, lambda symbol: symbol.hint)) if isinstance(dim, Expr) else dim


def format_dim(dim: Dim, name: Callable[[Symbol], str] = lambda symbol: symbol.name) -> str:
    """`dim` in Python's notation, with `wrap` as a function."""
    if isinstance(dim, Symbol):
        return name(dim)
    if isinstance(dim, Compound):
        sign = {Operator.FLOOR_DIVIDE: "//", Operator.MODULO: "%"}.get(dim.operator)
        sides = [format_dim(side, name) for side in (dim.left, dim.right)]
        if sign is None:
            return f"{dim.operator.value}({sides[0]}, {sides[1]})"
        nested = [isinstance(side, Polynomial) for side in (dim.left, dim.right)]
        left, right = (f"({text})" if wrapped else text for text, wrapped in zip(sides, nested, strict=True))
        return f"({left} {sign} {right})"
    if not isinstance(dim, Polynomial):
        return str(dim)
    text = ""
    for monomial, coefficient in sorted(dim.terms.items(), key=lambda term: (term[1] < 0, not term[0])):
        factors = [str(abs(coefficient))] if abs(coefficient) != 1 or not monomial else []
        factors += [format_dim(atom, name) for atom in monomial]
        text += (" - " if coefficient < 0 else " + ") + " * ".join(factors)
    return text[3:] if text.startswith(" + ") else "-" + text[3:]
