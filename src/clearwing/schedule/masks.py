"""Boolean masks: counting them, and packing or unpacking the elements that they pick.

A mask is evaluated once, into words with a bit for each element of a line. The words are counted in blocks.
Each block then knows where its elements go, so the blocks are independent, and each visits only the bits that are set.
Where many are, it packs vectors in registers instead.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from clearwing.analysis.masks import opposite_of
from clearwing.ir.graph import Node, Value
from clearwing.ir.types import INT64
from clearwing.loops import terms
from clearwing.loops.arrays import Array, View
from clearwing.loops.nests import divide_up, fresh_index, fresh_indices, nest, typical_step
from clearwing.loops.statements import Assign, Block, If, Pack, Statement, Store
from clearwing.loops.terms import Term, apply
from clearwing.loops.vector_costs import INTERLEAVED
from clearwing.schedule.stages import spanned
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Shape, Symbol, at_most, axis, floor_divide, hint, minimum, product

_WORD = 64  # In elements.
_SHORT_LINE = 8
_BLOCK = 16  # In words.
_PACKING_BYTES = 64  # Narrower vectors have no instruction that packs their lanes.
_LEAST_PACKED = 8  # Of a word.
_BITS = np.dtype(np.uint64)

Step = Callable[[Indices, Dim], Statement | Block]
"""What to do at the indices of a true element, given how many come before it."""

Packer = Callable[[Indices, Term, Dim, Dim], Block]
"""The same for all of a full word at once, given its bits, how many true elements come before it, and its own."""


@frozen
class _Counted:
    """A mask's words. `starts` holds how many elements are true before each block, and then in all.

    If it `is_inverted`, both arrays are those of the opposite mask.
    """

    mask: Value
    words: Array
    starts: Array
    is_inverted: bool = False

    def bits(self, word: Indices) -> Term:
        bits = terms.load(self.words.at(*word))
        if not self.is_inverted:
            return bits
        spare = terms.cast(terms.index(_WORD - minimum(_WORD, self.length - word[-1] * _WORD)), _BITS)
        return apply("bitwise_xor", bits, apply("right_shift", terms.literal(2**_WORD - 1, _BITS), spare))

    def true_before(self, block: Dim) -> Term:
        per_row = product(self.mask.shape[1:]) if len(self.words.shape) > 1 else _WORD
        return self._true_among(block * _rows(self.words) * per_row, block)

    def total(self) -> Term:
        return self._true_among(product(self.mask.shape), self.starts.shape[0] - 1)

    def _true_among(self, elements: Dim, block: Dim) -> Term:
        counted = terms.load(self.starts.at(block))
        return apply("subtract", terms.index(elements), counted) if self.is_inverted else counted

    @property
    def length(self) -> Dim:
        return _lines(self.mask)[1]

    def blocks(self) -> tuple[Symbol, tuple[Symbol, ...]]:
        """An index for the blocks, and one for each axis of the words within a block."""
        block, rows = fresh_index(self.starts.shape[0] - 1, name="block"), _rows(self.words)
        along = fresh_index(block * rows + minimum(rows, self.words.shape[0] - block * rows), block * rows)
        return block, (along, *map(fresh_index, self.words.shape[1:]))

    def bit_of(self, word: Indices) -> Symbol:
        return fresh_index(minimum(_WORD, self.length - word[-1] * _WORD), name="bit")

    def element(self, word: Indices, bit: Dim) -> Indices:
        rest, inner = word[-1] * _WORD + bit, []
        for extent in reversed(self.mask.shape[len(word) :]):
            whole = floor_divide(rest, extent)
            inner.append(rest - whole * extent)  # Unlike a `modulo`, this cancels in the offset of a dense array.
            rest = whole
        return (*word[:-1], rest, *inner[::-1])[: len(self.mask.shape)]


def _lines(mask: Value) -> tuple[Shape, Dim]:
    """How many lines there are, and their length. Short last axes share a line with the axis before them."""
    outer, length = mask.shape[:-1], product(mask.shape[-1:])
    while outer and isinstance(length, int) and 0 < length <= _SHORT_LINE:
        outer, length = outer[:-1], outer[-1] * length
    return outer, length


def _rows(words: Array) -> int:
    return max(_BLOCK // max(hint(product(words.shape[1:])), 1), 1)


def lower_count(space: Workspace, node: Node, mask: Value) -> None:
    space.add(Store(space.storage(node.output).at(), _counted(space, node, mask).total()))


def _counted(space: Workspace, node: Node, mask: Value) -> _Counted:
    opposite = opposite_of(mask)
    # A mask that is in memory may be there because the elements of its opposite can no longer be computed.
    plain = opposite if opposite and (opposite in space.known or mask not in space.views) else mask
    if plain not in space.known:
        lines, length = _lines(mask)
        words = space.temporary(_BITS, (*lines, divide_up(length, _WORD)), name="words")
        starts = space.temporary(INT64, (divide_up(words.shape[0], _rows(words)) + 1,), name="starts")
        space.known[plain] = words, starts
        if 0 in mask.shape:
            space.fill(starts.whole(), lambda _: terms.literal(0))
        else:
            _count(space, node, _Counted(plain, words, starts))
    words, starts = space.known[plain]
    return _Counted(mask, words, starts, is_inverted=plain is not mask)


def _count(space: Workspace, node: Node, counted: _Counted) -> None:
    (block, word), starts = counted.blocks(), counted.starts
    bits, total = Array("bits", _BITS).at(), Array("total", INT64).at()
    bit = counted.bit_of(word)
    truth = space.elements()(counted.mask, counted.element(word, bit))
    placed = apply("left_shift", terms.cast(truth, _BITS), terms.cast(terms.index(bit), _BITS))
    one = spanned(
        node,
        Store(bits, terms.literal(0, _BITS)),
        nest([bit], Store(bits, placed, "bitwise_or", spans=node.spans), node.spans),
        Store(counted.words.at(*word), terms.load(bits)),
        Store(total, _ones(terms.load(bits)), "add"),
    )
    words = nest(word, Block.of(one, arrays=[bits.array]), node.spans)
    body = spanned(node, Store(total, terms.literal(0)), words, Store(starts.at(block + 1), terms.load(total)))
    space.add(nest([block], Block.of(body, arrays=[total.array]), node.spans), Store(starts.at(0), terms.literal(0)))
    running = apply("add", terms.load(starts.at(block)), terms.load(starts.at(block + 1)))
    space.add(nest([block], Store(starts.at(block + 1), running, spans=node.spans), node.spans, [block]))


def _ones(bits: Term) -> Term:
    return terms.cast(apply("bit_count", bits), INT64)


def lower_compresses(space: Workspace, nodes: list[Node]) -> None:
    """Those with one mask, in one walk."""
    mask, outs = nodes[0].inputs[1], {node: space.storage(node.output) for node in nodes}
    filled = [node for node in nodes if 0 not in node.inputs[0].shape]

    def pick(node: Node, at: Indices, position: Dim) -> Statement | Block:
        source = node.inputs[0]
        rest = fresh_indices(source.shape[len(mask.shape) :])
        store = Store(outs[node].at(position, *rest), space.elements()(source, at + rest), spans=node.spans)
        return nest(rest, store, node.spans)

    def step(at: Indices, position: Dim) -> Block:
        return Block.of(*(pick(node, at, position) for node in filled))

    def pack(node: Node, word: Indices, bits: Term, first: Dim, kept: Dim) -> Block:
        each, every = fresh_index(_WORD), Array.dense("every", node.output.dtype, (_WORD,))
        element = space.elements()(node.inputs[0], counted.element(word, each))
        fill = nest([each], Store(every.at(each), element, spans=node.spans), node.spans)
        packing = Pack(every.whole(), bits, View(outs[node].at(first + axis(0)), (kept,)))
        return Block.of(spanned(node, fill, packing), arrays=[every])

    def pack_all(word: Indices, bits: Term, first: Dim, kept: Dim) -> Block:
        return Block.of(*(pack(node, word, bits, first, kept) for node in filled))

    if filled:
        counted, can_pack = _counted(space, filled[0], mask), all(_can_pack(space, node) for node in filled)
        _walk(space, filled[0], counted, filled[0].output.shape[0], step, pack_all if can_pack else None)


def _can_pack(space: Workspace, node: Node) -> bool:
    """Whether it picks single numbers, which come so cheaply as vectors that the others can be computed too."""
    out, source = space.views[node.output].array, node.inputs[0]
    if len(out.shape) > 1 or not out.dtype.isnative or out.dtype.kind == "c" or out.dtype == np.float16:
        return False
    at = tuple(map(fresh_index, source.shape))
    parts = list(terms.subterms([space.elements()(source, at)]))
    places = (part.place for part in parts if isinstance(part, terms.Load))
    is_strided = any(typical_step(place, index) > INTERLEAVED for place in places for index in at[-1:])
    is_gathered = any(isinstance(part, terms.Let) for part in parts)
    return not is_gathered and not is_strided and space.machine.vectors.bytes >= _PACKING_BYTES


def lower_expand(space: Workspace, node: Node) -> None:
    source, mask = node.inputs
    out = space.storage(node.output)

    def step(at: Indices, position: Dim) -> Statement | Block:
        rest = fresh_indices(source.shape[1:])
        store = Store(out.at(*at, *rest), space.elements()(source, (position, *rest)), spans=node.spans)
        return nest(rest, store, node.spans)

    space.fill(out.whole(), lambda _: terms.literal(0, out.dtype))
    if 0 not in source.shape + mask.shape:
        _walk(space, node, _counted(space, node, mask), source.shape[0], step)


def _walk(space: Workspace, node: Node, counted: _Counted, count: Dim, step: Step, pack: Packer | None = None) -> None:
    """Visits the true elements of each block in C order."""
    block, word = counted.blocks()
    bits, cursor = Array("bits", _BITS).at(), Array("cursor", INT64).at()
    first = Symbol("first", 0, count, hint(count) // 2)
    kept = Symbol("kept", 0, _WORD, hint(minimum(_WORD, counted.length)) // 2)
    nth, bit = fresh_index(kept), counted.bit_of(word)
    below = apply("subtract", terms.load(bits), terms.literal(1, _BITS))
    lowest = spanned(
        node,
        Assign(bit, _ones(apply("bitwise_and", below, apply("invert", terms.load(bits))))),
        Store(bits, apply("bitwise_and", below, terms.load(bits))),
        step(counted.element(word, bit), first + nth),
    )
    walk = nest([nth], lowest, node.spans, [nth])
    if not at_most(counted.length, _WORD - 1):
        if pack:
            at_once, least = pack(word, terms.load(bits), first, kept), _LEAST_PACKED
        else:  # A word that is all true is a plain copy.
            each, least = fresh_index(_WORD), _WORD
            at_once = Block.of(nest([each], step(counted.element(word, each), first + each), node.spans))
        pays = terms.all_nonnegative([kept - least, counted.length - (word[-1] + 1) * _WORD])
        walk = If(pays, at_once, Block.of(walk))
    one = spanned(
        node,
        Store(bits, counted.bits(word)),
        Assign(first, terms.load(cursor)),
        Assign(kept, _ones(terms.load(bits))),
        walk,
        Store(cursor, terms.index(first + kept)),
    )
    words = nest(word, Block.of(one, arrays=[bits.array]), node.spans, word)
    body = spanned(node, Store(cursor, counted.true_before(block)), words)
    space.add(nest([block], Block.of(body, arrays=[cursor.array]), node.spans))
