"""Turns the interpreter's stand-ins within a call's result into things that the boundary can rebuild."""

from __future__ import annotations

import itertools
from typing import Any

from clearwing.array.checks import Condition, all_of, any_of, as_value
from clearwing.array.scalars import python_scalar
from clearwing.capture.boundary import Tagged
from clearwing.capture.branches import branch
from clearwing.capture.context import Context
from clearwing.capture.heap import DEAD
from clearwing.capture.iteration import give_up
from clearwing.capture.packing import has_tag, text_object
from clearwing.capture.signals import NeedsUnrolling
from clearwing.capture.tables import Table
from clearwing.capture.values import Symbolic, Text, Variant, reachable


class Delivery:
    """A stand-in within one option of a variant has no contents on the other paths, so it is built only on its own."""

    def __init__(self, context: Context, result: Any) -> None:
        self._context = context
        self._objects: dict[int, Any] = {}
        needed: dict[int, tuple[Symbolic, Condition]] = {}
        self._find(result, True, needed)
        tables = [held for held, _ in needed.values() if isinstance(held, Table)]
        for first, second in itertools.combinations(tables, 2):
            if first.site == second.site:  # Each part would become lists of its own.
                first.refuse(context, "is returned twice")
        for key, (held, condition) in needed.items():
            self._objects[key] = self._built(held, condition)

    def convert(self, held: Any) -> Any:
        self._context.require_held(held)
        if isinstance(held, Variant):
            return Tagged(held.tag, held.options)
        return self._objects.get(id(held), held)

    def _find(self, value: Any, condition: Condition, needed: dict[int, tuple[Symbolic, Condition]]) -> None:
        context = self._context
        for part in reachable([value], lambda part: isinstance(part, Symbolic) or context.boundary.is_external(part)):
            if isinstance(part, Variant):
                for position, option in enumerate(part.options):
                    self._find(option, all_of(condition, has_tag(context.builder, part.tag, position)), needed)
            elif isinstance(part, Symbolic):
                needed[id(part)] = part, any_of(condition, needed.get(id(part), (part, False))[1])

    def _built(self, held: Symbolic, condition: Condition) -> Any:
        context = self._context

        def build() -> Any:
            return text_object(context, held) if isinstance(held, Text) else held.as_object(context)

        try:
            return branch(context, python_scalar(as_value(condition)), build, lambda: DEAD)
        except NeedsUnrolling as request:
            give_up(request)
