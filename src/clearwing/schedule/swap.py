"""Turns a sweep that reads the grid it overwrites into one that alternates between two buffers.

Otherwise each trip of a time loop would compute into a temporary and copy the whole grid back.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from clearwing.analysis.aliasing import Aliasing, base_of
from clearwing.analysis.invariance import Invariance
from clearwing.analysis.ranges import around, covers, disjoint, is_box
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value, walk
from clearwing.ir.types import BOOL, Tensor
from clearwing.loops.unroll import SHORT_ROW
from clearwing.schedule import forms
from clearwing.schedule.forms import typical_size
from clearwing.schedule.relocation import ACCESSES, Relocator, is_used_plainly, order_of
from clearwing.schedule.windows import Indices
from clearwing.support.frozen import frozen
from clearwing.symbolic import IndexMap, at_most, hint, product

_LEAST_TRIPS = 3
_LEAST_SIZE = 1024
_COPIED_SHARE = 0.25
_MOST_STEPS = 2000


@frozen
class _Swap:
    """A buffer of a loop. Each of its `sweeps` goes to the other buffer, and takes some borders along."""

    root: Value
    order: tuple[int, ...]
    sweeps: dict[Node, list[IndexMap]]
    unwritten: list[IndexMap]  # The borders that are copied only once, before the loop.


def swap_buffers(graph: Graph, aliasing: Aliasing) -> Graph:
    loops = (node for node in graph.body.walk() if isinstance(node.op, ops.Loop))
    swaps = {loop: found for loop in loops if (found := list(_swaps_of(loop, aliasing)))}
    return _Swapper(graph, aliasing, swaps).run() if swaps else graph


def _swaps_of(loop: Node, aliasing: Aliasing) -> Iterator[_Swap]:
    assert isinstance(loop.op, ops.Loop)
    (body,), inside = loop.regions, Invariance(loop, aliasing)
    if loop.op.count is not None and hint(loop.op.count) < _LEAST_TRIPS:
        return
    inner = {*body.parameters, *(value for node in inside.nodes for value in node.outputs)}
    sweeps = [node for node in body.nodes if isinstance(node.op, ops.Write) and _is_sweep(node, inside)]
    for root in dict.fromkeys(base_of(node.inputs[0]) for node in sweeps):
        if root in inner or (order := order_of(root)) is None or not is_used_plainly(root, inside):
            continue
        own = [node for node in sweeps if base_of(node.inputs[0]) is root]
        borders = {sweep: around(_part(sweep, aliasing), root.shape) for sweep in own}
        unwritten = [border for border in borders[own[0]] if not _is_written(border, own[0], inside)]
        for sweep in own:
            written = (border for border in borders[sweep] if _is_written(border, sweep, inside))
            borders[sweep] = [border for border in written if not _is_replaced(border, sweep, own, inside)]
        copied = (sum(hint(product(border.shape)) for border in each) for each in borders.values())
        if max(copied) <= _COPIED_SHARE * typical_size(root):
            yield _Swap(root, order, borders, unwritten)


def _part(access: Node, aliasing: Aliasing) -> IndexMap:
    """The elements of its buffer that a read or a write may reach."""
    root, part = aliasing.root(access.inputs[0])
    return part or IndexMap.identity(root.shape)


def _accesses(root: Value, nodes: Sequence[Node]) -> list[Node]:
    found = (node for node in walk(nodes) if isinstance(node.op, ACCESSES))
    return [node for node in found if base_of(node.inputs[0]) is root]


def _is_sweep(write: Node, inside: Invariance) -> bool:
    """Whether it fills the same box in every trip, which is most of the buffer, from other elements of that.

    NumPy then makes a temporary about as large as the second buffer, so the swap takes no more memory.
    """
    target = write.inputs[0]
    root, part = inside.aliasing.root(target)
    if part is None or not _LEAST_SIZE <= typical_size(root) <= 2 * typical_size(target) or not root.dtype.isnative:
        return False
    return is_box(part) and part.symbols.isdisjoint(inside.symbols) and _reads_neighbours(write, inside.aliasing)


def _is_written(border: IndexMap, sweep: Node, inside: Invariance) -> bool:
    accesses = _accesses(base_of(sweep.inputs[0]), inside.regions[0].nodes)
    others = (node for node in accesses if node is not sweep and not isinstance(node.op, ops.Read))
    return any(not disjoint(border, _part(write, inside.aliasing)) for write in others)


def _is_replaced(border: IndexMap, sweep: Node, sweeps: list[Node], inside: Invariance) -> bool:
    """Whether the trip goes on to write all of it, before anything else reaches it."""
    nodes, aliasing = inside.regions[0].nodes, inside.aliasing
    for node in _accesses(base_of(sweep.inputs[0]), nodes[nodes.index(sweep) + 1 :]):
        is_write, (_, part) = isinstance(node.op, ops.Write), aliasing.root(node.inputs[0])
        if node in sweeps or not (is_write or disjoint(border, _part(node, aliasing))):
            return False
        if is_write and node in nodes and part is not None and covers(part, border):
            return True
    return False


def _reads_neighbours(write: Node, aliasing: Aliasing) -> bool:
    target, value = write.inputs
    pending: list[tuple[Value, Indices | None]] = [(value, IndexMap.identity(value.shape).targets)]
    seen, (root, own) = set[tuple[Value, Indices | None]](), aliasing.root(target)
    has_components = len(root.shape) > 1 and at_most(root.shape[-1], SHORT_ROW)
    apart = len(root.shape) - has_components  # Registers can hold the components of one place until all are read.
    while pending and len(seen) < _MOST_STEPS:
        value, at = state = pending.pop()
        if state in seen or value.is_scalar or value.node is None or not forms.is_inlinable(value.node):
            continue
        seen.add(state)
        if isinstance(value.op, ops.Gather) and 2 * typical_size(value) <= typical_size(target):
            continue  # Such as a pivot for each row, which is stored first.
        if isinstance(value.op, ops.Read):
            (source,) = value.operands
            base, part = aliasing.root(source)
            is_own = base is root and part and own and at is not None and part(*at)[:apart] == own.targets[:apart]
            if not is_own and 2 * typical_size(source) > typical_size(target) and aliasing.may_overlap(source, target):
                return True
        elif at is None:
            pending += [(operand, None) for operand in value.operands]
        else:
            pending += [(operand, indices) for operand, indices, _ in forms.operand_reads(value.node, at)]
    return False


class _Swapper(Relocator):
    """Every access goes to the buffer that was last swept into."""

    def __init__(self, graph: Graph, aliasing: Aliasing, swaps: dict[Node, list[_Swap]]) -> None:
        super().__init__(graph, aliasing)
        self.swaps = swaps
        self.borders = {node: parts for each in swaps.values() for swap in each for node, parts in swap.sweeps.items()}
        self.spares: dict[Value, Value] = {}

    def visit(self, node: Node) -> None:
        if node in self.swaps:
            return self._swapping_loop(node, self.swaps[node])
        if node in self.borders:
            root = base_of(node.inputs[0])
            self._copy(self.borders[node], self.homes[root], self.spares[root])
            self.homes[root], self.spares[root] = self.spares[root], self.homes[root]
        return self.copy(node)

    def _copy(self, parts: list[IndexMap], source: Value, target: Value) -> None:
        builder = self.builder
        for view in (self.op(ops.Reindex(part)) for part in parts):
            builder.write(builder.apply(view, target), builder.read(builder.apply(view, source)))

    def _swapping_loop(self, node: Node, swaps: list[_Swap]) -> None:
        builder, (body,), roots = self.builder, node.regions, [swap.root for swap in swaps]
        originals = list(map(self.value, roots))
        spares = [builder.allocate(Tensor(x.dtype, x.shape), s.order) for s, x in zip(swaps, originals, strict=True)]
        for swap, original, spare in zip(swaps, originals, spares, strict=True):
            self._copy(swap.unwritten, original, spare)
        extra = [builder.constant(False), *originals, *spares]
        odd, *buffers = added = [Value(value.type, name=value.name) for value in extra]
        outer = self.homes, self.spares
        self.homes = self.homes | dict(zip(roots, buffers, strict=False))
        self.spares = self.spares | dict(zip(roots, buffers[len(roots) :], strict=True))
        carried = [Value(self.type(old.type), name=old.name) for old in body.parameters]
        self.values.update(zip(body.parameters, carried, strict=True))
        with builder.block() as block:
            results = [*self.inline(body), builder.elementwise("invert", odd)]
        results += [each[root] for each in (self.homes, self.spares) for root in roots]
        self.homes, self.spares = outer

        region = block.finish(results, carried + added, body.symbols)
        types = [value.type for value in (*node.outputs, *extra)]
        outputs = builder.emit(node.op, self.operands(node) + extra, types, [region], node.symbols).outputs
        self.values.update(zip(node.outputs, outputs, strict=False))
        with builder.block() as copy_back:
            for swap, original, spare in zip(swaps, originals, spares, strict=True):
                if len(swap.sweeps) % 2:
                    builder.write(original, builder.read(spare))
        ran_odd_trips = outputs[len(node.outputs)]
        assert ran_odd_trips.dtype == BOOL
        builder.emit(ops.If(), [ran_odd_trips], regions=[copy_back.finish([]), Region((), (), ())])
