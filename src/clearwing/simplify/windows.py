"""Lets neighbouring sliding windows share their work, by reducing each in stages.

A square window goes one axis at a time, so that `k * k` steps become `2 * k`. A long one goes by blocks, so that `k`
steps become about `2 * sqrt(k)`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property, reduce
from itertools import product

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.simplify.base import Pass
from clearwing.support.frozen import frozen
from clearwing.symbolic import (
    Dim,
    IndexMap,
    Symbol,
    axes_in,
    axis,
    floor_divide,
    hint,
    maximum,
    minimum,
    nonnegative,
    split_linear,
    substitute,
)

_LEAST_SAVING = 2.5  # How many times fewer steps make up for the partial results in memory.
_LEAST_EXTREME_SAVING = 1.8  # A step that must look out for NaN takes longer.
_LEAST_BLOCKED_STEPS = 20_000
_DEEPEST = 4


def separate_windows(graph: Graph) -> Graph:
    while any(map(_staging, graph.body.walk())):  # Each round leaves reductions with fewer axes or shorter ones.
        graph = _Separate(graph).run()
    return graph


@frozen
class _Slide:
    """The `kept` and the `summed` axis of a window both move `along` one axis of its `source`."""

    window: IndexMap
    source: tuple[Dim, ...]
    along: int
    kept: int
    summed: int

    @property
    def length(self) -> Dim:
        return self.window.shape[self.summed]

    @property
    def step(self) -> Dim:
        line = split_linear(self.window.targets[self.along], axis(self.summed))
        assert line is not None
        return line[0]

    @cached_property
    def span(self) -> tuple[Dim, Dim]:
        """The first place of the source that the windows touch, and how many they do."""
        ends = product(*((0, self.window.shape[k] - 1) for k in (self.kept, self.summed)))
        at = self.window.targets[self.along]
        corners = [substitute(at, {axis(self.kept): k, axis(self.summed): s}) for k, s in ends]
        first = maximum(reduce(minimum, corners), 0)
        return first, minimum(reduce(maximum, corners) + 1, self.source[self.along]) - first

    def saving(self, whole: int, first: int, second: int) -> float:
        """Of `first` steps at each place of the span and `second` in each window, over `whole` in each window."""
        windows = hint(self.window.shape[self.kept])
        return windows * whole / max(hint(self.span[1]) * first + windows * second, 1)


def _window_under(tensor: Value, depth: int = _DEEPEST) -> tuple[IndexMap, tuple[Dim, ...]] | None:
    """The map and the shape of its source, if a tensor is an elementwise function of views that have these alike."""
    view = tensor.operands[0] if isinstance(tensor.op, ops.Read) else tensor
    if isinstance(view.op, ops.Reindex):
        return view.op.map, view.operands[0].shape
    if not isinstance(tensor.op, ops.Elementwise | ops.Cast) or depth == 0:
        return None
    found = {_window_under(operand, depth - 1) for operand in tensor.operands if operand.shape}
    return found.pop() if len(found) == 1 else None


def _slides(tensor: Value, reduced: tuple[int, ...]) -> Iterator[_Slide]:
    if (found := _window_under(tensor)) is None:
        return
    window, source = found
    mentions = [k for target in window.targets for k in axes_in(target)]
    for along, target in enumerate(window.targets):
        match sorted(axes_in(target), key=reduced.__contains__):
            case [kept, summed] if kept not in reduced and summed in reduced and nonnegative(window.shape[summed] - 1):
                if all(split_linear(target, axis(k)) and mentions.count(k) == 1 for k in (kept, summed)):
                    yield _Slide(window, source, along, kept, summed)


def _staging(node: Node) -> tuple[_Slide, int] | None:
    """A slide that is worth two stages, and how many of its steps the first takes, along with any other axes."""
    if not isinstance(node.op, ops.Reduce) or node.output.dtype.char == "e":
        return None
    if node.op.combiner == "multiply" and node.output.dtype.kind in "fc":  # A part alone may overflow.
        return None
    is_costly = node.op.combiner != "add" and node.output.dtype.kind == "f"
    least = _LEAST_EXTREME_SAVING if is_costly else _LEAST_SAVING
    for slide in _slides(node.inputs[0], node.op.axes):
        length = hint(slide.length)
        if len(node.op.axes) > 1:
            rest = math.prod(hint(slide.window.shape[k]) for k in node.op.axes if k != slide.summed)
            if slide.saving(length * rest, rest, length) >= least:
                return slide, 1
        elif block := _block(slide, least):
            return slide, block
    return None


def _block(slide: _Slide, least: float) -> int | None:
    length = slide.length
    if not isinstance(length, int) or axes_in(slide.step) or not (nonnegative(slide.step) or nonnegative(-slide.step)):
        return None
    if math.prod(map(hint, slide.window.shape)) < _LEAST_BLOCKED_STEPS:
        return None
    savings = {b: slide.saving(length, b, sum(divmod(length, b))) for b in range(2, math.isqrt(length) + 1)}
    return max((block for block in savings if savings[block] >= least), key=savings.__getitem__, default=None)


class _Separate(Pass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.wholes: dict[Value, Value] = {}  # For each read of a view, what the whole held at that time.

    def visit(self, node: Node) -> None:
        if isinstance(node.op, ops.Read) and isinstance(node.inputs[0].op, ops.Reindex):
            self.wholes[node.output] = self.builder.read(self.value(node.inputs[0].operands[0]))
        if (found := _staging(node)) is None:
            return self.copy(node)
        assert isinstance(node.op, ops.Reduce)
        slide, block = found
        result = self._in_stages(node.op, node.inputs[0], slide, block)
        if isinstance(slide.length, int) and (spare := slide.length % block):
            last = self.builder.apply(node.op, self._seen_through(node.inputs[0], self._last_steps(slide, spare)))
            result = self.builder.elementwise(node.op.combiner, result, last)
        return self.define(node.output, result)

    def _in_stages(self, op: ops.Reduce, tensor: Value, slide: _Slide, block: int) -> Value:
        """The reduction over all whole blocks. A block of one step still takes all of any other axes."""
        along, kept, summed = slide.along, slide.kept, slide.summed
        shape, targets = list(self.dims(slide.window.shape)), self.dims(slide.window.targets)

        # First a block at every place, where the windows had only those of theirs.
        is_backward = not nonnegative(slide.step)
        step = self.dim(-slide.step if is_backward else slide.step) if block > 1 else 0
        first, count = self.dims(slide.span)
        places = maximum(count - step * (block - 1), 0)
        blocks = IndexMap(
            tuple(places if k == kept else block if k == summed else extent for k, extent in enumerate(shape)),
            tuple(first + axis(kept) + step * axis(summed) if k == along else at for k, at in enumerate(targets)),
        )
        partial = self.builder.apply(op, self._seen_through(tensor, blocks))

        left = [k for k in range(len(shape)) if k not in op.axes]
        renumbered: dict[Symbol, Dim] = {axis(k): axis(at) for at, k in enumerate(left)}
        lowest = block - 1 if is_backward else 0  # The step of a block that comes first in the source.
        renumbered[axis(summed)] = block * axis(len(left)) + lowest
        shape[summed] = floor_divide(shape[summed], block)
        starts = (substitute(targets[along] - first if k == kept else axis(k), renumbered) for k in left)
        sliding = self.builder.reindex(partial, IndexMap(tuple(shape[k] for k in [*left, summed]), tuple(starts)))
        return self.builder.apply(ops.Reduce(op.combiner, (len(left),)), sliding)

    def _last_steps(self, slide: _Slide, count: int) -> IndexMap:
        later: dict[Symbol, Dim] = {axis(slide.summed): axis(slide.summed) + slide.length - count}
        shape = (count if k == slide.summed else extent for k, extent in enumerate(self.dims(slide.window.shape)))
        return IndexMap(tuple(shape), tuple(substitute(at, later) for at in self.dims(slide.window.targets)))

    def _seen_through(self, tensor: Value, index_map: IndexMap) -> Value:
        if tensor.is_scalar:
            return self.value(tensor)
        assert tensor.node is not None
        if isinstance(tensor.op, ops.Reindex | ops.Read):
            return self.builder.reindex(self.wholes.get(tensor) or self.value(tensor.operands[0]), index_map)
        with self.builder.located(tensor.node.spans):
            return self.apply(tensor.node, *(self._seen_through(operand, index_map) for operand in tensor.operands))
