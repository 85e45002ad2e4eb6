"""Gives the axes of an array another order, for as long as a loop slices across the fastest.

With the components last, each `f[:, :, k] = ...` would go through every cache line of a field, so each component gets
a plane. With a stack of matrices, `a[:, p]` and `a[:, :, q]` both run along the first axis, so that one goes last.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from clearwing.analysis.aliasing import Aliasing, base_of
from clearwing.analysis.invariance import Invariance
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Ref, Tensor
from clearwing.loops.batches import MOST_MEMBER_ELEMENTS
from clearwing.schedule.forms import typical_size, typical_trips
from clearwing.schedule.relocation import Relocator, is_used_plainly, order_of
from clearwing.symbolic import IndexMap, Shape, axes_in, hint

_COMPONENTS = range(5, 33)  # Fewer are shuffled in registers.
_LEAST_POINTS = 1024
_LEAST_TRIPS = 8
_LEAST_SHARE = 0.25  # Of the components, that a trip must write to repay copying them all.
_SHUFFLED, _LONG = 4, 16  # Extents.
_LEAST_SWEEPS = 16  # Of a whole array, that must gain to repay copying it there and back.
_MOST, _MANY = 0.9, 0.4  # Shares of what a loop reads and writes of an array.

_Orders = dict[Value, tuple[int, ...]]


def reorder_axes(graph: Graph, aliasing: Aliasing) -> Graph:
    found = dict(_orders_by_loop(graph.body, aliasing))
    return _Reorderer(graph, aliasing, found).run() if found else graph


def _orders_by_loop(region: Region, aliasing: Aliasing) -> Iterator[tuple[Node, _Orders]]:
    for node in region.nodes:
        if isinstance(node.op, ops.Loop) and (orders := _orders(Invariance(node, aliasing))):
            yield node, orders
            continue
        for inner in node.regions:
            yield from _orders_by_loop(inner, aliasing)


def _orders(inside: Invariance) -> _Orders:
    fields = _fields(inside) if typical_trips(inside.loop) >= _LEAST_TRIPS else []
    planes = {root: (len(root.shape) - 1, *range(len(root.shape) - 1)) for root in fields}
    return planes or _along_slices(inside)


def _along_slices(inside: Invariance) -> _Orders:
    """For the buffers that it writes, unless they may meet one of the same shape that stays as it is."""
    traffic: dict[Value, Counter[int | None]] = defaultdict(Counter)  # The elements along each axis, and in all.
    for ref, picked, elements in _accesses(inside):
        root, part = inside.aliasing.root(ref)
        for k in (None, *(_swept_axes(part, picked) if part else ())):
            traffic[root][k] += elements
    orders = {root: order for root, along in traffic.items() if (order := _better_order(root, along))}
    # These are no batches, since some access reaches only a few of their members.
    crossed = {root.shape for root, order in orders.items() if traffic[root][order[-1]] < traffic[root][None]}
    moved = {
        root: order
        for root, order in orders.items()
        if root.shape in crossed or not _is_a_batch(root, order[-1], inside)
        if inside.aliasing.may_write(inside.loop, root) and _can_move(root, inside)
    }
    staying = {root.shape for root in traffic.keys() - moved.keys()}
    return {root: order for root, order in moved.items() if root.shape not in staying}


def _accesses(inside: Invariance) -> Iterator[tuple[Value, int, int]]:
    """Each ref that the loop reaches, how many of its axes indices pick from, and about how many elements in all."""
    uses = [(x, isinstance(node.op, ops.Gather) and not k) for node in inside.nodes for k, x in enumerate(node.inputs)]
    tables = {x for x, is_table in uses if is_table} - {x for x, is_table in uses if not is_table}
    for node, runs in _with_runs(inside.loop):
        match node.op, node.inputs:
            case ops.Gather(), [Value(op=ops.Read(), operands=[ref]), *indices]:
                yield ref, len(indices), runs * typical_size(node.output)
            case ops.Scatter(), [ref, values, *indices]:
                yield ref, len(indices), runs * max(map(typical_size, (values, *indices)))
            case ops.Read() | ops.Write(), [ref, *_] if tables.isdisjoint(node.outputs):
                yield ref, 0, runs * typical_size(ref)


def _better_order(root: Value, along: Counter[int | None]) -> tuple[int, ...] | None:
    """One that ends with an axis along which nearly all the slices run."""
    if not (order := order_of(root)) or hint(root.shape[order[-1]]) <= _SHUFFLED or not root.dtype.isnative:
        return None
    better = tuple(sorted(order, key=along.__getitem__))
    best, gain = along[better[-1]], along[better[-1]] - along[order[-1]]
    pays = best >= _MOST * along[None] and gain >= max(_MANY * along[None], _LEAST_SWEEPS * typical_size(root))
    return better if pays and hint(root.shape[better[-1]]) >= _LONG else None


def _is_a_batch(root: Value, along: int, inside: Invariance) -> bool:
    """Whether it holds small members that nothing seems to combine, which do better in `loops.batches`."""
    count = root.shape[along]
    sums = (node for node in inside.nodes if isinstance(node.op, ops.Reduce | ops.ArgReduce | ops.Contract))
    is_combined = any(x.shape.count(count) > node.output.shape.count(count) for node in sums for x in node.inputs)
    return not is_combined and typical_size(root) <= MOST_MEMBER_ELEMENTS * hint(count)


def _with_runs(owner: Node, runs: int = 1) -> Iterator[tuple[Node, int]]:
    """The nodes within a loop or a branch, and about how often each runs."""
    runs *= typical_trips(owner)
    for node in (node for region in owner.regions for node in region.nodes):
        yield node, runs
        yield from _with_runs(node, runs)


def _swept_axes(part: IndexMap, picked: int) -> list[int]:
    long = {own for own, extent in enumerate(part.shape) if own >= picked and hint(extent) > _SHUFFLED}
    return [k for k, at in enumerate(part.targets) if not long.isdisjoint(axes_in(at))]


def _fields(inside: Invariance) -> list[Value]:
    """All the buffers of each shape that suits, since they meet element by element."""
    writes = (node.inputs[0] for node in inside.nodes if isinstance(node.op, ops.Write))
    written: Counter[Shape] = Counter()
    for ref in writes:
        written[base_of(ref).shape] += _components_in_turn(ref, inside)
    shapes = {shape for shape, count in written.items() if count and _LEAST_SHARE * hint(shape[-1]) <= count}
    refs = (x for node in inside.nodes if shapes for x in (*node.inputs, *node.outputs) if isinstance(x.type, Ref))
    fields = [root for root in dict.fromkeys(map(base_of, refs)) if root.shape in shapes and _has_points_first(root)]
    spoilt: set[Shape] = {root.shape for root in fields if not _can_move(root, inside)}
    return [root for root in fields if root.shape not in spoilt]


def _has_points_first(root: Value) -> bool:
    return root.dtype.isnative and order_of(root) == tuple(range(len(root.shape)))


def _components_in_turn(ref: Value, inside: Invariance) -> int:
    """How many a trip may write through this view of one component of most points.

    A loop that itself goes through the components writes each once, and cannot repay the copies.
    """
    root, part = inside.aliasing.root(ref)
    assert isinstance(inside.loop.op, ops.Loop)
    if part is None or len(root.shape) < 2 or root.shape[-1] not in _COMPONENTS or not _has_points_first(root):
        return 0
    points = typical_size(root) // hint(root.shape[-1])
    is_large = _LEAST_POINTS <= points <= 2 * typical_size(ref)
    if not is_large or axes_in(part.targets[-1]) or inside.loop.op.index in part.symbols:
        return 0
    return 1 if isinstance(part.targets[-1], int) else hint(root.shape[-1])


def _can_move(root: Value, inside: Invariance) -> bool:
    """Whether the loop only reads and writes slices of it, which mean the same in any layout."""
    uses = [x for node in inside.nodes for x in node.inputs if isinstance(x.type, Ref) and base_of(x) is root]
    are_slices = all(inside.aliasing.root(x)[1] for x in uses)
    merged = (x for node in inside.nodes if not isinstance(node.op, ops.Allocate) for x in node.outputs)
    is_merged = root in merged or any(root in region.parameters for region in inside.regions)
    return are_slices and not is_merged and not inside.aliasing.may_be_undefined(root) and is_used_plainly(root, inside)


class _Reorderer(Relocator):
    def __init__(self, graph: Graph, aliasing: Aliasing, found: dict[Node, _Orders]) -> None:
        super().__init__(graph, aliasing)
        self.found = found
        self.own = {x.node: order for loop in found for x, order in found[loop].items() if _is_made_in(x, loop)}

    def visit(self, node: Node) -> None:
        if node in self.own:
            self._move(node.output, self.own[node], *self.operands(node))
        elif node in self.found:
            outer = [root for root in self.found[node] if root.node not in self.own]
            originals, homes = list(map(self.value, outer)), dict(self.homes)
            for root, original in zip(outer, originals, strict=True):
                self._move(root, self.found[node][root], self.builder.read(original))
            self.copy(node)
            for root, original in zip(outer, originals, strict=True):
                if self.aliasing.may_write(node, root):
                    self.builder.write(original, self.builder.read(self.homes[root]))
            self.homes = homes
        else:
            self.copy(node)

    def _move(self, root: Value, order: tuple[int, ...], contents: Value | None = None) -> None:
        unset = Tensor(root.dtype, self.dims(root.shape))
        self.homes[root] = self.builder.allocate(contents or unset, order)
        self.lend_name(root, self.homes[root])


def _is_made_in(root: Value, loop: Node) -> bool:
    return any(inner is root.node for inner in loop.regions[0].walk())
