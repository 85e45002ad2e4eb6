"""Makes one store of a vector's `out[i] = 0` and the `out[i] += total` that follows, so that nothing is read back.

Components that are stored just once can be woven into whole vectors. Otherwise they are scattered and gathered.
"""

from __future__ import annotations

from clearwing.loops import terms
from clearwing.loops.arrays import Place
from clearwing.loops.dependence import Dependences
from clearwing.loops.statements import Block, Lanes, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Literal, Term, loaded_places
from clearwing.symbolic import Symbol


def merge_first_steps(block: Block, dependences: Dependences, lane: Symbol | None = None) -> Block:
    def visit(statement: Statement) -> Statement:
        inner = statement.index if isinstance(statement, Lanes) else lane
        return statement.map_blocks(lambda body: merge_first_steps(body, dependences, inner))

    block = block.map(visit)
    return block if lane is None else _merged(block, dependences, lane)


def _merged(block: Block, dependences: Dependences, lane: Symbol) -> Block:
    kept: dict[int, Statement] = {}
    starts: dict[Place, tuple[int, Term]] = {}  # The constants that nothing has looked at since they were stored.

    def forget(places: list[Place]) -> None:
        for start in [start for start in starts if any(_may_meet(start, at, dependences) for at in places)]:
            del starts[start]

    for position, step in enumerate(block.statements):
        if not isinstance(step, Store):
            forget(list(starts) if summarise(step).effects else [access.place for access in summarise(step).accesses])
            kept[position] = step
            continue
        forget(loaded_places(step.value))
        if step.combiner and not step.contracts and step.place in starts:
            earlier, start = starts[step.place]
            del kept[earlier]
            step = Store(step.place, terms.apply(step.combiner, start, step.value), spans=step.spans)
        forget([step.place])
        is_own = lane in step.place.symbols and not step.place.array.per_lane
        if is_own and isinstance(step.value, Literal) and not step.combiner:
            starts[step.place] = position, step.value
        kept[position] = step
    return block if len(kept) == len(block.statements) else Block(tuple(kept.values()), block.arrays)


def _may_meet(first: Place, second: Place, dependences: Dependences) -> bool:
    """Two components of a point never do."""
    if first.array is not second.array:
        return dependences.may_share(first.array, second.array)
    pairs = zip(first.indices, second.indices, strict=True)
    are_apart = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
    return not (are_apart and first.is_within_axes and second.is_within_axes)
