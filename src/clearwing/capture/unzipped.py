"""What `zip(*rows)` gives for a list of tuples that has grown at run time: a tuple for each of its columns."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any, NoReturn

from clearwing.array.scalars import python_int
from clearwing.array.tracer import Tracer
from clearwing.capture import calls
from clearwing.capture.boundary import Live
from clearwing.capture.branches import branch
from clearwing.capture.containers import items_of
from clearwing.capture.context import Context
from clearwing.capture.host import NO_KEYWORDS, HostCall, call_host
from clearwing.capture.layouts import Group, leaves
from clearwing.capture.limits import UNROLLED_TRIPS
from clearwing.capture.lists import GrowingList
from clearwing.ir.private import Private
from clearwing.symbolic import at_most


class Column(GrowingList):
    """A tuple of a length that only the run knows. To NumPy and to operators it is a real one."""

    @property
    def is_hosted(self) -> bool:
        return True

    def as_list(self) -> GrowingList:
        return GrowingList(self.site, self.layout, self.state, list)

    def as_object(self, context: Context) -> Any:
        return HostCall(context, Private(tuple), (self.as_list().as_object(context),), NO_KEYWORDS, True).result(tuple)

    def example(self, dummies: Any) -> Any:
        return tuple(self.as_list().example(dummies))

    def before_change(self, context: Context) -> NoReturn:
        self.refuse(context, "is changed")


def unzipped(context: Context, rows: Any) -> Any:
    """The host does it if there may be too many rows to take one by one, and they are not kept by columns."""
    is_by_columns = type(rows) is GrowingList and isinstance(rows.layout, Group) and rows.layout.kind is not list
    if is_by_columns and context.site not in context.lessons.live_containers:
        context.restricted_lists.add(context.site)
        columns = tuple(_columns(context, rows))
        return context.call(iter, branch(context, python_int(rows.length) > 0, lambda: columns, tuple))
    if isinstance(rows, Live) or (isinstance(rows, GrowingList) and not at_most(rows.length, UNROLLED_TRIPS)):
        return call_host(context, _zip_all, rows, kind=zip)
    return calls.call(context, zip, items_of(context, rows), {})


def _columns(context: Context, rows: GrowingList) -> Iterator[Column]:
    """Copies, since the list may change afterwards."""

    def copy(column: Any) -> Any:
        if isinstance(column, Tracer):
            return rows.stretch(column, rows.length).copy()
        return HostCall(context, _first_items, (column, rows.size), NO_KEYWORDS, True).result(list)

    assert isinstance(rows.layout, Group)
    site, copies = context.site, map(copy, rows.columns)
    for part in rows.layout.parts:
        own = tuple(islice(copies, len(list(leaves(part)))))
        yield Column(site, part, context.new_store(start=0, length=rows.size, columns=own), tuple)


@Private
def _first_items(column: list[Any], length: int) -> list[Any]:
    return column[:length]


@Private
def _zip_all(rows: Any) -> Any:
    return zip(*rows)
