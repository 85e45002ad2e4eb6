"""Computes on whole arrays under a mask, where the program compressed them only to expand or reduce them.

`x[m] = f(x[m])` becomes a select, and `x[m].sum()` a sum with zeros in place of the rest. Where each element
of a mask picks a long row, the rows are gathered instead, so that the work follows their number. Sums over the pairs
from `np.triu_indices` become sums over a triangle, in which neighbours lie side by side. `x[~m]` has as many
elements as `x[m]` leaves.
"""

from __future__ import annotations

from collections.abc import Sequence

from clearwing.analysis.masks import counted_mask, opposite_of, picked_by, picking_masks
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.elementwise import identity_of
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.simplify.base import Pass
from clearwing.simplify.spreading import DEEPEST, WIDE_ROW, Spreader, is_triangle, spread_axes
from clearwing.symbolic import Dim, IndexMap, Shape, at_most, axis, hint, product

_HEAVY = 200  # The work for one element beyond which picking costs little beside it.


def remove_compression(graph: Graph) -> Graph:
    if not any(isinstance(node.op, ops.Compress | ops.Expand) for node in graph.body.walk()):
        return graph
    return _Masks(graph).run_if_useful()


def gather_wide_rows(graph: Graph) -> Graph:
    """A `Compress` is stored, whereas a `Gather` fuses with its users."""
    wide = [node for node in graph.body.walk() if _picks_wide_rows(node)]
    uses = Uses(graph) if wide else None
    chosen = {node for node in wide if uses and _is_only_reduced(node, uses)}
    return _GatherRows(graph, chosen).run() if chosen else graph


def _has_wide_rows(tensor: Value, along: int, mask: Value) -> bool:
    row = product(extent for k, extent in enumerate(tensor.shape) if k != along)
    return len(mask.shape) == 1 and hint(row) >= WIDE_ROW


def _picks_wide_rows(node: Node) -> bool:
    return isinstance(node.op, ops.Compress) and _has_wide_rows(node.output, 0, node.inputs[1])


def _is_only_reduced(compress: Node, uses: Uses) -> bool:
    """Whether the rows go into reductions, and no loop or other op would need them stored after all."""
    pending = [compress]
    for node in pending:
        for user in uses.users(node.output):
            if len(pending) > DEEPEST or uses.home(user) is not uses.home(compress):
                return False
            if isinstance(user.op, ops.Elementwise | ops.Cast | ops.Reindex):
                pending.append(user)
            elif not isinstance(user.op, ops.Reduce):
                return False
    return True


class _GatherRows(Pass):
    def __init__(self, graph: Graph, chosen: set[Node]) -> None:
        super().__init__(graph)
        self.chosen = chosen

    def visit(self, node: Node) -> None:
        if node not in self.chosen:
            return self.copy(node)
        rows, mask = self.operands(node)
        picked = self.apply(node, self.builder.apply(ops.Iota(IndexMap.identity(mask.shape))), mask)
        return self.define(node.output, self.builder.apply(ops.Gather(), rows, picked))


