"""Tells LLVM which arrays have no memory in common, so that it may keep what it loaded across a store to another.

The cheapest way to say so is to give each group of arrays a type of its own, for type-based alias analysis.
"""

from __future__ import annotations

from clearwing.analysis.aliasing import Aliasing
from clearwing.backends.llvm.assembler import Module
from clearwing.loops.arrays import Array
from clearwing.loops.statements import Block, Move
from clearwing.loops.summary import Effect, summarise


def alias_tags(module: Module, body: Block, aliasing: Aliasing | None) -> dict[Array, str]:
    """The metadata for the loads and stores of each array with axes, in the function that has this body."""
    if aliasing is None:
        return {}
    root = module.metadata('!{!"arrays"}')
    tags: dict[Array, str] = {}
    for number, group in enumerate(_groups(body, aliasing)):
        type_ = module.metadata(f'!{{!"{number}", {root}, i64 0}}')
        tags |= dict.fromkeys(group, f", !tbaa {module.metadata(f'!{{{type_}, {type_}, i64 0}}')}")
    return tags


def _groups(body: Block, aliasing: Aliasing) -> list[list[Array]]:
    """Where handles move, arrays belong together if they may share memory at any time, and not only at one moment."""
    summary = summarise(body)
    arrays = list(dict.fromkeys(array.root for array in summary.by_array))
    groups = {array: [array] for array in arrays}

    def join(first: Array, second: Array) -> None:
        if groups[first] is not groups[second]:
            joined = groups[first] + groups[second]
            groups.update(dict.fromkeys(joined, joined))

    rebinds = summary.effects & (Effect.MOVES | Effect.CALLS_HOST)
    may_share = aliasing.may_ever_share if rebinds else aliasing.may_share
    refs = [(array, array.origin) for array in arrays if array.origin]
    for written, origin in refs:
        for other, others in refs if written in summary.written else ():
            if groups[written] is not groups[other] and may_share(origin, others):
                join(written, other)
    for move in (part for part in body.walk() if isinstance(part, Move)):
        for handle, source in zip(move.handles, move.sources, strict=True):
            join(handle, source.array.root if source else handle)
    return list({id(group): group for group in groups.values() if any(array.shape for array in group)}.values())
