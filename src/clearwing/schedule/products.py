"""Contractions: a call of BLAS for a real matrix product, and loops, which can fuse, for all others."""

from __future__ import annotations

import math

from clearwing.ir import ops
from clearwing.ir.graph import Node, Value
from clearwing.loops import terms
from clearwing.loops.arrays import View, typical_extent
from clearwing.loops.nests import fresh_indices, nest
from clearwing.loops.statements import Routine
from clearwing.schedule.machine import Machine
from clearwing.schedule.stages import reduce_into
from clearwing.schedule.sums import label_extents
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, IndexMap, axis, dense_strides, product

_LEAST_SIDE = 4
_LEAST_VOLUME = 4096
_LEAST_ROWS = 16
_BLAS_SIDE = 16  # A shorter side takes BLAS about as long as this one.
_CACHED_BYTES = 1 << 15
_WORTH_COMPILING = 3 * 10**7  # Multiplications. Loops take some 40 ms longer to compile than a call.

Labels = tuple[int, ...]


@frozen
class _Groups:
    """The labels of `result[batch, rows, columns] = left[batch, rows, inner] @ right[batch, inner, columns]`."""

    batch: Labels
    rows: Labels
    columns: Labels
    inner: Labels


def _groups(op: ops.Contract) -> _Groups | None:
    if len(op.operands) != 2:
        return None
    left, right = op.operands
    if not {*left} ^ {*right} <= {*op.result}:
        return None
    return _Groups(
        tuple(label for label in op.result if label in left and label in right),
        tuple(label for label in op.result if label not in right),
        tuple(label for label in op.result if label not in left),
        tuple(label for label in left if label not in op.result),
    )


def suits_blas(node: Node, machine: Machine, runs: float) -> bool:
    """Whether a contraction that `runs` so many times is a matrix product that BLAS does best."""
    assert isinstance(node.op, ops.Contract)
    groups, extents = _groups(node.op), label_extents(node)
    if groups is None or not machine.has_blas or node.output.dtype.char not in "fdFD":
        return False
    sides = _sides(groups, extents)
    if min(sides) < _LEAST_SIDE or math.prod(sides) < _LEAST_VOLUME:
        return False
    batch = math.prod(typical_extent(extents[label]) for label in groups.batch)
    return not _suits_registers(node) or runs * batch * math.prod(max(n, _BLAS_SIDE) for n in sides) < _WORTH_COMPILING


def _sides(groups: _Groups, extents: dict[int, Dim]) -> list[int]:
    return [
        math.prod(typical_extent(extents[x]) for x in labels) for labels in (groups.rows, groups.columns, groups.inner)
    ]


def _suits_registers(node: Node) -> bool:
    """Whether rows meet a matrix that stays in the first cache. Jammed loops then need no packing, and can fuse."""
    assert isinstance(node.op, ops.Contract)
    groups, dtype, left = _groups(node.op), node.output.dtype, node.inputs[0]
    if groups is None or dtype.char not in "fd" or len(groups.columns) != 1 or len(groups.inner) != 1:
        return False
    rows, columns, inner = _sides(groups, label_extents(node))
    is_turned = isinstance(left.op, ops.Reindex) and left.op.map.targets[-1:] != (axis(len(left.shape) - 1),)
    if is_turned or node.op.operands[0][-1:] != groups.inner:
        return False
    return (
        rows >= _LEAST_ROWS and min(columns, inner) >= _LEAST_SIDE and columns * inner * dtype.itemsize <= _CACHED_BYTES
    )


def lower_contract(space: Workspace, node: Node) -> None:
    assert isinstance(node.op, ops.Contract)
    extents = label_extents(node)
    labels = list(dict.fromkeys([*node.op.result, *extents]))
    at = dict(zip(labels, fresh_indices(tuple(extents[label] for label in labels)), strict=True))
    empty = 0 in extents.values()
    places = [tuple(at[label] for label in labels) for labels in node.op.operands]
    term = terms.literal(0, node.output.dtype) if empty else space.elements().summand(node, places)
    kept = tuple(at[label] for label in node.op.result)
    reduce_into(
        space, node.output, "add", tuple(at.values()), kept, term, contracts=True, as_given=_suits_registers(node)
    )


def call_blas(space: Workspace, node: Node) -> None:
    op = node.op
    assert isinstance(op, ops.Contract)
    groups, extents = _groups(op), label_extents(node)
    assert groups is not None
    batch = fresh_indices(tuple(extents[label] for label in groups.batch))

    def operand(value: Value, labels: Labels, rows: Labels, columns: Labels) -> View:
        view = _transposed(space.in_memory(value), labels, groups.batch + rows + columns)
        matrix = _as_matrix(view, batch, len(rows)) if view.array.dtype.isnative else None
        return matrix or _certainly_as_matrix(space.native(view), batch, len(rows))

    left = operand(node.inputs[0], op.operands[0], groups.rows, groups.inner)
    right = operand(node.inputs[1], op.operands[1], groups.inner, groups.columns)
    grouped = groups.batch + groups.rows + groups.columns
    out = _transposed(space.storage(node.output, [op.result.index(x) for x in grouped]).whole(), op.result, grouped)
    direct = _as_matrix(out, batch, len(groups.rows))
    target = out if direct else space.temporary(node.output.dtype, out.shape).whole()
    result = direct or _certainly_as_matrix(target, batch, len(groups.rows))
    space.add(nest(batch, Routine("gemm", (left, right), (result,), spans=node.spans), node.spans))
    if not direct:
        space.fill(out, lambda indices: terms.load(target.at(*indices)))


def _transposed(view: View, labels: Labels, wanted: Labels) -> View:
    return view.reindex(IndexMap.transpose(view.shape, [labels.index(label) for label in wanted]))


def _as_matrix(view: View, batch: Indices, row_axes: int) -> View | None:
    """One matrix of the batch, whose rows and columns each span a group of axes, if those have one stride."""
    shape = view.shape[len(batch) :]
    view = view.reindex(IndexMap(shape, (*batch, *(axis(position) for position in range(len(shape))))))
    if len(shape) == 2:
        return view
    assert view.layout is not None
    sides, steps = [], []
    for group in (slice(row_axes), slice(row_axes, None)):
        extents, strides = shape[group], view.layout[1][group]
        moving = [(a, b) for n, a, b in zip(extents, strides, dense_strides(extents), strict=True) if n != 1]
        if any(stride != moving[-1][0] * dense for stride, dense in moving):
            return None
        sides.append(product(extents))
        steps.append(moving[-1][0])
    return view.recast(view.array.dtype, tuple(sides), tuple(steps))


def _certainly_as_matrix(dense: View, batch: Indices, row_axes: int) -> View:
    matrix = _as_matrix(dense, batch, row_axes)
    assert matrix is not None
    return matrix
