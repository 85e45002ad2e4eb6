"""Contractions: a call of BLAS for a real matrix product, and loops, which can fuse, for all others."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce

from clearwing.ir import ops
from clearwing.ir.graph import Node
from clearwing.loops import terms
from clearwing.loops.arrays import View, typical_extent
from clearwing.loops.nests import fresh_indices, nest, spanned_by, typical_step
from clearwing.loops.statements import Block, Routine, Store
from clearwing.loops.terms import Term
from clearwing.loops.unroll import unroll_short_rows
from clearwing.schedule.machine import Machine
from clearwing.schedule.stages import reduce_into
from clearwing.schedule.sums import label_extents
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, IndexMap, Symbol, axis, dense_strides, hint, interval, product

_LEAST_SIDE = 4
_LEAST_VOLUME = 4096
_LEAST_ROWS = 8
_FEW_VECTORS, _LONG = 6, 128
_PACKING_ROWS, _LONG_DOT = 16, 32
_BLAS_SIDE = 16  # A shorter side takes BLAS about as long as this one.
_PACKING_SHARE = 2  # BLAS packs a shared matrix again in each call, which narrower partners do not repay.
_CACHED_BYTES = 1 << 15
_FEW_STREAMS = 16
_WORTH_COMPILING = 2 * 10**6  # Multiplications. Loops take some 40 ms longer to compile than a call.

Labels = tuple[int, ...]


@frozen
class _Groups:
    """The labels of `result[batch, rows, columns] = left[batch, rows, inner] @ right[batch, inner, columns]`."""

    batch: Labels
    rows: Labels
    columns: Labels
    inner: Labels


def _groups(node: Node) -> _Groups | None:
    op = node.op
    assert isinstance(op, ops.Contract)
    if len(op.operands) != 2:
        return None
    left, right = op.operands
    if not {*left} ^ {*right} <= {*op.result}:
        return None
    groups = _Groups(
        tuple(label for label in op.result if label in left and label in right),
        tuple(label for label in op.result if label not in right),
        tuple(label for label in op.result if label not in left),
        tuple(label for label in left if label not in op.result),
    )
    if not _meets_small_stack(groups, right, node):
        return groups
    batch = tuple(label for label in op.result if label in groups.batch + groups.columns[:-1])
    return replace(groups, batch=batch, columns=groups.columns[-1:])


def _meets_small_stack(groups: _Groups, right: Labels, node: Node) -> bool:
    """Whether it is `small @ stack`, for real matrices that would take longer to lay side by side than to multiply."""
    if len(groups.columns) < 2 or right[-2:] != groups.inner + groups.columns[-1:] or node.output.dtype.kind != "f":
        return False
    rows, columns, inner = _sides(replace(groups, columns=groups.columns[-1:]), label_extents(node))
    return max(rows, columns, inner) <= _BLAS_SIDE


def suits_blas(node: Node, machine: Machine, runs: float) -> bool:
    """Whether a contraction that `runs` so many times is a matrix product that BLAS does best."""
    groups, extents = _groups(node), label_extents(node)
    if groups is None or not machine.has_blas or node.output.dtype.char not in "fdFD":
        return False
    sides = _sides(groups, extents)
    if min(sides) < _LEAST_SIDE or math.prod(sides) < _LEAST_VOLUME:
        return False
    batch = math.prod(typical_extent(extents[label]) for label in groups.batch)
    is_brief = runs * batch * math.prod(max(n, _BLAS_SIDE) for n in sides) < _WORTH_COMPILING
    return is_brief or not (suits_registers(node) or _is_narrow(node))


def _sides(groups: _Groups, extents: dict[int, Dim]) -> list[int]:
    """Loops are slow along a short side that only the run knows, and it may well be longer than was guessed."""
    sides = ([extents[x] for x in labels] for labels in (groups.rows, groups.columns, groups.inner))
    return [max(math.prod(map(typical_extent, side)), min(interval(product(side))[1], _LEAST_SIDE)) for side in sides]


def _plain_groups(node: Node, or_small: bool = False) -> _Groups | None:
    """Those of a real product with one axis to add along, and one for its columns `or_small` ones."""
    if (groups := _groups(node)) is None or node.output.dtype.char not in "fd" or len(groups.inner) != 1:
        return None
    columns = product([label_extents(node)[label] for label in groups.columns])
    is_small = or_small and bool(groups.columns) and isinstance(columns, int) and columns <= _BLAS_SIDE
    return groups if len(groups.columns) == 1 or is_small else None


def suits_registers(node: Node) -> bool:
    """Whether rows meet a matrix that stays in the first cache. Jammed loops then need little packing, and can fuse."""
    assert isinstance(node.op, ops.Contract)
    if (groups := _plain_groups(node, or_small=True)) is None:
        return False
    left, extents, itemsize = node.inputs[0], label_extents(node), node.output.dtype.itemsize
    rows, columns, inner = _sides(groups, extents)
    is_turned = isinstance(left.op, ops.Reindex) and left.op.map.targets[-1:] != (axis(len(left.shape) - 1),)
    is_streamed = rows * inner * itemsize > _CACHED_BYTES and max(inner, columns) > _FEW_STREAMS
    if (is_turned or node.op.operands[0][-1:] != groups.inner) and is_streamed:
        return False
    if _may_be_short(extents[groups.columns[0]]):
        return False
    return rows >= _LEAST_ROWS and min(columns, inner) >= _LEAST_SIDE and columns * inner * itemsize <= _CACHED_BYTES


def _may_be_short(extent: Dim) -> bool:
    return not isinstance(extent, int) and typical_extent(extent) < _LEAST_SIDE


def _is_narrow(node: Node) -> bool:
    """Whether a large matrix meets a few vectors. BLAS would spend most of its time on packing the matrix."""
    if (groups := _plain_groups(node)) is None:
        return False
    extents = label_extents(node)
    few, many = sorted((product([extents[x] for x in side]) for side in (groups.rows, groups.columns)), key=hint)
    return isinstance(few, int) and 1 < few <= _FEW_VECTORS and min(hint(many), hint(extents[groups.inner[0]])) >= _LONG


def lower_contract(space: Workspace, node: Node) -> None:
    assert isinstance(node.op, ops.Contract)
    extents = label_extents(node)
    labels = list(dict.fromkeys([*node.op.result, *extents]))
    at = dict(zip(labels, fresh_indices(tuple(extents[label] for label in labels)), strict=True))
    indices, kept = tuple(at.values()), tuple(at[label] for label in node.op.result)
    if 0 in extents.values():
        reduce_into(space, node.output, "add", indices, kept, terms.literal(0, node.output.dtype))
        return
    elements, places = space.elements(), [tuple(at[label] for label in labels) for labels in node.op.operands]
    factors = [elements(operand, place) for operand, place in zip(node.inputs, places, strict=True)]
    groups, in_registers = _plain_groups(node), suits_registers(node)
    if groups and in_registers and _repays_packing(groups, extents) and _strides(factors[1], at[groups.columns[0]]):
        factors[1] = _packed(space, factors[1], tuple(at[x] for x in groups.batch + groups.inner + groups.columns))
    term = reduce(lambda a, b: terms.apply("multiply", a, b, spans=node.spans), factors)
    if groups and not in_registers and _is_narrow(node):
        few, many = sorted((groups.rows, groups.columns), key=lambda side: math.prod(hint(extents[x]) for x in side))
        if not _strides(term, at[many[-1]]):
            _combine_rows(space, node, at, replace(groups, rows=few, columns=many), term)
            return
    reduce_into(space, node.output, "add", indices, kept, term, contracts=True, as_given=in_registers)


def _strides(term: Term, index: Dim) -> bool:
    """Whether a vector along an index would not find the term's operands side by side."""
    return isinstance(index, Symbol) and any(typical_step(at, index) > 1 for at in terms.loaded_places(term))


