"""The loop nests of `argmin` and `argmax`, in three forms.

A short axis, or one that is not the fastest in memory, goes in order. A line of middling length goes by lanes, and a
long one by blocks, as does a long axis over just a few columns.
"""

from __future__ import annotations

from clearwing.ir import ops
from clearwing.ir.elementwise import identity_of
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import BOOL, INT32, INT64
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.costs import term_cost
from clearwing.loops.nests import divide_up, fresh_index, fresh_indices, nest, order_by_stride, spanned_by
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Assign, Block, If, Statement, Store
from clearwing.loops.terms import Term, loaded_places
from clearwing.schedule.lane_search import LaneSearch
from clearwing.schedule.stages import lower_reduce, spanned, widened
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace, layout_like
from clearwing.symbolic import Dim, Symbol, at_most, hint, minimum, nonnegative, product, split_linear

_SHORT = 32
_LONG = 1000
_BLOCK = 256
_LIGHT = 12
_FEW_COLUMNS = 7


def lower_arg_reduce(space: Workspace, node: Node) -> None:
    assert isinstance(node.op, ops.ArgReduce)
    (operand,), along = node.inputs, node.op.axis
    if 0 in operand.shape:
        space.fill(space.storage(node.output).whole(), lambda _: terms.literal(0))
        return
    indices, order, element = _visit(space, operand, along)
    if _goes_by_blocks(space, operand, along, order[-1] is indices[along]):
        _search_by_blocks(space, node, node.op, indices, order[:-1])
    else:
        _search(space, node, indices, order, element)


def _visit(space: Workspace, operand: Value, along: int) -> tuple[Indices, list[Dim], Term]:
    """An index for each axis, their order from the slowest, and the element that they pick."""
    indices = fresh_indices(operand.shape)
    element = space.elements()(operand, indices)
    order, step = order_by_stride(indices, loaded_places(element), indices[along : along + 1]), indices[along]
    faster = order[order.index(step) + 1 :]
    if _goes_by_blocks(space, operand, along, is_fastest=True) and at_most(product(spanned_by(faster)), _FEW_COLUMNS):
        order = [*(index for index in order if index is not step), step]  # A few columns are too few for a vector.
    return indices, order, element


def goes_by_vectors(operand: Value, along: int) -> bool:
    """Whether the axis is the vector, if it is the fastest in memory."""
    return hint(operand.shape[along]) > _SHORT


def _goes_by_blocks(space: Workspace, operand: Value, along: int, is_fastest: bool) -> bool:
    return is_fastest and _is_long(operand, along) and not space.machine.is_work_item


def _is_long(operand: Value, along: int) -> bool:
    """Whether the axis goes by blocks, if it is the fastest in memory. Lanes suit only real numbers of full width."""
    suits_lanes = operand.dtype.kind in "iuf" and operand.dtype.itemsize >= INT32.itemsize
    return hint(operand.shape[along]) > (_LONG if suits_lanes else _SHORT)


def found_extremes(graph: Graph) -> dict[Node, Node]:
    """For each `min` or `max` that a search finds on its way, that search. It stands for itself too."""
    searches = {_key(node): node for node in graph.body.walk() if _finds_extreme(node)}
    reductions = ((node, node.op) for node in graph.body.walk() if isinstance(node.op, ops.Reduce))
    keys = {node: (node.inputs[0], op.combiner, op.axes[0]) for node, op in reductions if len(op.axes) == 1}
    found = {node: searches[key] for node, key in keys.items() if key in searches}
    return found | {search: search for search in found.values()}


def _finds_extreme(node: Node) -> bool:
    if not isinstance(node.op, ops.ArgReduce) or 0 in (operand := node.inputs[0]).shape:
        return False
    along, is_last = node.op.axis, node.op.axis == len(operand.shape) - 1
    return not (is_last and _is_long(operand, along)) and (len(operand.shape) > 1 or goes_by_vectors(operand, 0))


def _key(search: Node) -> tuple[Value, str, int]:
    """What a search and its extreme have in common."""
    assert isinstance(search.op, ops.ArgReduce)
    return search.inputs[0], search.op.combiner, search.op.axis


