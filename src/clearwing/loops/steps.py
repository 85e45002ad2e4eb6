"""The small steps in a loop over whole arrays, such as its clock, which each part of the rows can take for itself."""

from __future__ import annotations

from functools import cached_property

from clearwing.loops.arrays import Array, Kind
from clearwing.loops.statements import Block, For, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.unroll import SMALL_ARRAY
from clearwing.support.frozen import frozen


@frozen
class Stepping:
    """A loop, and the `steps` of its body that know nothing of rows."""

    loop: For
    steps: Block

    @cached_property
    def logs(self) -> set[Array]:
        """What the steps only write, as with `times[k] = t`. One run of the steps is enough for these."""
        summary, steps = summarise(self.loop), summarise(self.steps)
        read = {access.place.array.root for access in summary.accesses if not access.writes}
        return steps.written - steps.declared - read

    @cached_property
    def counters(self) -> list[Array]:
        """What the steps carry from trip to trip."""
        summary = summarise(self.steps)
        return [array for array in summary.by_array if array in summary.written - summary.declared - self.logs]

    @property
    def has_small_counters(self) -> bool:
        return all(array.kind is Kind.OWNED and array.greatest_size <= SMALL_ARRAY for array in self.counters)

    def without_logs(self, block: Block) -> Block:
        def drop(statement: Statement) -> Statement | Block:
            if isinstance(statement, Store) and statement.place.array in self.logs:
                return Block()
            return statement.map_blocks(self.without_logs)

        return block.map(drop) if self.logs else block
