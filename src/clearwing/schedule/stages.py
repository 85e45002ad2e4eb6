"""The loop nests of the nodes that cannot be inlined: reductions, scans and scatters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clearwing.ir import ops
from clearwing.ir.elementwise import COMBINERS, identity_of, neutral_of
from clearwing.ir.graph import Node, Value
from clearwing.ir.types import BOOL
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.nests import fresh_indices, nest, order_by_stride, spanned_by, typical_step
from clearwing.loops.reductions import as_step
from clearwing.loops.statements import Assign, Block, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Term, loaded_places, subterms
from clearwing.loops.unroll import SHORT_ROW
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace, layout_like
from clearwing.symbolic import Dim, IndexMap, Symbol, at_most, dense_strides, free_symbols, hint, product

_ON_BITS = {"add": "bitwise_or", "maximum": "bitwise_or", "multiply": "bitwise_and", "minimum": "bitwise_and"}
_FEW_ROWS, _MANY_PICKS = 4, 32
_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)


def reduce_into(
    space: Workspace,
    result: Value | None,
    combiner: str,
    indices: Indices,
    kept: Indices,
    term: Term,
    *,
    contracts: bool = False,
    as_given: bool = False,
) -> Array:
    """Combines `term` over all `indices` but the `kept`, into the storage of `result` or into a temporary.

    The loops are ordered by the strides that they walk, or else nest `as_given`.
    """
    shape = spanned_by(kept)
    order = None if as_given else layout_like(kept, indices, term)
    dtype = term.dtype
    term, combiner = widened(term, combiner)
    direct = result is not None and term.dtype == dtype
    total = space.storage(result, order) if result and direct else space.temporary(term.dtype, shape, order)
    space.fill(total.whole(), lambda _: terms.literal(identity_of(combiner, term.dtype), term.dtype))
    step = Store(total.at(*kept), term, combiner, contracts, spans=space.spans)
    reduced = [index for index in indices if index not in kept]
    space.add(nest(indices, step, space.spans) if as_given else space.sweep(indices, step, reduced))
    if term.dtype == dtype:
        return total
    narrow = space.storage(result, order) if result else space.temporary(dtype, shape, order)
    space.fill(narrow.whole(), lambda at: terms.cast(terms.load(total.at(*at)), dtype))
    return narrow


def widened(term: Term, combiner: str) -> tuple[Term, str]:
    """The term in the dtype of its accumulator.

    Halves add up as singles, as in NumPy. Truths stay as wide as what was compared, which saves packing them.
    """
    if term.dtype == _HALF and combiner in ("add", "multiply"):
        return terms.cast(term, _SINGLE), combiner
    if term.dtype == BOOL and (width := _compared_width(term)) > 1:
        return terms.cast(term, np.dtype(f"u{width}")), _ON_BITS.get(combiner, combiner)
    return term, combiner


def _compared_width(truth: Term) -> int:
    """That of the widest numbers that it tests, if they come from memory as wide as that."""
    tested = (x for part in subterms([truth]) if part.dtype == BOOL and isinstance(part, Apply) for x in part.operands)
    widths = (
        min(x.dtype.itemsize, at.array.dtype.itemsize, 8) for x in tested if x.dtype != BOOL for at in loaded_places(x)
    )
    return max(widths, default=1)


def lower_reduce(space: Workspace, node: Node) -> None:
    assert isinstance(node.op, ops.Reduce)
    (operand,) = node.inputs
    indices = fresh_indices(operand.shape)
    kept = tuple(index for axis, index in enumerate(indices) if axis not in node.op.axes)
    term = space.elements()(operand, indices) if 0 not in operand.shape else terms.literal(0, operand.dtype)
    reduce_into(space, node.output, node.op.combiner, indices, kept, term)


def lower_scan(space: Workspace, node: Node) -> None:
    assert isinstance(node.op, ops.Scan)
    (operand,), along = node.inputs, node.op.axis
    if 0 in operand.shape:
        space.storage(node.output)
        return
    indices = fresh_indices(operand.shape)
    element = space.elements()(operand, indices)
    out = space.storage(node.output, layout_like(indices, indices, element))
    step, here = indices[along], out.at(*indices)
    order = order_by_stride(indices, [here, *loaded_places(element)])

    def next_after(previous: Place) -> Term:
        combined = terms.apply(node.op.combiner, terms.load(previous), element, spans=node.spans)  # type: ignore[attr-defined]
        return terms.choose([step - 1], combined, element, eager=True)

    outer, inner = order[: order.index(step)], tuple(order[order.index(step) + 1 :])
    if not isinstance(step, Symbol) or not at_most(product(spanned_by(inner)), SHORT_ROW):
        before = out.at(*indices[:along], step - 1, *indices[along + 1 :])
        space.add(nest(order, Store(here, next_after(before), spans=node.spans), node.spans, [step]))
        return
    running = Array.dense("running", out.dtype, spanned_by(inner)).at(*inner)
    if node.op.combiner not in COMBINERS or out.dtype.kind == "c":  # A complex product with 1 is not exact.
        start, following = Block(), next_after(running)
    else:
        neutral = terms.literal(neutral_of(node.op.combiner, out.dtype), out.dtype)
        start = Block.of(nest(inner, spanned(node, Store(running, neutral)), node.spans))
        following = terms.apply(node.op.combiner, terms.load(running), element, spans=node.spans)
    stores = spanned(node, Store(running, following), Store(here, terms.load(running)))
    line = nest([step, *inner], stores, node.spans, [step])
    space.add(nest(outer, Block.of(start, line, arrays=[running.array]), node.spans))


def lower_concatenate(space: Workspace, node: Node) -> None:
    assert isinstance(node.op, ops.Concatenate)
    out, along = space.storage(node.output).whole(), node.op.axis
    start: Dim = 0
    for part in node.inputs:
        targets = list(IndexMap.identity(part.shape).targets)
        targets[along] += start
        space.copy(out.reindex(IndexMap(part.shape, tuple(targets))), part)
        start += part.shape[along]


def lower_scatter(space: Workspace, node: Node) -> None:
    assert isinstance(node.op, ops.Scatter)
    target, source, *pickers = node.inputs
    if 0 in source.shape or 0 in target.shape:
        return
    outer, inner = fresh_indices(pickers[0].shape), fresh_indices(target.shape[len(pickers) :])
    picked, positions = space.elements().picked(pickers, target.shape[: len(pickers)], outer, node.spans)
    assigns = [Assign(symbol, position) for symbol, position in positions.items()]
    place, element = space.views[target].at(*picked, *inner), space.elements()(source, outer + inner)
    if node.op.combiner:
        element = terms.apply(node.op.combiner, terms.load(place), element, spans=node.spans)
    store = as_step(Store(place, element), node.op.any_order)
    slow = [index for index in inner if _goes_around(index, place, outer, picked)]
    inner = tuple(index for index in inner if index not in slow)
    body = spanned(node, *assigns, nest(inner, replace(store, spans=node.spans), node.spans))
    # Steps of a reduction get accumulators only if the loop does nothing else with their array.
    only_combines = all(access.combiner for access in summarise(body).by_array[place.array])
    # Nor does the order show along an axis on which each trip has a row of its own.
    ordered = () if only_combines else [index for index in outer if index not in place.indices]
    places = (access.place for access in summarise(body).accesses if not access.writes)
    space.add(nest((*slow, *(order_by_stride(outer, places) if only_combines else outer)), body, node.spans, ordered))


def _goes_around(index: Dim, place: Place, outer: Indices, picked: Sequence[Dim]) -> bool:
    """Whether a slice crosses so many rows that each had better take all its picks in turn, as in `a[:, k] = b`."""
    if not isinstance(index, Symbol) or hint(index.high) < _FEW_ROWS or hint(product(spanned_by(outer))) < _MANY_PICKS:
        return False
    steps = [typical_step(place, at) for position in picked for at in free_symbols(position)]
    return typical_step(place, index) > max(steps, default=0) > 0


def spanned(node: Node, *parts: Statement | Block) -> Block:
    return Block.of(*(part if isinstance(part, Block) else replace(part, spans=node.spans) for part in parts))


def lower_reinterpret(space: Workspace, node: Node) -> None:
    """A row at a time, so that the loops on both sides can fuse."""
    (source,), out = node.inputs, space.storage(node.output)
    rank = min(len(source.shape), len(out.shape)) - 1
    row = fresh_indices(out.shape[:rank])

    def recast() -> None:
        held = space.temporary(source.dtype, source.shape[rank:], name="row").whole()
        space.fill(held, lambda at: space.elements()(source, row + at))
        shape = out.shape[rank:]
        seen, at = held.recast(out.dtype, shape, dense_strides(shape)), fresh_indices(shape)
        space.add(space.sweep(at, Store(out.at(*row, *at), terms.load(seen.at(*at), node.spans))))

    space.add(nest(row, space.block(recast), node.spans))
