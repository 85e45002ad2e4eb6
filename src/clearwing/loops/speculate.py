"""Runs the costly part of a scatter or a user's loop ahead, as vectors and on the pool, though its order shows.

The order may show in a sum of floats, or in which writes precede an error. So a tile of trips first computes what
it can with no effect, and then commits that in order. If a check fails on the way, the tile runs as it was written.
"""

from __future__ import annotations

from dataclasses import replace

from clearwing.ir.types import BOOL
from clearwing.loops import terms
from clearwing.loops.arrays import Array
from clearwing.loops.costs import term_cost, typical_work
from clearwing.loops.dependence import Dependences, fails_alike
from clearwing.loops.distribute import Parts, distribute, scatters_in
from clearwing.loops.effort import chill
from clearwing.loops.nests import Nest, replace_innermost, typical_runs
from clearwing.loops.statements import Abandon, Attempt, Block, For, If, Store, While
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.tile import in_tiles
from clearwing.loops.unroll import unroll_short_rows
from clearwing.loops.vector_choice import Chooser

_TILE = 2048
_CACHED_TILE = 256  # Its buffers stay in the first cache. It is too small to split, but a free loop's need not be.
_LEAST_TRIPS = 32
_LEAST_WORK = 500_000
_COSTLY = 4
_LIGHT_MARGIN = 3  # By how many times light work must outweigh what stays in order.
_BUFFER_COST = 2
_WORTH_THREADS = 100_000


def speculate(block: Block, vector_bytes: int, dependences: Dependences) -> Block:
    """Of the loops that would gain, and that are outside any vector, the innermost runs ahead."""
    chooser = Chooser(vector_bytes, dependences)

    def run_ahead(nest: Nest) -> For | None:
        if not _is_candidate(nest[-1]) or typical_runs(nest) * typical_work(nest[-1].body, vector_bytes) < _LEAST_WORK:
            return None
        if not chooser.is_scalar(nest, but_for_last=_scatters_badly(nest[-1])):
            return None
        return _run_ahead(nest, chooser) or _by_components(nest, chooser)

    return replace_innermost(block, run_ahead)


def _is_candidate(loop: For) -> bool:
    if loop.proceed is not None or loop.typical_trips < _LEAST_TRIPS or summarise(loop).effects & ~Effect.OF_CHECKS:
        return False
    return not (loop.free and fails_alike(loop)) if loop.written else bool(scatters_in(loop))


def _scatters_badly(loop: For) -> bool:
    """Whether it tallies, or scatters whole rows: lanes across its trips would store those terms one by one."""
    return loop.free and any(isinstance(step, For) or not loop.written for step in scatters_in(loop))


def _by_components(nest: Nest, chooser: Chooser) -> For | None:
    """A short row that is scattered can go through the buffers once its loop is unrolled."""
    *outer, loop = nest
    has_rows = any(isinstance(step, For) for step in scatters_in(loop))
    return _run_ahead((*outer, replace(loop, body=unroll_short_rows(loop.body))), chooser) if has_rows else None


def _run_ahead(nest: Nest, chooser: Chooser) -> For | None:
    loop, dependences = nest[-1], chooser.dependences
    shifts = not dependences.trips_keep_apart(loop) and dependences.reads_only_ahead(loop)  # `v[j] = f(v[j + 1])`
    size = _CACHED_TILE if shifts or (loop.free and not loop.written) else _TILE
    tiles, tile = in_tiles(loop, size)
    parts = distribute(loop, dependences, loop.index - tile.start, size)
    if parts is None or Effect.FAILS in summarise(parts.in_order).effects:
        return None
    commit = replace(tile, body=parts.in_order)
    commit = replace(commit, free=dependences.trips_are_independent(commit))
    if not (shifts and commit.free) and not _pays(parts, chooser.vector_bytes):
        return None
    failed = Array("failed", BOOL).at()
    ahead = replace(tile, body=_abandoning(parts.ahead, Store(failed, terms.literal(True, BOOL))), free=True)
    is_heavy = tile.typical_trips * typical_work(parts.ahead, chooser.vector_bytes) >= _WORTH_THREADS
    if chooser.is_scalar((ahead,)) and (not is_heavy or any(each.free for each in nest)):
        return None
    steps = Block.of(ahead, commit)
    if Effect.FAILS in summarise(loop).effects:
        steps = Block.of(
            Store(failed, terms.literal(False, BOOL), spans=loop.spans),
            Attempt(Block.of(ahead), spans=loop.spans),
            If(terms.load(failed), Block.of(chill(tile)), Block(steps.statements[1:]), spans=loop.spans),
            arrays=[failed.array],
        )
    return replace(tiles, body=Block.of(steps, arrays=parts.buffers), free=loop.free, written=loop.written)


def _pays(parts: Parts, vector_bytes: int) -> bool:
    """Loads and light arithmetic cost less than the buffers would, unless there is much of them."""
    statements = list(parts.ahead.walk())
    loops = any(isinstance(part, While) or (isinstance(part, For) and not part.cold) for part in statements)
    is_costly = loops or any(term_cost(term) >= _COSTLY for statement in statements for term in statement.terms)
    ahead, in_order = (typical_work(block, vector_bytes) for block in (parts.ahead, parts.in_order))
    return ahead >= (in_order + _BUFFER_COST * len(parts.buffers)) * (1 if is_costly else _LIGHT_MARGIN)


def _abandoning(block: Block, mark: Store) -> Block:
    if block.fails:
        spans = block.statements[-1].spans
        return Block.of(replace(mark, spans=spans), Abandon(spans=spans))
    return block.map(lambda statement: statement.map_blocks(lambda inner: _abandoning(inner, mark)))
