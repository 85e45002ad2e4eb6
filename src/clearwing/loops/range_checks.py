"""Finds the extremes that only feed a check of a range, which holds for a whole array just if it does for each part."""

from __future__ import annotations

import numpy as np

from clearwing.loops.arrays import Array
from clearwing.loops.statements import Block, For, If, Return, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Literal, Load, Term

_BOUNDED = {"less": "maximum", "less_equal": "maximum", "greater": "minimum", "greater_equal": "minimum"}


def checked_extremes(nests: list[For], steps: Block) -> set[Array]:
    """The variables that the `nests` reduce, and that the `steps` around them only start and check."""
    combiners: dict[Array, set[str | None]] = {}
    for access in (access for nest in nests for access in summarise(nest).accesses):
        combiners.setdefault(access.place.array, set()).add(access.combiner)
    extremes = {
        array: combiner
        for array, (combiner, *others) in combiners.items()
        if array in steps.arrays and not array.shape and array.dtype.kind in "iu" and not others
        if combiner in ("minimum", "maximum")
    }
    return set(extremes) if all(_only_checks(step, extremes) for step in steps.statements) else set()


def _only_checks(step: Statement, extremes: dict[Array, str]) -> bool:
    match step:
        case Store(_, Literal(), None):
            return True
        case If(condition, Block(()), otherwise) if otherwise.fails:
            return _holds_by_parts(condition, extremes)
    return summarise(step).touched.isdisjoint(extremes)


def _holds_by_parts(condition: Term, extremes: dict[Array, str]) -> bool:
    """Whether it is true of the whole just if it is of each part. An `or` needs one side that is the same for all."""

    def is_common(term: Term) -> bool:
        return summarise(Return((term,))).touched.isdisjoint(extremes)

    match condition:
        case Apply(_, "bitwise_and" | "bitwise_or" as name, parts):
            return (name == "bitwise_and" or any(map(is_common, parts))) and all(
                _holds_by_parts(part, extremes) for part in parts
            )
        case Apply(_, name, (tested, limit)) if name in _BOUNDED and is_common(limit):
            return is_common(tested) or _extreme_in(tested, extremes) == _BOUNDED[name]
    return is_common(condition)


def _extreme_in(term: Term, extremes: dict[Array, str]) -> str | None:
    match term:
        case Apply(dtype, "cast", (narrow,)) if dtype.kind in "iu" and np.can_cast(narrow.dtype, dtype):
            return _extreme_in(narrow, extremes)
        case Load(_, place):
            return extremes.get(place.array)
    return None
