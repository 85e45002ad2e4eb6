"""Captured graphs have the form that later stages need: few loops, little carried, and no needless checks."""

import inspect

import numpy as np
import pytest

from clearwing.capture.boundary import ProgramRaises
from clearwing.capture.context import Context
from clearwing.ir import ops
from clearwing.simplify import simplify
from clearwing.support.errors import IntegerOverflow
from tests.capture import test_control_flow as flow
from tests.capture.programs import GRID, LONG, X, graph_of, nodes_of


def carried_by(graph):
    return [[str(value.dtype) for value in loop.outputs] for loop in nodes_of(simplify(graph), ops.Loop)]


def test_the_graph_does_not_grow_with_the_trip_count():
    assert len({len(list(graph_of(flow.arrays_rotate, X, n).body.walk())) for n in (3, 100, 10**9)}) == 1


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_an_accumulator_is_one_plain_scalar(dtype):
    assert carried_by(graph_of(flow.accumulator_starts_as_int, LONG.astype(dtype))) == [[dtype]]


def test_python_floats_that_turn_into_numpy_floats_carry_no_tag():
    assert carried_by(graph_of(flow.escape_times, LONG, 0.3)) == [[], ["float64", "float64", "int64"]]


def test_a_regular_counter_is_an_expression_of_the_indices():
    graph = graph_of(flow.counter_runs_through_nested_loops, np.ones((20, 30)))
    assert carried_by(graph) == [[], []]
    assert not nodes_of(graph, ops.Check)


def test_a_conditional_counter_needs_no_overflow_check():
    assert not nodes_of(graph_of(lambda x: sum(1 for value in x if value > 0), LONG), ops.Check)


def test_an_overflow_reruns_only_before_any_effect():
    def squares(x, writes):
        k = int(x[0])
        for i in range(len(x)):
            k *= k
            if writes:
                x[i] = 0
        return k

    for writes, error in ((False, IntegerOverflow), (True, OverflowError)):
        (loop,) = nodes_of(graph_of(squares, np.arange(20), writes), ops.Loop)
        assert [node.op.error for node in nodes_of_loop(loop)] == [error]


def nodes_of_loop(loop):
    return [node for node in loop.regions[0].walk() if isinstance(node.op, ops.Check)]


def test_a_comprehension_fills_one_buffer():
    graph = graph_of(lambda x: np.array([value * value for value in x]), LONG)
    assert carried_by(graph) == [[]]
    assert not nodes_of(graph, ops.Call | ops.If)


def test_the_taps_of_a_stencil_unroll_and_time_steps_do_not():
    def smooth(image, weights):
        for _ in range(3):
            image = sum(weights[i, j] * np.roll(image, i + j) for i in range(3) for j in range(3))
        return image

    assert [loop.op.count for loop in nodes_of(graph_of(smooth, LONG, GRID), ops.Loop)] == [3]


def test_a_raise_is_one_check():
    def guarded(x):
        if x[0] < 0:
            raise ValueError(f"{x[0]} is negative")
        return x + 1

    graph = graph_of(guarded, X)
    assert [node.op.error for node in nodes_of(simplify(graph), ops.Check)] == [ValueError]
    assert not nodes_of(graph, ops.Call)


def test_nested_loops_are_traced_a_few_times_each(monkeypatch):
    def deep(x):
        a = 0
        for _ in x:
            b = 0
            for _ in x:
                c = 0
                for _ in x:
                    d = 0
                    for _ in x:
                        e = 0
                        for _ in x:
                            f = 0
                            for value in x:
                                f += value
                            e += f
                        d += e
                    c += d
                b += c
            a += b
        return a

    passes, trace_path = [], Context.trace_path
    monkeypatch.setattr(Context, "trace_path", lambda self, run: passes.append(1) or trace_path(self, run))
    assert len(nodes_of(graph_of(deep, LONG), ops.Loop)) == 6
    assert len(passes) < 40


def test_nodes_have_their_expression_and_its_callers():
    def helper(v):
        return 1 + np.exp(v)

    def outer(x):
        grown = helper(x)
        return grown

    graph = graph_of(outer, X)
    (exponential,) = (node for node in nodes_of(graph, ops.Elementwise) if node.op.name == "exp")
    lines = inspect.getsource(inspect.getmodule(outer)).splitlines()
    stack = [(lines[s.line - 1][s.column : s.end_column], s.function) for s in exponential.spans[0].stack()]
    assert stack == [("np.exp(v)", "helper"), ("helper(x)", "outer")]
    assert graph.body.results[0].name == "grown"


def test_a_certain_error_is_left_to_python():
    with pytest.raises(ProgramRaises):
        graph_of(lambda x: x + np.ones(3), X)


def test_updating_an_array_within_an_argument_needs_no_host_call():
    def descend(params):
        for _ in range(100):
            for name in params:
                params[name] -= 0.1 * params[name]

    assert not nodes_of(graph_of(descend, {"w": GRID, "b": X}), ops.Call)
