"""Compiling stays quick for large programs, and compiled code is never much slower than the plain function."""

import heapq

import numpy as np
import pytest

import clearwing as cw
from clearwing.capture import limits
from clearwing.capture.context import Context
from clearwing.ir import ops
from clearwing.support.python_runtime import deep_stack
from tests.capture.programs import BACKEND, LONG, X, graph_of, nodes_of, refusal_of
from tests.capture.test_source import load
from tests.oracle import check
from tests.schedule.shapes import Scheduled


def relax(x, rate):
    for step in (1, 2, 3, 4, 5, 6) * 2:
        x = np.tanh(x * rate + step)
    return x.sum()


def appends_in_a_short_loop(x):
    results = []
    for k in range(12):
        results.append(relax(x, x[k]))
    return results


def sweeps_a_list_of_pairs(x):
    total = 0.0
    for k, (rate, shift) in enumerate([(0.1 * n, n) for n in (1, 2, 3, 4) * 6]):
        total += k * relax(x + shift, rate)
    return total


@pytest.mark.parametrize("function", [appends_in_a_short_loop, sweeps_a_list_of_pairs])
def test_a_large_body_is_staged_however_few_its_trips(function):
    assert len(nodes_of(graph_of(function, LONG), ops.Loop)) == 1
    check(function, LONG, exact=False, backend="native")


class Layer:
    def __init__(self, seed):
        self.weights, self.rate, self.notes = LONG + seed, 0.1 * seed, []

    def __call__(self, x):
        return x + relax(x * self.weights, self.rate)


LAYERS = [Layer(seed) for seed in range(20)]
BLOCKS = [{"weights": layer.weights, "inner": [layer.rate, "tanh"]} for layer in LAYERS]


def over_instances(x, layers, blocks):
    for layer in reversed(layers):
        x = layer(x)
        layer.weights -= 1
    return x


def over_dicts(x, layers, blocks):
    for block in blocks:
        x = x + relax(x * block["weights"], block["inner"][0])
    return x


def keeps_its_last_item(x, layers, blocks):
    for block in blocks:
        x = x + relax(x, block["inner"][0])
    return x, block


def changes_its_item(x, layers, blocks):
    for block in blocks:
        x = block["weights"] = x + relax(x, block["inner"][0])
    return x


def changes_a_later_item(x, layers, blocks):
    for block in blocks:
        x = blocks[-1]["weights"] = x + relax(x * block["weights"], 0.1)
    return x


def reads_more_of_a_later_item(x, layers, blocks):
    for position, layer in enumerate(layers):
        x = layer(x) + (len(layer.notes) if position == 3 else 1)
    return x


@pytest.mark.parametrize(
    ("function", "loops"),
    [
        (over_instances, 1),
        (over_dicts, 1),
        (keeps_its_last_item, 0),
        (changes_its_item, 0),
        (changes_a_later_item, 0),
        (reads_more_of_a_later_item, 0),
    ],
)
def test_like_items_are_picked_by_a_staged_loop_unless_a_copy_would_show(function, loops):
    assert len(nodes_of(graph_of(function, LONG, LAYERS, BLOCKS), ops.Loop)) == loops
    if loops:
        check(function, LONG, LAYERS, BLOCKS, exact=False, backend="native")


def test_a_small_body_still_unrolls():
    assert not nodes_of(graph_of(lambda x: [x[k] + 1 for k in range(8)], X), ops.Loop)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_a_recursion_on_constants_is_interpreted_once_for_each_argument(monkeypatch):
    statements, spend = [], Context.spend
    monkeypatch.setattr(Context, "spend", lambda self: statements.append(1) or spend(self))
    check(lambda x: x * fibonacci(22), X, backend=BACKEND)
    assert len(statements) < 50


def test_a_call_on_constants_sees_what_has_changed_since():
    def program(x):
        offset, seen = 1, [0]

        def shifted(n):
            return n + offset + seen[0]

        first = shifted(1)
        offset = 10
        second = shifted(1)
        seen[0] = 100
        return first, second, shifted(1), [max((1, 2), key=lambda n: n * sign) for sign in (1, -1)]

    check(program, X, backend=BACKEND)


def chain_of(folder, length):
    cases = "".join(f"    elif k == {n}:\n        y = x[1] * {n}\n" for n in range(1, length))
    return load(
        folder, f"def f(x):\n    k = int(x[0])\n    if k == 0:\n        y = x[2]\n{cases}    return y".encode()
    ).f


