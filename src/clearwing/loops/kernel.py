"""A kernel in the loop IR: what one work-item does."""

from __future__ import annotations

from clearwing.loops import statements as st
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Kind
from clearwing.loops.nests import fresh_index
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.summary import summarise
from clearwing.loops.variance import Variance
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, hint


@frozen(eq=False)
class Kernel:
    """The program runs once for each value of `groups` and `items`. The items of a group have `shared` in common.

    With no `groups`, the items are on their own.
    """

    program: st.Program
    groups: tuple[Symbol, ...]
    items: tuple[Symbol, ...]
    shared: tuple[Array, ...]


def extent_of(index: Symbol) -> Dim:
    return index.high + 1


def synchronises(part: st.Statement | st.Block) -> bool:
    return any(isinstance(statement, st.Barrier) for statement in st.Block.of(part).walk())


class Uniformity:
    """Tells what is the same for all the work-items of a group. Of their private memory, only variables can be."""

    def __init__(self, kernel: Kernel) -> None:
        body, item = kernel.program.body, Symbol("item")
        ids = [st.Assign(index, terms.index(item)) for index in kernel.items]
        self.private = summarise(body).declared
        arrays = [array for array in self.private if array.shape and array.kind is Kind.OWNED]
        variance = Variance(item, st.Block.of(*ids, body), arrays)
        self.symbols, self.arrays = variance.symbols, set(variance.arrays)

    def holds(self, statement: st.Statement) -> bool:
        """Whether all items would compute the same in a statement, and write only their own variables."""
        summary = summarise(statement)
        same = self.symbols.isdisjoint(summary.mentioned) and self.arrays.isdisjoint(summary.touched)
        stores = (part.place.array for part in st.Block.of(statement).walk() if isinstance(part, st.Store | st.Atomic))
        is_private = all(array in self.private and not array.shape for array in stores)
        return same and is_private and not any(isinstance(p, st.Fence) for p in st.Block.of(statement).walk())

    def decides(self, statement: st.Statement) -> bool:
        """Whether all items take the same way through a branch or a loop."""
        return self.holds(statement.map_blocks(lambda block: st.Block()))


def with_bound_as_test(loop: st.For) -> st.Block:
    """The loop with a stop that is the same for all work-items, and a test of their own."""
    longest = Symbol("longest", 0, 2**62, max(hint(loop.stop), 1))
    index = fresh_index(longest, loop.start)  # The old one is known to be below its stop, so no test would be made.
    test = terms.apply("less", terms.index(index), terms.index(loop.stop))
    test = test if loop.proceed is None else terms.apply("bitwise_and", test, loop.proceed)
    body = Rewriter({loop.index: index})(loop.body)
    even = st.For(index, loop.start, longest, body, test, written=True, spans=loop.spans)
    return st.Block.of(st.Assign(longest, terms.literal(2**62), spans=loop.spans), even)
