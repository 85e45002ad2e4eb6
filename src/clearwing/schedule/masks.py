"""Boolean masks: counting them, and packing or unpacking the elements that they pick.

A mask is counted in blocks of its first axis. Each block then knows where its elements go, so the blocks
are independent.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from clearwing.ir import ops
from clearwing.ir.graph import Node, Value
from clearwing.ir.types import BOOL, INT64
from clearwing.loops import terms
from clearwing.loops.arrays import Array
from clearwing.loops.nests import fresh_index, fresh_indices, nest
from clearwing.loops.statements import Assign, Block, For, If, Statement, Store
from clearwing.loops.terms import Term
from clearwing.schedule.stages import spanned
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace
from clearwing.symbolic import Dim, Symbol, at_most, floor_divide, hint, minimum, product

_BLOCK = 512
_SHORT_ROW = 4

Step = Callable[[Indices, Dim, Term], Statement | Block]
"""What to do at some indices of a mask, given how many earlier elements were true, and this one."""


@dataclass(frozen=True)
class _Blocks:
    """A mask's blocks. `starts` holds how many elements are true before each, and then in all."""

    mask: Value
    starts: Array

    @staticmethod
    def count(mask: Value) -> Dim:
        return floor_divide(mask.shape[0] + _Blocks.rows(mask) - 1, _Blocks.rows(mask)) if mask.shape else 1

    @staticmethod
    def rows(mask: Value) -> int:
        return max(_BLOCK // max(hint(product(mask.shape[1:])), 1), 1)

    def indices(self, block: Dim) -> tuple[Symbol, ...]:
        """An index for each axis of the mask, within one block."""
        if not self.mask.shape:
            return ()
        first, rows = block * self.rows(self.mask), self.rows(self.mask)
        along = fresh_index(first + minimum(rows, self.mask.shape[0] - first), first)
        return along, *map(fresh_index, self.mask.shape[1:])


def counted_mask(node: Node) -> Value | None:
    """The mask whose true elements a node counts, if it does."""
    if not isinstance(node.op, ops.Reduce) or node.op.combiner != "add" or node.output.shape:
        return None
    (ones,) = node.inputs
    return ones.operands[0] if ones.op == ops.Cast(INT64) and ones.operands[0].dtype == BOOL else None


def lower_count(space: Workspace, node: Node, mask: Value) -> None:
    starts = _count_blocks(space, node, mask).starts
    space.add(Store(space.storage(node.output).at(), terms.load(starts.at(starts.shape[0] - 1))))


def _count_blocks(space: Workspace, node: Node, mask: Value) -> _Blocks:
    count = _Blocks.count(mask)
    blocks = _Blocks(mask, space.temporary(INT64, (count + 1,), name="starts"))
    starts, block, total = blocks.starts, fresh_index(count, name="block"), Array("total", INT64)
    space.block_starts[mask] = starts
    if 0 in mask.shape:
        space.fill(starts.whole(), lambda _: terms.literal(0))
        return blocks
    indices = blocks.indices(block)
    one = Store(total.at(), terms.cast(space.elements()(mask, indices), INT64), "add", spans=node.spans)
    steps = Store(total.at(), terms.literal(0)), nest(indices, one, node.spans)
    body = spanned(node, *steps, Store(starts.at(block + 1), terms.load(total.at())))
    space.add(nest([block], Block.of(body, arrays=[total]), node.spans), Store(starts.at(0), terms.literal(0)))
    running = terms.apply("add", terms.load(starts.at(block)), terms.load(starts.at(block + 1)))
    space.add(nest([block], Store(starts.at(block + 1), running, spans=node.spans), node.spans, [block]))
    return blocks


def lower_compress(space: Workspace, node: Node) -> None:
    """Short rows are written whether they are kept or not, to save a branch that no processor could predict."""
    source, mask = node.inputs
    row, out = source.shape[len(mask.shape) :], space.storage(node.output)

    def step(at: Indices, position: Dim, kept: Term) -> Statement | Block:
        rest = fresh_indices(row)
        store = Store(out.at(position, *rest), space.elements()(source, at + rest), spans=node.spans)
        copy = nest(rest, store, node.spans)
        is_plain = at_most(product(row), _SHORT_ROW) or isinstance(kept, terms.Literal)
        return copy if is_plain else If(kept, Block.of(copy), spans=node.spans)

    if 0 not in source.shape:
        _walk(space, node, mask, out.shape[0], step)


def lower_expand(space: Workspace, node: Node) -> None:
    source, mask = node.inputs
    out = space.storage(node.output)

    def step(at: Indices, position: Dim, kept: Term) -> Statement | Block:
        rest = fresh_indices(source.shape[1:])
        store = Store(out.at(*at, *rest), space.elements()(source, (position, *rest)), spans=node.spans)
        return nest(rest, store, node.spans)

    space.fill(out.whole(), lambda _: terms.literal(0, out.dtype))
    if 0 not in source.shape + mask.shape:
        _walk(space, node, mask, source.shape[0], step)


def _walk(space: Workspace, node: Node, mask: Value, count: Dim, step: Step) -> None:
    """Visits each block in C order, up to its last true element."""
    starts = space.block_starts.get(mask)
    blocks = _Blocks(mask, starts) if starts else _count_blocks(space, node, mask)
    block = fresh_index(blocks.count(mask), name="block")
    indices, first = blocks.indices(block), Symbol("first", 0, count, hint(count) // 2)
    cursor, end, flag = Array("cursor", INT64), Array("end", INT64), Array("kept", BOOL)
    position, kept = fresh_index(count, name="position"), terms.load(flag.at())
    unfinished = terms.apply("less", terms.load(cursor.at()), terms.load(end.at()))
    one = spanned(
        node,
        Store(flag.at(), space.elements()(mask, indices)),
        Assign(position, terms.load(cursor.at())),
        step(indices, position, kept),
        Store(cursor.at(), terms.apply("add", terms.index(position), terms.cast(kept, INT64))),
    )
    walk = Block.of(one, arrays=[flag])
    for index in reversed(indices):
        walk = Block.of(For(index, index.low, index.high + 1, walk, unfinished, spans=node.spans))
    if len(indices) == 1:  # A block that is all true is a plain copy.
        (index,) = indices
        is_full = terms.apply("equal", terms.load(end.at()), terms.index(first + index.high + 1 - index.low))
        whole = nest(indices, step(indices, first + index - index.low, terms.literal(True, BOOL)), node.spans)
        walk = spanned(node, If(is_full, Block.of(whole), walk))
    body = spanned(
        node,
        Assign(first, terms.load(blocks.starts.at(block))),
        Store(cursor.at(), terms.index(first)),
        Store(end.at(), terms.load(blocks.starts.at(block + 1))),
        walk if indices else If(unfinished, walk),
    )
    space.add(nest([block], Block.of(body, arrays=[cursor, end]), node.spans))
