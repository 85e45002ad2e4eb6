"""Takes the steps of a histogram from several stretches of its input in turn.

Neighbours often fall in one bin, as with sorted indices or the pixels of an image. Each step then waits for the one
before to reach memory, unless steps from elsewhere fill the time.
"""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops.costs import own_cost
from clearwing.loops.nests import Nest, fresh_index, replace_innermost, typical_runs
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Assign, Block, For, Store
from clearwing.symbolic import floor_divide, maximum

_LEAST_TRIPS = 128
_LEAST_RUNS = 20_000
_STREAMS = {4: 16, 2: 50}  # The greatest cost of a trip for each number of stretches. More work hides the wait.


def interleave_tallies(block: Block) -> Block:
    return replace_innermost(block, _interleaved)


def _interleaved(nest: Nest) -> Block | None:
    loop = nest[-1]
    if not loop.free or loop.typical_trips < _LEAST_TRIPS or not _tallies(loop) or typical_runs(nest) < _LEAST_RUNS:
        return None
    cost = sum(map(own_cost, loop.body.statements))
    streams = next((count for count, most in _STREAMS.items() if cost <= most), None)
    if streams is None:
        return None
    length = floor_divide(maximum(loop.trips, 0), streams)
    step, stream = fresh_index(length), fresh_index(streams, name="stream")
    body = Rewriter({loop.index: loop.start + stream * length + step})(loop.body)
    turns = For(stream, 0, streams, body, spans=loop.spans)
    rest = replace(loop, start=loop.start + streams * length, free=False)
    return Block.of(replace(loop, index=step, start=0, stop=length, body=Block.of(turns)), rest)


def _tallies(loop: For) -> bool:
    """Whether it has only plain steps, of which one combines into an element that the data pick."""
    steps = loop.body.statements
    picked = {step.symbol for step in steps if isinstance(step, Assign)}
    binned = (isinstance(step, Store) and step.combiner and step.place.symbols & picked for step in steps)
    return all(isinstance(step, Assign | Store) for step in steps) and any(binned)
