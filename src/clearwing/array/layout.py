"""The order in memory that NumPy gives a result, and whether an array is contiguous."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from clearwing.array.checks import Condition, all_of, any_of, as_value, differ, is_equal, negated
from clearwing.array.reads import root_of
from clearwing.array.scalars import python_scalar
from clearwing.array.trace import current_trace
from clearwing.array.tracer import Order, Tracer
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.symbolic import Compound, Dim, Expr, Operator, dense_strides, free_symbols, product, subexpressions

Paces = dict[int, int]
"""For each axis that moves through memory, a number that compares as its stride does."""

Case = tuple[Dim, int]
"""`(extent, 1)`, `(stride + 1, 1)`, or `(size, 0)` for a fresh array. To be equal changes a say in a result's order."""


def result_order(operands: Sequence[Any], rank: int, reduced: Sequence[int] = ()) -> Order:
    """The order "K" for operands that broadcast to `rank` axes. Where they disagree, C order wins."""
    tracers = [operand for operand in operands if isinstance(operand, Tracer)]

    def order_in(case: Case | None) -> Order:
        paces = [_paces(tracer, rank - tracer.ndim, case, broadcast=False) for tracer in tracers]
        return _insertion_sort(range(rank - 1, -1, -1), paces, int.__lt__)[::-1]

    def shown_in(case: Case) -> set[int]:
        axes = {at for tracer in tracers for at in _paces(tracer, rank - tracer.ndim, case, broadcast=True)}
        is_result_empty = case[1] == 0 and not reduced
        return set() if is_result_empty else axes - set(reduced)

    return _in_every_case(tracers, rank, order_in, shown_in)


def joined_order(parts: Sequence[Tracer], along: int) -> Order:
    """The order of a concatenation."""

    def paces_in(case: Case | None) -> list[Paces]:
        return [_paces(part, 0, case, broadcast=True) for part in parts]

    return _in_every_case(
        parts,
        parts[0].ndim,
        lambda case: _insertion_sort(range(parts[0].ndim), paces_in(case), int.__gt__),
        lambda case: {along}.union(*paces_in(case)),
    )


def _in_every_case(
    tracers: Sequence[Tracer],
    rank: int,
    order_in: Callable[[Case | None], Order],
    shown_in: Callable[[Case], set[int]],
) -> Order:
    """The usual order. The code is kept from the sizes at which the axes that show would come in another."""
    if all(tracer.order == tuple(range(tracer.ndim)) for tracer in tracers):
        return tuple(range(rank))
    usual = order_in(None)
    cases = (case for tracer in tracers for case in _cases(tracer))
    for case in dict.fromkeys(case for case in cases if isinstance(case[0], Expr) and not differ(*case)):
        shown = shown_in(case)
        if [at for at in usual if at in shown] != [at for at in order_in(case) if at in shown]:
            current_trace().assume(as_value(negated(is_equal(*case))), "an extent has come to change a result's order")
    return usual


def _cases(tracer: Tracer) -> list[Case]:
    stretched = (stride + 1 for stride in tracer.ref.strides if _may_stretch(stride))
    return [(_fresh_size(tracer), 0), *((dim, 1) for dim in (*tracer.dims, *stretched))]


def _may_stretch(stride: Dim) -> bool:
    """An axis that is broadcast only if its extent turns out to be 1 has a minimum in its stride."""
    return any(isinstance(part, Compound) and part.operator is Operator.MINIMUM for part in subexpressions(stride))


def _paces(tracer: Tracer, shift: int, case: Case | None, broadcast: bool) -> Paces:
    """NumPy gives an array that is made empty strides of 0."""
    size = _fresh_size(tracer)
    strides = (0,) * tracer.ndim if size == 0 or (size, 0) == case else tracer.ref.strides
    order = sorted(tracer.order, key=lambda position: (strides[position] + 1, 1) == case)
    strides = tuple(0 if (stride + 1, 1) == case else stride for stride in strides)
    fixed = not free_symbols(*strides)
    return {
        position + shift: abs(stride) if fixed and not isinstance(stride, Expr) else -rank
        for rank, position in enumerate(order)
        if (extent := tracer.dims[position]) != 1 and (extent, 1) != case
        if (stride := strides[position]) != 0 or broadcast
    }


def _fresh_size(tracer: Tracer) -> Dim:
    """The size of the array that it is a view of, if the function made that. Otherwise it is 1."""
    root = root_of(tracer.ref)
    return product(root.shape) if isinstance(root.op, ops.Allocate) else 1


def _insertion_sort(axes: Sequence[int], paces: Sequence[Paces], precedes: Callable[[int, int], bool]) -> Order:
    """An axis moves ahead of another if every operand that has both says so, and skips one that none has."""
    result: list[int] = []
    for new in axes:
        place = len(result)
        for earlier in reversed(range(len(result))):
            old = result[earlier]
            votes = [precedes(pace[new], pace[old]) for pace in paces if new in pace and old in pace]
            if not all(votes):
                break
            if votes:
                place = earlier
        result.insert(place, new)
    return tuple(result)


def is_contiguous(tracer: Tracer, order: Sequence[int]) -> Condition:
    dense = dense_strides(tracer.dims, order)
    if dense == tracer.ref.strides:
        return True
    axes = zip(tracer.dims, tracer.ref.strides, dense, strict=True)
    gapless = all_of(*(any_of(is_equal(extent, 1), is_equal(stride, wanted)) for extent, stride, wanted in axes))
    return any_of(gapless, is_equal(product(tracer.dims), 0))


def named_order(name: str | None, rank: int, like: Tracer | None = None) -> Order:
    """What an `order` argument means for a fresh array, which may be modelled on another."""
    forward = tuple(range(rank))
    letter = "C" if name is None else name.upper()
    if letter not in ("CF" if like is None else "CFAK") or len(letter) != 1:
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {name!r})")
    if like is not None and letter == "K" and like.ndim == rank:
        return like.order
    if like is not None and letter == "A":
        found = _is_only_fortran(like)  # It may decide the order of elements, so capture must learn it.
        letter = "F" if (python_scalar(found) if isinstance(found, Value) else found) else "C"
    return forward[::-1] if letter == "F" else forward


def order_or_fortran(tracer: Tracer) -> Order:
    """Fortran order for an array that is contiguous in that order alone, and C order for any other.

    It is for the layout of a result. Where sizes decide, the code is kept to those that decide as typical ones do.
    """
    forward, is_fortran = tuple(range(tracer.ndim)), _is_only_fortran(tracer)
    if isinstance(is_fortran, Value):
        is_typical = is_contiguous(tracer, forward[::-1]) is True
        holds = is_fortran if is_typical else negated(is_fortran)
        current_trace().assume(as_value(holds), "whether an array is in Fortran order has changed")
        is_fortran = is_typical
    return forward[::-1] if is_fortran else forward


def _is_only_fortran(tracer: Tracer) -> Condition:
    forward = tuple(range(tracer.ndim))
    if tracer.order == forward:
        return False
    return all_of(is_contiguous(tracer, forward[::-1]), negated(is_contiguous(tracer, forward)))
