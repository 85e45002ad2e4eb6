"""Turns a sweep that reads the grid it overwrites into one that alternates between two buffers.

Otherwise each trip of a time loop would compute into a temporary and copy the whole grid back.
"""

from __future__ import annotations

from collections.abc import Iterator

from clearwing.analysis.aliasing import Aliasing, base_of
from clearwing.analysis.ranges import in_range
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.rebuild import Rebuilder
from clearwing.ir.types import BOOL, Ref, Tensor
from clearwing.schedule.forms import typical_size
from clearwing.support.frozen import frozen
from clearwing.symbolic import IndexMap, Symbol, dense_strides, hint

_LEAST_TRIPS = 3
_LEAST_SIZE = 1024


@frozen
class _Swap:
    """A buffer of a loop, and those of the loop's reads that see what the same trip wrote."""

    root: Value
    order: tuple[int, ...]
    late_reads: frozenset[Node]
    stale: tuple[Value, ...]  # Borders that a late read needs as the last trip left them.
    is_overwritten: bool


def swap_buffers(graph: Graph, aliasing: Aliasing) -> Graph:
    loops = (node for node in graph.body.walk() if isinstance(node.op, ops.Loop))
    swaps = {loop: found for loop in loops if (found := list(_swaps_of(loop, aliasing)))}
    return _Swapper(graph, aliasing, swaps).run() if swaps else graph


def _swaps_of(loop: Node, aliasing: Aliasing) -> Iterator[_Swap]:
    assert isinstance(loop.op, ops.Loop)
    (body,) = loop.regions
    if loop.op.count is not None and hint(loop.op.count) < _LEAST_TRIPS:
        return
    inner = {*body.parameters, *(value for node in body.walk() for value in node.outputs)}
    roots = dict.fromkeys(base_of(node.inputs[0]) for node in body.nodes if isinstance(node.op, ops.Write))
    for root in roots:
        order = tuple(sorted(range(len(root.shape)), key=lambda axis: -hint(root.strides[axis])))
        if root in inner or typical_size(root) < _LEAST_SIZE or root.strides != dense_strides(root.shape, order):
            continue
        if not root.dtype.isnative or not _is_used_plainly(root, loop, aliasing):
            continue
        writes = [node for node in body.nodes if isinstance(node.op, ops.Write) and base_of(node.inputs[0]) is root]
        late, stale = _late_reads(root, body, writes, aliasing)
        if not all((part := aliasing.root(border)[1]) and in_range(part, root.shape) for border in stale):
            continue  # A border is copied before the trip's checks.
        if 4 * sum(map(typical_size, stale)) <= typical_size(root) and _saves_a_copy(root, writes, aliasing):
            whole = any(aliasing.root(write.inputs[0])[1] == IndexMap.identity(root.shape) for write in writes)
            yield _Swap(root, order, late, tuple(stale), whole)


def _is_used_plainly(root: Value, loop: Node, aliasing: Aliasing) -> bool:
    """Whether the loop only reads views of the buffer, and writes the same views in every trip, unobserved."""
    assert isinstance(loop.op, ops.Loop)
    (body,) = loop.regions
    moving: set[Symbol | None] = {loop.op.index, *body.symbols, *(s for node in body.nodes for s in node.symbols)}

    def shares(value: Value) -> bool:
        return isinstance(value.type, Ref) and aliasing.may_ever_share(value, root)

    if any(map(shares, (*loop.inputs, *body.results))):
        return False
    for node in body.walk():
        if isinstance(node.op, ops.Call | ops.Check) and aliasing.is_exposed(root):
            return False
        if any(shares(result) for region in node.regions for result in region.results):
            return False
        for ref in filter(shares, node.inputs):
            base, index_map = aliasing.root(ref)
            if base is not root or index_map is None:
                return False
            is_regular_write = isinstance(node.op, ops.Write) and node in body.nodes and not index_map.symbols & moving
            if not (is_regular_write or isinstance(node.op, ops.Read | ops.Reindex)):
                return False
    return True


def _late_reads(
    root: Value, body: Region, writes: list[Node], aliasing: Aliasing
) -> tuple[frozenset[Node], list[Value]]:
    """The reads that follow a write that they overlap, and the views that those read before they are written."""
    late, stale, done = set(), dict[Value, None](), 0
    for node in body.nodes:
        done += node in writes
        for read in (node, *(inner for region in node.regions for inner in region.walk())):
            if isinstance(read.op, ops.Read) and base_of(read.inputs[0]) is root:
                hits = [write for write in writes if aliasing.may_overlap(read.inputs[0], write.inputs[0])]
                if any(write in hits for write in writes[:done]):
                    late.add(read)
                    stale |= dict.fromkeys(write.inputs[0] for write in writes[done:] if write in hits)
    return frozenset(late), list(stale)


