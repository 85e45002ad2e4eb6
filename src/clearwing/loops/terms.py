"""Scalar expressions. They are shared by identity, so that one statement computes each of them once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import field
from functools import reduce
from typing import Any

import numpy as np

from clearwing.ir.elementwise import ORDERINGS, PRIMITIVES
from clearwing.ir.types import BOOL, INT64, DType
from clearwing.loops.arrays import Place
from clearwing.support.frozen import frozen
from clearwing.support.spans import Spans
from clearwing.symbolic import Dim, Symbol, at_most, nonnegative

CONVERSIONS = ("cast", "reinterpret")  # To the same number in another dtype, or to the same bits.

_BOUNDS = {name: [form] for name, form in ORDERINGS.items()} | {"equal": [(1, 0), (-1, 0)]}
_NEUTRAL = {"bitwise_and": True, "bitwise_or": False}


@frozen(eq=False, repr=False)
class Term:
    dtype: DType
    spans: Spans = field(default=(), kw_only=True)

    @property
    def operands(self) -> tuple[Term, ...]:
        return ()

    @property
    def sure_operands(self) -> tuple[Term, ...]:
        """Those that are evaluated whenever the term is, and that mean the same outside it."""
        return self.operands


@frozen(eq=False, repr=False)
class Literal(Term):
    number: Any


@frozen(eq=False, repr=False)
class Index(Term):
    dim: Dim


@frozen(eq=False, repr=False)
class Load(Term):
    place: Place


@frozen(eq=False, repr=False)
class Apply(Term):
    """A row of `PRIMITIVES`, or one of `CONVERSIONS`."""

    name: str
    arguments: tuple[Term, ...]

    @property
    def operands(self) -> tuple[Term, ...]:
        return self.arguments


@frozen(eq=False, repr=False)
class Choose(Term):
    """`inside` if no bound is negative, else `outside`. Only the one chosen may be evaluated, unless `eager`.

    With `eager`, `outside` is always in range and comes first, so that `inside` can share its work.
    """

    bounds: tuple[Dim, ...]
    inside: Term
    outside: Term
    eager: bool = False

    @property
    def operands(self) -> tuple[Term, ...]:
        return self.outside, self.inside

    @property
    def sure_operands(self) -> tuple[Term, ...]:
        return ()


@frozen(eq=False, repr=False)
class Let(Term):
    """`body`, with `symbol` standing for the integer `value`."""

    symbol: Symbol
    value: Term
    body: Term

    @property
    def operands(self) -> tuple[Term, ...]:
        return self.value, self.body

    @property
    def sure_operands(self) -> tuple[Term, ...]:
        return (self.value,)


@frozen(eq=False, repr=False)
class Position(Term):
    """Where an index points along an axis that is not empty: from the end if it is negative, and always in range.

    If it `is_plain`, the index is known to be that position already.
    """

    index: Term
    extent: Term
    is_plain: bool = False

    @property
    def operands(self) -> tuple[Term, ...]:
        return self.index, self.extent


@frozen(eq=False, repr=False)
class Prefix(Term):
    """In each lane of a whole vector, `element` of that lane and of all before it, combined in order."""

    combiner: str
    element: Term

    @property
    def operands(self) -> tuple[Term, ...]:
        return (self.element,)


@frozen(eq=False, repr=False)
class Threads(Term):
    """How many a parallel loop would get here. No result may depend on it."""


def literal(number: Any, dtype: DType = INT64) -> Term:
    return Literal(dtype, np.asarray(number).astype(dtype)[()])


def index(dim: Dim, spans: Spans = ()) -> Term:
    return literal(dim) if isinstance(dim, int) else Index(INT64, dim, spans=spans)


def as_dim(term: Term) -> Dim | None:
    if isinstance(term, Literal) and term.dtype == INT64:
        return int(term.number)
    return term.dim if isinstance(term, Index) else None


def as_bounds(condition: Term) -> list[Dim] | None:
    """Expressions of which none is negative just when the condition holds."""
    match condition:
        case Apply(_, "bitwise_and", (left, right)):
            first, second = as_bounds(left), as_bounds(right)
            return None if first is None or second is None else first + second
        case Apply(_, name, (left, right)) if name in _BOUNDS:
            a, b = as_dim(left), as_dim(right)
            return None if a is None or b is None else [(a - b) * sign - slack for sign, slack in _BOUNDS[name]]
    return None


def load(place: Place, spans: Spans = ()) -> Term:
    array = place.array
    if array.data and isinstance(place.offset, int) and 0 <= place.offset * array.dtype.itemsize < len(array.data):
        return Literal(array.dtype, np.frombuffer(array.data, array.dtype)[place.offset])
    return Load(array.native_dtype, place, spans=spans)


def apply(name: str, *arguments: Term, spans: Spans = ()) -> Term:
    if name == "where" and isinstance(arguments[0], Literal):
        return arguments[1 if arguments[0].number else 2]
    primitive = PRIMITIVES[name]
    dtype = primitive.result_dtype([argument.dtype for argument in arguments])
    numbers = [argument.number for argument in arguments if isinstance(argument, Literal)]
    if len(numbers) == len(arguments) and primitive.cost <= 1:
        with np.errstate(all="ignore"):
            return literal(primitive.function(*numbers), dtype)
    if name == "not_equal" and isinstance(same := apply("equal", *arguments), Literal):
        return literal(not same.number, BOOL)
    if name in _NEUTRAL and dtype == BOOL and numbers:
        (other,) = (argument for argument in arguments if not isinstance(argument, Literal))
        return other if numbers[0] == _NEUTRAL[name] else literal(numbers[0], BOOL)
    term = Apply(dtype, name, arguments, spans=spans)
    if name in _BOUNDS and (bounds := as_bounds(term)) is not None and not (undecided := open_bounds(bounds)):
        return literal(undecided is not None, BOOL)
    return term


def cast(term: Term, dtype: DType, spans: Spans = ()) -> Term:
    return term if term.dtype == dtype else Apply(dtype, "cast", (term,), spans=spans)


def position(at: Term, extent: Term, spans: Spans = (), is_plain: bool = False) -> Term:
    known, length = as_dim(at), as_dim(extent)
    if known is not None and length is not None and nonnegative(known) and at_most(known, length - 1):
        return at
    return Position(INT64, at, extent, is_plain, spans=spans)


def all_nonnegative(dims: Iterable[Dim]) -> Term:
    tests = [apply("greater_equal", index(dim), literal(0)) for dim in dims]
    return reduce(lambda a, b: apply("bitwise_and", a, b), tests)


def open_bounds(bounds: Iterable[Dim]) -> tuple[Dim, ...] | None:
    """The bounds that may be negative, or None if one is sure to be."""
    undecided = tuple(bound for bound in bounds if not nonnegative(bound))
    return None if any(at_most(bound, -1) for bound in undecided) else undecided


def choose(bounds: Sequence[Dim], inside: Term, outside: Term, eager: bool = False, spans: Spans = ()) -> Term:
    undecided = open_bounds(bounds)
    if undecided is None:
        return outside
    return Choose(inside.dtype, undecided, inside, outside, eager, spans=spans) if undecided else inside


def subterms(roots: Iterable[Term]) -> list[Term]:
    """Every term under the roots once, each after its operands."""
    seen: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in seen:
            for operand in term.operands:
                visit(operand)
            seen[term] = None

    for root in roots:
        visit(root)
    return list(seen)


def loaded_places(term: Term) -> list[Place]:
    return [part.place for part in subterms([term]) if isinstance(part, Load)]
