"""A loop that slices across the fastest axis of an array works on a copy that is laid out along those slices."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def orders_of(made, shape):
    return [part.array.order for part in made.all(st.Allocate) if part.array.shape == shape]


def rotate_stack(a, c, s):
    for p in range(a.shape[1] - 1):
        for q in range(p + 1, a.shape[1]):
            a[:, p], a[:, q] = c * a[:, p] + s * a[:, q], c * a[:, q] - s * a[:, p]
            a[:, :, p], a[:, :, q] = c * a[:, :, p] + s * a[:, :, q], c * a[:, :, q] - s * a[:, :, p]


def mix_columns(a, rounds):
    for _ in range(rounds):
        for j in range(1, a.shape[1]):
            a[:, j] = 0.5 * a[:, j] + 0.5 * a[:, j - 1].mean()


def mix_or_fail(a, table):
    for step in range(40):
        for j in range(1, a.shape[1]):
            a[:, j] = 0.5 * a[:, j] + a[0, j - 1] * table[int(table[0]) + step]


def test_the_members_of_a_stack_lie_side_by_side():
    made = Scheduled(rotate_stack, random(64, 28, 28), 0.6, 0.8, exact=True)
    assert orders_of(made, (64, 28, 28)) == [[1, 2, 0]]
    for shape in [(50, 30, 30), (1, 2, 2), (0, 4, 4), (3, 0, 0)]:
        check(made.jitted, random(*shape), 0.6, 0.8, exact=True)


def test_a_matrix_that_is_swept_by_columns_lies_by_columns():
    assert orders_of(Scheduled(mix_columns, random(300, 80), 20), (300, 80)) == [[1, 0]]


@pytest.mark.parametrize(
    ("a", "rounds"),
    [(random(300, 80), 1), (random(80, 300).T, 20), (random(300, 160)[:, ::2], 20)],
    ids=["once", "already so", "with gaps"],
)
def test_no_copy_is_made_in_vain(a, rounds):
    assert not orders_of(Scheduled(lambda a: mix_columns(a, rounds), a), (300, 80))


def test_an_error_shows_the_trips_before_it():
    check(mix_or_fail, random(300, 80), random(25), raises=IndexError)


def test_a_view_from_before_the_loop_sees_its_writes():
    def with_view(a):
        b = a.copy()
        row, total = b[3], 0.0
        for _ in range(20):
            for j in range(1, b.shape[1]):
                b[:, j] -= 0.1 * b[:, j - 1].max()
                total += row[j]
        return total, row, b, np.shares_memory(row, b)

    check(with_view, random(300, 80))


def test_small_independent_rows_are_left_to_go_one_by_one():
    def scan_rows(a):
        for _ in range(50):
            for j in range(1, a.shape[1]):
                a[:, j] += 0.5 * a[:, j - 1]
            a *= 0.3

    assert not orders_of(Scheduled(scan_rows, random(500, 40)), (500, 40))


def test_columns_that_are_exchanged_by_lists_of_indices_lie_in_rows():
    def eliminate(a):
        a = a.copy()
        for k in range(len(a) - 1):
            p = k + np.argmax(np.abs(a[k, k : k + 2]))
            a[:, [k, p]] = a[:, [p, k]]
            for j in range(k + 1, len(a)):
                a[:, j] -= a[k, j] / a[k, k] * a[:, k]
        return a

    assert [1, 0] in orders_of(Scheduled(eliminate, random(90, 90) + 900 * np.eye(90)), (90, 90))
