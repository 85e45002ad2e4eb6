"""Which nodes can be computed an element at a time, and what each asks of its operands."""

from __future__ import annotations

import math
from collections.abc import Iterator

from clearwing.ir import ops
from clearwing.ir.builder import constant_of, primitive_of
from clearwing.ir.elementwise import ORDERINGS
from clearwing.ir.graph import Node, Value
from clearwing.ir.types import DType, Tensor
from clearwing.loops.arrays import typical_extent
from clearwing.loops.costs import primitive_cost
from clearwing.loops.statements import UNKNOWN_TRIPS
from clearwing.loops.vector_costs import INTERLEAVED
from clearwing.schedule.sums import is_short_sum, summands, summed_extents
from clearwing.schedule.windows import Indices, concatenated, patched, splitting
from clearwing.simplify.folding.broadcasts import varying_axes
from clearwing.symbolic import IndexMap, axis, dense_strides, free_symbols, hint, minimum, product

_INLINE_PARTS = 3
_GATHER_COST = 6
_UNCACHED_BYTES = 1 << 19
_ROW_BYTES = range(32, 1 << 14)


def typical_size(value: Value) -> int:
    return max(math.prod(map(typical_extent, value.shape)), 1)


def typical_trips(node: Node) -> int:
    """How often the regions of a node run, each time that it does."""
    match node.op:
        case ops.Loop(count=int(count)):
            return min(max(count, 1), 10**6)
        case ops.Loop(count=count):
            return min(max(0 if count is None else hint(count), UNKNOWN_TRIPS), 10**6)
    return 1


def distinct_size(value: Value) -> int:
    """Its typical size, without the axes along which it is broadcast."""
    return max(math.prod(typical_extent(value.shape[k]) for k in varying_axes(value)), 1)


def is_inlinable(node: Node) -> bool:
    """Whether one element of the node's tensor can be had without the others."""
    if len(node.outputs) != 1 or not isinstance(node.output.type, Tensor):
        return False
    match node.op:
        case ops.Concatenate():
            return len(node.inputs) <= _INLINE_PARTS
        case ops.Contract() if not summed_extents(node):
            return True
        case ops.Contract() | ops.Reduce("add"):
            return is_short_sum(node)
    return isinstance(node.op, _INLINABLE)


_INLINABLE = (
    ops.Constant,
    ops.Iota,
    ops.Undefined,
    ops.Read,
    ops.Elementwise,
    ops.Cast,
    ops.Reindex,
    ops.Reshape,
    ops.Reinterpret,
    ops.Update,
    ops.Gather,
)


def needs_memory(node: Node) -> bool:
    """Whether the node is another way to look at its operand's memory."""
    if isinstance(node.op, ops.Reshape):
        return splitting(node.inputs[0].shape, node.op.shape) is None
    return isinstance(node.op, ops.Reinterpret) and not _keeps_elements(node)


def _keeps_elements(reinterpret: Node) -> bool:
    """Whether it turns each number into one of the same width, which a register can do."""
    source, target = reinterpret.inputs[0].dtype, reinterpret.output.dtype
    return _is_plain(source) and _is_plain(target) and source.itemsize == target.itemsize


def _is_plain(dtype: DType) -> bool:
    """Whether a register holds each of its bits as it is."""
    return dtype.isnative and (dtype.kind in "iu" or dtype.char in "fd")


def suits_rows(look: Node) -> bool:
    """Whether it gives another width to many short rows, of which only one need be in memory at a time."""
    narrow, wide = sorted((*look.inputs, look.output), key=lambda value: value.dtype.itemsize)
    if narrow.dtype.itemsize == wide.dtype.itemsize or len(wide.shape) < 2 or not _is_plain(look.output.dtype):
        return False
    is_large = typical_size(wide) * wide.dtype.itemsize >= _UNCACHED_BYTES
    return is_large and isinstance(row := wide.shape[-1] * wide.dtype.itemsize, int) and row in _ROW_BYTES


def keeps_bytes(tensor: Value) -> bool:
    """Whether it and its operand would be the same memory, were both in C order."""
    if isinstance(tensor.op, ops.Reindex):
        shape = tensor.operands[0].shape
        is_dense = tensor.op.map.strides(dense_strides(shape)) == (0, dense_strides(tensor.shape))
        return is_dense and product(shape) == product(tensor.shape)
    return tensor.node is not None and needs_memory(tensor.node)


