"""Integer expressions in a normal form: polynomials over symbols and a few compound atoms.

A constant is a plain `int`, so fixed shapes cost nothing. Each normal form exists once, so `==` and hashing go by
identity: True proves that two expressions are equal, and False proves nothing.
"""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from enum import Enum
from functools import lru_cache
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from clearwing.symbolic.effort import spend

Dim: TypeAlias = "int | Expr"
Shape: TypeAlias = "tuple[Dim, ...]"
Monomial: TypeAlias = "tuple[Atom, ...]"
Form = TypeVar("Form", bound="Expr")

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1

REMEMBERED = 1 << 14
"""How many results each function on expressions keeps. A compile asks the same few questions again and again."""


class Expr:
    """An integer known only at run time. `key` orders normal forms."""

    __slots__ = ("__weakref__", "key", "symbols")
    key: str
    symbols: frozenset[Symbol]

    def __bool__(self) -> bool:
        raise TypeError(f"the truth of {self} is not known before run time")

    def __add__(self, other: Dim) -> Dim:
        return self if other == 0 else _add(self, other, 1)

    def __mul__(self, other: Dim) -> Dim:
        return self if other == 1 else _multiply(self, other)

    def __radd__(self, other: int) -> Dim:
        return self + other

    def __rmul__(self, other: int) -> Dim:
        return self * other

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self if other == 0 else _add(self, other, -1)

    def __rsub__(self, other: int) -> Dim:
        return _add(other, self, -1)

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

    def __reduce__(self) -> tuple[Any, ...]:
        """Expressions are made anew when they are unpickled, since keys hold serial numbers of one process."""
        return Symbol, (self.name, self.low, self.high, self.hint)


class Operator(Enum):
    """The operations that polynomials cannot express. Divisors are positive."""

    FLOOR_DIVIDE = "floor_divide"
    MODULO = "modulo"
    MINIMUM = "min"
    MAXIMUM = "max"
    WRAP = "wrap"  # `a + b if a < 0 else a`: the position that the index `a` means in an extent `b`.


_FORMS: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
_FORMS_LOCK = threading.RLock()


def _register(identity: Hashable, form: Form) -> Form:
    """`form`, unless another thread has made an equal one meanwhile."""
    with _FORMS_LOCK:
        first: Form = _FORMS.setdefault(identity, form)
    return first


class Compound(Atom):
    """An operator applied to two expressions. The functions in `simplify` build these."""

    __slots__ = ("left", "operator", "right")
    operator: Operator
    left: Dim
    right: Dim

    def __new__(cls, operator: Operator, left: Dim, right: Dim) -> Compound:
        self: Compound | None = _FORMS.get((operator, left, right))
        if self is not None:
            return self
        self = super().__new__(cls)
        self.operator, self.left, self.right = operator, left, right
        self.key = f"{operator.value[:2]}({key_of(left)},{key_of(right)})"
        self.symbols = free_symbols(left, right)
        return _register((operator, left, right), self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compound, (self.operator, self.left, self.right)


class Polynomial(Expr):
    """A sum of products of atoms. The empty monomial holds the constant."""

    __slots__ = ("terms",)
    terms: Mapping[Monomial, int]

    def __new__(cls, terms: Mapping[Monomial, int]) -> Polynomial:
        self: Polynomial | None = _FORMS.get(identity := frozenset(terms.items()))
        if self is not None:
            return self
        self = super().__new__(cls)
        keyed = sorted([("*".join([atom.key for atom in monomial]), monomial) for monomial in terms])
        self.terms = {monomial: terms[monomial] for _, monomial in keyed}
        self.key = "[" + "+".join([f"{terms[monomial]}{key}" for key, monomial in keyed]) + "]"
        self.symbols = frozenset().union(*[atom.symbols for monomial in terms for atom in monomial])
        return _register(identity, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _sum_of_products, ([(coefficient, *monomial) for monomial, coefficient in self.terms.items()],)


def _sum_of_products(products: Sequence[Sequence[Any]]) -> Dim:
    return add_up([math.prod(factors) for factors in products])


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
    spend(len(coefficients))
    kept = {monomial: coefficient for monomial, coefficient in coefficients.items() if coefficient}
    if len(kept) == 1:
        ((monomial, coefficient),) = kept.items()
        if not monomial:
            return coefficient
        if coefficient == 1 and len(monomial) == 1:
            return monomial[0]
    return Polynomial(kept) if kept else 0


def add_up(dims: Sequence[Dim]) -> Dim:
    """A sum of many, without the normal form of each partial sum."""
    if len(dims) < 4:
        return sum(dims)
    total: dict[Monomial, int] = {}
    for dim in dims:
        for monomial, coefficient in terms(dim).items():
            total[monomial] = total.get(monomial, 0) + coefficient
    return from_terms(total)


@lru_cache(REMEMBERED)
def _add(left: Dim, right: Dim, sign: int) -> Dim:
    total = dict(terms(left))
    for monomial, coefficient in terms(right).items():
        total[monomial] = total.get(monomial, 0) + sign * coefficient
    return from_terms(total)


@lru_cache(REMEMBERED)
def _multiply(left: Dim, right: Dim) -> Dim:
    spend(len(terms(left)) * len(terms(right)))
    total: dict[Monomial, int] = {}
    for (first, a), (second, b) in itertools.product(terms(left).items(), terms(right).items()):
        monomial = tuple(sorted(first + second, key=attrgetter("key"))) if first and second else first or second
        total[monomial] = total.get(monomial, 0) + a * b
    return from_terms(total)


_NO_SYMBOLS: frozenset[Symbol] = frozenset()


def free_symbols(*dims: Dim) -> frozenset[Symbol]:
    found = _NO_SYMBOLS
    for dim in dims:
        if isinstance(dim, Expr):
            found = found | dim.symbols if found else dim.symbols
    return found


def subexpressions(dim: Dim) -> Iterator[Atom]:
    """Every atom in `dim`, each after the atoms inside it."""
    for monomial in terms(dim):
        for atom in monomial:
            if isinstance(atom, Compound):
                yield from subexpressions(atom.left)
                yield from subexpressions(atom.right)
            yield atom


@lru_cache(REMEMBERED)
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


@lru_cache(REMEMBERED)
def split_affine(dim: Dim, symbols: tuple[Symbol, ...]) -> tuple[Dim, Shape] | None:
    """`(offset, slopes)` with a slope for each symbol, or None if `dim` is not affine in them."""
    slopes: dict[Atom | None, dict[Monomial, int]] = {symbol: {} for symbol in (None, *symbols)}
    for monomial, coefficient in terms(dim).items():
        varying = [atom for atom in monomial if not atom.symbols.isdisjoint(symbols)]
        if len(varying) > 1 or any(isinstance(atom, Compound) for atom in varying):
            return None
        symbol = varying[0] if varying else None
        slopes[symbol][tuple(atom for atom in monomial if atom is not symbol)] = coefficient
    offset, *rest = map(from_terms, slopes.values())
    return offset, tuple(rest)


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
    return _hint(dim) if isinstance(dim, Expr) else dim


@lru_cache(REMEMBERED)
def _hint(expr: Expr) -> int:
    return int(evaluate(expr, attrgetter("hint")))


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
