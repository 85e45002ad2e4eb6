"""Stretches of a region that a pass replaces by a branch, with a version of the same code in each arm."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from clearwing.ir import ops
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Graph, Node, Region, Value, walk
from clearwing.ir.types import dims_of
from clearwing.simplify.base import Pass
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, free_symbols


@frozen(eq=False)
class Stretch:
    """Some nodes of one region, of which the code after them needs the `outputs`."""

    nodes: tuple[Node, ...]
    outputs: list[Value]


def stretch_of(region: Region, start: int, stop: int) -> Stretch | None:
    """None if one of its symbols is needed later too, which a branch could not pass on."""
    nodes, later = region.nodes[start:stop], list(walk(region.nodes[stop:]))
    regions = [inner for node in later for inner in node.regions]
    used = {
        *region.results,
        *(x for node in later for x in node.inputs),
        *(x for each in regions for x in each.results),
    }
    typed = (*used, *(x for inner in regions for x in inner.parameters))
    defined = [*(s for node in later for s in node.symbols), *(s for inner in regions for s in inner.symbols)]
    dims = [*(dim for x in typed for dim in dims_of(x.type)), *(end for s in defined for end in (s.low, s.high))]
    symbols = free_symbols(*dims).union(*(node.used_symbols() for node in later))
    if any(not symbols.isdisjoint(node.symbols) for node in nodes):
        return None
    return Stretch(nodes, [value for node in nodes for value in node.outputs if value in used])


class Versioner(Pass):
    """Puts each stretch into both arms of a branch. Override `condition`, and `enter` for what it tells the first."""

    def __init__(self, graph: Graph, stretches: Iterable[Stretch]) -> None:
        super().__init__(graph)
        self.starts = {stretch.nodes[0]: stretch for stretch in stretches}
        self.within = {node for stretch in self.starts.values() for node in stretch.nodes}
        self.known: Mapping[Symbol, Dim] = {}

    def condition(self, stretch: Stretch) -> Value:
        raise NotImplementedError

    def enter(self, stretch: Stretch) -> Mapping[Symbol, Dim]:
        """What some bound symbols are if the condition holds."""
        return {}

    def visit(self, node: Node) -> None:
        if (stretch := self.starts.get(node)) is None:
            if node not in self.within:
                self.copy(node)
        elif constant_of(condition := self.condition(stretch)):
            self._copy_stretch(stretch, self.enter(stretch))
        else:
            self._emit(ops.If(), [condition], stretch.outputs, [self._version(stretch, x) for x in (True, False)], ())

    def copy(self, node: Node) -> None:
        if not isinstance(node.op, ops.Bind) or node.symbols[0] not in self.known:
            super().copy(node)

    def _copy_stretch(self, stretch: Stretch, known: Mapping[Symbol, Dim]) -> None:
        outer, self.known = self.substitution, known
        self.substitution = {**outer, **known}
        for node in stretch.nodes:
            with self.builder.located(node.spans):
                self.copy(node)
        self.substitution, self.known = outer, {}

    def _version(self, stretch: Stretch, holds: bool) -> Region:
        with self.builder.block() as block:
            self._copy_stretch(stretch, self.enter(stretch) if holds else {})
            return block.finish([self.value(output) for output in stretch.outputs])
