"""Buffers as values: writes reach every name that shares the memory, and results share what NumPy's would."""

import numpy as np
import pytest

from clearwing.ir import ops
from clearwing.ir.evaluate import evaluate
from clearwing.simplify import simplify
from tests.backends.stablehlo.harness import agrees, module_of, normal, run, runner
from tests.simplify.programs import RandomProgram


def swap_arguments(a, b, steps):
    for _ in range(steps):
        b[1:-1] = (a[2:] + a[:-2]) / 2
        a, b = b, a
    return a, b[::-2]


def write_a_chosen_row(a, b, flag):
    row = a[1] if flag[0] > 0 else b[::-1, 2]
    row += 1
    a[1, 1] = 7
    return row, row.sum()


def shrink_a_view(a, limit):
    rest = a
    while len(rest) > limit:
        rest[0] = rest.sum()
        rest = rest[2:]
    return rest


def keep_an_earlier_buffer(x, steps):
    best = current = x
    for step in range(steps):
        current = current * 2
        if step % 3 == 0:
            best = current
        current += 1
    return best, current


@pytest.mark.parametrize(
    ("function", "calls"),
    [
        (swap_arguments, [(normal(9), normal(9, seed=1), steps) for steps in (3, 4, 5)]),
        (write_a_chosen_row, [(normal(4, 4), normal(4, 4, seed=1), np.array([flag])) for flag in (1, -1)]),
        (shrink_a_view, [(normal(9), np.int64(limit)) for limit in (2, 20)]),
        (keep_an_earlier_buffer, [(normal(99), np.int64(steps)) for steps in (0, 4, 5)]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_names_that_only_the_run_tells_apart(function, calls):
    for args in calls:
        function = agrees(function, *args)


def test_overlapping_arguments_at_any_distance():
    def smear(a, b):
        for k in range(len(a)):
            a[k] += b[k]
        return b

    x = normal(30)
    smear = agrees(smear, x[1:21], x[:20])
    for a, b in [(x[:20], x[3:23]), (x[:20], normal(20, seed=1))]:
        agrees(smear, a, b)
    assert smear.cache_info().compiles == 1


def test_results_keep_their_layouts_and_share_their_memory():
    def several(a, swapped):
        b = a + 1
        return b, b.T, b[1:, ::-1], a[0], a, np.asfortranarray(b * 2), np.broadcast_to(b[0] * 3, (2, 4)), swapped.copy()

    agrees(several, normal(3, 4), normal(3).astype(">f8"))


def test_a_rotation_of_local_buffers_needs_no_select():
    def rotate(x, steps):
        a, b, c = x.copy(), -x, abs(x)
        for _ in range(steps):
            c[1:] = a[1:] + b[:-1]
            a, b, c = b, c, a
        return a

    assert "stablehlo.select" not in module_of(agrees(rotate, normal(200), 50)).text


@pytest.mark.parametrize("seed", [pytest.param(k, marks=[pytest.mark.slow] * (k >= 6)) for k in range(100)])
def test_random_graphs(seed):
    """Each seed stands for the next program that has no host call. Every other one is left unsimplified."""
    programs = map(RandomProgram, range(100 * seed, 100 * seed + 100))
    program = next(p for p in programs if not any(isinstance(node.op, ops.Call) for node in p.graph.body.walk()))
    compiled = runner(simplify(program.graph) if seed % 2 else program.graph)
    for trips in (0, 1, 3):
        ours, theirs = program.inputs(), program.inputs()
        try:
            expected = evaluate(program.graph, theirs, [trips])
        except (ValueError, IndexError):
            assert run(compiled, ours, [trips]) is None
            continue
        actual, expected = [*run(compiled, ours, [trips]), *ours], [*expected, *theirs]
        for a, b in zip(actual, expected, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-12)
        shared = [[np.shares_memory(a, b) for a in seen for b in seen] for seen in (actual, expected)]
        assert shared[0] == shared[1]
