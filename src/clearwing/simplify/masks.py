"""Computes on whole arrays under a mask, where the program compressed them only to expand or reduce them.

`x[m] = f(x[m])` becomes a select, and `x[m].sum()` a sum with zeros in place of the rest. Where each element
of a mask picks a long row, the rows are gathered instead, so that the work follows their number.
"""

from __future__ import annotations

from collections.abc import Sequence

from clearwing.analysis.ranges import in_range
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.builder import Builder
from clearwing.ir.elementwise import identity_of
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.simplify.base import Pass
from clearwing.symbolic import Dim, IndexMap, Shape, Symbol, axis, free_symbols, hint, product, substitute

_DEEPEST = 100  # Which keeps the recursion well within Python's limit.
_WIDE_ROW = 32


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
    return len(mask.shape) == 1 and hint(row) >= _WIDE_ROW


def _widens(tensor: Value, along: int, narrow: Value) -> bool:
    """Whether it makes a long row of each picked element, as an outer product does. Those then cost little to pick."""
    count = tensor.shape[along]
    wide, rest = (hint(product(extent for extent in each.shape if extent != count)) for each in (tensor, narrow))
    return count in narrow.shape and wide >= _WIDE_ROW * rest


def _picks_wide_rows(node: Node) -> bool:
    return isinstance(node.op, ops.Compress) and _has_wide_rows(node.output, 0, node.inputs[1])


def _is_only_reduced(compress: Node, uses: Uses) -> bool:
    """Whether the rows go into reductions, and no loop or other op would need them stored after all."""
    pending = [compress]
    for node in pending:
        for user in uses.users(node.output):
            if len(pending) > _DEEPEST or uses.home(user) is not uses.home(compress):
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

    def visit(self, node: Node) -> None:
        result = None
        match node.op:
            case ops.Compress(count):
                self.masks[self.dim(count)] = self.value(node.inputs[1])
            case ops.Expand():
                packed, mask = self.operands(node)
                result = _Spreader(self.builder, mask).spread(packed, 0)
            case ops.Reduce() as reduction:
                result = self._masked_reduction(reduction, *self.operands(node))
            case ops.Scatter() as scatter if self._write_under_mask(scatter, *self.operands(node)):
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
        """What is compressed once and then reduced in a loop stays compressed, since the mask may be sparse."""
        outer = self.masks
        self.masks = {} if isinstance(owner.op, ops.Loop) else dict(outer)
        copied = super().copy_region(owner, region, results, parameters)
        self.masks = outer
        return copied

    def _masked_reduction(self, op: ops.Reduce, tensor: Value) -> Value | None:
        if op.combiner == "multiply" and tensor.dtype.kind == "c":
            return None  # A complex infinity times one is not itself.
        for along in op.axes:
            mask = self.masks.get(tensor.shape[along])
            if mask is None or _has_wide_rows(tensor, along, mask):
                continue
            if (whole := _Spreader(self.builder, mask).spread(tensor, along)) is not None:
                neutral = self.builder.constant(identity_of(op.combiner, tensor.dtype))
                padded = self.builder.elementwise("where", self._stretch(mask, whole.shape, along), whole, neutral)
                wider = ops.Reduce(op.combiner, _spread_axes(op.axes, along, len(mask.shape)))
                return self._masked_reduction(wider, padded) or self.builder.apply(wider, padded)
        return None

    def _write_under_mask(self, op: ops.Scatter, ref: Value, tensor: Value, *indices: Value) -> bool:
        """Turns `x[np.nonzero(m)] = y` into a select."""
        mask = self.masks.get(tensor.shape[0]) if len(indices[0].shape) == 1 else None
        if op.combiner is not None or mask is None or mask.shape != ref.shape[: len(indices)]:
            return False
        spreader = _Spreader(self.builder, mask)
        for k, index in enumerate(indices):
            positions = spreader.spread(index, 0)
            if positions is None or positions.op != ops.Iota(IndexMap(mask.shape, (axis(k),))):
                return False
        if (whole := spreader.spread(tensor, 0)) is not None:
            chosen = self._stretch(mask, ref.shape, 0)
            self.builder.write(ref, self.builder.elementwise("where", chosen, whole, self.builder.read(ref)))
        return whole is not None

    def _stretch(self, mask: Value, shape: Shape, along: int) -> Value:
        return self.builder.reindex(mask, IndexMap(shape, tuple(axis(along + k) for k in range(len(mask.shape)))))


