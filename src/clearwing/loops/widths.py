"""Widens integers as late as their values allow, so that a sum of pixels or truths fills fewer registers and lines.

NumPy's `int64` is often far wider than what it holds. No value changes: each step is taken in a type that holds it.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from clearwing.analysis.magnitudes import Bounds, combined, hull, limits
from clearwing.ir.types import BOOL, INT32, DType
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Kind, Place
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Atomic, Block, For, Statement, Store, While
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Choose, Index, Let, Literal, Load, Term
from clearwing.support.frozen import frozen
from clearwing.symbolic import interval

Part = TypeVar("Part")

_TYPES = [np.dtype(code) for code in ("i1", "u1", "i2", "u2", "i4")]
_UNCACHED_BYTES = 1 << 20
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_NOT_FOR_BYTES = ("multiply", "left_shift", "right_shift", "floor_divide", "remainder")  # Processors lack these.


def widen_late(block: Block) -> Block:
    statements = list(block.walk())
    if any(isinstance(part, Atomic) for part in statements):
        return block
    widens = any(_widens(term) for part in statements for term in part.terms)
    return _Widths(block)(block) if widens or any(map(_is_large_table, summarise(block).declared)) else block


def _is_large_table(array: Array) -> bool:
    """Such as the pointers of a dynamic programme, which are worth a step to narrow."""
    return array.kind is Kind.OWNED and array.dtype.kind in "iu" and array.typical_bytes >= _UNCACHED_BYTES


def _widens(term: Term) -> bool:
    match term:
        case Apply(dtype, "cast", (source,)) if source.dtype.kind in "biu":
            return isinstance(source, Index) if dtype.kind == "f" else source.dtype.itemsize < dtype.itemsize
    return False


@frozen
class _Number:
    """A term that has the value of another in a type that may be narrower, and bounds on that value."""

    term: Term
    bounds: Bounds

    @property
    def width(self) -> int:
        """The fewest bytes in which it is to be had for nothing."""
        return 0 if isinstance(self.term, Literal | Index) else self.term.dtype.itemsize

    def to(self, dtype: DType) -> Term:
        match self.term:
            case Literal(_, number):
                return terms.literal(number, dtype)
            case Apply(_, "cast", (truth,)) if truth.dtype == BOOL:
                return terms.cast(truth, dtype, self.term.spans)
        return terms.cast(self.term, dtype, self.term.spans)


def _narrowest(dtype: DType, numbers: Sequence[_Number], result: Bounds | None = None, least: int = 1) -> DType:
    """A type narrower than `dtype` for a step on these numbers, or else that."""
    width, bounds = max(number.width for number in numbers), hull(*(n.bounds for n in numbers), result or (0, 0))
    options = (option for option in _TYPES if width and max(width, least) <= option.itemsize < dtype.itemsize)
    return next((option for option in options if _fits(bounds, option)), dtype)


class _Widths(Rewriter):
    """Copies a block. Its private arrays of integers become as narrow as what is stored in them."""

    def __init__(self, block: Block) -> None:
        super().__init__()
        self.narrowed: dict[Array, tuple[Array, Bounds]] = {}
        self.numbers: dict[Term, _Number] = {}
        self.read: set[Array] = set()
        summary, stores = summarise(block), list(_stores(block))
        counts = Counter(store.place.array for store, _ in stores)
        steps: dict[Array, list[tuple[Store, float]]] = defaultdict(list)
        for store, times in stores:
            array = store.place.array
            if array.kind is Kind.OWNED and array.dtype.kind in "iu" and array not in summary.pinned:
                steps[array].append((store, times))
                if len(steps[array]) == counts[array] and array in summary.declared:
                    self._narrow(array, steps[array])

    def _narrow(self, array: Array, steps: list[tuple[Store, float]]) -> None:
        """An array stays as it is if some term has been built on it already, as when it feeds itself."""
        is_plain = not any(store.combiner for store, _ in steps)
        values = (_fresh_values(store.value, array) if is_plain else [store.value] for store, _ in steps)
        numbers = [self._number(value) for each in values for value in each]
        if numbers and array not in self.read and (bounds := _held(steps, [number.bounds for number in numbers])):
            dtype = _narrowest(array.dtype, numbers, bounds)
            if _is_large_table(array):
                dtype = next((x for x in _TYPES if _fits(bounds, x) and x.itemsize < dtype.itemsize), dtype)
            self.narrowed[array] = array if dtype == array.dtype else replace(array, dtype=dtype), bounds

    def __call__(self, part: Part) -> Part:
        copy: Any
        match part:
            case Store(Place(array, indices), value) if array in self.narrowed:
                narrow = self.narrowed[array][0]
                copy = replace(part, place=narrow.at(*indices), value=self._number(value).to(narrow.native_dtype))
            case Array() if part in self.narrowed:
                copy = self.narrowed[part][0]
            case _:
                copy = super().__call__(part)
        return copy  # type: ignore[no-any-return]

    def _copy(self, term: Term) -> Term:
        match term:
            case _ if term.dtype.kind in "iu":
                return self._number(term).to(term.dtype)
            case Apply(dtype, "cast", (Index() as source,)) if dtype.kind == "f" and _fits(interval(source.dim), INT32):
                return terms.cast(terms.cast(source, INT32, term.spans), dtype, term.spans)
            case Apply(dtype, "cast", (source,)) if source.dtype.kind in "iu":
                return terms.cast(self._number(source).term, dtype, term.spans)
            case Apply(_, name, sides) if name in _COMPARISONS and sides[0].dtype.kind in "iu":
                return replace(term, arguments=self._either(sides[0].dtype, sides)[0])
        return super()._copy(term)

    def _number(self, term: Term) -> _Number:
        if term not in self.numbers:
            found = self._evident(term)
            if found is None or not _fits(found.bounds, term.dtype):
                found = _Number(super()._copy(term), limits(term.dtype))
            self.numbers[term] = found
        return self.numbers[term]

    def _evident(self, term: Term) -> _Number | None:
        """What an integer term would be if nothing wrapped around."""
        match term:
            case Literal(_, number):
                return _Number(term, (int(number), int(number)))
            case Index(_, dim):
                return _Number(term, interval(dim))
            case Load(_, Place(array, indices)):
                self.read.add(array)
                narrow, bounds = self.narrowed.get(array, (array, limits(term.dtype)))
                return _Number(term if narrow is array else terms.load(narrow.at(*indices), term.spans), bounds)
            case Apply(dtype, "cast", (source,)) if source.dtype == BOOL:
                truth = self.term(source)
                size = min(_compared_width(truth), dtype.itemsize)
                return _Number(terms.cast(truth, np.dtype(f"{dtype.kind}{size}"), term.spans), (0, 1))
            case Apply(dtype, "cast", (source,)) if source.dtype.kind in "iu":
                number = self._number(source)
                return number if 0 < number.width < dtype.itemsize else _Number(number.to(dtype), number.bounds)
            case Apply(_, "where", (test, *arms)):
                chosen, bounds = self._either(term.dtype, arms)
                return _Number(terms.apply("where", self.term(test), *chosen, spans=term.spans), bounds)
            case Choose(dtype, _, inside, outside):
                (inside, outside), bounds = self._either(dtype, (inside, outside))
                return _Number(replace(term, dtype=inside.dtype, inside=inside, outside=outside), bounds)
            case Let(_, _, value, body):
                number = self._number(body)
                bound = replace(term, dtype=number.term.dtype, value=self.term(value), body=number.term)
                return _Number(bound, number.bounds)
            case Apply(dtype, name, operands) if operands[0].dtype == dtype:
                numbers = list(map(self._number, operands))
                if (result := _result(name, [number.bounds for number in numbers])) is not None:
                    dtype = _narrowest(dtype, numbers, result, least=2 if name in _NOT_FOR_BYTES else 1)
                    return _Number(Apply(dtype, name, _all_as(dtype, numbers), spans=term.spans), result)
        return None

    def _either(self, dtype: DType, sides: Sequence[Term]) -> tuple[tuple[Term, ...], Bounds]:
        """The terms in one type, and bounds on all of them."""
        numbers = list(map(self._number, sides))
        return _all_as(_narrowest(dtype, numbers), numbers), hull(*(number.bounds for number in numbers))


def _fresh_values(term: Term, array: Array) -> list[Term]:
    """What a store may put in an array, but for the array's own elements, which it may choose to keep."""
    match term:
        case Load(_, place) if place.array is array:
            return []
        case Apply(_, "where", (_, *arms)) if any(isinstance(arm, Load) and arm.place.array is array for arm in arms):
            return [value for arm in arms for value in _fresh_values(arm, array)]
    return [term]


