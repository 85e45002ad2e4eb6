"""`backend="numpy"`: right answers, from source that a person can read and paste."""

import textwrap
import traceback

import numpy as np
import pytest

import clearwing as cw
from benchmarks.workloads import WORKLOADS
from clearwing.backends.numpy_source import format_formula
from tests.oracle import check
from tests.semantics_cases import CASES
from tests.test_semantics import FALL_BACK

rng = np.random.default_rng(0)


def compilation_of(function, *args, **options):
    return check(function, *args, backend="numpy", **options).dispatcher.variants[0].compilation


def source_of(function, *args, **options):
    return compilation_of(function, *args, **options).product("numpy")


def assert_body(source, expected):
    assert textwrap.dedent(source.text.rpartition('"""\n')[2]).strip() == textwrap.dedent(expected).strip()


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads(name):
    function, make_args = WORKLOADS[name]
    jitted = check(function, *make_args(np.random.default_rng(0), scale=1e-5), backend="numpy", checked=False)
    check(jitted, *make_args(np.random.default_rng(1), scale=1e-4), checked=False)


@pytest.mark.parametrize("name", [name for name in CASES if name not in FALL_BACK])
def test_semantics(name):
    function, make_args = CASES[name]
    check(function, *make_args(np.random.default_rng(0)), raises=..., backend="numpy", checked=False)


def relax(grid, source, steps):
    for _ in range(steps):
        around = grid[:-2] + grid[2:]
        grid[1:-1] += 0.1 * (around - source[1:-1, None])
    return grid.sum(axis=0)


def test_names_loops_and_slices_are_the_users():
    assert_body(
        source_of(relax, rng.random((50, 40)), rng.random(50), 30),
        """
        for i in range(30):
            around = grid[:-2] + grid[2:]
            grid[1:-1] += 0.1 * (around - source[1:-1, None])
        return grid.sum(axis=0)
        """,
    )


def test_a_split_axis_is_a_reshape():
    source = source_of(lambda a: np.exp(a).reshape(30, 4, 5).transpose(1, 0, 2).max(axis=2), rng.random((30, 20)))
    assert "np.exp(a).reshape(30, 4, 5).transpose(1, 0, 2)" in source.text


def test_temporaries_are_reused():
    def function(a):
        return np.sort(np.cos(np.sort(np.sin(np.sort(np.exp(a))))))

    assert "t2" not in source_of(function, rng.random(500)).text


def test_a_read_is_copied_only_if_a_write_would_spoil_it():
    def swap(a, b):
        kept = a.copy()
        a[:] = b
        b[:] = kept

    assert_body(source_of(swap, rng.random(500), rng.random(500)), "kept = a.copy()\na[...] = b\nb[...] = kept")


def test_a_copy_that_prevents_overlap_is_kept():
    def spread(a):
        a[::2] = a[:100].copy()

    check(spread, rng.random(200), backend="numpy")


def test_the_source_runs_without_clearwing():
    function, make_args = WORKLOADS["weighted_least_squares"]
    jitted = check(function, *make_args(rng, 1e-4), backend="numpy")
    check(jitted, *make_args(rng, 1e-3))
    source = jitted.dispatcher.variants[0].compilation.product("numpy")
    assert "clearwing" not in source.text
    exec(source.text, namespace := {})
    args = make_args(rng, 2e-3)
    np.testing.assert_allclose(namespace["weighted_least_squares"](*args), function(*args))


def test_names_that_would_clash_are_changed():
    def function(np, min, t1):
        range = min[np.argmax()] + t1
        return range * range, range[::-1] - t1

    assert "def function(np_2, min_2, t1):" in source_of(function, *rng.random((3, 99))).text


def test_a_traceback_shows_the_generated_line():
    jitted = cw.jit(lambda a, at: a[at[0]], backend="numpy", strict=True)
    with pytest.raises(IndexError, match=r"index 7 .* size 3") as caught:
        jitted(np.zeros(3), np.array([7]))
    assert traceback.extract_tb(caught.tb)[-1].line.startswith("raise IndexError(")


def test_each_expression_knows_where_it_came_from():
    def function(a, b):
        return np.sqrt(a) * (b - 1)

    source = source_of(function, rng.random(99), rng.random(99))
    lines = source.text.splitlines()
    columns = {
        lines[x.line - 1][x.column : x.end_column]: (x.spans[0].column, x.spans[0].end_column) for x in source.mapped
    }
    assert columns["np.sqrt(a)"] == (15, 25)
    assert columns["b - 1.0"] == (29, 34)
    assert columns["np.sqrt(a) * (b - 1.0)"] == (15, 35)


@pytest.mark.parametrize(
    ("function", "before", "after"),
    [
        (lambda a, b, v: a @ b @ v, "a @ b @ v", "a @ (b @ v)"),
        (lambda a, b, v: np.trace(a.T @ b), "np.diagonal(a.T @ b).sum()", 'np.einsum("ij,ij->", a, b)'),
        (lambda a, b, v: np.diag(v) @ a, "np.diag(v) @ a", "v[:, None] * a"),
    ],
)
def test_rewrites_in_numpy_notation(function, before, after):
    (rewrite,) = compilation_of(function, *rng.random((2, 30, 30)), rng.random(30)).rewrites
    assert (format_formula(rewrite.before), format_formula(rewrite.after)) == (before, after)
