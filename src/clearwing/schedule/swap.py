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
from clearwing.symbolic import Dim, IndexMap, at_most, axis, hint, product

_LEAST_TRIPS = 3
_LEAST_SIZE = 1024
_COPIED_SHARE = 0.25
_MOST_STEPS = 2000


@frozen(eq=False)
class _Sweep:
    """`writes` that fill a `box` of a buffer between them: one, or one for each of its planes."""

    writes: list[Node]
    box: IndexMap

    @property
    def root(self) -> Value:
        return base_of(self.writes[0].inputs[0])


@frozen
class _Swap:
    """A buffer of a loop. Each of its `sweeps` goes to the other buffer, and takes some borders along."""

    root: Value
    order: tuple[int, ...]
    sweeps: dict[_Sweep, list[IndexMap]]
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
    sweeps = [sweep for sweep in _boxes(body.nodes, aliasing) if _is_worth_a_swap(sweep, inside)]
    for root in dict.fromkeys(sweep.root for sweep in sweeps):
        if root in inner or (order := order_of(root)) is None or not is_used_plainly(root, inside):
            continue
        own = [sweep for sweep in sweeps if sweep.root is root]
        borders = {sweep: around(sweep.box, root.shape) for sweep in own}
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


def _boxes(nodes: Sequence[Node], aliasing: Aliasing) -> Iterator[_Sweep]:
    taken: set[Node] = set()
    for at, node in enumerate(nodes):
        part = aliasing.root(node.inputs[0])[1] if isinstance(node.op, ops.Write) and node not in taken else None
        if part and is_box(part):
            sweep = _by_planes(nodes[at:], part, aliasing) or _Sweep([node], part)
            taken.update(sweep.writes)
            yield sweep


def _by_planes(nodes: Sequence[Node], first: IndexMap, aliasing: Aliasing) -> _Sweep | None:
    """As in `f[k] = np.roll(f[k], ...)` for each `k` in turn, with nothing between them that needs a new plane."""
    along = next((k for k, target in enumerate(first.targets) if isinstance(target, int)), None)
    if along is None:
        return None

    def plane(offset: Dim) -> tuple[Dim, ...]:
        return (*first.targets[:along], first.targets[along] + offset, *first.targets[along + 1 :])

    writes: list[Node] = []
    for node in _accesses(base_of(nodes[0].inputs[0]), nodes):
        part = _part(node, aliasing)
        if isinstance(node.op, ops.Write) and node in nodes and part == IndexMap(first.shape, plane(len(writes))):
            writes.append(node)
        elif not isinstance(node.op, ops.Read) or not all(disjoint(part, _part(done, aliasing)) for done in writes):
            break
    box = IndexMap((*first.shape, len(writes)), plane(axis(len(first.shape))))
    return _Sweep(writes, box) if len(writes) > 1 else None


def _is_worth_a_swap(sweep: _Sweep, inside: Invariance) -> bool:
    """Whether it fills the same box in every trip, which is most of the buffer, largely from other elements of that."""
    root, box = sweep.root, sweep.box
    if not _LEAST_SIZE <= typical_size(root) <= 2 * hint(product(box.shape)) or not root.dtype.isnative:
        return False
    moving = sum(_reads_neighbours(write, inside.aliasing) for write in sweep.writes)
    return box.symbols.isdisjoint(inside.symbols) and 2 * moving >= len(sweep.writes)


def _is_written(border: IndexMap, sweep: _Sweep, inside: Invariance) -> bool:
    accesses = _accesses(sweep.root, inside.regions[0].nodes)
    others = (node for node in accesses if node not in sweep.writes and not isinstance(node.op, ops.Read))
    return any(not disjoint(border, _part(write, inside.aliasing)) for write in others)


def _is_replaced(border: IndexMap, sweep: _Sweep, sweeps: list[_Sweep], inside: Invariance) -> bool:
    """Whether the trip goes on to write all of it, before anything else reaches it."""
    nodes, aliasing = inside.regions[0].nodes, inside.aliasing
    for node in _accesses(sweep.root, nodes[nodes.index(sweep.writes[-1]) + 1 :]):
        is_write, (_, part) = isinstance(node.op, ops.Write), aliasing.root(node.inputs[0])
        if any(node in other.writes for other in sweeps) or not (is_write or disjoint(border, _part(node, aliasing))):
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
        self.borders = {
            sweep: parts for each in swaps.values() for swap in each for sweep, parts in swap.sweeps.items()
        }
        self.sweeps = {write: sweep for sweep in self.borders for write in sweep.writes}
        self.spares: dict[Value, Value] = {}

    def visit(self, node: Node) -> None:
        if node in self.swaps:
            return self._swapping_loop(node, self.swaps[node])
        if (sweep := self.sweeps.get(node)) is None:
            return self.copy(node)
        is_last = node is sweep.writes[-1]
        if is_last:
            self._copy(self.borders[sweep], self.homes[sweep.root], self.spares[sweep.root])
        self._trade(sweep.root)
        self.copy(node)
        return None if is_last else self._trade(sweep.root)

    def _trade(self, root: Value) -> None:
        self.homes[root], self.spares[root] = self.spares[root], self.homes[root]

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
