"""The loop nests of the nodes that cannot be inlined: reductions, scans and scatters."""

from __future__ import annotations

from dataclasses import replace
from itertools import permutations

import numpy as np

from clearwing.ir import ops
from clearwing.ir.elementwise import COMBINERS, identity_of
from clearwing.ir.graph import Node, Value
from clearwing.ir.types import BOOL
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.nests import fresh_index, fresh_indices, nest, order_by_stride
from clearwing.loops.statements import Assign, Block, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Term
from clearwing.schedule.elements import from_the_end
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace, layout_like, loaded_places
from clearwing.symbolic import Dim, IndexMap, Polynomial, Symbol, hint

_ON_BITS = {"add": "bitwise_or", "maximum": "bitwise_or", "multiply": "bitwise_and", "minimum": "bitwise_and"}
_SHORT_SEARCH = 32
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
    shape = tuple(index.high + 1 if isinstance(index, Symbol) else 1 for index in kept)
    order = None if as_given else layout_like(kept, indices, term)
    dtype = term.dtype
    term, combiner = _widened(term, combiner)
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


def _widened(term: Term, combiner: str) -> tuple[Term, str]:
    """The term in the dtype of its accumulator.

    Halves add up as singles, as in NumPy. Truths stay as wide as what was compared, which saves packing them.
    """
    if term.dtype == _HALF and combiner in ("add", "multiply"):
        return terms.cast(term, _SINGLE), combiner
    width = max((min(place.array.dtype.itemsize, 8) for place in loaded_places(term)), default=1)
    if term.dtype == BOOL and width > 1:
        return terms.cast(term, np.dtype(f"u{width}")), _ON_BITS.get(combiner, combiner)
    return term, combiner


def lower_reduce(space: Workspace, node: Node) -> None:
    assert isinstance(node.op, ops.Reduce)
    _reduce(space, node.output, node.inputs[0], node.op.combiner, node.op.axes)


def _reduce(space: Workspace, result: Value | None, operand: Value, combiner: str, axes: tuple[int, ...]) -> Array:
    indices = fresh_indices(operand.shape)
    kept = tuple(index for axis, index in enumerate(indices) if axis not in axes)
    term = space.elements()(operand, indices) if 0 not in operand.shape else terms.literal(0, operand.dtype)
    return reduce_into(space, result, combiner, indices, kept, term)


def lower_arg_reduce(space: Workspace, node: Node) -> None:
    assert isinstance(node.op, ops.ArgReduce)
    (operand,), along = node.inputs, node.op.axis
    if 0 in operand.shape:
        space.fill(space.storage(node.output).whole(), lambda _: terms.literal(0))
        return
    indices = fresh_indices(operand.shape)
    element = space.elements()(operand, indices)
    order = order_by_stride(indices, loaded_places(element), indices[along : along + 1])
    if order[-1] is indices[along] and searches_twice(operand, along):
        _search_twice(space, node, node.op)
    else:
        _search_once(space, node, node.op, indices, order, element)


def searches_twice(operand: Value, along: int) -> bool:
    """Whether an arg reduction's axis is long enough to be the vector, if it is the fastest in memory."""
    return hint(operand.shape[along]) > _SHORT_SEARCH


def _search_once(
    space: Workspace, node: Node, op: ops.ArgReduce, indices: Indices, order: list[Dim], element: Term
) -> None:
    """Keeps the best so far, in order along the axis, which leaves the other axes free."""
    step, kept = indices[op.axis], indices[: op.axis] + indices[op.axis + 1 :]
    layout = layout_like(kept, indices, element)
    best, where = space.temporary(element.dtype, node.output.shape, layout, "best"), space.storage(node.output, layout)
    space.fill(best.whole(), lambda _: terms.literal(identity_of(op.combiner, element.dtype), element.dtype))
    space.fill(where.whole(), lambda _: terms.literal(0))
    candidate, wins = Array("candidate", element.dtype), Array("wins", BOOL)
    new, old, won = terms.load(candidate.at()), terms.load(best.at(*kept)), terms.load(wins.at())
    better = terms.apply("invert", terms.apply("less_equal" if op.combiner == "maximum" else "greater_equal", new, old))
    if element.dtype.kind in "fc":
        better = terms.apply("bitwise_and", better, terms.apply("invert", terms.apply("isnan", old)))
    body = spanned(
        node,
        Store(candidate.at(), element),
        Store(wins.at(), better),
        Store(best.at(*kept), terms.apply("where", won, new, old)),
        Store(where.at(*kept), terms.apply("where", won, terms.index(step), terms.load(where.at(*kept)))),
    )
    space.add(nest(order, Block.of(body, arrays=[candidate, wins]), node.spans, [step]))