def _spread_axes(axes: Sequence[int], along: int, rank: int) -> tuple[int, ...]:
    """Where axes go when the one at `along` becomes `rank` of them."""
    spread = (range(k, k + rank) if k == along else [k if k < along else k + rank - 1] for k in axes)
    return tuple(k for group in spread for k in group)


class _Spreader:
    """Recomputes compressed tensors at every position of their mask. Only ops that cannot fault are recomputed."""

    def __init__(self, builder: Builder, mask: Value) -> None:
        self.builder, self.mask = builder, mask
        self.done: dict[tuple[Value, int], Value | None] = {}
        self.depth = 0

    def spread(self, tensor: Value, along: int) -> Value | None:
        """A tensor with the mask's axes in place of the compressed axis `along`, and equal where it is true."""
        if (tensor, along) not in self.done and self.depth < _DEEPEST:
            self.depth += 1
            with self.builder.located(tensor.node.spans if tensor.node else self.builder.spans):
                self.done[tensor, along] = self._spread(tensor, along)
            self.depth -= 1
        return self.done.get((tensor, along))

    def _spread(self, tensor: Value, along: int) -> Value | None:
        rank = len(self.mask.shape)
        match tensor.op, tensor.operands:
            case ops.Compress(), [whole, mask] if mask is self.mask and along == 0:
                return whole
            case (ops.Elementwise() | ops.Cast()) as op, operands:
                return self._apply(op, [x if x.is_scalar else self.spread(x, along) for x in operands])
            case (ops.Reindex(), [narrow]) | (ops.Gather(), [_, narrow, *_]) if _widens(tensor, along, narrow):
                return None
            case ops.Reindex(index_map), [source]:
                return self._spread_reindex(index_map, source, along)
            case ops.Reduce(combiner, axes), [source]:
                inner = [k for k in range(len(source.shape)) if k not in axes][along]
                return self._apply(ops.Reduce(combiner, _spread_axes(axes, inner, rank)), [self.spread(source, inner)])
            case ops.Concatenate(joined), parts if joined != along:
                (moved,) = _spread_axes([joined], along, rank)
                return self._apply(ops.Concatenate(moved), [self.spread(part, along) for part in parts])
            case ops.Gather() as op, [source, *indices] if along < len(indices[0].shape):
                return self._apply(op, [source, *(self.spread(index, along) for index in indices)])
        return None

    def _apply(self, op: ops.Op, operands: list[Value | None]) -> Value | None:
        known = [operand for operand in operands if operand is not None]
        return self.builder.apply(op, *known) if len(known) == len(operands) else None

    def _spread_reindex(self, index_map: IndexMap, source: Value, along: int) -> Value | None:
        rank, old = len(self.mask.shape), index_map.shape
        shape = (*old[:along], *self.mask.shape, *old[along + 1 :])
        shift: dict[Symbol, Dim] = {axis(k): axis(k + rank - 1) for k in range(along + 1, len(old))}
        targets = [substitute(target, shift) for target in index_map.targets]
        match [k for k, target in enumerate(index_map.targets) if axis(along) in free_symbols(target)]:
            case [] if in_range(index_map, source.shape):
                return self.builder.reindex(source, IndexMap(shape, tuple(targets)))
            case [k] if index_map.targets[k] == axis(along) and source.shape[k] == old[along]:
                targets[k : k + 1] = [axis(along + offset) for offset in range(rank)]
                return self._apply(ops.Reindex(IndexMap(shape, tuple(targets))), [self.spread(source, k)])
        return None
