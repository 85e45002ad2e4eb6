"""Lets a sweep write its result over the temporary that it reads for the last time: `np.exp(a @ b)`."""

from __future__ import annotations

from clearwing.loops.arrays import Array, Kind
from clearwing.loops.contract import users_of
from clearwing.loops.rewriter import renaming
from clearwing.loops.statements import Block, For, Store
from clearwing.loops.summary import summarise

_LEAST_SIZE = 2048


def reuse_temporaries(block: Block) -> Block:
    block = block.map(lambda statement: statement.map_blocks(reuse_temporaries))
    whole = summarise(block)
    aliased = {array.root for array in whole.by_array if array.parent}
    users = {
        array: statements
        for array, statements in users_of(block).items()
        if array.kind is Kind.OWNED and array not in aliased and array.typical_size >= _LEAST_SIZE and statements
    }
    heirs: dict[Array, Array] = {}
    for statement in block.statements:
        if isinstance(statement, For) and statement.free and not statement.written:
            arrays = [array for array in summarise(statement).by_array if array in users]
            dying = [array for array in arrays if users[array][-1] is statement and array not in whole.shared]
            for born in (array for array in arrays if users[array][0] is statement):
                old = next((array for array in dying if _can_overwrite(statement, array, born)), None)
                if old is not None:
                    dying.remove(old)
                    heirs = {array: born if heir is old else heir for array, heir in heirs.items()} | {old: born}
    if not heirs:
        return block
    renamed = renaming(heirs)(block)
    return Block(renamed.statements, tuple(array for array in block.arrays if array not in heirs))


def _can_overwrite(nest: For, old: Array, new: Array) -> bool:
    """Whether each trip of one innermost loop has an element of its own, which it reads before it writes."""
    summary = summarise(nest)
    if (old.dtype, old.shape, old.strides) != (new.dtype, new.shape, new.strides) or old in summary.written:
        return False
    indices = {access.place.indices for array in (old, new) for access in summary.by_array[array]}
    if len(indices) > 1:
        return False
    (position,) = indices
    loop = nest
    while loop.index in position:
        holders = [part for part in loop.body.statements if summarise(part).touched & {old, new}]
        if all(isinstance(part, Store) for part in holders):
            first = next(at for at, part in enumerate(holders) if new in summarise(part).touched)
            return not any(old in summarise(part).touched for part in holders[first + 1 :])
        if len(holders) > 1 or not isinstance(holders[0], For):
            return False
        loop = holders[0]
    return False
