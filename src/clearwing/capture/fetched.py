"""A long list of arrays from outside the call. A loop over it is compiled once, and fetches an item in each trip."""

from __future__ import annotations

import operator
from typing import Any

from clearwing.array.scalars import python_int
from clearwing.capture.boundary import Live
from clearwing.capture.boundary.array_lists import Extents
from clearwing.capture.context import Context
from clearwing.capture.heap import Store
from clearwing.capture.host import NO_KEYWORDS, HostCall, call_host
from clearwing.capture.layouts import Array, Free, Group, Layout, Number
from clearwing.capture.lists import GrowingList, with_items
from clearwing.capture.packing import declare
from clearwing.capture.tables import Listed
from clearwing.ir.private import Private
from clearwing.symbolic import Dim


class Fetched(Listed):
    """Its one column is the real list, whose items may be replaced by others of the same layout."""

    @staticmethod
    def of_items(real: Live, length: Any, items: Any, source: Any) -> Fetched:
        state = Store(-1, {"start": 0, "length": length, "columns": (real,)})
        return Fetched((None, source), _layout_of(items), state, list)

    def item(self, context: Context, index: Dim) -> Any:
        call = HostCall(context, Private(operator.getitem), (*self.columns, python_int(index)), NO_KEYWORDS, True)
        values = call.emit(*declare(self.layout), unpacks=isinstance(self.layout, Group))
        return self.unpacked(context, values)

    def put(self, context: Context, index: Dim, item: Any) -> None:
        if with_items(context, self.layout, [item]) != self.layout:
            self.refuse(context, "gets an item of another layout")
        call_host(context, operator.setitem, *self.columns, python_int(index), item, kind=type(None), borrows=False)

    def as_object(self, context: Context) -> Any:
        return self.columns[0]

    def as_operand(self, context: Context) -> Any:
        if isinstance(self.layout, Group):
            self.refuse(context, "has no one shape")
        return GrowingList.as_operand(self, context)

    def example(self, dummies: Any) -> list[Any]:
        return GrowingList.example(self, dummies)


def _layout_of(items: Any) -> Layout:
    match items:
        case Extents(dtype, known, typical):
            shape = tuple(Free(usual) if extent is None else extent for extent, usual in zip(known, typical))
            return Array(dtype, shape, (Free(1),) * len(shape), tuple(range(len(shape))), True, True, False)
        case tuple():
            return Group(tuple, None, tuple(map(_layout_of, items)))
    return Number(items)