def lower_with(space: Workspace, node: Node, search: Node) -> None:
    """Either of a search and its extreme. One sweep finds both, and the workspace keeps them for the other."""
    operand, _, along = _key(search)
    indices, order, element = _visit(space, operand, along)
    if _goes_by_blocks(space, operand, along, order[-1] is indices[along]):  # It is not laid out as was thought.
        (lower_arg_reduce if node is search else lower_reduce)(space, node)
        return
    if search not in space.known:
        space.known[search] = _search(space, search, indices, order, element, for_both=True)
    best, where = space.known[search]
    found = where if node is search else best
    space.fill(space.storage(node.output, found.order).whole(), lambda at: terms.load(found.at(*at)))


def _search(
    space: Workspace, node: Node, indices: Indices, order: list[Dim], element: Term, *, for_both: bool = False
) -> tuple[Array, Array]:
    """Keeps the best so far and its position, in order along the axis, which leaves the other axes free."""
    op, (operand,) = node.op, node.inputs
    assert isinstance(op, ops.ArgReduce)
    step, kept = indices[op.axis], indices[: op.axis] + indices[op.axis + 1 :]
    in_lanes = order[-1] is step and goes_by_vectors(operand, op.axis) and not space.machine.is_work_item
    by_squares = not (in_lanes or for_both) and _goes_by_squares(node, element)
    element = element.operands[0] if by_squares else element
    layout = layout_like(kept, indices, element)
    best = space.temporary(element.dtype, node.output.shape, layout, "best")
    where = space.temporary(INT64, node.output.shape, layout) if for_both else space.storage(node.output, layout)
    starts = {best: terms.literal(identity_of(op.combiner, element.dtype), element.dtype), where: terms.literal(0)}

    def in_order(element: Term, loops: list[Dim]) -> Statement | Block:
        challenge = _challenge(node, op, element, step, best.at(*kept), where.at(*kept), by_squares, for_both)
        return nest(loops, challenge, node.spans, [step])

    def search_line() -> None:
        assert isinstance(step, Symbol)
        plain = element if _is_plain(element, step) else _held(space, element, step)
        short = spanned(node, *(Store(a.at(*kept), start) for a, start in starts.items()), in_order(plain, [step]))
        line = LaneSearch(node, op, lambda at: Rewriter({step: at})(plain))
        space.add(line.into(best.at(*kept), where.at(*kept), short))

    if in_lanes:
        space.add(nest(order[:-1], space.block(search_line), node.spans))
        return best, where
    for array, start in starts.items():
        space.fill(array.whole(), lambda _, start=start: start)  # type: ignore[misc]
    space.add(in_order(element, order))
    return best, where


def _is_plain(element: Term, step: Symbol) -> bool:
    """Whether it is light, and reads straight along the line. Any other gains from a loop of its own."""
    parts = terms.subterms([element])
    slopes = (split_linear(place.offset, step) for place in loaded_places(element))
    is_straight = all(line is not None and line[0] in (0, 1) for line in slopes)
    is_light = sum(map(term_cost, parts)) <= _LIGHT
    return is_straight and is_light and not any(isinstance(part, terms.Choose | terms.Let) for part in parts)


def _held(space: Workspace, element: Term, step: Symbol) -> Term:
    place = space.temporary(element.dtype, (step.high + 1,), name="held").at(step)
    space.add(nest([step], Store(place, element, spans=space.spans), space.spans))
    return terms.load(place)


def _goes_by_squares(search: Node, element: Term) -> bool:
    is_root = isinstance(element, terms.Apply) and element.name == "sqrt" and element.dtype.char in "fd"
    return is_root and bool(search.output.shape) and _key(search)[1] == "minimum"


