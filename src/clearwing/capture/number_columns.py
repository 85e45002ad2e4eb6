"""Makes an array of a list whose numbers are in columns. Its dtype follows from the types that the list holds."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from clearwing.array.scalars import python_scalar
from clearwing.array.tracer import new_array
from clearwing.capture.branches import branch
from clearwing.capture.context import Context
from clearwing.capture.layouts import Choice, Group, Layout, Number, Same
from clearwing.capture.packing import stored_dtypes
from clearwing.capture.values import is_number
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, DType
from clearwing.support.errors import Rerun
from clearwing.symbolic import Dim, IndexMap, axis


class NoOneArray(Exception):
    """Its message says what is wrong with the list."""


def array_of(context: Context, layout: Layout, columns: Iterator[Any], length: Dim) -> Any:
    """For a list that is not empty."""
    if not isinstance(layout, Group):
        column = _Column(context, layout, columns, length)
        return column.as_array([dtype for dtype in column.dtypes if dtype != column.widest])
    parts = [_Column(context, part, columns, length) for part in layout.parts]
    dtype = np.result_type(*(part.widest for part in parts))
    mixes: set[frozenset[DType]] = {frozenset()}  # The dtypes that one row may have.
    for part in parts:
        mixes = {mix | {own} for mix in mixes for own in part.dtypes}
    if any(np.result_type(*mix) != dtype for mix in mixes):
        raise NoOneArray("has no one dtype")
    upright = [context.builder.reindex(part.values(dtype), IndexMap((length, 1), (axis(0),))) for part in parts]
    return new_array(context.builder.apply(ops.Concatenate(1), *upright))


class _Column:
    """`options` pairs the rows of each type with their numbers."""

    def __init__(self, context: Context, layout: Layout, columns: Iterator[Any], length: Dim) -> None:
        self.context, builder = context, context.builder
        self.options: list[tuple[Value, Value]] = []
        if isinstance(layout, Choice):
            tags, stored = next(columns), {dtype: next(columns) for dtype in stored_dtypes(layout)}
            choices = [(builder.elementwise("equal", tags, builder.index(k)), o) for k, o in enumerate(layout.options)]
        else:
            stored = {layout.dtype: next(columns)} if isinstance(layout, Number) else {}
            choices = [(builder.broadcast(builder.constant(True, BOOL), (length,)), layout)]
        for rows, option in choices:
            if isinstance(option, Number):
                self.options.append((rows, stored[option.dtype]))
            elif isinstance(option, Same) and is_number(option.value):
                self.options.append((rows, builder.broadcast(builder.constant(option.value), (length,))))
            elif option == Same(None):
                self._require_none_of(rows)
            else:
                raise NoOneArray("is not a list of numbers")
        self.dtypes = list(dict.fromkeys(numbers.dtype for _, numbers in self.options))
        if not self.dtypes or any(np.result_type(*pair) != self.widest for pair in combinations(self.dtypes, 2)):
            raise NoOneArray("has no one dtype")

    @property
    def widest(self) -> DType:
        return np.result_type(*self.dtypes)

    def _require_none_of(self, rows: Value) -> None:
        """A list that still has a `None` that it was filled with is left to Python."""
        context = self.context
        if context.may_have_had_effects:
            raise NoOneArray("may hold `None` when Python can no longer take over")
        holds = context.builder.elementwise("invert", self._any(rows))
        context.builder.check(holds, Rerun, "a list that is made into an array holds `None`")

    def _any(self, rows: Value) -> Value:
        return self.context.builder.apply(ops.Reduce("bitwise_or", (0,)), rows)

    def values(self, dtype: DType) -> Value:
        """Those of a type that does not fit the dtype are left out."""
        builder = self.context.builder
        (_, chosen), *others = (
            (rows, builder.cast(x, dtype)) for rows, x in self.options if np.can_cast(x.dtype, dtype)
        )
        for rows, numbers in others:
            chosen = builder.elementwise("where", rows, numbers, chosen)
        return chosen

    def as_array(self, narrower: list[DType]) -> Any:
        """It has one of the narrower dtypes if all its numbers do."""
        if not narrower:
            return new_array(self.values(self.widest))
        either = functools.partial(self.context.builder.elementwise, "bitwise_or")
        others = functools.reduce(either, (rows for rows, numbers in self.options if numbers.dtype != narrower[0]))
        sides = lambda: self.as_array(narrower[1:]), lambda: new_array(self.values(narrower[0]))
        return branch(self.context, python_scalar(self._any(others)), *sides)
