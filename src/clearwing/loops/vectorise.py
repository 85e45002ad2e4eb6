"""Turns the chosen loops into explicit vectors, several registers at a time, with a tail."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place, Section
from clearwing.loops.collapse import collapsed
from clearwing.loops.costs import has_function, longest_chain, own_cost
from clearwing.loops.dependence import Dependences
from clearwing.loops.effort import chill
from clearwing.loops.nests import divide_up, fresh_index, typical_step
from clearwing.loops.own_rows import RowCopy, on_row_copies
from clearwing.loops.peel import peel, peel_edges, peel_scan, unstretch, unswitch
from clearwing.loops.reductions import Reduction, block_long_sums, redirect, reductions_of
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.sharing import share_between_components
from clearwing.loops.staging import Transposed, fill_transposed, reading_rows, reading_transposed
from clearwing.loops.statements import Block, For, If, Lanes, Statement, Store, While
from clearwing.loops.summary import summarise
from clearwing.loops.tile import tile_nests
from clearwing.loops.unroll import SMALL_ARRAY, unrolls
from clearwing.loops.variance import Variance
from clearwing.loops.vector_choice import Choice, Chooser, adds_up_rows
from clearwing.support.frozen import frozen
from clearwing.symbolic import (
    Dim,
    Symbol,
    at_most,
    floor_divide,
    free_symbols,
    hint,
    interval,
    maximum,
    minimum,
    substitute,
)

_LIGHT, _HEAVY, _HEAVIEST = 16, 400, 1000  # Sizes of a body, which decide how many registers go at a time.
_NARROW = 8  # The lanes of a tail that cannot be masked.
_PEEL_DEPTH = 3
_LONG_BORDER = 8
_LONG_CHAIN = 8
_LONG_FILL = 1 << 14  # In elements. A shorter copy does not repay the time that tuning it takes.
_MANY_STRIPS = 10  # From here on, to keep the last strip in range slows them all by more than a tail costs.
_LONG_WAIT, _LONGEST_WAIT, _WAITING_SHARE = 36, 120, 0.4


@frozen
class Vectors:
    """What the processor's vector unit is like."""

    bytes: int
    masks_narrow_lanes: bool  # Whether it has masked loads and stores of 8 and 16 bits.


def vectorise(block: Block, vectors: Vectors, dependences: Dependences, reasons: dict[Symbol, str]) -> Block:
    """Adds to `reasons` why the loop of each index stays scalar."""
    vectoriser = _Vectoriser(vectors, dependences)
    vectoriser.chooser.choose(block)
    vectorised = vectoriser.block(block)
    reasons.update((loop.index, reason) for loop, reason in vectoriser.chooser.reasons.items())
    return vectorised


def vectorise_sweeps(block: Block, vectors: Vectors, dependences: Dependences, reasons: dict[Symbol, str]) -> Block:
    """For the loops that later transforms add, to start and to combine large accumulators. They have no `reasons`."""

    def sweep(statement: Statement) -> Statement | Block:
        match statement:
            case For(index, body=Block((Store(place),)), free=True, cold=False) if index not in reasons:
                is_long = place.array.typical_size > SMALL_ARRAY and hint(statement.trips) >= _LONG_BORDER
                if is_long and typical_step(place, index) == 1:
                    return vectorise(Block.of(statement), vectors, dependences, reasons)
            case Lanes():
                return statement
        return statement.map_blocks(lambda inner: inner.map(sweep))

    return block.map(sweep)


