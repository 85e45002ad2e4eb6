"""Integer expressions as Python."""

from __future__ import annotations

from collections.abc import Iterable, MutableMapping
from functools import reduce

from clearwing.backends.numpy_source.code import (
    ATOM,
    UNARY,
    Code,
    binary,
    call,
    conditional,
    text,
    tuple_of,
    unary,
)
from clearwing.symbolic import Compound, Dim, Operator, Polynomial, Symbol, at_most, free_symbols
from clearwing.symbolic.index_map import AXES


class Dims:
    """`symbols` has the code of each symbol. That of an axis is an array of indices, and the others are `int`s."""

    def __init__(self, symbols: MutableMapping[Symbol, Code]) -> None:
        self.symbols = symbols

    def __call__(self, dim: Dim) -> Code:
        match dim:
            case Symbol():
                return self.symbols[dim]
            case Compound():
                return self._compound(dim)
            case Polynomial():
                return self._polynomial(dim)
        assert isinstance(dim, int)
        return text(str(dim), precedence=UNARY if dim < 0 else ATOM)

    def shape(self, dims: Iterable[Dim]) -> Code:
        return tuple_of(map(self, dims))

    def _polynomial(self, polynomial: Polynomial) -> Code:
        total: Code | None = None
        for monomial, coefficient in sorted(polynomial.terms.items(), key=lambda term: (term[1] < 0, not term[0])):
            factors: list[Dim] = [abs(coefficient)] if abs(coefficient) != 1 or not monomial else []
            term = reduce(lambda left, right: binary(left, "*", right), map(self, [*factors, *monomial]))
            if total is None:
                total = unary("-", term) if coefficient < 0 else term
            else:
                total = binary(total, "-" if coefficient < 0 else "+", term)
        assert total is not None
        return total

    def _compound(self, atom: Compound) -> Code:
        left, right, is_array = self(atom.left), self(atom.right), bool(free_symbols(atom) & AXES)
        match atom.operator:
            case Operator.MINIMUM:
                return call("np.minimum" if is_array else "min", left, right)
            case Operator.MAXIMUM:
                return call("np.maximum" if is_array else "max", left, right)
            case Operator.WRAP:
                parts = binary(left, "<", self(0)), binary(left, "+", right), left
                return call("np.where", *parts) if is_array else conditional(*parts)
        divisor = right if at_most(1, atom.right) else call("np.maximum" if is_array else "max", right, "1")
        return binary(left, "//" if atom.operator is Operator.FLOOR_DIVIDE else "%", divisor)
