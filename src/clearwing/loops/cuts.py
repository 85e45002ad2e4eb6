"""Goes through a block, and replaces runs of statements by one loop over their columns, where that pays."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

from clearwing.loops.arrays import Array, Kind
from clearwing.loops.columns import Axis, Run
from clearwing.loops.contract import users_of
from clearwing.loops.dependence import Dependences, fails_alike
from clearwing.loops.nests import is_array_loop
from clearwing.loops.statements import Block, For, Statement, While
from clearwing.loops.summary import Effect, summarise
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, at_most, free_symbols


@frozen
class Cut:
    """A way to take a run within a block apart. The block `is_repeated` if it is in one of the user's loops."""

    run: Run
    block: Block
    is_repeated: bool
    dependences: Dependences

    @cached_property
    def gain(self) -> float:
        """It is made only if this is positive."""
        raise NotImplementedError

    @cached_property
    def loop(self) -> For:
        raise NotImplementedError

    @cached_property
    def axes(self) -> dict[Array, int]:
        """That of the columns, for each array of which a column needs only its part."""
        return {array: min(axes) for array, axes in self.run.axes.items() if axes}

    @cached_property
    def private(self) -> set[Array]:
        """The arrays that live only within the run."""
        body, pinned = self.run.body, summarise(self.block).pinned
        own = {array for array, users in users_of(self.block).items() if set(users) <= set(body.statements)}
        return {a for a in self.run.written & (own | summarise(body).declared) if a.kind is Kind.OWNED} - pinned

    @cached_property
    def scope(self) -> Block:
        """The run, as the scope of its private arrays."""
        return Block.of(self.run.body, arrays=(array for array in self.block.arrays if array in self.private))

    def is_sound(self) -> bool:
        may_miss_error = Effect.FAILS in summarise(self.loop).effects and not at_most(1, self.run.axis.extent)
        return not may_miss_error and fails_alike(self.loop) and self.dependences.trips_are_independent(self.loop)


def cut_runs(
    block: Block,
    dependences: Dependences,
    extents_in: Callable[[Block], list[Dim]],
    way: Callable[[Run, Block, bool, Dependences], Cut],
    is_repeated: bool = False,
) -> Block:
    """Tries the axes whose extents are among the `extents_in` each block."""
    if not (extents := extents_in(block)):
        return block
    within = partial(cut_runs, dependences=dependences, extents_in=extents_in, way=way)
    done: list[Statement] = []
    tried: set[tuple[Statement, Axis]] = set()  # The rest of a run that does not pay is no better.
    arrays, rest = list(block.arrays), list(block.statements)
    while rest:
        axes = (axis for axis in _axes_of(rest[0], extents) if (rest[0], axis) not in tried)
        runs = [run for axis in axes if (run := Run.starting(rest, axis, dependences))]
        tried.update((member.statement, run.axis) for run in runs for member in run.members)
        options = [way(run, Block((*done, *rest), tuple(arrays)), is_repeated, dependences) for run in runs]
        best = max(options, key=lambda option: option.gain, default=None)
        if best and best.gain > 0 and best.is_sound():
            rest = [*best.run.before, best.loop, *best.run.after]
            tried.update((best.loop, axis) for axis in _axes_of(best.loop, extents))
            arrays = [array for array in arrays if array not in best.private]
        elif is_array_loop(first := rest.pop(0)):
            done.append(first)
        else:
            done.append(first.map_blocks(partial(within, is_repeated=is_repeated or isinstance(first, For | While))))
    return block if tuple(done) == block.statements else Block(tuple(done), tuple(arrays))


def _axes_of(statement: Statement, extents: list[Dim]) -> list[Axis]:
    """Those along which it has loops, with one of these extents. They differ only where two are nested."""
    whole, defined = Block.of(statement), summarise(statement).defined
    axes = (Axis(n, innermost) for n in extents if defined.isdisjoint(free_symbols(n)) for innermost in (True, False))
    return list({sweeps: axis for axis in axes if (sweeps := tuple(axis.sweeps(whole)))}.values())
