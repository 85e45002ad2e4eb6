"""Says which gathers are cheap for a vector: those from a table in registers, and those whose indices count up."""

from __future__ import annotations

from collections.abc import Callable

from clearwing.loops.arrays import Array, Place
from clearwing.loops.terms import Apply, Index, Load, Position, Term, subterms
from clearwing.symbolic import Symbol, dense_strides, free_symbols, slopes

_LEAST_VECTOR_BYTES = 64  # Narrower instruction sets cannot permute two registers as one.
_MOST_REGISTERS = 8
_SHIFTS = ("add", "subtract", "minimum", "maximum", "remainder", "bitwise_and", "cast")


def lookup_cost(array: Array, lanes: int, vector_bytes: int) -> int | None:
    """That of an element for each lane, unless they must be gathered."""
    size, itemsize = array.fixed_size, array.dtype.itemsize
    if vector_bytes < _LEAST_VECTOR_BYTES or not size or size > 256**itemsize or array.dtype.kind == "c":
        return None
    if array.per_lane or array.root.may_be_absent or array.strides != dense_strides(array.shape, array.order):
        return None
    registers = -(-size * itemsize // vector_bytes)
    if registers > min(_MOST_REGISTERS, lanes) or lanes.bit_count() > 1:
        return None
    return (registers + 1) * -(-lanes * itemsize // vector_bytes)


def mostly_counts_up(index: Term, lane: Symbol, varies: Callable[[Place], bool]) -> bool:
    """Whether it is the number of the lane but for shifts, clamps and wraps, as in `x[(k + np.arange(n)) % n]`."""
    moving: set[Term] = set()
    for term in subterms([index]):
        match term:
            case Load(_, place) if varies(place):
                return False
            case Index(_, dim) if lane in free_symbols(dim):
                if slopes(dim, lane)[1] != 1:
                    return False
                moving.add(term)
            case _ if not moving.isdisjoint(term.operands):
                if not isinstance(term, Position) and not (isinstance(term, Apply) and term.name in _SHIFTS):
                    return False
                moving.add(term)
    return index in moving
