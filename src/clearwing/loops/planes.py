"""Keeps the real and imaginary parts of a private array apart, so that vectors sweep it with no shuffles."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from clearwing.loops.arrays import Array, Kind
from clearwing.loops.nests import typical_step, with_runs
from clearwing.loops.rewriter import renaming
from clearwing.loops.statements import Block, Lanes
from clearwing.loops.summary import summarise
from clearwing.loops.variance import Variance

_SCATTERED = 4  # A lane that is read alone touches two lines in place of one.


def split_complex_arrays(block: Block) -> Block:
    summary = summarise(block)
    own = (array for array in summary.declared - summary.pinned if array.kind is Kind.OWNED and not array.per_lane)
    arrays = {array for array in own if array.dtype.kind == "c" and array.shape}
    votes: Counter[Array] = Counter()
    for lanes, runs in with_runs(block) if arrays else ():
        if isinstance(lanes, Lanes):
            varying = Variance(lanes.index, lanes.body).symbols
            for place in (access.place for access in summarise(lanes).accesses if access.place.array in arrays):
                if moving := place.symbols & varying:
                    is_swept = moving == {lanes.index} and typical_step(place, lanes.index) == 1
                    votes[place.array] += runs * (1 if is_swept else -_SCATTERED)
    split = {array: replace(array, in_planes=True) for array, count in votes.items() if count > 0}
    return renaming(split, declarations=True)(block) if split else block
