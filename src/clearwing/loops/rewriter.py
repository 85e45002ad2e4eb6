"""Copies loop IR with symbols, arrays or places replaced, simplifying as it goes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place, View
from clearwing.loops.statements import Block, For, Statement
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Choose, Index, Let, Load, Term
from clearwing.symbolic import Dim, Expr, Symbol, substitute

Part = TypeVar("Part")

_PLAIN = frozenset([int, bool, str, type(None)])  # Most parts are of these types, which hold nothing to replace.


class Rewriter:
    """`relocate` sees each place after its symbols are replaced. `arrays` renames what blocks declare.

    `signs` says of some bounds of choices whether they are known to be at least 0, or known to be less.
    """

    def __init__(
        self,
        symbols: Mapping[Symbol, Dim] | None = None,
        relocate: Callable[[Place], Place] | None = None,
        arrays: Mapping[Array, Array] | None = None,
        signs: Mapping[Dim, bool] | None = None,
    ) -> None:
        self.signs = signs or {}
        self.symbols = symbols or {}
        self.relocate = relocate
        self.renamed = arrays or {}
        self.done: dict[Any, Any] = {}

    def __call__(self, part: Part) -> Part:
        copy: Any
        if type(part) in _PLAIN:
            return part
        match part:
            case Term():
                copy = self.term(part)
            case Expr():
                copy = self.dim(part)
            case Place():
                copy = self.place(part)
            case tuple():
                copy = tuple([self(item) for item in part])
            case Array():
                copy = self.array(part)
            case View():
                copy = View(self.place(part.place), self(part.shape))
            case Block():
                copy = Block(self(part.statements), self(tuple(self.renamed.get(a, a) for a in part.arrays)))
            case Statement():
                copy = type(part)(*map(self, part.parts), spans=part.spans)
            case _:
                copy = part
        return copy  # type: ignore[no-any-return]

    def dim(self, dim: Dim) -> Dim:
        if isinstance(dim, int) or self.symbols.keys().isdisjoint(dim.symbols):
            return dim
        if dim not in self.done:
            self.done[dim] = substitute(dim, self.symbols)
        return self.done[dim]  # type: ignore[no-any-return]

    def array(self, array: Array) -> Array:
        if array.symbols.isdisjoint(self.symbols):
            return array
        if array not in self.done:
            parts: dict[str, Any] = {
                name: self(getattr(array, name)) for name in ("shape", "strides", "offset", "parent")
            }
            self.done[array] = replace(array, **parts)
        return self.done[array]  # type: ignore[no-any-return]

    def place(self, place: Place) -> Place:
        if not place.symbols.isdisjoint(self.symbols):
            place = Place(self.array(place.array), tuple([self.dim(dim) for dim in place.indices]))
        return self.relocate(place) if self.relocate else place

    def term(self, term: Term) -> Term:
        if term not in self.done:
            self.done[term] = self._copy(term)
        return self.done[term]  # type: ignore[no-any-return]

    def _copy(self, term: Term) -> Term:
        match term:
            case Apply(dtype, name, arguments):
                copies = tuple([self.term(argument) for argument in arguments])
                if copies == arguments:
                    return term
                if name in terms.CONVERSIONS:
                    return Apply(dtype, name, copies, spans=term.spans)
                return terms.apply(name, *copies, spans=term.spans)
            case Load(_, place):
                moved = self.place(place)
                return term if moved is place else terms.load(moved, term.spans)
            case Index(_, dim):
                return terms.index(self.dim(dim), term.spans)
            case Choose(dtype, bounds, inside, outside, eager):
                undecided = terms.open_bounds(self.signs[b] - 1 if b in self.signs else self.dim(b) for b in bounds)
                if not undecided:
                    return self.term(outside if undecided is None else inside)
                return Choose(dtype, undecided, self.term(inside), self.term(outside), eager, spans=term.spans)
            case terms.Position(_, index, extent, is_plain):
                return terms.position(self.term(index), self.term(extent), term.spans, is_plain)
            case terms.Prefix(_, _, element):
                return replace(term, element=self.term(element))
            case Let(dtype, symbol, value, body):
                return Let(dtype, symbol, self.term(value), self.term(body), spans=term.spans)
        return term


class ReplacingLoads(Rewriter):
    """Puts a term in the stead of each load for which there is one."""

    def __init__(self, replacement: Callable[[Place], Term | None]) -> None:
        super().__init__()
        self.replacement = replacement

    def _copy(self, term: Term) -> Term:
        return (self.replacement(term.place) if isinstance(term, Load) else None) or super()._copy(term)


def body_at(loop: For, index: Symbol) -> Block:
    """A loop's body in terms of the index of a sibling. Nests may share indices, so one inside may need a new one."""
    symbols: dict[Symbol, Dim] = {loop.index: index}
    if index in summarise(loop.body).defined:
        symbols[index] = Symbol(index.name, index.low, index.high, index.hint)
    return Rewriter(symbols)(loop.body)


def renaming(arrays: Mapping[Array, Array], declarations: bool = False) -> Rewriter:
    """Sends each place to the same indices in another array, which may take over its `declarations` too."""
    return Rewriter(
        relocate=lambda at: Place(arrays[at.array], at.indices) if at.array in arrays else at,
        arrays=arrays if declarations else None,
    )