def _search_twice(space: Workspace, node: Node, op: ops.ArgReduce) -> None:
    """Finds the extreme and then the least index that holds it, so that both sweeps are reductions."""
    (operand,), along = node.inputs, op.axis
    extreme = _reduce(space, None, operand, op.combiner, (along,))
    indices = fresh_indices(operand.shape)
    kept = indices[:along] + indices[along + 1 :]
    element = space.elements()(operand, indices)
    found = terms.apply("equal", element, terms.load(extreme.at(*kept)))
    if element.dtype.kind in "fc":
        found = terms.apply("bitwise_or", found, terms.apply("isnan", element))
    last = terms.index(operand.shape[along] - 1)
    position = terms.apply("where", found, terms.index(indices[along]), last, spans=node.spans)
    least = reduce_into(space, None, "minimum", indices, kept, position)
    some = [operand.shape[along] - 1]
    space.fill(
        space.storage(node.output).whole(), lambda at: terms.choose(some, terms.load(least.at(*at)), terms.literal(0))
    )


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

    if order[-1] is not step or not isinstance(step, Symbol):
        before = out.at(*indices[:along], step - 1, *indices[along + 1 :])
        space.add(nest(order, Store(here, next_after(before), spans=node.spans), node.spans, [step]))
        return
    running = Array("running", out.dtype)
    stores = Store(running.at(), next_after(running.at())), Store(here, terms.load(running.at()))
    line = nest([step], spanned(node, *stores), node.spans, [step])
    space.add(nest(order[:-1], Block.of(line, arrays=[running]), node.spans))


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
    picked = [fresh_index(extent, name="at") for extent in target.shape[: len(pickers)]]
    assigns = [
        Assign(symbol, from_the_end(space.elements()(picker, outer), symbol.high + 1))
        for symbol, picker in zip(picked, pickers, strict=True)
    ]
    place, element = space.views[target].at(*picked, *inner), space.elements()(source, outer + inner)
    if node.op.combiner:
        element = terms.apply(node.op.combiner, terms.load(place), element, spans=node.spans)
    store = replace(updating(place, element), spans=node.spans)
    body = spanned(node, *assigns, nest(inner, store, node.spans))
    # Steps of a reduction get accumulators only if the loop does nothing else with their array.
    only_combines = all(access.combiner for access in summarise(body).by_array[place.array])
    space.add(nest(outer, body, node.spans, () if only_combines else outer))


def updating(place: Place, term: Term) -> Store:
    """A store. If it only counts or flags (`bins[k] += 1`), it is a step of a reduction, since no order can show.

    An accumulator for it spans whole axes, so each index must be a plain one that owns no part of an axis.
    """
    plain = not place.array.root.may_be_absent and all(not isinstance(index, Polynomial) for index in place.indices)
    if isinstance(term, terms.Apply) and term.name in COMBINERS and term.dtype.kind in "biu" and plain:
        for own, other in permutations(term.arguments):
            if isinstance(own, terms.Load) and own.place == place:
                return Store(place, other, term.name, spans=term.spans)
    return Store(place, term)


def spanned(node: Node, *parts: Statement | Block) -> Block:
    return Block.of(*(part if isinstance(part, Block) else replace(part, spans=node.spans) for part in parts))
