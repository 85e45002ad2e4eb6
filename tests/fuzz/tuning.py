"""Settings under which the compiler does to small arrays what it otherwise keeps for large ones.

A threshold says when a transform pays, never when it is right, so no result may depend on one.
"""

import importlib
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

from clearwing.driver.backends import native
from clearwing.loops.vectorise import Vectors

THRESHOLDS = {
    "analysis.doubts": dict(_LARGE=0),
    "array.functions.joining": dict(_FEW_ITEMS=1, _SHORT_RUN=2, _GATHERED_RUN=1),
    "array.functions.sorting": dict(_LEAST_LINES=3, _LINES_PER_PAIR=0, _SAMPLE=1, _VECTOR_LINE=9),
    "array.functions.tables": dict(_STRETCH=3, _SAMPLE=4, _SHORT_TABLE=2, _TINY_TABLE=1),
    "array.ufunc_methods": dict(_NARROWEST=2),
    "array.reductions": dict(_LONG_ROW=2),
    "backends.llvm.division": dict(
        _BY_PARTS=-999, _REPLACEMENT=-999, _ESTIMATE=-999, _LEAST_GAIN=0, _HOT=0, _LEAST_DIVIDENDS=0
    ),
    "backends.llvm.routines": dict(_WORTH_BLOCKS=0),
    "backends.llvm.usage": dict(_COSTLY=1),
    "capture.limits": dict(CHEAP_NODES=20, STEADY_NODES=20, RAGGED_NODES=20),
    "loops.aliases": dict(_LEAST_BYTES=0),
    "loops.backlog": dict(_SLOTS=2),
    "loops.bands": dict(
        _UNCACHED_BYTES=0,
        _BAND_BYTES=600,
        _LEAST_BANDS=2,
        _WHOLE_VECTORS=2,
        _LEAST_BYTES_PER_STEP=-999,
        _REPEATED_SHARE=99,
    ),
    "loops.components": dict(_LEAST_POINTS=2, _UNCACHED_POINTS=2),
    "loops.deferral": dict(_LEAST_TRIPS=2, _LEAST_BYTES=0, _LEAST_COLUMNS=2, _LIGHT=999),
    "loops.fuse": dict(_LARGE_BYTES=0, _WORTH_A_CHANGE=99),
    "loops.handovers": dict(_WORK_PER_BYTE=99),
    "loops.index_sets": dict(_LEAST_TRIPS=1),
    "loops.interchange": dict(
        _LEAST_ROWS=2,
        _LEAST_ROW=2,
        _LEAST_TRIPS=2,
        _UPDATES=3,
        _CHAINED_UPDATES=5,
        _LEAST_MOVING_ROWS=2,
        _HELD_PER_PASSING=0,
    ),
    "loops.jam": dict(_LEAST_WORK=0, _LEAST_SHARE=0.01, _LEAST_RAGGED_TRIPS=0, _LEAST_STEPS=2, _CACHED_BYTES=0),
    "loops.lane_jam": dict(_LEAST_STEPS=2, _LEAST_WORK=0),
    "loops.layouts": dict(_LARGE_BYTES=0, _LONG=2, _MAJORITY=1),
    "loops.lookahead": dict(_RUN=3, _LEAST_TRIPS=2, _LEAST_KEPT=1, _LEAST_SUMMED=1, _SPARE=99),
    "loops.masked_rows": dict(_LEAST_BYTES=0, _LEAST_RARE_BYTES=0),
    "loops.mirrors": dict(_LEAST_POINTS=2, _LEAST_WORK=0, _LEAST_GAIN=0),
    "loops.nests": dict(_SHORT=2, _LONG_ROW=2),
    "loops.owners": dict(_TILE=3, _LEAST_ROWS=1, _LONG_ROW=1, _LEAST_TRIP=0, _LEAST_WORK=2),
    "loops.parallelise": dict(_GRAIN=100, _PARTIAL_COST=1, _LARGE_SUM=4, _COMBINED_TILE=3, _LONG_COMBINATION=0),
    "loops.phases": dict(_LEAST_SHARE=0, _MOST_TOGETHER=2),
    "loops.pipelines": dict(_LARGE_BYTES=0, _TILE_BYTES=256, _LEAST_TILES=1),
    "loops.plain_loops": dict(_LEAST_WORK=0, _LEAST_TRIPS=1),
    "loops.positions": dict(_LEAST_READS=1, _LEAST_SIZE=1, _SHORT=np.dtype("i1"), _LONG=np.dtype("i1")),
    "loops.recompute": dict(_UNCACHED_BYTES=16, _STORE_COST=999),
    "loops.recurrences": dict(_LONG=2),
    "loops.reuse": dict(_LEAST_SIZE=2),
    "loops.scans": dict(_LEAST_LANES=2, _LEAST_VECTORS=0),
    "loops.settling": dict(_LEAST_TRIPS=2),
    "loops.siblings": dict(_LEAST_WORK=0),
    "loops.skim": dict(_TILE=4, _LEAST_TRIPS=2, _LEAST_RUNS=0),
    "loops.staging": dict(_REUSE=1),
    "loops.stencils": dict(_LEAST_ROWS=3),
    "loops.stragglers": dict(_TILE_BYTES=32, _WHOLE_VECTORS=3, _LEAST_ELEMENTS=2),
    "loops.streams": dict(_LEAST_TRIPS=2, _LEAST_RUNS=0),
    "loops.tile": dict(_SIDE_BYTES=32, _UNCACHED_BYTES=0, _LEAST_SIDE=2, _LONG_ROW=4),
    "loops.spread": dict(_ROWS=4, _FEWEST_ROWS=2, _COSTLY=2, _LEAST_LINKS=2, _LEAST_SHARE=0),
    "loops.time_tiles": dict(
        _LEAST_TRIPS=0,
        _LEAST_TILES=3,
        _TILE_BYTES=200,
        _STREAMED_TILE_BYTES=100,
        _REPEATED_SHARE=99,
        _LONG_ROW=12,
        _SHARED_WORK=0,
        _OVERHEADS={4: 9999, 2: 9999},
        _LANES=2,
    ),
    "loops.transposes": dict(_LEAST_STEP=2, _LEAST_SHARE=0, _HALF_BYTES=8),
    "loops.trapezoids": dict(
        _LEAST_BYTES=0, _LEAST_IF_IN_PLANES=0, _BAND_BYTES=1500, _TRIPS=(3, 2), _LEAST_BANDS=2, _REPEATED_SHARE=99
    ),
    "loops.triangles": dict(_LEAST_TRIPS=2, _COSTLY=0),
    "loops.twins": dict(_LEAST_STEP_BYTES=1, _LEAST_TRIPS=2, _READS_PER_WRITE=0),
    "loops.sharing": dict(_COSTLY=1, _MANY=2),
    "loops.vector_costs": dict(INTERLEAVED=1, _DOUBT=0.1),
    "loops.widths": dict(_UNCACHED_BYTES=16),
    "loops.wavefront": dict(_LEAST_STEPS=2, _LEAST_ENTRIES=0),
    "loops.peel": dict(_COSTLY=0, _LONG_SCAN=2, _LEAST_VECTORS=0),
    "loops.speculate": dict(
        _TILE=5, _CACHED_TILE=6, _LEAST_TRIPS=2, _LEAST_WORK=0, _BUFFER_COST=-99, _COSTLY=0, _WORTH_THREADS=0
    ),
    "rewrite.repeats": dict(_LEAST_WORK=0, _MOST_LEFT=0.999, _PART_COST=0),
    "rewrite.rewriter": dict(_TINY=0),
    "runtime.partial_sorts": dict(LEAST_LENGTH=4, GREATEST_SHARE=0.7, LEAST_SIZE=1),
    "runtime.shared_routines": dict(LEAST_SIZE=2, _PIECE=3),
    "runtime.stable_sorts": dict(LEAST_LENGTH=2, _LONG_RUN=9999),
    "schedule.axis_orders": dict(
        _COMPONENTS=range(2, 33),
        _LEAST_POINTS=2,
        _LEAST_TRIPS=2,
        _SHUFFLED=1,
        _LONG=2,
        _LEAST_SWEEPS=0,
        _MOST=0,
        _MANY=0.01,
        MOST_MEMBER_ELEMENTS=0,
    ),
    "schedule.byte_tables": dict(_LEAST_SIZE=2, _COSTLY=2),
    "schedule.choices": dict(_MOST_COST=999, _LEAST_SIZE=2),
    "schedule.factorisations": dict(_RUN_ELEMENTS=20),
    "schedule.flattening": dict(_LEAST_SIZE=2, _SMALLER=0, _LONG_ROW=1, _LEAST_FIELD=1),
    "schedule.forms": dict(_UNCACHED_BYTES=0, _ROW_BYTES=range(1, 1 << 14)),
    "schedule.fourier": dict(_RUN_POINTS=0, _FEWEST_LINES=2),
    "schedule.groups": dict(_LEAST_BYTES=0, _LEAST_LABELS=0, _RUN=5, _RUN_PER_GROUP=1),
    "schedule.in_place": dict(_SLIVER=2),
    "schedule.lane_search": dict(_STRIP_BYTES=16),
    "schedule.linalg": dict(_LEAST_STACK=2),
    "schedule.masks": dict(_WORD=4, _BLOCK=2, _LEAST_PACKED=2),
    "schedule.overlaps": dict(_WORTH_A_TEST=0),
    "schedule.patches": dict(_LEAST_SIZE=2, _LEAST_SHARE=0.1),
    "schedule.plan": dict(_STORE_COST={True: -2, False: -2}, _PACKING_READS=1, _ROW_COPY_COST=0),
    "schedule.products": dict(
        _LEAST_SIDE=2, _LEAST_VOLUME=8, _LEAST_ROWS=8, _WORTH_COMPILING=0, _LONG=4, _PACKING_ROWS=2
    ),
    "schedule.searches": dict(_SHORT=2, _LONG=20, _BLOCK=4),
    "schedule.stages": dict(_FEW_ROWS=1, _MANY_PICKS=1),
    "schedule.sums": dict(_LEAST_POINTS=2),
    "schedule.swap": dict(_LEAST_TRIPS=2, _LEAST_SIZE=4, _COPIED_SHARE=1),
    "schedule.whole_checks": dict(_LEAST_READS=0),
    "schedule.work_arrays": dict(_LEAST_SIZE=2),
    "simplify.masks": dict(WIDE_ROW=2, _HEAVY=3),
    "simplify.spreading": dict(WIDE_ROW=2),
    "simplify.versions": dict(_LEAST_BRANCHES=2, _MOST_NODES=999),
    "simplify.windows": dict(_LEAST_SAVING=0.01, _LEAST_EXTREME_SAVING=0.01, _LEAST_BLOCKED_STEPS=0),
    "simplify.reroll": dict(_FEWEST_PARTS=3, _FEWEST_SWEEPS=0),
}


@contextmanager
def tuned(eager, vector_bytes):
    """Lowers the thresholds of the `eager` modules, and schedules for vectors of another width if one is given."""
    with ExitStack() as patches:
        for name in eager:
            patches.enter_context(mock.patch.multiple(importlib.import_module(f"clearwing.{name}"), **THRESHOLDS[name]))
        if vector_bytes:
            vectors = Vectors(vector_bytes, vector_bytes == 64)
            patches.enter_context(mock.patch.object(native, "Vectors", lambda *_: vectors))
        yield
