"""Lists of equally long lists, such as `[[0] * m for _ in range(n)]`, whose cells share native buffers.

A table's cells can change, and its rows cannot. One whose rows do is captured again as the lists that it is.
"""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from clearwing.array.convert import as_dim
from clearwing.array.scalars import python_int
from clearwing.array.tracer import Tracer
from clearwing.capture import limits, prelude
from clearwing.capture.boundary import Live
from clearwing.capture.branches import branch
from clearwing.capture.context import Context, Site
from clearwing.capture.heap import Store
from clearwing.capture.host import NO_KEYWORDS, HostCall
from clearwing.capture.layouts import NOTHING, Group, Number
from clearwing.capture.lists import GrowingList
from clearwing.capture.names import bound_in, read_in
from clearwing.capture.natives import apply
from clearwing.capture.sequences import Range
from clearwing.ir import ops
from clearwing.ir.graph import walk
from clearwing.ir.private import Private
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, maximum, nonnegative

_PLAIN = (ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.BinOp, ast.UnaryOp)
_PLAIN_CALLS = ("len", "range", "int", "float", "min", "max")


@dataclass(eq=False, repr=False)
class Table(GrowingList):
    """A whole table or one of its rows. `widths` are the lengths of the lists within it, from the outside in."""

    widths: tuple[Any, ...] = ()

    def pieces(self) -> tuple[tuple[Any, ...], Sequence[Any]]:
        fixed, parts = super().pieces()
        return fixed, [*parts, self.widths]

    @classmethod
    def assemble(cls, fixed: tuple[Any, ...], parts: Sequence[Any]) -> Table:
        rows = GrowingList.assemble(fixed, parts)
        return cls(rows.site, rows.layout, rows.state, list, parts[-1])

    def parts(self) -> Sequence[Any]:
        return [self.state, self.widths]

    def before_change(self, context: Context) -> None:
        """A copy that a branch or a loop has made has the same buffers, so it sees every change."""

    def has_method(self, name: str) -> bool:
        return False

    def reserve(self, context: Context, count: Dim) -> None:
        pass

    @property
    def is_flat(self) -> bool:
        return super().is_flat and not self.widths

    @property
    def shape(self) -> tuple[Dim, ...]:
        return self.length, *(maximum(as_dim(width), 0) for width in self.widths)

    def _part(self, start: Dim, length: Any, *widths: Any) -> Table:
        state = Store(-1, {"start": python_int(start), "length": length, "columns": self.columns})
        return type(self)(self.site, self.layout, state, list, widths)

    def flat(self) -> Table:
        return self._part(self.start, python_int(_product(self.shape)))

    def item(self, context: Context, index: Dim) -> Any:
        if not self.widths:
            return super().item(context, index)
        return self._part(self.start + index * _product(self.shape[1:]), *self.widths)

    def put(self, context: Context, index: Dim, item: Any) -> None:
        if self.widths:
            self.refuse(context, "has a row replaced")
        super().put(context, index, item)

    def as_object(self, context: Context) -> Any:
        arguments = (GrowingList.as_object(self.flat(), context), self.size, *self.widths)
        return HostCall(context, Private(_nested), arguments, NO_KEYWORDS, True).result(list)

    def as_operand(self, context: Context) -> Any:
        if isinstance(self.layout, Group) or not all(nonnegative(extent - 1) for extent in self.shape[:-1]):
            self.refuse(context, "has no one rank")
        return apply(context, np.reshape, (GrowingList.as_operand(self.flat(), context), (self.size, *self.widths)))

    def check_fit(self, context: Context, dtype: np.dtype[Any]) -> None:
        GrowingList.check_fit(self.flat(), context, dtype)

    def example(self, dummies: Any) -> list[Any]:
        self.refuse(dummies.context, "is given to a function that is not compiled")


class Listed(Table):
    """A list from outside the call, whose numbers came as an array. It is read, and its `site` holds its source."""

    @staticmethod
    def of(cells: Tracer, shape: Sequence[Any], kind: type, source: Any) -> Listed:
        state = Store(-1, {"start": 0, "length": shape[0], "columns": (cells,)})
        return Listed((None, source), Number(kind), state, list, tuple(shape[1:]))

    def put(self, context: Context, index: Dim, item: Any) -> None:
        self.refuse(context, "is changed")

    def as_object(self, context: Context) -> Any:
        if not context.boundary.is_external(self):
            self.refuse(context, "has a row leave the compiled code")
        return Live(context.boundary.opaque(self), list)

    def example(self, dummies: Any) -> list[Any]:
        shape = tuple(map(dummies.size, self.shape))
        cells: list[Any] = dummies.filled(shape, self.columns[0].dtype, range(len(shape))).tolist()
        return cells

    def refuse(self, context: Context, what_happens: str) -> NoReturn:
        context.boundary.take_items(self.site[1])  # type: ignore[arg-type]


