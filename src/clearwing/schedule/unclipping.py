"""Makes a version of a loop's code for when its windows, such as `a[k - 1 : k + 2]`, reach no edge of their arrays.

The data decide where such a window is. Only that version knows its length, so that its loops can fuse and unroll.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.magnitudes import bounds_of
from clearwing.ir import ops
from clearwing.ir.builder import dim_of, primitive_of
from clearwing.ir.elementwise import ORDERINGS
from clearwing.ir.graph import Graph, Node, Region, Value, walk
from clearwing.ir.types import Tensor, dims_of
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.simplify.sizes import is_small
from clearwing.simplify.stretches import Stretch, Versioner, stretch_of
from clearwing.support.frozen import frozen
from clearwing.symbolic import (
    Compound,
    Dim,
    Operator,
    Symbol,
    free_symbols,
    hint,
    interval,
    maximum,
    minimum,
    subexpressions,
)

_MOST_NODES = 200
_FAR = 2**56  # Sums of a few numbers within this reach cannot overflow.
_DEEPEST = 6


@frozen
class _End:
    """An end of a window. It is `origin + offset` if `origin` lies between all the `lows` and all the `highs`."""

    origin: Value
    offset: Dim
    lows: tuple[Dim, ...]
    highs: tuple[Dim, ...]

    def at_least(self, limit: Dim) -> _End:
        return replace(self, lows=(*self.lows, limit - self.offset))

    def at_most(self, limit: Dim) -> _End:
        return replace(self, highs=(*self.highs, limit - self.offset))

    @property
    def dims(self) -> tuple[Dim, ...]:
        return self.offset, *self.lows, *self.highs


_Ends = dict[Symbol, _End]


def unclip_windows(graph: Graph, aliasing: Aliasing) -> Graph:
    binds = (node for node in graph.body.walk() if isinstance(node.op, ops.Bind) and dim_of(node.inputs[0]) is None)
    ends = {node.symbols[0]: _end(node.inputs[0]) for node in binds}
    found = dict(_stretches(graph.body, ends, is_repeated=False)) if len(ends) > 1 else {}
    return remove_dead_code(_Unclipper(graph, found).run()) if found else graph


def _end(scalar: Value, depth: int = _DEEPEST) -> _End:
    """Looks through sums, and through the program's own clipping, as in `max(k - 1, 0)`."""
    name, operands = _as_extreme(scalar) or (primitive_of(scalar), scalar.operands)
    if depth and name in ("add", "subtract", "maximum", "minimum"):
        for unknown, other in [operands] if name == "subtract" else [operands, operands[::-1]]:
            if (known := dim_of(other)) is not None:
                end = _end(unknown, depth - 1)
                if name in ("add", "subtract"):
                    return replace(end, offset=end.offset + (known if name == "add" else -known))
                return end.at_least(known) if name == "maximum" else end.at_most(known)
    low, high = bounds_of(scalar)
    return _End(scalar, 0, (max(low, -_FAR),), (min(high, _FAR),))


def _as_extreme(scalar: Value) -> tuple[str, tuple[Value, ...]] | None:
    """Python's `max` and `min` are choices by a comparison."""
    if primitive_of(scalar) != "where":
        return None
    test, *arms = scalar.operands
    if (name := primitive_of(test)) not in ORDERINGS or set(test.operands) != set(arms):
        return None
    takes_greater = (ORDERINGS[name][0] > 0) == (test.operands[0] is arms[0])
    return "maximum" if takes_greater else "minimum", tuple(arms)


def _stretches(region: Region, ends: _Ends, is_repeated: bool) -> Iterator[tuple[Stretch, _Ends]]:
    """None is within another, so no code is more than doubled."""
    taken: set[Node] = set()
    for node in region.nodes:
        for inner in node.regions:
            for found in _stretches(inner, ends, is_repeated or isinstance(node.op, ops.Loop)):
                taken.add(node)
                yield found
    for start, node in enumerate(region.nodes if is_repeated else ()):
        if node not in taken and _origins(_extents([node]), ends):
            stretch = _stretch_from(region, start)
            if stretch and taken.isdisjoint(stretch.nodes) and (whole := _decided_before(stretch.nodes, ends)):
                taken.update(stretch.nodes)
                yield stretch, whole


def _extents(nodes: Iterable[Node]) -> list[Dim]:
    """Those of the slices that the nodes take."""
    return [extent for node in nodes if isinstance(node.op, ops.Reindex) for extent in node.op.map.shape]