class _Vectoriser:
    def __init__(self, vectors: Vectors, dependences: Dependences) -> None:
        self.vectors, self.chooser = vectors, Chooser(vectors.bytes, dependences)
        self.choices = self.chooser.choices
        self.copies: dict[Transposed, Array] = {}

    def block(self, block: Block) -> Block:
        return block.map(self._statement)

    def _statement(self, statement: Statement) -> Statement | Block:
        if not isinstance(statement, For):
            return statement.map_blocks(self.block)
        if statement in self.choices:
            return self._unstretched(self._reading_copies(statement), self.choices[statement])
        if scan := self.chooser.scans.get(statement):
            return scan.in_vectors()
        if pieces := peel_scan(statement):
            return Block.of(*pieces)
        loop = statement if statement.cold else statement.map_blocks(self.block)
        copies = {copy: self.copies.pop(copy) for copy in list(self.copies) if copy.before is statement.index}
        fills = [self._fill(transposed, copy, statement) for transposed, copy in copies.items()]
        return Block.of(*fills, loop, arrays=copies.values()) if copies else loop

    def _fill(self, transposed: Transposed, copy: Array, loop: For) -> Block:
        fill = Block.of(fill_transposed(transposed, copy, loop.spans))
        if copy.typical_size < _LONG_FILL:
            return fill
        self.chooser.choose(fill := tile_nests(fill))
        return self.block(fill)

    def _reading_copies(self, loop: For) -> For:
        wanted = self.choices[loop].copies
        rows = [copy for copy in wanted if isinstance(copy, Section)]
        whole = {copy: self.copies.setdefault(copy, copy.allocate()) for copy in wanted if isinstance(copy, Transposed)}
        own = [copy for copy in wanted if isinstance(copy, RowCopy)]
        loop = reading_rows(loop, rows) if rows else loop
        loop = on_row_copies(loop, own) if own else loop
        return reading_transposed(loop, whole) if whole else loop

    def _unstretched(self, loop: For, choice: Choice) -> Statement | Block:
        """An extent that only the run can tell from 1 hardly ever is, so the loop that broadcasts it stays scalar."""
        if (found := unstretch(loop)) is None:
            return self._versions(loop, choice)
        is_plain, plain = found
        return If(is_plain, Block.of(self._versions(plain, choice)), Block.of(chill(loop)), spans=loop.spans)

    def _versions(self, loop: For, choice: Choice) -> Statement | Block:
        """The loop for rows in the interior of the array, and a leaner one for those on its border."""
        if (found := unswitch(loop)) is None:
            return self._pieces(loop, choice, _PEEL_DEPTH)
        is_interior, interior = found
        border = self._pieces(loop, replace(choice, is_lean=True), _PEEL_DEPTH)
        return If(is_interior, self._pieces(interior, choice, _PEEL_DEPTH), border, spans=loop.spans)

    def _pieces(self, loop: For, choice: Choice, depth: int) -> Block:
        pieces = peel(loop) if depth else None
        if pieces is None:
            return self._in_strips(loop, choice)
        first, interior, last = pieces
        if not collapsed(interior) and (edged := self._with_edges(loop, choice)):
            return edged
        borders = [self._pieces(border, choice, depth - 1) if _is_long(border) else border for border in (first, last)]
        return Block.of(borders[0], self._in_strips(interior, choice), borders[1])

    def _with_edges(self, loop: For, choice: Choice) -> Block | None:
        """A vector at each end takes in the border, which saves the scalar trips and keeps the interior aligned."""
        if choice.is_lean or not _can_mask(loop, self.vectors) or not (pieces := peel_edges(loop, choice.lanes)):
            return None
        strips = Block.of(*(self._in_strips(piece, choice) for piece in pieces))
        spare = loop.trips - 2 * choice.lanes
        if isinstance(spare, int):
            return strips
        short = self._pieces(loop, replace(choice, is_lean=True), _PEEL_DEPTH)
        return Block.of(If(terms.all_nonnegative([spare]), strips, short, spans=loop.spans))

    def _in_strips(self, loop: For, choice: Choice) -> Block:
        """Without its borders, a loop over pixels and their channels may walk straight through memory."""
        merged = collapsed(loop)
        if merged and not any(access.combiner for access in summarise(merged).accesses):
            self.chooser.choose(Block.of(merged))
            if (own := self.choices.get(merged)) and not own.copies:
                loop, choice = merged, replace(own, is_lean=choice.is_lean)
        return _StripMiner(loop, choice, self.vectors, self.chooser.dependences).build()


def _can_mask(loop: For, vectors: Vectors) -> bool:
    moving = (a.place.array for a in summarise(loop).accesses if loop.index in a.place.symbols)
    return vectors.masks_narrow_lanes or all(array.dtype.itemsize >= 4 for array in moving)


def _is_long(border: For) -> bool:
    """Whether it usually is, or is far longer at one end of some symbol's range, as beside a window that moves."""
    trips = border.trips
    ends = (hint(substitute(trips, {at: end})) for at in free_symbols(trips) for end in (at.low, at.high))
    return hint(trips) >= _LONG_BORDER or any(length >= _LONG_BORDER**2 for length in ends)


