"""The order of the passes. A pass that finds nothing to do returns the graph that it was given."""

from __future__ import annotations

from collections.abc import Callable

from clearwing.ir.graph import Graph
from clearwing.simplify.branches import simplify_branches
from clearwing.simplify.carried import carry_small_arrays
from clearwing.simplify.counters import count_while_loops
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.simplify.forward import forward_buffers
from clearwing.simplify.hoist import hoist_invariants
from clearwing.simplify.lags import reread_lagging_values
from clearwing.simplify.loops import simplify_loops
from clearwing.simplify.masks import gather_wide_rows, remove_compression
from clearwing.simplify.narrow import narrow_expressions
from clearwing.simplify.overwrites import merge_writes
from clearwing.simplify.pairs import sift_pairs
from clearwing.simplify.read_back import read_back_stores
from clearwing.simplify.reads import share_reads
from clearwing.simplify.reroll import reroll_concatenations
from clearwing.simplify.results import shrink_results
from clearwing.simplify.scatters import write_through_views
from clearwing.simplify.short_stacks import combine_short_stacks
from clearwing.simplify.stacks import fill_stacks
from clearwing.simplify.stores import sink_common_writes
from clearwing.simplify.tallies import combine_tallies
from clearwing.simplify.unroll import unroll_short_sweeps
from clearwing.simplify.versions import split_by_type
from clearwing.simplify.windows import separate_windows

_MOST_ROUNDS = 6

# Each of these can leave more for the others, and for the passes over memory.
_RESTRUCTURINGS = (
    sink_common_writes,
    simplify_branches,
    simplify_loops,
    count_while_loops,
    unroll_short_sweeps,
    carry_small_arrays,
    remove_compression,
    write_through_views,
    shrink_results,
    fill_stacks,
)
_LAST = (
    reread_lagging_values,
    sift_pairs,
    combine_short_stacks,
    narrow_expressions,
    separate_windows,
    combine_tallies,
    gather_wide_rows,
)


def simplify(graph: Graph) -> Graph:
    """The same function, parameters and results, with less work."""
    graph = _each_once(_simplify_memory(graph), reroll_concatenations)
    graph = _restructure(graph)
    if (versions := split_by_type(graph)) is not graph:
        graph = _restructure(versions)
    graph = _each_once(graph, *_LAST)
    return read_back_stores(hoist_invariants(graph))


def _restructure(graph: Graph) -> Graph:
    for _ in range(_MOST_ROUNDS):
        before = graph
        for restructure in _RESTRUCTURINGS:
            graph = restructure(graph)
        if graph is before:
            break
        graph = _simplify_memory(remove_dead_code(graph))
    return graph


def _each_once(graph: Graph, *passes: Callable[[Graph], Graph]) -> Graph:
    for transform in passes:
        if (transformed := transform(graph)) is not graph:
            graph = remove_dead_code(transformed)
    return graph


def _simplify_memory(graph: Graph) -> Graph:
    return remove_dead_code(merge_writes(share_reads(forward_buffers(graph))))
