"""The loop nests of the nodes that cannot be inlined: reductions, scans, masks and scatters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import permutations

import numpy as np

from clearwing.ir import ops
from clearwing.ir.elementwise import COMBINERS, identity_of
from clearwing.ir.graph import Node, Value
from clearwing.ir.types import BOOL, INT64
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.nests import fresh_index, fresh_indices, nest, order_by_stride
from clearwing.loops.statements import Assign, Block, For, If, Statement, Store
from clearwing.loops.terms import Term
from clearwing.schedule.elements import from_the_end
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace, layout_like, loaded_places
from clearwing.symbolic import Dim, IndexMap, Polynomial, Symbol, at_most, hint, product

_SHORT_ROW = 4
_SHORT_SEARCH = 32
_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)


def reduce_into(
    space: Workspace,
    result: Value | None,
    combiner: str,
    indices: Indices,
    kept: Indices,
    term: Term,
    contracts: bool = False,
) -> Array:
    """Combines `term` over all `indices` but the `kept`, into the storage of `result` or into a temporary."""
    shape = tuple(index.high + 1 if isinstance(index, Symbol) else 1 for index in kept)
    order = layout_like(kept, indices, term)
    widens = term.dtype == _HALF and combiner in ("add", "multiply")  # As NumPy's own loops do.
    term = terms.cast(term, _SINGLE) if widens else term
    total = space.storage(result, order) if result and not widens else space.temporary(term.dtype, shape, order)
    space.fill(total.whole(), lambda _: terms.literal(identity_of(combiner, term.dtype), term.dtype))
    reduced = [index for index in indices if index not in kept]
    space.add(space.sweep(indices, Store(total.at(*kept), term, combiner, contracts), reduced))
    if widens and result:
        space.fill(space.storage(result, order).whole(), lambda at: terms.cast(terms.load(total.at(*at)), _HALF))
    return total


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
    body = _block(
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
    line = nest([step], _block(node, *stores), node.spans, [step])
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


def lower_compress(space: Workspace, node: Node) -> None:
    """Short rows are written whether they are kept or not, to save a branch that no processor could predict."""
    source, mask = node.inputs
    row, out = source.shape[len(mask.shape) :], space.storage(node.output)

    def step(at: Indices, position: Symbol, kept: Term) -> Statement | Block:
        rest = fresh_indices(row)
        store = Store(out.at(position, *rest), space.elements()(source, at + rest), spans=node.spans)
        copy = nest(rest, store, node.spans)
        return copy if at_most(product(row), _SHORT_ROW) else If(kept, Block.of(copy), spans=node.spans)

    if 0 not in source.shape:
        _walk_mask(space, node, mask, out.shape[0], step)


def lower_expand(space: Workspace, node: Node) -> None:
    source, mask = node.inputs
    out = space.storage(node.output)

    def step(at: Indices, position: Symbol, kept: Term) -> Statement | Block:
        rest = fresh_indices(source.shape[1:])
        store = Store(out.at(*at, *rest), space.elements()(source, (position, *rest)), spans=node.spans)
        return nest(rest, store, node.spans)

    space.fill(out.whole(), lambda _: terms.literal(0, out.dtype))
    if 0 not in source.shape + mask.shape:
        _walk_mask(space, node, mask, source.shape[0], step)


def _walk_mask(
    space: Workspace, node: Node, mask: Value, count: Dim, step: Callable[[Indices, Symbol, Term], Statement | Block]
) -> None:
    """Visits a mask in C order, up to the last of `count` true elements.

    `step` gets the indices, how many earlier elements were true, and this one.
    """
    cursor, flag = space.variable(terms.literal(0), "cursor"), Array("kept", mask.dtype)
    indices, position = tuple(map(fresh_index, mask.shape)), fresh_index(count, name="position")
    kept, unfinished = terms.load(flag.at()), terms.apply("less", terms.load(cursor), terms.index(count))
    body = _block(
        node,
        Store(flag.at(), space.elements()(mask, indices)),
        Assign(position, terms.load(cursor)),
        step(indices, position, kept),
        Store(cursor, terms.apply("add", terms.index(position), terms.cast(kept, INT64))),
    )
    body = Block.of(body, arrays=[flag])
    for index in reversed(indices):
        body = Block.of(For(index, 0, index.high + 1, body, unfinished, spans=node.spans))
    space.add(body if indices else If(unfinished, body))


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
    ordered = () if store.combiner else outer
    space.add(nest(outer, _block(node, *assigns, nest(inner, store, node.spans)), node.spans, ordered))


def updating(place: Place, term: Term) -> Store:
    """A store. If it only counts or flags (`bins[k] += 1`), it is a step of a reduction, since no order can show.

    An accumulator for it spans whole axes, so each index must be a plain one that owns no part of an axis.
    """
    plain = all(not isinstance(index, Polynomial) for index in place.indices)
    if isinstance(term, terms.Apply) and term.name in COMBINERS and term.dtype.kind in "biu" and plain:
        for own, other in permutations(term.arguments):
            if isinstance(own, terms.Load) and own.place == place:
                return Store(place, other, term.name, spans=term.spans)
    return Store(place, term)


def _block(node: Node, *parts: Statement | Block) -> Block:
    return Block.of(*(part if isinstance(part, Block) else replace(part, spans=node.spans) for part in parts))