def widen_locals(body: Block, arrays: list[Array], lane: Symbol, width: int) -> Block:
    """Gives each lane its own copy of the arrays."""
    # The order of the axes stays, since a collapsed loop counts on it.
    wide = {a: replace(a.for_lanes(a.shape, width), strides=(*(s * width for s in a.strides), 1)) for a in arrays}

    def relocate(place: Place) -> Place:
        return Place(wide[place.array], (*place.indices, lane)) if place.array in wide else place

    return Rewriter(relocate=relocate, arrays=wide)(body) if wide else body


def _code_size(block: Block) -> int:
    """That of the longest stretch without a loop."""
    straight, looped = 0, [0]
    for statement in block.statements:
        inside = sum(map(_code_size, statement.blocks.values()))
        if isinstance(statement, For) and unrolls(statement, in_lanes=True):
            straight += statement.typical_trips * inside
        elif isinstance(statement, For | While):
            looped.append(inside)
        else:
            straight += own_cost(statement) + inside
    return max(straight, *looped)


def _registers_held(reduction: Reduction) -> int:
    """For each register of lanes. A complex product needs room for its parts as well."""
    return hint(reduction.size) * (3 if reduction.dtype.kind == "c" else 1)


class _StripMiner:
    """Builds the vector form of one loop: whole strips, then a tail, with an accumulator for each lane."""

    def __init__(self, loop: For, choice: Choice, vectors: Vectors, dependences: Dependences) -> None:
        self.size = _HEAVY + 1 if choice.is_lean else _code_size(loop.body)
        loop = replace(loop, body=block_long_sums(loop.body))
        self.loop, self.choice, self.vectors = loop, choice, vectors
        self.reductions = reductions_of(loop)
        self.varying = list(Variance(loop.index, loop.body).arrays)
        self.width = self._choose_width()
        if (shared := share_between_components(loop, dependences)) is not loop:
            self.loop, self.varying = shared, list(Variance(loop.index, shared.body).arrays)
        self.partials = {r: r.array.for_lanes(r.shape, self.width) for r in self.reductions}

    def _choose_width(self) -> int:
        lanes, size, trips = self.choice.lanes, self.size, self.loop.trips
        accumulators = sum(map(_registers_held, self.reductions)) + self._held()
        registers = 4 if size <= _LIGHT and accumulators <= 2 else 2 if size <= _HEAVY and accumulators <= 4 else 1
        if size <= _HEAVY and any(map(self._is_chain, self.loop.body.statements)):
            registers = 4
        if size <= _HEAVIEST and accumulators <= 2 and not self.choice.is_lean and self._waits_for_itself():
            registers = 4 if size <= _HEAVY else 2
        if 0 < self._held() <= 4 and size <= _HEAVY:  # Its other sums can wait in memory meanwhile.
            registers = max(registers, 2)
        most = self.loop.typical_trips // (1 if isinstance(trips, int) else 2)
        if isinstance(trips, int) and adds_up_rows(self.loop) and _can_mask(self.loop, self.vectors):
            most = 2 * trips - 1  # Idle lanes cost less than a second run through that loop.
        while registers > 1 and lanes * registers > most:
            registers //= 2
        return lanes * min(registers, self.choice.most_registers)

    def _is_chain(self, inner: Statement) -> bool:
        """Whether it is a long chain of steps in registers, which only more lanes can overlap."""
        if not isinstance(inner, For) or inner.free or inner.proceed or inner.typical_trips < _LONG_CHAIN:
            return False
        return not any({self.loop.index, inner.index} <= a.place.symbols for a in summarise(inner).accesses)

    def _waits_for_itself(self) -> bool:
        """Whether most of a trip is one long chain, as of logarithms and powers, which leaves the processor idle."""
        parts = list(self.loop.body.walk())
        if any(isinstance(part, For | While) for part in parts) or not any(map(has_function, parts)):
            return False
        return longest_chain(self.loop.body) >= min(max(_LONG_WAIT, _WAITING_SHARE * self.size), _LONGEST_WAIT)

    def _held(self) -> int:
        """How many sums of its own each lane keeps through some inner loop."""
        loops = (part for part in self.loop.body.statements if isinstance(part, For) and part.free)
        sums = ([r for r in reductions_of(loop) if r.array in self.varying] for loop in loops)
        return max((sum(map(_registers_held, each)) for each in sums), default=0)

    def build(self) -> Block:
        if interval(self.loop.trips)[1] < 2 or not self.loop.body.statements:
            return Block.of(self.loop)
        starts = [self._across(reduction, lambda r, place, _: r.start(place)) for reduction in self.reductions]
        ends = [self._across(reduction, Reduction.finish) for reduction in self.reductions]
        return Block.of(*starts, *self._strips(), *ends, arrays=self.partials.values())

    def _strips(self) -> list[Statement]:
        loop, width = self.loop, self.width
        trips = maximum(loop.trips, 0)
        whole = floor_divide(trips, width)
        rest, done = trips - whole * width, loop.start + whole * width
        is_awkward = self.size > _LIGHT or not isinstance(rest, int) or rest % self.choice.lanes > 0
        many = _MANY_STRIPS if isinstance(trips, int) else _MANY_STRIPS // 2  # A later call may have longer rows.
        is_short = loop.typical_trips < many * width and not at_most(trips, width - 1)
        if rest != 0 and is_awkward and is_short and self._can_repeat_trips():
            count = divide_up(trips, width)
            main = self._each(count, lambda n: self._lanes(minimum(loop.start + n * width, loop.stop - width), width))
            if at_most(width, trips):
                return [main]
            short = Block.of(*self._tail(loop.start, trips))
            return [If(terms.all_nonnegative([trips - width]), Block.of(main), short, spans=loop.spans)]
        return [self._each(whole, lambda n: self._lanes(loop.start + n * width, width)), *self._tail(done, rest)]

    def _tail(self, first: Dim, rest: Dim) -> Iterator[Statement]:
        """The last `rest` trips, which are fewer than a strip."""
        lanes = self.choice.lanes
        if isinstance(rest, int):
            yield from self._fixed_tail(first, rest)
        elif _can_mask(self.loop, self.vectors) and not self._is_light():
            count = floor_divide(rest + (lanes - 1), lanes)
            yield replace(
                self._each(count, lambda n: self._lanes(first + n * lanes, lanes, rest - n * lanes)), free=False
            )
        else:
            lanes = min(lanes, _NARROW)
            count = floor_divide(rest, lanes)
            yield replace(self._each(count, lambda n: self._lanes(first + n * lanes, lanes)), free=False)
            yield replace(self.loop, start=first + count * lanes, free=False)

    def _fixed_tail(self, first: Dim, rest: int) -> Iterator[Lanes]:
        """Every width is a power of two, since LLVM takes any other apart at the end of a basic block."""
        is_heavy = self.size > _LIGHT or adds_up_rows(self.loop)
        while rest:
            width = 1 << rest.bit_length() - 1
            if width < rest and is_heavy and (rest < self.choice.lanes or _can_mask(self.loop, self.vectors)):
                yield self._lanes(first, 2 * width, rest)
                return
            yield self._lanes(first, width)
            first, rest = first + width, rest - width

    def _can_repeat_trips(self) -> bool:
        """Whether a trip that runs twice writes the same again, so that the last strip may overlap the one before."""
        summary = summarise(self.loop)
        reads = {a.place.array.root for a in summary.accesses if not a.writes or a.combiner}
        return not (reads & summary.written) - summary.declared

    def _is_light(self) -> bool:
        """Whether a few scalar trips cost less than the masks would."""
        return self.size <= _LIGHT and not any(part.blocks for part in self.loop.body.statements)

    def _each(self, count: Dim, strip: Callable[[Symbol], Statement]) -> For:
        index = fresh_index(count, name="strip")
        return For(index, 0, count, Block.of(strip(index)), free=True, spans=self.loop.spans)

    def _lanes(self, first: Dim, width: int, active: Dim | None = None) -> Lanes:
        lane = fresh_index(width, name="lane")
        body = widen_locals(self.loop.body, self.varying, lane, width)
        body = redirect(body, self.partials, after=(lane,))
        body = Rewriter({self.loop.index: first + lane})(body)
        return Lanes(lane, width, body, active, max(width // self.choice.lanes, 1), spans=self.loop.spans)

    def _across(
        self, reduction: Reduction, step: Callable[[Reduction, Place, tuple[Dim, ...]], Statement]
    ) -> Statement | Block:
        """Applies `step` to all lanes of each element of a reduction's accumulator."""
        lane, partial = fresh_index(self.width, name="lane"), self.partials[reduction]
        return reduction.each(
            lambda at: Lanes(
                lane, self.width, Block.of(step(reduction, partial.at(*at, lane), at)), spans=reduction.spans
            )
        )