class _Masks(Pass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.masks: dict[Dim, Value] = {}  # The new mask that each count belongs to.
        self.picking = picking_masks(graph)
        picked = picked_by(graph)
        self.remainders = {mask: opposite for mask in picked if (opposite := opposite_of(mask)) in picked}

    def visit(self, node: Node) -> None:
        result = None
        match node.op:
            case ops.Compress(count):
                self.masks[self.dim(count)] = self.value(node.inputs[1])
            case ops.Expand():
                packed, chooser = self.operands(node)
                result = Spreader(self.builder, chooser, widens=True).spread(packed, 0)
            case ops.Reduce() if (mask := counted_mask(node)) and (opposite := self.remainders.get(mask)):
                result = self.builder.index(product(self.dims(mask.shape)) - self.builder.count(self.value(opposite)))
            case ops.Reduce() as reduction if counted_mask(node) not in self.picking:
                result = self._masked_reduction(reduction, *self.operands(node))
            case ops.Scatter(None) if self._write_under_mask(*self.operands(node)):
                self.changed = True
                return
            case ops.Scatter("add", True) if self._tally_along_mask(*self.operands(node)):
                self.changed = True
                return
        if result is None:
            self.copy(node)
        else:
            self.define(node.output, result)
            self.changed = True

    def copy_region(
        self, owner: Node, region: Region, results: Sequence[Value], parameters: Sequence[Value] = ()
    ) -> Region:
        """What is compressed once and then reduced in a loop stays compressed, if the mask may be sparse."""
        outer, is_loop = self.masks, isinstance(owner.op, ops.Loop)
        self.masks = {count: mask for count, mask in outer.items() if not is_loop or is_triangle(mask, count)}
        copied = super().copy_region(owner, region, results, parameters)
        self.masks = outer
        return copied

    def _masked_reduction(self, op: ops.Reduce, tensor: Value) -> Value | None:
        if op.combiner == "multiply" and tensor.dtype.kind == "c":
            return None  # A complex infinity times one is not itself.
        for along in op.axes:
            mask = self.masks.get(tensor.shape[along])
            if mask is not None and (padded := self._padded(tensor, along, mask, op.combiner)) is not None:
                wider = ops.Reduce(op.combiner, spread_axes(op.axes, along, len(mask.shape)))
                return self._masked_reduction(wider, padded) or self.builder.apply(wider, padded)
        return None

    def _padded(self, tensor: Value, along: int, mask: Value, combiner: str) -> Value | None:
        """The terms of a reduction at every position of their mask, unless a sparse one would waste too much."""
        spreader = Spreader(self.builder, mask)
        if _has_wide_rows(tensor, along, mask) or (whole := spreader.spread(tensor, along)) is None:
            return None
        count = tensor.shape[along]
        is_coincidence = isinstance(count, int) and not spreader.has_met_mask
        if is_coincidence or (spreader.work > _HEAVY and not is_triangle(mask, count)):
            return None
        neutral = self.builder.constant(identity_of(combiner, tensor.dtype))
        return self.builder.elementwise("where", self._stretch(mask, whole.shape, along), whole, neutral)

    def _tally_along_mask(self, ref: Value, tensor: Value, index: Value, *others: Value) -> bool:
        """Turns `np.bincount(rows, weights)`, for the rows or the columns of a mask, into sums along it."""
        mask = self.masks.get(tensor.shape[0]) if len(tensor.shape) == 1 and not others else None
        if mask is None or (along := self._axis_of(index, mask)) is None or not at_most(mask.shape[along], *ref.shape):
            return False
        if (padded := self._padded(tensor, 0, mask, "add")) is not None:
            sums = self.builder.apply(ops.Reduce("add", tuple(k for k in range(len(mask.shape)) if k != along)), padded)
            bins = self.builder.reindex(ref, IndexMap.identity(sums.shape))
            self.builder.write(bins, self.builder.elementwise("add", self.builder.read(bins), sums))
        return padded is not None

    def _axis_of(self, index: Value, mask: Value) -> int | None:
        """The axis along which the indices are the positions of a mask's true elements, if there is one."""
        positions = Spreader(self.builder, mask).spread(index, 0)
        grids = {ops.Iota(IndexMap(mask.shape, (axis(k),))): k for k in range(len(mask.shape))}
        return grids.get(positions.op) if positions and isinstance(positions.op, ops.Iota) else None

    def _write_under_mask(self, ref: Value, tensor: Value, *indices: Value) -> bool:
        """Turns `x[np.nonzero(m)] = y` into a select."""
        mask = self.masks.get(tensor.shape[0]) if len(indices[0].shape) == 1 else None
        if mask is None or mask.shape != ref.shape[: len(indices)]:
            return False
        if any(self._axis_of(index, mask) != k for k, index in enumerate(indices)):
            return False
        if (whole := Spreader(self.builder, mask).spread(tensor, 0)) is not None:
            chosen = self._stretch(mask, ref.shape, 0)
            self.builder.write(ref, self.builder.elementwise("where", chosen, whole, self.builder.read(ref)))
        return whole is not None

    def _stretch(self, mask: Value, shape: Shape, along: int) -> Value:
        return self.builder.reindex(mask, IndexMap(shape, tuple(axis(along + k) for k in range(len(mask.shape)))))