def _repays_packing(groups: _Groups, extents: dict[int, Dim]) -> bool:
    """A few long rows do better as dot products. A lone matrix is packed later, ahead of any loops around it."""
    rows, _, inner = _sides(groups, extents)
    return bool(groups.batch) and (rows >= _PACKING_ROWS or inner < _LONG_DOT)


def _packed(space: Workspace, factor: Term, indices: Indices) -> Term:
    """A copy in the order of the indices. Fusion leaves one matrix of it at a time."""
    copy = space.temporary(factor.dtype, spanned_by(indices)).at(*indices)
    space.add(nest(indices, Store(copy, factor, spans=space.spans), space.spans))
    return terms.load(copy, space.spans)


def _combine_rows(space: Workspace, node: Node, at: dict[int, Dim], groups: _Groups, term: Term) -> None:
    """Each row of a large matrix is read once, and added to the few rows of the product."""
    assert isinstance(node.op, ops.Contract)
    sides = groups.batch, groups.rows, groups.columns, groups.inner, node.op.result
    batch, rows, columns, inner, kept = (tuple(at[label] for label in side) for side in sides)
    sums = space.temporary(term.dtype, spanned_by(batch + rows + columns))
    space.fill(sums.whole(), lambda _: terms.literal(0, term.dtype))
    step = Store(sums.at(*batch, *rows, *columns), term, "add", contracts=True, spans=space.spans)
    space.add(nest(batch + inner + columns, unroll_short_rows(Block.of(nest(rows, step))), space.spans))
    space.add(space.sweep(kept, Store(space.storage(node.output).at(*kept), terms.load(step.place))))


