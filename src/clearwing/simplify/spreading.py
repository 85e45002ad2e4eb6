"""Recomputes a compressed tensor from what was compressed: at every position of its mask, or at fewer."""

from __future__ import annotations

from collections.abc import Sequence

from clearwing.analysis.ranges import in_range
from clearwing.ir import ops
from clearwing.ir.builder import Builder
from clearwing.ir.elementwise import ORDERINGS, PRIMITIVES
from clearwing.ir.graph import Value
from clearwing.simplify.sizes import typical_size
from clearwing.symbolic import Dim, IndexMap, Shape, Symbol, axis, free_symbols, hint, product, substitute

DEEPEST = 100  # Which keeps the recursion well within Python's limit.
WIDE_ROW = 32
_GATHER = 16  # The cost of picking an element, in vector additions.
_DENSE = 4


def is_triangle(mask: Value, count: Dim) -> bool:
    """Whether it compares rows with columns, as that of `np.triu_indices` does, and is true in a good part of them."""
    test = mask.operands[0] if mask.op == ops.Elementwise("invert") else mask
    orders = isinstance(test.op, ops.Elementwise) and test.op.name in ORDERINGS and len(mask.shape) == 2
    return (
        orders and all(isinstance(x.op, ops.Iota) for x in test.operands) and _DENSE * hint(count) >= typical_size(mask)
    )


def spread_axes(axes: Sequence[int], along: int, rank: int) -> tuple[int, ...]:
    """Where axes go when the one at `along` becomes `rank` of them."""
    spread = (range(k, k + rank) if k == along else [k if k < along else k + rank - 1] for k in axes)
    return tuple(k for group in spread for k in group)


def _widens(tensor: Value, along: int, narrow: Value) -> bool:
    """Whether it makes a long row of each picked element, as an outer product does. Those then cost little to pick."""
    count = tensor.shape[along]
    wide, rest = (hint(product(extent for extent in each.shape if extent != count)) for each in (tensor, narrow))
    return count in narrow.shape and wide >= WIDE_ROW * rest


class Spreader:
    """Recomputes at every position of the mask. Only ops that cannot fault are recomputed.

    It `widens` an element into a long row only for a select, which skips the rows that its mask leaves out.
    """

    def __init__(self, builder: Builder, mask: Value, widens: bool = False) -> None:
        self.builder, self.mask, self.widens = builder, mask, widens
        self.extents: Shape = mask.shape
        self.done: dict[tuple[Value, int], Value | None] = {}
        self.depth = 0
        self.has_met_mask = False

    @property
    def work(self) -> float:
        """The cost of all that was recomputed, for one position."""
        tensors = {tensor for tensor in self.done.values() if tensor is not None}
        return sum(_cost(tensor.op) * typical_size(tensor) for tensor in tensors) / max(typical_size(self.mask), 1)

    def spread(self, tensor: Value, along: int) -> Value | None:
        """A tensor with `extents` in place of the compressed axis `along`, and equal where the mask is true."""
        if (tensor, along) not in self.done and self.depth < DEEPEST:
            self.depth += 1
            with self.builder.located(tensor.node.spans if tensor.node else self.builder.spans):
                self.done[tensor, along] = self._spread(tensor, along)
            self.depth -= 1
        return self.done.get((tensor, along))

    def _uncompressed(self, whole: Value) -> Value:
        return whole

    def _spread(self, tensor: Value, along: int) -> Value | None:
        rank = len(self.extents)
        match tensor.op, tensor.operands:
            case ops.Compress(), [whole, mask] if mask is self.mask and along == 0:
                self.has_met_mask = True
                return self._uncompressed(whole)
            case (ops.Elementwise() | ops.Cast()) as op, operands:
                return self._apply(op, [x if x.is_scalar else self.spread(x, along) for x in operands])
            case (ops.Reindex(), [narrow]) | (ops.Gather(), [_, narrow, *_]) if not self.widens and _widens(
                tensor, along, narrow
            ):
                return None
            case ops.Reindex(index_map), [source]:
                return self._spread_reindex(index_map, source, along)
            case ops.Reduce(combiner, axes), [source]:
                inner = [k for k in range(len(source.shape)) if k not in axes][along]
                return self._apply(ops.Reduce(combiner, spread_axes(axes, inner, rank)), [self.spread(source, inner)])
            case ops.Concatenate(joined), parts if joined != along:
                (moved,) = spread_axes([joined], along, rank)
                return self._apply(ops.Concatenate(moved), [self.spread(part, along) for part in parts])
            case ops.Gather() as op, [source, *indices] if along < len(indices[0].shape):
                return self._apply(op, [source, *(self.spread(index, along) for index in indices)])
        return None

    def _apply(self, op: ops.Op, operands: list[Value | None]) -> Value | None:
        known = [operand for operand in operands if operand is not None]
        return self.builder.apply(op, *known) if len(known) == len(operands) else None

    def _spread_reindex(self, index_map: IndexMap, source: Value, along: int) -> Value | None:
        rank, old = len(self.extents), index_map.shape
        shape = (*old[:along], *self.extents, *old[along + 1 :])
        shift: dict[Symbol, Dim] = {axis(k): axis(k + rank - 1) for k in range(along + 1, len(old))}
        targets = [substitute(target, shift) for target in index_map.targets]
        match [k for k, target in enumerate(index_map.targets) if axis(along) in free_symbols(target)]:
            case [] if in_range(index_map, source.shape):
                return self.builder.reindex(source, IndexMap(shape, tuple(targets)))
            case [k] if index_map.targets[k] == axis(along) and source.shape[k] == old[along]:
                targets[k : k + 1] = [axis(along + offset) for offset in range(rank)]
                return self._apply(ops.Reindex(IndexMap(shape, tuple(targets))), [self.spread(source, k)])
        return None


class Sifter(Spreader):
    """Recomputes at the `count` positions of a `narrower` mask, all of which the first one picks too."""

    def __init__(self, builder: Builder, mask: Value, narrower: Value, count: Dim) -> None:
        super().__init__(builder, mask)
        self.narrower, self.extents = narrower, (count,)

    def _uncompressed(self, whole: Value) -> Value:
        return self.builder.apply(ops.Compress(*self.extents), whole, self.narrower)


def _cost(op: ops.Op | None) -> int:
    return PRIMITIVES[op.name].cost if isinstance(op, ops.Elementwise) else _GATHER * isinstance(op, ops.Gather)