def _all_as(dtype: DType, numbers: Sequence[_Number]) -> tuple[Term, ...]:
    return tuple(number.to(dtype) for number in numbers)


def _fits(bounds: Bounds, dtype: DType) -> bool:
    return hull(bounds, limits(dtype)) == limits(dtype)


def _result(name: str, operands: list[Bounds]) -> Bounds | None:
    match name, operands:
        case "absolute", [(low, high)]:
            return 0, max(-low, high)
        case "bit_count", [(low, high)]:  # Of the magnitude, so the type does not show.
            return 0, max(-low, high).bit_length()
        case "negative", [(low, high)]:
            return -high, -low
    return combined(name, *operands) if len(operands) == 2 else None


def _compared_width(truth: Term) -> int:
    """A vector of truths is as wide as what was compared, and costs steps to pack."""
    parts = [truth]
    for part in parts:
        parts += [operand for operand in part.operands if part.dtype == BOOL and operand not in parts]
    return max(min(part.dtype.itemsize, 8) for part in parts if part is truth or not isinstance(part, Literal))


def _held(steps: list[tuple[Store, float]], values: list[Bounds]) -> Bounds | None:
    """Bounds on what these stores of such values can leave in an element."""
    low, high = hull(*values)
    match list({store.combiner for store, _ in steps} - {None}):
        case [] | ["minimum" | "maximum"]:
            return low, high
        case ["bitwise_or" | "bitwise_xor" | "bitwise_and"]:
            return combined("bitwise_or", (low, high), (low, high))
        case ["add"] if (count := 1 + sum(times for store, times in steps if store.combiner)) < math.inf:
            return hull((0, 0), (int(count) * low, int(count) * high))
    return None


def _stores(
    block: Block, loops: tuple[Statement, ...] = (), depths: Mapping[Array, int] | None = None
) -> Iterator[tuple[Store, float]]:
    """Each store, and how often at most it meets one element while its array lasts."""
    depths = {**(depths or {}), **dict.fromkeys(block.arrays, len(loops))}
    for statement in block.statements:
        if isinstance(statement, Store):
            around = loops[depths.get(statement.place.array, 0) :]
            yield statement, math.prod(_meetings(loop, statement.place) for loop in around)
        for inner in statement.blocks.values():
            yield from _stores(inner, (*loops, statement) if isinstance(statement, For | While) else loops, depths)


def _meetings(loop: Statement, place: Place) -> float:
    if not isinstance(loop, For):
        return math.inf
    return 1 if loop.index in place.indices else max(interval(loop.trips)[1], 1)
