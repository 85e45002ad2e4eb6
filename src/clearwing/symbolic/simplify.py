"""Constructors of compound atoms that simplify as they build, and substitution on top of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import reduce
from operator import mul

from clearwing.symbolic.expr import (
    INT64_MAX,
    Compound,
    Dim,
    Expr,
    Monomial,
    Operator,
    Symbol,
    apply_operator,
    from_terms,
    key_of,
    terms,
)
from clearwing.symbolic.proofs import at_most, nonnegative


def minimum(left: Dim, right: Dim) -> Dim:
    if at_most(left, right):
        return left
    return right if at_most(right, left) else Compound(Operator.MINIMUM, *sorted((left, right), key=key_of))


def maximum(left: Dim, right: Dim) -> Dim:
    if at_most(right, left):
        return left
    return right if at_most(left, right) else Compound(Operator.MAXIMUM, *sorted((left, right), key=key_of))


def wrap(index: Dim, extent: Dim) -> Dim:
    """`index + extent if index < 0 else index`, for an extent that is not negative."""
    if nonnegative(index):
        return index
    return index + extent if at_most(index, -1) else Compound(Operator.WRAP, index, extent)


def floor_divide(dividend: Dim, divisor: Dim) -> Dim:
    """`dividend // divisor`, for a positive divisor."""
    if not isinstance(dividend, Expr) and not isinstance(divisor, Expr):
        return int(apply_operator(Operator.FLOOR_DIVIDE, dividend, divisor))
    whole, rest = _divide_terms(dividend, divisor)
    if not isinstance(rest, Expr) and not isinstance(divisor, Expr):
        return whole + floor_divide(rest, divisor)
    if _below(rest, divisor):
        return whole
    if isinstance(divisor, int) and (simpler := _in_lowest_terms(rest, divisor)):
        return whole + floor_divide(*simpler)
    return whole + Compound(Operator.FLOOR_DIVIDE, rest, divisor)


def _in_lowest_terms(dividend: Dim, divisor: int) -> tuple[Dim, int] | None:
    """Another fraction with the same floor: `(8 * n + 3) // 16` is `n // 2`, and `n // 2 // 2` is `n // 4`."""
    parts = terms(dividend)
    if divisor > 0 and (common := math.gcd(divisor, *(scale for atoms, scale in parts.items() if atoms))) > 1:
        return from_terms({atoms: scale // common for atoms, scale in parts.items()}), divisor // common
    match dividend:
        case Compound(operator=Operator.FLOOR_DIVIDE, left=left, right=int(right)) if 0 < right * divisor <= INT64_MAX:
            return left, right * divisor
    return None


def modulo(dividend: Dim, divisor: Dim) -> Dim:
    """`dividend % divisor`, for a positive divisor."""
    if not isinstance(dividend, Expr) and not isinstance(divisor, Expr):
        return int(apply_operator(Operator.MODULO, dividend, divisor))
    for candidate in (dividend, dividend - divisor):
        if at_most(-divisor, candidate) and at_most(candidate, divisor - 1):
            return wrap(candidate, divisor)
    rest = _divide_terms(dividend, divisor)[1]
    if not isinstance(rest, Expr) and not isinstance(divisor, Expr):
        return modulo(rest, divisor)
    return rest if _below(rest, divisor) else Compound(Operator.MODULO, rest, divisor)


def _below(dim: Dim, limit: Dim) -> bool:
    return dim == 0 or (nonnegative(dim) and at_most(dim, limit - 1))


def _divide_terms(dividend: Dim, divisor: Dim) -> tuple[Dim, Dim]:
    """`(whole, rest)` with `dividend == whole * divisor + rest`, moving exact multiples into `whole`."""
    if dividend == divisor:
        return 1, 0
    if len(terms(divisor)) != 1:
        return 0, dividend
    ((factors, scale),) = terms(divisor).items()
    whole: dict[Monomial, int] = {}
    for monomial, coefficient in terms(dividend).items():
        if coefficient % scale == 0 and all(monomial.count(atom) >= factors.count(atom) for atom in factors):
            remaining = list(monomial)
            for atom in factors:
                remaining.remove(atom)
            whole[tuple(remaining)] = coefficient // scale
    quotient = from_terms(whole)
    return quotient, dividend - quotient * divisor


_CONSTRUCTORS: dict[Operator, Callable[[Dim, Dim], Dim]] = {
    Operator.FLOOR_DIVIDE: floor_divide,
    Operator.MODULO: modulo,
    Operator.MINIMUM: minimum,
    Operator.MAXIMUM: maximum,
    Operator.WRAP: wrap,
}


def substitute(dim: Dim, values: Mapping[Symbol, Dim]) -> Dim:
    """`dim` with all the given symbols replaced at once, and simplified again."""
    if not isinstance(dim, Expr) or values.keys().isdisjoint(dim.symbols):
        return dim
    if isinstance(dim, Symbol):
        return values[dim]
    if isinstance(dim, Compound):
        return _CONSTRUCTORS[dim.operator](substitute(dim.left, values), substitute(dim.right, values))
    total: dict[Monomial, int] = {}
    for monomial, coefficient in terms(dim).items():
        factors = [substitute(atom, values) for atom in monomial]
        for part, scale in terms(reduce(mul, factors, 1)).items():
            total[part] = total.get(part, 0) + coefficient * scale
    return from_terms(total)
