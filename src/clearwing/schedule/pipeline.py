"""The steps from a graph to finished loops."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from clearwing.analysis.aliasing import Aliasing
from clearwing.ir.graph import Graph
from clearwing.loops.aliases import merge_reshapes
from clearwing.loops.bands import cut_into_bands
from clearwing.loops.batches import run_members_apart
from clearwing.loops.checks import hoist_checks
from clearwing.loops.collapse import collapse
from clearwing.loops.components import gather_components
from clearwing.loops.contract import contract
from clearwing.loops.deferral import defer_updates
from clearwing.loops.dependence import Dependences
from clearwing.loops.effort import mark_cold_nests
from clearwing.loops.fuse import fuse
from clearwing.loops.index_sets import reshape_ranges
from clearwing.loops.interchange import rows_outermost, updates_innermost
from clearwing.loops.jam import jam_rows
from clearwing.loops.lane_jam import jam_within_lanes
from clearwing.loops.last_stores import keep_last_stores
from clearwing.loops.layouts import choose_layouts
from clearwing.loops.lookahead import multiply_ahead
from clearwing.loops.masked_rows import skip_masked_rows
from clearwing.loops.memory import plan_memory
from clearwing.loops.mirrors import mirror_pairs
from clearwing.loops.owners import share_scatters
from clearwing.loops.parallelise import parallelise
from clearwing.loops.phases import share_between_taps
from clearwing.loops.pipelines import fuse_pipelines
from clearwing.loops.plain_loops import find_plain_loops
from clearwing.loops.planes import split_complex_arrays
from clearwing.loops.polling import add_polls
from clearwing.loops.positions import store_positions
from clearwing.loops.recompute import recompute_temporaries
from clearwing.loops.recurrences import forward_recurrences, hold_in_variables
from clearwing.loops.reductions import block_long_sums, keep_in_registers
from clearwing.loops.reuse import reuse_temporaries
from clearwing.loops.scratch import privatise_scratch
from clearwing.loops.settling import end_settled_chains
from clearwing.loops.sharing import share_terms
from clearwing.loops.siblings import run_siblings_together
from clearwing.loops.skim import skim_searches
from clearwing.loops.speculate import speculate
from clearwing.loops.statements import Block, Program
from clearwing.loops.stragglers import leave_stragglers_behind
from clearwing.loops.streams import interleave_tallies
from clearwing.loops.tile import tile_nests
from clearwing.loops.time_tiles import tile_rebinding_loops, tile_updating_loops
from clearwing.loops.transposes import transpose_in_registers
from clearwing.loops.trapezoids import cut_into_trapezoids
from clearwing.loops.triangles import skip_idle_trips
from clearwing.loops.twins import keep_twins
from clearwing.loops.unroll import unroll
from clearwing.loops.vectorise import vectorise, vectorise_sweeps
from clearwing.loops.wavefront import overlap_rows
from clearwing.loops.widths import widen_late
from clearwing.schedule.axis_orders import reorder_axes
from clearwing.schedule.byte_tables import tabulate_bytes
from clearwing.schedule.choices import select_between_arrays
from clearwing.schedule.flattening import put_off_flattening
from clearwing.schedule.groups import tabulate_groups
from clearwing.schedule.histograms import merge_histograms
from clearwing.schedule.in_place import update_in_place
from clearwing.schedule.lower import lower
from clearwing.schedule.machine import Machine
from clearwing.schedule.patches import merge_patches
from clearwing.schedule.real_factors import keep_factors_real
from clearwing.schedule.scatter_sums import sum_scatters_apart
from clearwing.schedule.swap import swap_buffers
from clearwing.schedule.unclipping import unclip_windows
from clearwing.schedule.whole_checks import check_whole_arrays
from clearwing.schedule.work_arrays import localise_work_arrays
from clearwing.symbolic import Symbol

_WIDEST_PATH = 32  # In bytes. Wider vectors shorten a loop little, since the caches feed them no faster.

# These suit loops, and would slow a back end that calls a library for each op.
_ON_THE_GRAPH = (
    select_between_arrays,
    localise_work_arrays,
    keep_factors_real,
    reorder_axes,
    unclip_windows,
    tabulate_bytes,
    merge_histograms,
    tabulate_groups,
    check_whole_arrays,
    put_off_flattening,
    merge_patches,
    swap_buffers,
    update_in_place,
)


def schedule(graph: Graph, machine: Machine) -> Program:
    aliasing = Aliasing(graph)
    for transform in (*_ON_THE_GRAPH, sum_scatters_apart) if machine.reorders_sums else _ON_THE_GRAPH:
        if (changed := transform(graph, aliasing)) is not graph:
            graph, aliasing = changed, Aliasing(changed)
    program = lower(graph, aliasing, machine)
    dependences = Dependences(aliasing)
    body = _restructure(merge_reshapes(program.body), machine, dependences)
    reasons: dict[Symbol, str] = {}
    body = _tune(body, machine, dependences, reasons)
    return replace(program, body=body, scalar_reasons=reasons, may_share=dependences.may_share)


def _restructure(body: Block, machine: Machine, dependences: Dependences) -> Block:
    """The transforms that ask which accesses can meet. They end with every free loop marked."""
    if machine.has_blas:
        body = multiply_ahead(body, dependences)
    body = contract(fuse(gather_components(find_plain_loops(body, dependences)), dependences))
    transforms: list[Callable[[Block, Dependences], Block]] = [
        partial(run_members_apart, vector_bytes=machine.vectors.bytes),
        rows_outermost,
        tile_rebinding_loops,
        defer_updates,
        cut_into_bands,
        tile_updating_loops,
    ]
    if not machine.reorders_sums:  # Fast math may round two copies differently, so that `x == x.max()` finds none.
        transforms.append(recompute_temporaries)
    for transform in transforms:
        if (changed := transform(body, dependences)) is not body:
            body = contract(fuse(changed, dependences))
    body = cut_into_trapezoids(body, dependences)
    if (tiled := fuse_pipelines(body, dependences)) is not body:
        body = rows_outermost(tiled, dependences)
    body = privatise_scratch(body, dependences)
    body = hoist_checks(body, dependences)
    body = reshape_ranges(body, dependences)
    body = hold_in_variables(body, dependences)
    body = dependences.mark_free_loops(body)
    if (interchanged := updates_innermost(body, dependences)) is not body:
        body = hold_in_variables(interchanged, dependences)
    return overlap_rows(forward_recurrences(body, dependences), dependences)


def _tune(body: Block, machine: Machine, dependences: Dependences, scalar_reasons: dict[Symbol, str]) -> Block:
    """The transforms that trust those marks, and keep them true."""
    vector_bytes = machine.vectors.bytes
    body = mirror_pairs(body, dependences)
    body = mark_cold_nests(body, vector_bytes)
    body = store_positions(body, dependences)
    body = share_terms(body, dependences)
    body = skip_idle_trips(body, vector_bytes)
    body = skip_masked_rows(body, dependences)
    body = defer_updates(body, dependences)  # Again, for the user's loops over rows and for those under a mask.
    body = speculate(body, vector_bytes, dependences)
    body = skim_searches(body, vector_bytes, dependences)
    body = widen_late(body)
    body = choose_layouts(body)
    body = keep_twins(body, dependences)
    body = reuse_temporaries(body)
    body = collapse(body)
    body = leave_stragglers_behind(body, dependences)
    body = tile_nests(body)
    body = keep_in_registers(body)
    body = jam_rows(body, vector_bytes, dependences)
    body = vectorise(body, machine.vectors, dependences, scalar_reasons)
    body = interleave_tallies(body)
    body = parallelise(body, min(vector_bytes, _WIDEST_PATH))
    body = share_scatters(body, vector_bytes, dependences)
    body = run_siblings_together(body, dependences, vector_bytes)
    body = block_long_sums(body)
    body = vectorise_sweeps(body, machine.vectors, dependences, scalar_reasons)
    body = transpose_in_registers(body, vector_bytes, dependences)
    body = jam_within_lanes(body)
    body = share_between_taps(body)
    body = unroll(body)
    body = end_settled_chains(body)
    body = keep_last_stores(body, dependences)
    body = split_complex_arrays(body)
    body = add_polls(body, vector_bytes)
    return plan_memory(body)