def memory_under(tensor: Value) -> Value:
    """What to store in C order, so that a tensor which `needs_memory` has it."""
    while keeps_bytes(tensor):
        tensor = tensor.operands[0]
    return tensor


def element_cost(node: Node, operand_costs: list[int]) -> int:
    """The cost of one element of an inlinable node, given that of one element of each tensor operand."""
    match node.op:
        case ops.Constant(shape=()) | ops.Undefined():
            return 0
        case ops.Iota(index_map):
            return 1 if index_map.shape else 0
        case ops.Constant() | ops.Read():
            return 1
        case ops.Elementwise(name):
            return sum(operand_costs) + primitive_cost(name, node.inputs[-1].dtype, constant_of(node.inputs[-1]))
        case ops.Cast():
            return sum(operand_costs) + 1
        case ops.Contract() | ops.Reduce():
            return hint(product(summed_extents(node))) * (sum(operand_costs) + 1)
        case ops.Gather():
            row = math.prod(map(typical_extent, node.inputs[0].shape[len(node.inputs) - 1 :]))  # Found once for all.
            return operand_costs[0] + math.ceil((sum(operand_costs[1:]) + _GATHER_COST) / max(row, 1))
    return max(operand_costs)


def is_strided(ref: Value) -> bool:
    """Whether no axis walks through memory closely enough for a vector, as in the column of a wide matrix."""
    steps = [abs(hint(stride)) for stride, extent in zip(ref.strides, ref.shape, strict=True) if extent != 1]
    return min(steps, default=0) > INTERLEAVED


def is_shuffled(tensor: Value) -> bool:
    """Whether it looks at another in an order that no strides describe, as a circulant matrix does."""
    return isinstance(tensor.op, ops.Reindex) and tensor.op.map.strides(dense_strides(tensor.operands[0].shape)) is None


def is_framed(tensor: Value) -> bool:
    """Whether it is most of another within a border of one number, as `np.pad` would make it."""
    if not isinstance(tensor.op, ops.Update):
        return False
    border, inside = tensor.operands
    return not varying_axes(border) and 2 * typical_size(inside) > typical_size(tensor)


def between_ends(tensor: Value) -> tuple[Value, ...]:
    """The parts that lie along its rows, if it is joined of several or framed."""
    if isinstance(tensor.op, ops.Concatenate):
        return tensor.operands if tensor.op.axis == len(tensor.shape) - 1 else ()
    return tensor.operands[1:] if is_framed(tensor) and tensor.operands[1].shape else ()


def compares_indices(tensor: Value) -> bool:
    """Whether it is a mask such as a triangle, which loops can turn into their bounds for as long as they see it."""
    return primitive_of(tensor) in ORDERINGS and all(isinstance(side.op, ops.Iota) for side in tensor.operands)


def operand_reads(node: Node, indices: Indices) -> Iterator[tuple[Value, Indices | None, float]]:
    """For one element of an inlinable node: each operand, its indices if they are plain, and how often it is read."""
    inputs = node.inputs
    match node.op:
        case ops.Elementwise() | ops.Cast():
            yield from ((operand, indices if operand.shape else (), 1) for operand in inputs)
        case ops.Reinterpret() if _keeps_elements(node):
            yield inputs[0], indices, 1
        case ops.Reindex(index_map):
            yield inputs[0], index_map(*indices), _share_if_unstretched(inputs[0], node.output, index_map)
        case ops.Concatenate(along):
            for part, window in zip(inputs, concatenated(inputs, along, indices), strict=True):
                yield part, window.indices, typical_size(part) / typical_size(node.output)
        case ops.Update(index_map):
            yield inputs[0], indices, 1
            yield inputs[1], patched(index_map, indices).indices, typical_size(inputs[1]) / typical_size(node.output)
        case _ if summed_extents(node):
            yield from ((x, at, 1) for each in summands(node, indices) for x, at in zip(inputs, each, strict=True))
        case ops.Read():
            return
        case _:
            yield from ((operand, None, 1) for operand in inputs)


def _share_if_unstretched(source: Value, view: Value, index_map: IndexMap) -> float:
    """An extent that only the run can tell from 1 hardly ever is. It is then the view's, whatever its typical value."""
    share = 1.0
    for own, target in zip(source.shape, index_map.targets, strict=True):
        for k, extent in enumerate(view.shape):
            if free_symbols(own) and target == minimum(own - 1, 1) * axis(k):
                share *= max(typical_extent(own), 1) / max(typical_extent(extent), 1)
    return share
