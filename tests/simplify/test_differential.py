"""No pass changes what a random graph returns, raises or writes, or which of its results share memory."""

import numpy as np
import pytest

from clearwing.ir.evaluate import evaluate
from clearwing.ir.verify import verify
from clearwing.simplify import simplify
from clearwing.simplify.branches import simplify_branches
from clearwing.simplify.carried import carry_small_arrays
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.simplify.forward import forward_buffers
from clearwing.simplify.hoist import hoist_invariants
from clearwing.simplify.loops import simplify_loops
from clearwing.simplify.masks import remove_compression
from clearwing.simplify.narrow import narrow_expressions
from clearwing.simplify.overwrites import merge_writes
from clearwing.simplify.read_back import read_back_stores
from clearwing.simplify.reads import share_reads
from clearwing.simplify.stores import sink_common_writes
from clearwing.simplify.unroll import unroll_short_sweeps
from clearwing.simplify.windows import separate_windows
from tests.simplify.programs import RandomProgram

PASSES = [
    forward_buffers,
    share_reads,
    merge_writes,
    remove_dead_code,
    simplify_branches,
    simplify_loops,
    carry_small_arrays,
    remove_compression,
    narrow_expressions,
    separate_windows,
    hoist_invariants,
    read_back_stores,
    sink_common_writes,
    unroll_short_sweeps,
    simplify,
]


def outcome(graph, inputs, trips):
    try:
        results = evaluate(graph, inputs, [trips])
    except (ValueError, IndexError) as error:
        return type(error), str(error), [array.tobytes() for array in inputs]
    seen = [*inputs, *results]
    return [(array + 0.0).tobytes() for array in seen], [np.shares_memory(a, b) for a in seen for b in seen]


def compare(seed, passes):
    program = RandomProgram(seed)
    verify(program.graph)
    expected = {trips: outcome(program.graph, program.inputs(), trips) for trips in (0, 2)}
    for transform in passes:
        graph = transform(program.graph)
        verify(graph)
        for trips in expected:
            assert outcome(graph, program.inputs(), trips) == expected[trips], (seed, transform.__name__)


@pytest.mark.parametrize("seed", range(15))
def test_each_pass_alone(seed):
    compare(seed, PASSES)


@pytest.mark.parametrize("seed", range(15, 100))
def test_all_passes(seed):
    compare(seed, [simplify])
