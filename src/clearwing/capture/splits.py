"""What `np.split` gives at many cuts, for as long as it is only read. Each piece is sliced when it is needed."""

from __future__ import annotations

import operator
from typing import Any, NoReturn

import numpy as np

from clearwing.array.scalars import python_int
from clearwing.array.tracer import Tracer
from clearwing.capture.context import Context
from clearwing.capture.layouts import NOTHING
from clearwing.capture.lists import GrowingList
from clearwing.capture.natives import apply
from clearwing.symbolic import Dim


class Split(GrowingList):
    """Its `columns` are the array, and the bounds of the pieces along its first axis."""

    @staticmethod
    def of(context: Context, array: Tracer, cuts: Tracer) -> Split:
        bounds = apply(context, np.concatenate, (([0], cuts.astype(np.intp), [array.shape[0]]),))
        state = context.new_store(start=0, length=cuts.size + 1, columns=(array[...], bounds))
        context.restricted_lists.add(context.site)
        return Split(context.site, NOTHING, state, list)

    def item(self, context: Context, index: Dim) -> Any:
        array, bounds = self.columns
        start, stop = (context.call(int, bounds[python_int(index + step)]) for step in (0, 1))
        piece = apply(context, operator.getitem, (array, slice(start, stop)))
        context.listed_arrays.append((piece, piece.ref, piece.writeable))
        return piece

    @property
    def is_hosted(self) -> bool:
        """Its items are arrays, so NumPy's functions cannot take its columns for numbers."""
        return True

    def _become_a_list(self, context: Context, *_: Any, **__: Any) -> NoReturn:
        self.refuse(context, "is more than read")

    before_change = reserve = as_object = as_operand = stacked = joined = _become_a_list

    def example(self, dummies: Any) -> NoReturn:
        self._become_a_list(dummies.context)