def _saves_a_copy(root: Value, writes: list[Node], aliasing: Aliasing) -> bool:
    """Whether one write fills most of the buffer from other elements of it.

    NumPy then makes a temporary about as large as the second buffer, so the swap takes no more memory.
    """
    large = (write for write in writes if 2 * typical_size(write.inputs[0]) >= typical_size(root))
    return any(_reads_neighbours(write, aliasing) for write in large)


def _reads_neighbours(write: Node, aliasing: Aliasing) -> bool:
    target, value = write.inputs
    pending, seen = [(value, False)], set()
    while pending:
        value, shifted = state = pending.pop()
        if state in seen or value.is_scalar or not isinstance(value.type, Tensor):
            continue
        seen.add(state)
        if isinstance(value.op, ops.Read):
            (source,) = value.operands
            elsewhere = shifted or aliasing.root(source) != aliasing.root(target)
            if elsewhere and 2 * typical_size(source) > typical_size(target) and aliasing.may_overlap(source, target):
                return True
        elif isinstance(value.op, ops.Elementwise | ops.Cast):
            pending += [(operand, shifted) for operand in value.operands]
        elif isinstance(value.op, ops.Reindex | ops.Concatenate | ops.Update | ops.Gather):
            pending += [(operand, True) for operand in value.operands]
    return False


class _Swapper(Rebuilder):
    """Each trip reads one buffer and writes the other. What no trip writes is the same in both."""

    def __init__(self, graph: Graph, aliasing: Aliasing, swaps: dict[Node, list[_Swap]]) -> None:
        super().__init__(graph)
        self.aliasing, self.swaps = aliasing, swaps
        self.active: dict[Value, tuple[_Swap, Value, Value]] = {}

    def visit(self, node: Node) -> None:
        if isinstance(node.op, ops.Read | ops.Write) and base_of(node.inputs[0]) in self.active:
            self._redirect(node)
        elif node in self.swaps:
            self._swapping_loop(node, self.swaps[node])
        else:
            self.copy(node)

    def _view(self, ref: Value, is_new: bool) -> Value:
        root, index_map = self.aliasing.root(ref)
        assert index_map is not None
        _, old, new = self.active[root]
        return self.builder.apply(self.op(ops.Reindex(index_map)), new if is_new else old)

    def _redirect(self, node: Node) -> None:
        ref = node.inputs[0]
        if isinstance(node.op, ops.Write):
            self.builder.write(self._view(ref, is_new=True), self.value(node.inputs[1]))
        else:
            is_late = node in self.active[base_of(ref)][0].late_reads
            self.define(node.output, self.builder.read(self._view(ref, is_late)))

    def _swapping_loop(self, node: Node, swaps: list[_Swap]) -> None:
        assert isinstance(node.op, ops.Loop)
        builder, (body,) = self.builder, node.regions
        originals = [self.value(swap.root) for swap in swaps]
        spares = [
            builder.allocate(Tensor(ref.dtype, ref.shape) if swap.is_overwritten else builder.read(ref), swap.order)
            for swap, ref in zip(swaps, originals, strict=True)
        ]
        extra = [builder.constant(False), *originals, *spares]
        odd, *buffers = added = [Value(value.type, name=value.name) for value in extra]
        olds, news = buffers[: len(swaps)], buffers[len(swaps) :]
        self.active |= {swap.root: (swap, old, new) for swap, old, new in zip(swaps, olds, news, strict=True)}
        carried = [Value(self.type(old.type), name=old.name) for old in body.parameters]
        self.values.update(zip(body.parameters, carried, strict=True))
        with builder.block() as block:
            for border in (border for swap in swaps for border in swap.stale):
                builder.write(self._view(border, is_new=True), builder.read(self._view(border, is_new=False)))
            results = [*self.inline(body), builder.elementwise("invert", odd), *news, *olds]
        for swap in swaps:
            del self.active[swap.root]

        region = block.finish(results, carried + added, body.symbols)
        types = [value.type for value in (*node.outputs, *extra)]
        outputs = builder.emit(node.op, self.operands(node) + extra, types, [region], node.symbols).outputs
        self.values.update(zip(node.outputs, outputs, strict=False))
        with builder.block() as copy_back:
            for original, spare in zip(originals, spares, strict=True):
                builder.write(original, builder.read(spare))
        ended_in_spare = outputs[len(node.outputs)]
        assert ended_in_spare.dtype == BOOL
        builder.emit(ops.If(), [ended_in_spare], regions=[copy_back.finish([]), Region((), (), ())])