def _product(extents: Sequence[Dim]) -> Dim:
    return math.prod(extents)


def _nested(cells: list[Any], count: int, *widths: int) -> list[Any]:
    size = math.prod(widths)
    return [_nested(cells[row * size : (row + 1) * size], *widths) for row in range(count)] if widths else cells


@frozen(slots=True)
class Form:
    """A table's syntax: a `range` for each level of rows, and a generator of all its cells."""

    ranges: tuple[ast.expr, ...]
    cells: ast.GeneratorExp


@functools.lru_cache(maxsize=256)
def _form_of(node: ast.expr) -> Form | None:
    loops: list[ast.comprehension] = []
    cell = node
    while (level := _level(cell)) is not None:
        loop, cell = level
        loops.append(loop)
    ranges = tuple(loop.iter for loop in loops[1:])
    targets = bound_in(loop.target for loop in loops)
    if not ranges or not all(_is_plain(span) and targets.isdisjoint(read_in(span)) for span in ranges):
        return None
    return Form(ranges, ast.fix_missing_locations(ast.copy_location(ast.GeneratorExp(cell, loops), node)))


def _level(node: ast.expr) -> tuple[ast.comprehension, ast.expr] | None:
    """The loop and the item of an expression that makes a new list."""
    match node:
        case ast.ListComp(item, [ast.comprehension(iter=ast.Call(ast.Name("range")), ifs=[]) as loop]):
            return loop, item
        case ast.BinOp(ast.List([item]), ast.Mult(), count) | ast.BinOp(count, ast.Mult(), ast.List([item])):
            span = ast.copy_location(ast.Call(ast.Constant(range), [count], []), node)  # type: ignore[arg-type]
            return (ast.comprehension(ast.Name(".1", ast.Store()), span, [], 0), item) if _is_plain(item) else None
    return None


def _is_plain(node: ast.expr) -> bool:
    """Whether an expression means the same however often it is evaluated, as far as its syntax shows."""
    return all(
        isinstance(part, _PLAIN)
        or (isinstance(part, ast.Call) and getattr(part.func, "id", "range") in _PLAIN_CALLS and _is_named(part.func))
        for part in ast.walk(node)
        if isinstance(part, ast.expr)
    )


def _is_named(callee: ast.expr) -> bool:
    return isinstance(callee, ast.Name | ast.Constant)


def _site(context: Context) -> Site:
    """What lessons about a table go by, as those of the same syntax are about its outermost list."""
    return context.span, None


def wanted_form(context: Context, node: ast.expr, rows: Any) -> Form | None:
    """The form of a comprehension over `rows`, if it is worth trying as a table."""
    is_long = isinstance(rows, Range) or (isinstance(rows, range) and len(rows) > limits.SHORT_TRIPS)
    return _form_of(node) if is_long and _site(context) not in context.lessons.live_containers else None


def filled(context: Context, form: Form, rows: range | Range, cells: Any) -> Table:
    """A new table, from the generator of its cells."""
    site = _site(context)
    context.restricted_lists.add(site)
    context.lessons.lists.setdefault(site, NOTHING)
    whole = GrowingList.empty(context, site, list)
    nodes, extents = context.builder.blocks[-1].nodes, [context.call(len, rows)]
    start = len(nodes)
    for span in form.ranges:
        extents.append(branch(context, extents[-1] > 0, functools.partial(_length, context, span), lambda: 0))
    emitted = walk(nodes[start:])
    if whole.is_hosted or any(isinstance(node.op, ops.Call | ops.Write | ops.Scatter) for node in emitted):
        whole.refuse(context, "is made by the host")
    shape = [maximum(as_dim(extent), 0) for extent in extents]
    whole.reserve(context, _product(shape))
    table = Table(site, whole.layout, whole.state, list)._part(0, *map(python_int, shape))
    context.call(prelude.fill, table.flat(), cells)
    if whole.layout == NOTHING:
        whole.refuse(context, "has no cells")
    return table


def _length(context: Context, span: ast.expr) -> Any:
    return context.call(len, context.evaluate(span))