def _origins(extents: Iterable[Dim], ends: _Ends) -> set[Value]:
    """Those from which some extent has two different ends."""
    offsets: dict[tuple[Dim, Value], set[Dim]] = defaultdict(set)
    for extent in extents:
        for symbol in free_symbols(extent) & ends.keys():
            offsets[extent, ends[symbol].origin].add(ends[symbol].offset)
    return {origin for (_, origin), found in offsets.items() if len(found) > 1}


def _stretch_from(region: Region, start: int) -> Stretch | None:
    """The shortest that passes on only small tensors."""
    for stop in range(start + 1, len(region.nodes) + 1):
        if sum(1 for _ in walk(region.nodes[start:stop])) > _MOST_NODES:
            break
        stretch = stretch_of(region, start, stop)
        if stretch and all(isinstance(x.type, Tensor) and is_small(x) for x in stretch.outputs):
            return stretch
    return None


def _decided_before(nodes: Sequence[Node], ends: _Ends) -> _Ends:
    """The ends of the windows in these nodes, if one test before them can tell that each is whole."""
    inside = list(walk(nodes))
    regions, extents = [region for node in inside for region in node.regions], _extents(inside)
    made = {*(x for node in inside for x in node.outputs), *(x for region in regions for x in region.parameters)}
    given = {*(x for node in inside for x in node.inputs), *(x for region in regions for x in region.results)} - made
    fixed = free_symbols(*(dim for value in given for dim in dims_of(value.type)))
    later = {symbol for node in inside for symbol in node.defined_symbols()}
    clips = [atom for extent in extents for atom in subexpressions(extent) if isinstance(atom, Compound)]
    origins, in_extents = _origins(extents, ends) - made, free_symbols(*extents)
    used = {s: _unclipped(s, end, clips) for s, end in ends.items() if end.origin in origins and s in in_extents}
    for symbol, end in used.items():
        is_near = all(max(map(abs, interval(dim))) <= _FAR for dim in end.dims)
        if symbol in fixed or not is_near or not free_symbols(*end.dims).isdisjoint({*later, *used}):
            origins.discard(end.origin)
    return {symbol: end for symbol, end in used.items() if end.origin in origins}


def _unclipped(symbol: Symbol, end: _End, clips: list[Compound]) -> _End:
    """With the limits beyond which slicing would clip it, or count it from the far end."""
    for clip in clips:
        if clip.operator is Operator.WRAP and clip.left is symbol:
            end = end.at_least(0).at_most(clip.right)
        elif clip.operator is Operator.MINIMUM and symbol in (clip.left, clip.right):
            end = end.at_most(clip.left + clip.right - symbol)
    return end


class _Unclipper(Versioner):
    def __init__(self, graph: Graph, ends: dict[Stretch, _Ends]) -> None:
        super().__init__(graph, ends)
        self.ends = ends

    def _ranges(self, stretch: Stretch) -> dict[Value, tuple[Dim, Dim]]:
        """The least and the greatest that leave the windows of each origin whole."""
        groups: dict[Value, list[_End]] = defaultdict(list)
        for end in self.ends[stretch].values():
            groups[end.origin].append(end)
        return {
            origin: (
                self.dim(reduce(maximum, [limit for end in group for limit in end.lows])),
                self.dim(reduce(minimum, [limit for end in group for limit in end.highs])),
            )
            for origin, group in groups.items()
        }

    def condition(self, stretch: Stretch) -> Value:
        builder, holds = self.builder, self.builder.constant(True)
        for origin, limits in self._ranges(stretch).items():
            for name, limit, bound in zip(("greater_equal", "less_equal"), limits, bounds_of(origin), strict=True):
                if limit != bound:
                    test = builder.elementwise(name, self.value(origin), builder.index(limit))
                    holds = builder.elementwise("bitwise_and", holds, test)
        return holds

    def enter(self, stretch: Stretch) -> Mapping[Symbol, Dim]:
        builder, places = self.builder, {}
        for origin, (low, high) in self._ranges(stretch).items():
            # As a value of its own, it does not share the symbol of a `Bind` that knows no such bounds.
            own = builder.emit(ops.Elementwise("minimum"), [self.value(origin), builder.index(high)], [origin.type])
            places[origin] = builder.bind(own.output, Symbol("origin", low, high, (hint(low) + hint(high)) // 2))
        return {symbol: places[end.origin] + self.dim(end.offset) for symbol, end in self.ends[stretch].items()}