def test_a_long_chain_of_branches(tmp_path):
    with deep_stack():
        assert len(nodes_of(graph_of(chain_of(tmp_path, 120), X), ops.If)) == 120


def test_a_longer_chain_is_refused_with_its_limit(tmp_path):
    assert "nest more than 128" in refusal_of(chain_of(tmp_path, 300), X)[0]


def test_loops_count_against_the_limits_wherever_they_are(monkeypatch):
    monkeypatch.setattr("clearwing.capture.limits.LOOPS", 1)
    assert "too large" in refusal_of(lambda x: sum(sum(a * b for a in x) for b in x), X)[0]


def tally(whole):
    counts = {}
    for value in whole:
        counts[int(value)] = counts.get(int(value), 0) + 1
    return counts


def test_a_loop_that_would_be_mostly_host_calls_falls_back():
    with pytest.warns(cw.FallbackWarning, match=r"would be slower(.|\n)*counts"):
        check(tally, np.arange(5000) % 7, strict=False)


class Order(list):
    pass


def test_indexing_by_what_the_host_gives_counts_as_a_small_step():
    def gaps(x, order):
        return [abs(x[i] - x[j]) for i in order for j in order]

    with pytest.warns(cw.FallbackWarning, match="would be slower"):
        check(gaps, np.arange(900.0), Order(range(40)), strict=False)


def test_a_few_host_calls_beside_work_on_arrays_are_compiled():
    def diffuse(u):
        energies = {}
        for step in range(2000):
            u = u + 0.1 * (np.roll(u, 1) - 2 * u + np.roll(u, -1))
            energies[step] = float(u[0])
        return energies

    assert check(diffuse, np.arange(2000.0), strict=False).cache_info().fallbacks == 0


def scores_of(records):
    scores = []
    for record in records:
        for _ in range(4):
            record = np.convolve(np.sort(record), np.gradient(record)[:3], "same") / np.ptp(np.histogram(record)[1])
        scores.append(record.sum())
    return np.array(scores)


def test_a_long_body_over_arrays_of_several_lengths_is_traced_once():
    def size(count):
        records = [np.sin(np.arange(20.0 + 3 * k)) for k in range(count)]
        return sum(1 for _ in Scheduled(scores_of, records).compilation.captured.graph.body.walk())

    assert size(40) < 1.5 * size(20)


def test_a_loop_of_numpy_calls_on_objects_falls_back():
    def turn(x):
        x = np.array(x, dtype=object)
        for _ in range(400):
            x = np.array([x[1], -x[0]]) * 0.5 + x
        return x.astype(float)

    with pytest.warns(cw.FallbackWarning, match="would be slower"):
        check(turn, np.ones(2), strict=False)


def test_a_host_call_in_one_trip_of_many_is_compiled():
    def samples(x):
        heap, total = [], 0.0
        for i, value in enumerate(x):
            total += value
            if i % 5000 == 0:
                heapq.heappush(heap, (total, i))
        return heap

    assert check(samples, np.ones(20_000), strict=False).cache_info().fallbacks == 0


def test_loops_that_log_or_draw_are_compiled():
    def logs(v):
        for step in range(2000):
            v = 0.5 * v + 1.0
            print("%d: %.2f" % (step, v))  # noqa: UP031
        return v

    def draws(generator):
        return sum(generator.normal() for _ in range(5000))

    for program, argument in ((logs, 1.0), (draws, np.random.default_rng(0))):
        jitted = cw.jit(program)
        jitted(argument)
        assert jitted.cache_info().fallbacks == 0


def test_an_unrolling_that_is_bound_to_be_too_large_stops_early(monkeypatch):
    def pairs(x):
        for _ in [None, "mixed"] * 150:
            for _ in [None, "mixed"] * 150:
                x = x + 1
        return x

    spent, spend = [], Context.spend
    monkeypatch.setattr(Context, "spend", lambda context: spent.append(spend(context)))
    assert "too large" in refusal_of(pairs, X)[0]
    assert len(spent) < limits.NODES // 3


def test_heavy_trips_among_many_light_ones_are_not_taken_for_the_rule(monkeypatch):
    def program(x):
        for steps in [40, None, 40, *[None] * 200]:
            for _ in [None, "mixed"] * (steps or 0):
                x = x + 1
        return x

    monkeypatch.setattr("clearwing.capture.limits.NODES", 1000)
    check(program, X, backend=BACKEND)
