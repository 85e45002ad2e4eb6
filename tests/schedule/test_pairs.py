"""Lists of pairs from `np.triu_indices`, which are walked as triangles."""

import numpy as np
import pytest

from clearwing.ir import ops
from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def _energy(x, m):
    i, j = np.triu_indices(len(x), 1)
    return np.sum(m[i] * m[j] / np.linalg.norm(x[i] - x[j], axis=1))


def _pulls(x, m):
    i, j = np.tril_indices(len(x), -1)
    pull = m[i] * m[j] / ((x[i] - x[j]) ** 2).sum(axis=1)
    return np.bincount(i, pull, len(x)), np.bincount(j, pull, len(x) + 2)


def _neighbours(x, m):
    i, j = np.triu_indices(len(x), 1)
    for reach in (9, 4):
        gaps = x[i] - x[j]
        near = abs(gaps).max(axis=1) < reach / 4
        np.add.at(x, i[near], gaps[near] * m[j[near], None] / 8)
    return i[near], j[near]


def _neighbours_with_data_of_their_own(x, m):
    i, j = np.triu_indices(len(x), 1)
    near = m[i] < m[j] - 3
    return np.cumsum(x[i], axis=0)[near], i[near]


def _neighbours_written_back(x, m):
    i, j = np.triu_indices(len(x), 1)
    near, out = m[i] < m[j], np.zeros(len(i))
    out[near] = x[i[near], 0][::-1]
    return out


@pytest.mark.parametrize(
    "function", [_energy, _pulls, _neighbours, _neighbours_with_data_of_their_own, _neighbours_written_back]
)
def test_any_number_of_points(function):
    for count in (70, 3, 2, 131, 1, 0):
        function = check(function, random(count, 3), random(count))


def _ops(function):
    graph = Scheduled(function, random(200, 3), random(200)).program.graph
    return [node.op for node in graph.body.walk()]


@pytest.mark.parametrize("function", [_energy, _pulls])
def test_sums_over_pairs_list_none(function):
    assert not any(isinstance(op, ops.Compress | ops.Gather | ops.Scatter) for op in _ops(function))


def test_only_the_pairs_that_pass_are_listed():
    counts = [op.count for op in _ops(_neighbours) if isinstance(op, ops.Compress)]
    assert counts
    assert 200 * 199 // 2 not in counts


def _above_the_diagonal(x):
    upper = np.triu(np.sqrt(x[:, None] * x) / np.exp(x[:, None] - x), 1)
    return upper.sum(axis=0), upper.sum(axis=1)


def test_sums_over_a_triangle_skip_the_rest_and_still_share_its_rows():
    made = Scheduled(_above_the_diagonal, random(700))
    assert any(isinstance(part, st.Lanes) for loop in made.parallel_loops for part in loop.body.walk())
    assert not any(isinstance(loop.trips, int) for loop in made.all(st.For) if "exp" in _names_in(loop.body.statements))
    for count in (333, 65, 2, 1, 0):
        check(made.jitted, random(count))


def _names_in(statements):
    steps = (step for lanes in statements if isinstance(lanes, st.Lanes) for step in lanes.body.walk())
    return {getattr(term, "name", None) for step in steps for term in step.terms}


def test_a_diagonal_far_outside_the_matrix():
    def triangles(x, k):
        return np.tril_indices(len(x), k)

    for k in (2**63 - 3, 2**63 - 4, 2):
        triangles = check(triangles, random(5), k)
