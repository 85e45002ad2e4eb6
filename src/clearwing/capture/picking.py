"""Lets a run-time index pick among the items of a Python container, so that a loop over them is traced only once.

The items must be alike, as the layers of a network are. The loop's body gets a copy that is made of picked parts, so
a body that changes or keeps its item has to be unrolled after all.
"""

from __future__ import annotations

from collections import abc
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NoReturn

from clearwing.array.scalars import python_int
from clearwing.array.tracer import Tracer
from clearwing.capture.branches import branch
from clearwing.capture.callees import is_record
from clearwing.capture.context import Context
from clearwing.capture.layouts import Group, put_together, same, take_apart
from clearwing.capture.sequences import Items, Sequence, Window, Zipped, table_of
from clearwing.capture.signals import NeedsUnrolling
from clearwing.capture.values import Symbolic, Unread, fits_a_word, is_number, reachable, type_of
from clearwing.support.frozen import frozen
from clearwing.support.instances import is_plain_class
from clearwing.symbolic import Dim, Expr

_DEEPEST = 8


def among(context: Context, items: abc.Sequence[Any], position: Dim) -> Any:
    """`items[position]`, by a binary search of branches."""
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    sides = lambda: among(context, items[:half], position), lambda: among(context, items[half:], position - half)
    return branch(context, python_int(position) < half, *sides)


def pickable(context: Context, sequence: Sequence, ragged: bool) -> Sequence | None:
    """The same items as a sequence that any index can reach, if they are alike. Their arrays may be `ragged`."""
    match sequence:
        case _ if not sequence.unrolls:
            return sequence
        case Items(items) if (plan := _plan_of(context, tuple(items), 0)) is not None:
            return _Picked(items, plan) if ragged or not plan.is_ragged else None
        case Window(source) if (inner := pickable(context, source, ragged)) is not None:
            return replace(sequence, source=inner)
        case Zipped(sources):
            found = tuple(inner for source in sources if (inner := pickable(context, source, ragged)) is not None)
            return replace(sequence, sources=found) if len(found) == len(sources) else None
    return None


def watched(context: Context, sequence: Sequence, run: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A loop's body, which asks to be unrolled if the copies that it gets from the sequence will not do."""

    def step(item: Any) -> Any:
        stop = run(item)
        for picked in _picked_within(sequence):
            picked.require_unchanged(context)
        return stop

    return step


def _picked_within(sequence: Sequence) -> list[_Picked]:
    own = [sequence] if isinstance(sequence, _Picked) else []
    return own + [picked for source in sequence.inner() for picked in _picked_within(source)]


@frozen(slots=True, eq=False)
class _Plan:
    """One place within the items: the `values` that they have there, and if those are containers, their parts."""

    values: tuple[Any, ...]
    group: Group | None = None
    parts: tuple[_Plan, ...] = ()

    @property
    def is_shared(self) -> bool:
        return all(same(self.values[0], value) for value in self.values)

    @property
    def is_ragged(self) -> bool:
        types = ({value.ref.type for value in leaf.values if isinstance(value, Tracer)} for leaf in self.leaves())
        return any(len(kinds) > 1 for kinds in types)

    def leaves(self) -> list[_Plan]:
        return [self] if self.group is None else [leaf for part in self.parts for leaf in part.leaves()]


def _plan_of(context: Context, values: tuple[Any, ...], depth: int) -> _Plan | None:
    plan, first = _Plan(values), values[0]
    if plan.is_shared or all(isinstance(value, Unread) for value in values):
        return plan
    if depth > _DEEPEST or isinstance(first, Symbolic) or any(type_of(value) is not type_of(first) for value in values):
        return None
    if is_number(first):
        return plan if all(is_number(v) and fits_a_word(v) for v in values) else None
    if isinstance(first, Tracer):
        forms = {(v.dtype, v.order, v.writeable) if isinstance(v, Tracer) else None for v in values}
        return plan if len(forms) == 1 else None
    is_read = cache(lambda name: any(context.boundary.has_read(value, name) for value in values))
    pieces = [found for value in values if (found := _pieces(context, value, is_read)) is not None]
    if len(pieces) < len(values) or not all(same(k, pieces[0][0]) and len(p) == len(pieces[0][1]) for k, p in pieces):
        return None
    columns = list(zip(*(parts for _, parts in pieces)))
    parts = tuple(part for column in columns if (part := _plan_of(context, column, depth + 1)) is not None)
    return _Plan(values, Group(type(first), pieces[0][0], ()), parts) if len(parts) == len(columns) else None


def _pieces(
    context: Context, value: Any, is_read: Callable[[str], bool]
) -> tuple[tuple[Any, ...] | None, abc.Sequence[Any]] | None:
    """The keys and parts of an item. An older instance has only those attributes that have been read of its peers."""
    kind, boundary = type(value), context.boundary
    if not (boundary.is_external(value) and is_plain_class(kind)):
        return take_apart(context, value)
    stored = context.outside.variables
    keys = [(id(value), name) for name in vars(value)] if hasattr(value, "__dict__") else []
    is_changed = any(key in stored and stored[key] is not boundary.attribute(value, key[1]) for key in keys)
    is_changed |= any(key[0] == id(value) and key not in keys for key in stored if isinstance(key, tuple))
    if is_changed or not is_record(kind) or hasattr(kind, "__slots__") or hasattr(kind, "__del__"):
        return None
    attributes = boundary.attributes(value, is_read)
    return tuple(vars(value)), [attributes.get(name, Unread()) for name in vars(value)]


@dataclass(eq=False, repr=False)
class _Picked(Sequence):
    items: Any
    plan: _Plan
    copies: tuple[Any, ...] = ()

    @property
    def length(self) -> Dim:
        return len(self.plan.values)

    def item(self, context: Context, index: Dim) -> Any:
        if not isinstance(index, Expr):
            return self.plan.values[index]
        arrays = [leaf for leaf in self.plan.leaves() if isinstance(leaf.values[0], Tracer) and not leaf.is_shared]
        picked = among(context, list(zip(*(leaf.values for leaf in arrays))), index) if arrays else ()
        return self._built(context, self.plan, index, dict(zip(arrays, picked)))

    def _built(self, context: Context, plan: _Plan, index: Dim, arrays: dict[_Plan, Tracer]) -> Any:
        if plan.group is None:
            table = table_of(plan.values) if is_number(plan.values[0]) and not plan.is_shared else None
            return arrays.get(plan, plan.values[0]) if table is None else table.item(context, index)
        copy = put_together(plan.group, [self._built(context, part, index, arrays) for part in plan.parts])
        if not isinstance(copy, tuple | slice):
            context.frozen[id(copy)] = copy, [copy]
            context.picked.add(id(copy))
            self.copies += (copy,)
        return copy

    def require_unchanged(self, context: Context) -> None:
        if not _is_equal(self.plan, _plan_of(context, tuple(self.items), 0)):
            _unroll("changes the items that it loops over")
        held = set(map(id, reachable([*context.frames, context.outside], context.boundary.is_external)))
        if not held.isdisjoint(map(id, self.copies)):
            _unroll("keeps an item")

    def parts(self) -> list[Any]:
        return [self.items]


def _is_equal(old: _Plan, new: _Plan | None) -> bool:
    if isinstance(old.values[0], Unread):
        return True
    if new is None or len(old.parts) != len(new.parts) or not same(old.values, new.values):
        return False
    return (old.group and old.group.keys) == (new.group and new.group.keys) and all(
        map(_is_equal, old.parts, new.parts)
    )


def _unroll(what_it_does: str) -> NoReturn:
    raise NeedsUnrolling(f"a loop {what_it_does}")