def call_blas(space: Workspace, node: Node) -> None:
    op = node.op
    assert isinstance(op, ops.Contract)
    groups, extents = _groups(node), label_extents(node)
    assert groups is not None
    views = [space.in_memory(value) for value in node.inputs]
    groups = _with_stacks_looped(groups, extents, op, views)
    batch = fresh_indices(tuple(extents[label] for label in groups.batch))

    def operand(position: int, rows: Labels, columns: Labels) -> View:
        labels = op.operands[position]
        stacked = tuple(label for label in groups.batch if label in labels)
        view = _transposed(views[position], labels, stacked + rows + columns)
        indices = tuple(batch[groups.batch.index(label)] for label in stacked)
        matrix = _as_matrix(view, indices, len(rows)) if view.array.dtype.isnative else None
        key = node.inputs[position], tuple(map(labels.index, stacked + rows + columns))
        if matrix is None and key not in space.known:  # Other products may need the same copy.
            space.known[key] = (space.native(view).array,)
        return matrix or _certainly_as_matrix(space.known[key][0].whole(), indices, len(rows))

    left, right = operand(0, groups.rows, groups.inner), operand(1, groups.inner, groups.columns)
    grouped = groups.batch + groups.rows + groups.columns
    out = _transposed(space.storage(node.output, [op.result.index(x) for x in grouped]).whole(), op.result, grouped)
    direct = _as_matrix(out, batch, len(groups.rows))
    target = out if direct else space.temporary(node.output.dtype, out.shape).whole()
    result = direct or _certainly_as_matrix(target, batch, len(groups.rows))
    space.add(nest(batch, Routine("gemm", (left, right), (result,), spans=node.spans), node.spans))
    if not direct:
        space.fill(out, lambda indices: terms.load(target.at(*indices)))


def _with_stacks_looped(groups: _Groups, extents: dict[int, Dim], op: ops.Contract, views: list[View]) -> _Groups:
    """In `w @ stack`, a call for each matrix saves copying them all side by side, and the result back."""

    def size(labels: Labels) -> int:
        return math.prod(typical_extent(extents[label]) for label in labels)

    def stack_of(position: int, side: Labels, other: Labels) -> Labels:
        labels, view = op.operands[position], views[position]
        for cut in range(len(side)):
            stack, rest = groups.batch + side[:cut], side[cut:]
            whole = _transposed(view, labels, stack + groups.inner + rest)
            if matrix := _as_matrix(whole, fresh_indices(whole.shape[: len(stack)]), len(groups.inner)):
                is_wide = size(rest) >= max(_BLAS_SIDE, min(size(other), size(groups.inner)) // _PACKING_SHARE)
                is_usable = matrix.layout is not None and 1 in matrix.layout[1] and view.array.dtype.isnative
                is_large = size(rest + other + groups.inner) >= _LEAST_VOLUME
                return side[:cut] if is_wide and is_usable and is_large else ()
        return ()

    rows, columns = stack_of(0, groups.rows, groups.columns), stack_of(1, groups.columns, groups.rows)
    batch = tuple(label for label in op.result if label in groups.batch + rows + columns)
    return _Groups(batch, groups.rows[len(rows) :], groups.columns[len(columns) :], groups.inner)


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
