"""Says which gathers are cheap for a vector: those from a table in registers, and those whose indices count up."""

from __future__ import annotations

from collections.abc import Callable, Set

from clearwing.loops.arrays import Place, View
from clearwing.loops.terms import Apply, Index, Load, Position, Term, subterms
from clearwing.symbolic import Symbol, at_most, axis, dense_strides, free_symbols, product, slopes

_LEAST_VECTOR_BYTES = 64  # Narrower instruction sets cannot permute two registers as one.
_MOST_REGISTERS = 8
_SHIFTS = ("add", "subtract", "minimum", "maximum", "remainder", "bitwise_and", "cast")


def table_of(place: Place, varying: Set[Symbol]) -> View:
    """What the lanes pick from: one row if they differ only in a gathered last index, and else the whole array."""
    array, (*leading, last) = place.array, place.indices
    is_within_row = isinstance(last, Symbol) and at_most(0, last) and at_most(last, array.shape[-1] - 1)
    if leading and is_within_row and varying.isdisjoint(free_symbols(*leading)) and array.strides[-1] == 1:
        return View(array.at(*leading, axis(0)), array.shape[-1:])
    return array.whole()


def lookup_cost(table: View, lanes: int, vector_bytes: int) -> int | None:
    """That of an element for each lane, unless they must be gathered."""
    array, size, itemsize = table.array, product(table.shape), table.array.dtype.itemsize
    if vector_bytes < _LEAST_VECTOR_BYTES or not isinstance(size, int) or not 0 < size <= 256**itemsize:
        return None
    is_dense = len(table.shape) < len(array.shape) or array.strides == dense_strides(array.shape, array.order)
    if array.per_lane or array.root.may_be_absent or array.dtype.kind == "c" or not is_dense:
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
