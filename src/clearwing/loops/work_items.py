"""Runs a stretch of a kernel that has no barrier for many work-items, as the lanes of vectors where it can."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from clearwing.ir.types import INT64
from clearwing.loops import statements as st
from clearwing.loops import terms
from clearwing.loops.arrays import Array
from clearwing.loops.kernel import extent_of, with_bound_as_test
from clearwing.loops.nests import fresh_index
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.variance import Variance
from clearwing.loops.vectorise import widen_locals
from clearwing.symbolic import Dim, Symbol, floor_divide, hint, interval, maximum

_REGISTERS = 2  # A second vector in flight hides the latency of a sum.
_LANE_BYTES = 32 * 1024  # The most that the private arrays of all lanes may take of the stack.
_SHORT = 4


def each_item(items: Sequence[Symbol], body: st.Block, vector_bytes: int, free: bool) -> st.Block:
    """Loops over the ids. They are `free` if they may be split between threads."""
    if not body.statements:
        return body
    along = max(reversed(items), key=lambda index: min(hint(extent_of(index)), _SHORT))
    spans = body.statements[0].spans
    loops = _Strips(along, body, vector_bytes, free).build()
    for index in reversed(items):
        if index is not along:
            loops = st.Block.of(st.For(index, 0, extent_of(index), loops, free=free, spans=spans))
    return loops


def assigned_for(statements: Iterable[st.Statement], later: st.Block) -> list[Symbol]:
    """The symbols that these statements define for those that come later."""
    needed = summarise(later).free_symbols
    return [part.symbol for part in statements if isinstance(part, st.Assign) and part.symbol in needed]


class _Strips:
    """A strip of items runs `front` in lockstep, and then `back` one item at a time.

    An item may wait for another through atomics, which in lockstep would never end.
    """

    def __init__(self, index: Symbol, body: st.Block, vector_bytes: int, free: bool) -> None:
        self.index, self.body, self.free = index, body, free
        self.spans = body.statements[0].spans
        front, self.back, self.crossing = _divided(index, body)
        self.front = _evened(front, Variance(index, front, self.crossing))
        variance = Variance(index, self.front, self.crossing)
        self.varying = list(variance.arrays)
        self.width = self._choose_width(variance, vector_bytes)

    def _choose_width(self, variance: Variance, vector_bytes: int) -> int:
        summary = summarise(self.body)
        if not self.front.statements or summary.pinned & summary.declared:
            return 1
        dtypes = [term.dtype for term in variance.terms if term.dtype.kind in "fc" or isinstance(term, terms.Load)]
        size = max((dtype.itemsize // (2 if dtype.kind == "c" else 1) for dtype in dtypes), default=8)
        width = _REGISTERS * vector_bytes // max(size, 4)
        private = sum(array.typical_bytes for array in self.varying)
        while width > 1 and (width * private > _LANE_BYTES or width >= 2 * interval(extent_of(self.index))[1]):
            width //= 2
        return width

    def build(self) -> st.Block:
        count, width = maximum(extent_of(self.index), 0), self.width
        if width == 1:
            return st.Block.of(st.For(self.index, 0, count, self.body, free=self.free, spans=self.spans))
        whole = floor_divide(count, width)
        rest, parts = count - whole * width, []
        if whole != 0:
            strip = fresh_index(whole, name="strip")
            parts.append(
                st.Block.of(st.For(strip, 0, whole, self._strip(strip * width), free=self.free, spans=self.spans))
            )
        if rest != 0:
            tail = self._strip(whole * width, rest)
            is_needed = terms.all_nonnegative([rest - 1])
            parts.append(tail if isinstance(rest, int) else st.Block.of(st.If(is_needed, tail, spans=self.spans)))
        return st.Block.of(*parts)

    def _strip(self, first: Dim, active: Dim | None = None) -> st.Block:
        lane = fresh_index(self.width, name="lane")
        parts: list[st.Statement] = [st.Lanes(lane, self.width, self.front, active, spans=self.spans)]
        if self.back.statements:
            parts.append(st.For(lane, 0, self.width if active is None else active, self.back, spans=self.spans))
        strip = widen_locals(st.Block.of(*parts, arrays=self.crossing), self.varying, lane, self.width)
        return Rewriter({self.index: first + lane})(strip)


def _divided(index: Symbol, body: st.Block) -> tuple[st.Block, st.Block, list[Array]]:
    """The statements that can run in lockstep, all from the first that cannot, and the arrays that both use."""
    variance, statements = Variance(index, body), body.statements
    count = next((at for at, part in enumerate(statements) if not _suits_lanes(part, variance)), len(statements))
    front, back = st.Block(statements[:count]), st.Block(statements[count:])
    kept = {symbol: Array(symbol.name, INT64) for symbol in assigned_for(front.statements, back)}
    saves = [st.Store(variable.at(), terms.index(symbol)) for symbol, variable in kept.items()]
    restores = [st.Assign(symbol, terms.load(variable.at())) for symbol, variable in kept.items()]
    early, late = summarise(front).touched, summarise(back).touched
    return (
        st.Block.of(front, *saves, arrays=[array for array in body.arrays if array not in late]),
        st.Block.of(*restores, back, arrays=[array for array in body.arrays if array in late - early]),
        [*(array for array in body.arrays if array in early and array in late), *kept.values()],
    )


def _suits_lanes(statement: st.Statement, variance: Variance) -> bool:
    summary, parts = summarise(statement), list(st.Block.of(statement).walk())
    if Effect.MOVES in summary.effects or any(isinstance(part, st.Atomic | st.Fence) for part in parts):
        return False
    starts = [part.start for part in parts if isinstance(part, st.For)]
    return not variance.of_dims(*starts) and not any(array.symbols & variance.symbols for array in summary.by_array)


def _evened(block: st.Block, variance: Variance) -> st.Block:
    """Keeps the index of a loop the same in all lanes, although some of them stop sooner."""

    def even(statement: st.Statement) -> st.Statement | st.Block:
        statement = statement.map_blocks(lambda inner: _evened(inner, variance))
        if not isinstance(statement, st.For):
            return statement
        return with_bound_as_test(statement) if variance.of_dims(statement.stop) else statement

    return block.map(even)
