"""What it costs to run a sweep on one thread, between parallel loops that keep its data in the caches of others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from clearwing.loops.arrays import Array
from clearwing.loops.statements import For, Lanes, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Load

_WORK_PER_BYTE = 0.75  # To fetch it from another core, and to give it back.


def handover_work(loop: For, parallel: Collection[For]) -> int:
    """For all trips of the loop. Only an array that one side writes has to move."""
    own, others = summarise(loop), [summarise(other) for other in parallel]
    moving = set().union(*((own.written & other.touched) | (own.touched & other.written) for other in others))
    return int(_WORK_PER_BYTE * sum(size for array, size in _traffic(loop).items() if array in moving))


def _traffic(statement: Statement) -> Counter[Array]:
    """About how many bytes of each array it touches."""
    places = [term.place for term in statement.terms if isinstance(term, Load)]
    places += [statement.place] if isinstance(statement, Store) else []
    traffic = Counter({place.array.root: place.array.dtype.itemsize for place in places})
    for part in (part for block in statement.blocks.values() for part in block.statements):
        traffic |= _traffic(part)
    if isinstance(statement, For | Lanes):
        runs = statement.width if isinstance(statement, Lanes) else statement.typical_trips
        for array, size in traffic.items():
            traffic[array] = min(size * runs, array.typical_bytes)
    return traffic
