"""Follows views through branches and loops, so that one that is returned under two names is one object."""

from __future__ import annotations

from dataclasses import dataclass

from clearwing.array.tracer import Tracer
from clearwing.ir import ops
from clearwing.ir.graph import Value


@dataclass(frozen=True, slots=True)
class ViewOrigin:
    """The views that a result may be. Unless it is `merged`, it is known not to be any other result."""

    views: set[Value]
    merged: bool

    def may_be(self, other: ViewOrigin) -> bool:
        return (self.merged or other.merged) and not self.views.isdisjoint(other.views)


class ViewObjects:
    def __init__(self) -> None:
        self._first: dict[Value, Tracer] = {}
        self._ambiguous: set[Value] = set()  # Equal views share a ref, which then does not tell them apart.
        self._whole: set[Value] = set()
        self._stand_ins: dict[int, tuple[Tracer, Value]] = {}

    def note(self, array: Tracer, is_whole: bool = False) -> None:
        """An array goes into a merge or a result. A view that `is_whole` could be taken for its base."""
        if isinstance(array.ref.op, ops.VIEWS):
            if self._first.setdefault(array.ref, array) is not array:
                self._ambiguous.add(array.ref)
            if is_whole:
                self._whole.add(array.ref)

    def stand_in(self, view: Tracer, merged: Value) -> Tracer:
        """The view is the result for a merged ref, on the paths where that is a whole view."""
        self._stand_ins[id(view)] = view, merged
        return view

    def origin_of(self, result: Tracer) -> ViewOrigin:
        if id(result) in self._stand_ins:
            views, merged = _views_behind(self._stand_ins[id(result)][1]) & self._whole, True
        elif isinstance(result.ref.op, ops.VIEWS):
            self.note(result)
            views, merged = {result.ref}, False
        else:
            views, merged = _views_behind(result.ref) - self._whole, True
        return ViewOrigin(views - self._ambiguous, merged)


def _views_behind(ref: Value) -> set[Value]:
    """The views that a ref may be, whichever way the branches and loops before it go."""
    carried: dict[Value, tuple[Value, ...]] = {}
    pending, seen = [ref], set()
    while pending:
        seen.add(value := pending.pop())
        sources = carried.get(value, ())
        if (node := value.node) and isinstance(node.op, ops.If | ops.Loop):
            carried |= {parameter: node.sources(k) for k, parameter in enumerate(node.regions[0].parameters)}
            sources = node.sources(node.outputs.index(value))
        pending += [source for source in sources if source not in seen]
    return {value for value in seen if isinstance(value.op, ops.VIEWS)}
