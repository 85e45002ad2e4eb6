"""Estimates of work, in units of about one vector addition."""

from __future__ import annotations

import math
from typing import Any

from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.types import INT64, DType
from clearwing.loops import statements as st
from clearwing.loops.arrays import Array, typical_extent
from clearwing.loops.terms import CONVERSIONS, Apply, Literal, Load, Term
from clearwing.symbolic import Dim, Symbol, hint, maximum, product, substitute

CACHE_PERIOD = 4096  # Bytes this far apart compete for one set of the first cache.
_CALL = 200
_FUNCTION = 20
_ELEMENT_COSTS = {1: 40, 2: 40, 3: 1000}  # By rank: in a sort, in transforms of lines, and in factorisations.
_TRUNCATION = 3  # Before AVX-512, no instruction turns a vector of floats into 64-bit integers.
_MULTIPLY_ADDS_PER_UNIT = 6


def primitive_cost(name: str, dtype: DType, last: Any = None) -> int:
    """For a row of `PRIMITIVES`, or a conversion, on operands of a dtype. The `last` may be a known number."""
    is_shift = name in ("floor_divide", "remainder") and dtype.kind in "iu" and _is_power_of_two(last)
    cost = 1 if name in CONVERSIONS or is_shift else PRIMITIVES[name].cost
    return cost * 4 if dtype.kind == "c" else cost


def _is_power_of_two(number: Any) -> bool:
    return number is not None and number > 0 and int(number).bit_count() == 1


def term_cost(term: Term) -> int:
    if isinstance(term, Apply) and term.name == "cast" and (term.arguments[0].dtype.kind, term.dtype) == ("f", INT64):
        return _TRUNCATION
    if isinstance(term, Apply):
        last = term.arguments[-1]
        return primitive_cost(term.name, last.dtype, last.number if isinstance(last, Literal) else None)
    return 0 if isinstance(term, Literal) else 1


def own_cost(statement: st.Statement) -> int:
    """That of a statement's terms and itself, without its blocks."""
    return 1 + sum(term_cost(term) for term in statement.terms)


def typical_work(part: st.Statement | st.Block, vector_bytes: int = 16) -> int:
    """The work of one run at the usual sizes, by default with the narrowest vectors."""
    return hint(work(part, vector_bytes))


def work(part: st.Statement | st.Block, vector_bytes: int, hidden: frozenset[Symbol] = frozenset()) -> Dim:
    """The work of one run, in terms of the symbols in scope. The `hidden` ones count at their typical values."""
    typical = {symbol: symbol.hint for symbol in hidden}

    def total(part: st.Statement | st.Block, width: int) -> Dim:
        match part:
            case st.Block(statements):
                return 0 if part.fails else sum(total(statement, width) for statement in statements)
            case st.For(body=body):
                return maximum(substitute(part.trips, typical), 0) * (total(body, width) + 1)
            case st.While(body=body):
                return st.UNKNOWN_TRIPS * (total(body, width) + own_cost(part))
            case st.Lanes(width=lanes, body=body):
                return total(body, lanes)
            case st.If(_, then, otherwise):
                return own_cost(part) + maximum(total(then, width), total(otherwise, width))
            case st.Sort(_, (items, *_)) | st.Gufunc(_, (items, *_)):
                size = maximum(substitute(product(items.shape), typical), 0)
                return _CALL + _ELEMENT_COSTS[len(items.shape)] * size
            case st.Routine(_, inputs, outputs):
                extents = (*outputs[0].shape, (inputs or outputs)[0].shape[-1])
                volume = math.prod(map(typical_extent, extents))
                return _CALL + volume // _MULTIPLY_ADDS_PER_UNIT
            case st.Transpose(moved) | st.Pack(moved):
                return hint(product(moved.shape)) // 2
            case st.HostCall():
                return 10 * _CALL
        vectors = (max(width * term.dtype.itemsize // vector_bytes, 1) * term_cost(term) for term in part.terms)
        stored = width * part.value.dtype.itemsize // vector_bytes if isinstance(part, st.Store) else 1
        return max(stored, 1) + sum(vectors)

    return total(part, 1)


def has_function(statement: st.Statement) -> bool:
    """Whether it takes an exponential, a logarithm or the like."""
    steps = (term for term in statement.terms if isinstance(term, Apply) and term.dtype.kind in "fc")
    return any(step.name in PRIMITIVES and PRIMITIVES[step.name].cost >= _FUNCTION for step in steps)


def longest_chain(block: st.Block) -> int:
    """The cost of the steps that wait for one another, in the longest such chain of a block that has no loops."""
    ready: dict[Term | Array, int] = {}
    for statement in block.walk():
        for term in statement.terms:
            stored = ready.get(term.place.array, 0) if isinstance(term, Load) else 0
            ready[term] = max([stored, *(ready[operand] for operand in term.operands)]) + term_cost(term)
        if isinstance(statement, st.Store):
            ready[statement.place.array] = ready[statement.value]
    return max(ready.values(), default=0)
