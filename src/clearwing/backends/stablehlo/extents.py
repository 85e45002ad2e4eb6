"""Run-time integers as terms, and the masks that tell a padded tensor's elements from its padding.

A tensor with a run-time extent is stored at that extent's capacity. The padding holds anything at all, so every op
that combines elements, or writes them, masks it first.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence

from clearwing.backends.stablehlo.capacities import UNBOUNDED, Capacities
from clearwing.backends.stablehlo.integers import floor_divide, modulo
from clearwing.backends.stablehlo.terms import Assembler, Sizes, Term, broadcast, maximum, minimum, where
from clearwing.ir.graph import Graph
from clearwing.ir.types import BOOL
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Compound, Dim, Expr, Operator, Polynomial, Shape, Symbol, at_most, axis, nonnegative


class Extents:
    """`symbols` has the term of each symbol in scope. `limits` has extents that are known to be small just now."""

    def __init__(self, code: Assembler, graph: Graph) -> None:
        self.code = code
        self.capacities = Capacities(graph)
        self.symbols: dict[Symbol, Term] = {}
        self.limits: dict[Dim, int] = {}

    def sizes(self, shape: Shape) -> Sizes:
        """The fixed shape that a tensor is stored in."""
        sizes = tuple(self.limits.get(extent) or self.capacities.of(extent) for extent in shape)
        if not is_fixed(shape) and (math.prod(sizes) >= UNBOUNDED or max(sizes) >= UNBOUNDED):
            raise Unsupported(
                "the size of this array depends on the data and has no useful bound, and XLA needs fixed shapes",
                advice="Allocate the most that it can need, and take a slice of that.",
            )
        return sizes

    def start(self, dim: Dim) -> Term | int:
        return self.term(dim) if isinstance(dim, Expr) else dim

    def term(self, dim: Dim, axes: Mapping[Symbol, Term] | None = None) -> Term:
        """The value of an expression, given a term for each of the `axes` in it."""
        match dim:
            case Symbol():
                return axes[dim] if axes and dim in axes else self.symbols[dim]
            case Compound():
                return self._compound(dim, self.term(dim.left, axes), self.term(dim.right, axes))
            case Polynomial():
                return functools.reduce(Term.__add__, (self._product(*term, axes) for term in dim.terms.items()))
        assert not isinstance(dim, Expr)
        return self.code.constant((dim + 2**63) % 2**64 - 2**63)

    def _product(self, atoms: Sequence[Dim], scale: int, axes: Mapping[Symbol, Term] | None) -> Term:
        factors = atoms if atoms and scale == 1 else [*atoms, scale]
        return functools.reduce(Term.__mul__, (self.term(factor, axes) for factor in factors))

    def _compound(self, atom: Compound, left: Term, right: Term) -> Term:
        match atom.operator:
            case Operator.MINIMUM:
                return minimum(left, right)
            case Operator.MAXIMUM:
                return maximum(left, right)
            case Operator.WRAP:
                return where(left < 0, left + right, left)
        divisor = right if at_most(1, atom.right) else maximum(right, 1)
        if atom.operator is Operator.MODULO:
            return modulo(left, divisor)
        return left / divisor if nonnegative(atom.left) else floor_divide(left, divisor)

    def grid(self, sizes: Sizes, position: int) -> Term:
        """The index along one axis, in a shape that broadcasts to `sizes`."""
        return self.code.iota(tuple(size if k == position else 1 for k, size in enumerate(sizes)), position)

    def positions(self, shape: Shape, targets: Iterable[Dim]) -> list[Term]:
        """The value of each target at every index of a shape."""
        sizes = self.sizes(shape)
        axes = {axis(k): self.grid(sizes, k) for k in range(len(sizes))}
        return [broadcast(self.term(target, axes), sizes) for target in targets]

    def valid(self, shape: Shape, axes: Sequence[int] | None = None) -> Term:
        """Where an index is within the extents of `axes`, or of all, in a shape that broadcasts to the tensor's."""
        sizes, inside = self.sizes(shape), self.code.constant(True, BOOL)
        for k in range(len(shape)) if axes is None else axes:
            if isinstance(shape[k], Expr):
                inside &= self.grid(sizes, k) < self.term(shape[k])
        return inside

    def masked(self, x: Term, shape: Shape, fill: object, axes: Sequence[int] | None = None) -> Term:
        """`x` with `fill` as its padding along `axes`, or along all."""
        return where(self.valid(shape, axes), x, self.code.constant(fill, x.dtype))


def is_fixed(shape: Shape) -> bool:
    return not any(isinstance(extent, Expr) for extent in shape)