def _challenge(
    node: Node,
    op: ops.ArgReduce,
    element: Term,
    step: Dim,
    best: Place,
    where: Place,
    by_squares: bool = False,
    for_both: bool = False,
) -> Block:
    """One step of a search in order. `by_squares`, it compares the roots of what it keeps, and seldom takes them."""
    candidate, wins = Array("candidate", element.dtype), Array("wins", BOOL)
    new, old, won = terms.load(candidate.at()), terms.load(best), terms.load(wins.at())
    rivals = [terms.apply("sqrt", term, spans=node.spans) if by_squares else term for term in (new, old)]
    better = terms.apply("invert", terms.apply("less_equal" if op.combiner == "maximum" else "greater_equal", *rivals))
    if by_squares:  # The root of a negative square is a NaN, which nothing beats.
        better = terms.apply("bitwise_and", better, terms.apply("greater_equal", old, terms.literal(0, old.dtype)))
    elif element.dtype.kind in "fc":
        better = terms.apply("bitwise_and", better, terms.apply("invert", terms.apply("isnan", old)))
    # A lone search is scalar code, in which to choose a float by that test is a branch that is hard to predict.
    leader = terms.apply("where", won, new, old) if node.output.shape else terms.apply(op.combiner, new, old)
    if for_both:  # Of two zeros, the extreme is the later.
        leader = terms.apply(op.combiner, old, new)
    body = spanned(
        node,
        Store(candidate.at(), element),
        Store(wins.at(), better),
        Store(best, leader),
        Store(where, terms.apply("where", won, terms.index(step), terms.load(where))),
    )
    return Block.of(body, arrays=[candidate, wins])


def _where_found(node: Node, element: Term, extreme: Place, step: Dim, last: Dim) -> Term:
    """`step` if the element is the extreme, and else the `last` position. In 32 bits a minimum is a single step."""
    found = terms.apply("equal", element, terms.load(extreme))
    if element.dtype.kind in "fc":
        found = terms.apply("bitwise_or", found, terms.apply("isnan", element))
    return terms.apply("where", found, *(terms.cast(terms.index(at), INT32) for at in (step, last)), spans=node.spans)


def _search_by_blocks(space: Workspace, node: Node, op: ops.ArgReduce, indices: Indices, rows: list[Dim]) -> None:
    """Finds the extreme of each block, and then looks again within the first block that wins."""
    (operand,), before, after = node.inputs, indices[: op.axis], indices[op.axis + 1 :]
    extent, out = operand.shape[op.axis], space.storage(node.output).at(*before, *after)
    count = divide_up(extent, _BLOCK)

    def within(block: Symbol) -> tuple[Symbol, Term, str]:
        step = fresh_index(minimum(_BLOCK, extent - block * _BLOCK))
        return step, *widened(space.elements()(operand, (*before, block * _BLOCK + step, *after)), op.combiner)

    def start(place: Place, combiner: str) -> None:
        space.add(Store(place, terms.literal(identity_of(combiner, place.array.dtype), place.array.dtype)))

    def best_block() -> Term:
        block = fresh_index(count, name="block")
        step, element, combiner = within(block)
        top = space.temporary(element.dtype, (count,), name="tops").at(block)

        def find_top() -> None:
            start(top, combiner)
            space.add(nest([step], Store(top, element, combiner, spans=node.spans), node.spans))

        space.add(nest([block], space.block(find_top), node.spans))
        best, winner = space.temporary(element.dtype, name="best").at(), space.variable(terms.literal(0), "winner")
        start(best, op.combiner)
        space.add(nest([block], _challenge(node, op, terms.load(top), block, best, winner), node.spans, [block]))
        return terms.load(winner)

    def search() -> None:
        block = fresh_index(count, name="block")
        space.add(Assign(block, best_block()))
        step, element, combiner = within(block)
        held = space.temporary(element.dtype, (_BLOCK,), name="held").at(step)
        extreme = space.temporary(element.dtype).at()
        position = _where_found(node, terms.load(held), extreme, step, _BLOCK - 1)
        least = space.temporary(position.dtype).at()
        start(extreme, combiner)
        start(least, "minimum")
        space.add(
            nest([step], spanned(node, Store(held, element), Store(extreme, terms.load(held), combiner)), node.spans),
            nest([step], spanned(node, Store(least, position, "minimum")), node.spans),
            Store(out, terms.apply("add", terms.index(block * _BLOCK), terms.cast(terms.load(least), INT64))),
        )

    body = space.block(search)
    if not nonnegative(extent - 1):
        empty = spanned(node, Store(out, terms.literal(0)))
        body = spanned(node, If(terms.all_nonnegative([extent - 1]), body, empty))
    space.add(nest(rows, body, node.spans))
