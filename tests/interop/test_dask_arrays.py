"""A jitted function on Dask arrays is lazy, agrees with NumPy, and refuses what chunks cannot do."""

import inspect
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import optree
import pytest

import clearwing as cw
from benchmarks.workloads import algebra, elementwise, reductions, stencils
from clearwing.interop.dask.kernel import Kernel

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.uniform(0.5, 2, (2, 23, 10))
LABELS = RANDOM.integers(-10, 10, 23)
ROWS, TILES = (8, -1), (8, 4)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"), cw.options(check=True):
        yield


def lazy(array, chunks=ROWS):
    return da.from_array(array, chunks[: array.ndim])


def never(*args, **kwargs):
    pytest.fail("the call computed something")


def agrees(function, *args):
    with dask.config.set(scheduler=never):
        result = cw.jit(function)(*args)
    leaves, structure = optree.tree_flatten(result)
    expected = function(*(np.array(arg) if isinstance(arg, da.Array) else arg for arg in args))
    for leaf, got, wanted in zip(leaves, dask.compute(*leaves), structure.flatten_up_to(expected), strict=True):
        assert isinstance(leaf, da.Array)
        assert (leaf.shape, leaf.dtype) == (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, rtol=1e-10, atol=1e-12)
    return result


def kernel_tasks(*arrays):
    graph = {key: task for array in arrays for key, task in array.dask.items()}
    return [task.func for task in graph.values() if isinstance(getattr(task, "func", None), Kernel)]


def patched(x):
    y = np.zeros_like(x)
    y[1:-1, 1:-1] = x[2:, 1:-1] - x[:-2, 1:-1]
    y[::-2, 0] = x[:12, 1]
    y[y > 0.5] = 1
    y[:, 3] = x[:, 4]
    return y


def relaxed(x):
    x = x.copy()
    for step in range(3):
        x[1:-1] += 0.1 * step * (x[2:] - x[:-2])
    return x


PROGRAMS = {
    "sums": lambda x: {"all": x.sum(), "columns": x.max(axis=0), "rows": (x > 1).any(axis=1), "spread": x.std()},
    "positions": lambda x: (x.argmax(), x.argmin(axis=0), x.argmax(axis=1), x.cumsum(axis=0), x.cumprod(axis=1)),
    "masked mean": lambda x: x[x > 1].mean(),
    "views": lambda x: (x.T * 2, x[::-1, 3], x[5], x[3:20:4, None, 1:], x.reshape(-1), x[[4, -1, 9]]),
    "shifts": lambda x: stencils.periodic_laplacian(x) + np.pad(x, 1)[2:, 2:] + np.pad(x, 1, "reflect")[:-2, :-2],
    "indices": lambda x: np.tril(x) + np.arange(23)[:, None] + Y[::-1] + np.diagonal(x[:10]),
    "products": lambda x: (x.T @ x, x @ Y[0], np.exp(x) @ x.T),
    "patches": patched,
    "loop": relaxed,
    "gaps": reductions.standardise_with_gaps,
}


@pytest.mark.parametrize("chunks", [ROWS, TILES])
@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_numpy(name, chunks):
    agrees(PROGRAMS[name], lazy(X, chunks))


def test_arrays_may_differ_in_chunks_order_and_kind():
    uneven = da.from_array(np.asfortranarray(Y.astype(">f4")), ((1, 0, 20, 2), (10,)))
    agrees(lambda x, y, z, k: x * y + z * k, lazy(X), uneven, Y, 0.5)
    agrees(lambda x, y: (np.hypot(x[:, None], y), (x * 1j).imag), lazy(X[:, 0]), lazy(Y[0], (4,)))
    agrees(lambda x, total: (x[:0].sum(axis=0), x / total, np.ones_like(x)), lazy(X), lazy(X).sum())


def test_a_fused_group_is_one_task_for_each_chunk():
    def softmax(x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        p = e / e.sum(axis=1, keepdims=True)
        return p, p.sum(axis=0), (p * p).max()

    kernels = kernel_tasks(*agrees(softmax, lazy(X)))
    assert len(kernels) == 3
    assert len(set(kernels)) == 1
    assert len(kernel_tasks(*agrees(elementwise.black_scholes, lazy(X), lazy(Y), lazy(X + Y), 0.02, 0.3))) == 3


def test_the_trips_of_a_loop_share_kernels():
    def diffuse(x, steps):
        for _ in range(steps):
            x = x + 0.1 * np.roll(x, 1, 0) - x.mean()
        return x

    assert len(set(kernel_tasks(agrees(diffuse, lazy(X), 9)))) <= 4


def test_products_are_reordered_before_they_are_split():
    a = da.ones((100_000, 100_000), chunks=50_000)
    result = cw.jit(lambda a, v: a @ a @ v)(a, da.ones(100_000, chunks=50_000))
    assert len(kernel_tasks(result)) == 8


def test_a_write_to_the_diagonal_fuses():
    agrees(reductions.lennard_jones, lazy(X[:, :3]), 2.0)


def test_a_host_call_takes_arrays_of_one_chunk():
    agrees(algebra.weighted_least_squares, lazy(X), lazy(Y[:, 0]), lazy(Y[:, 1]))


def test_an_index_out_of_range_raises_when_computed():
    agrees(reductions.cross_entropy, lazy(X), lazy(LABELS))
    loss = cw.jit(reductions.cross_entropy)(lazy(X), lazy(np.where(np.arange(23) == 20, 10, LABELS)))
    with pytest.raises(IndexError, match="index 10 is out of bounds"):
        loss.compute()


def test_dask_arrays_are_found_wherever_the_function_reads_them():
    held = {"x": lazy(X)}

    @cw.jit
    def scaled(k):
        return (held["x"] * k if k > 1 else held["x"]), k + 1, len(held["x"])

    result, bigger, rows = scaled(2.0)
    np.testing.assert_array_equal(result.compute(), X * 2)
    assert (bigger, rows) == (3.0, 23)
    held["x"] = Y
    np.testing.assert_array_equal(scaled(2.0)[0], Y * 2, strict=True)
    held["x"] = lazy(Y)
    np.testing.assert_array_equal(scaled(0.5)[0].compute(), Y)


def writes(x):
    x[0] = 1  # here


def branches(x):
    if x.sum() > 0:  # here
        return np.sin(x)
    return x


def converges(x):
    while x.max() > 1:  # here
        x = x / 2
    return x


def sorts(x):
    return np.sort(x, axis=0)  # here


def selects(x):
    return x[x > 1]  # here


def prints(x):
    print(x.sum())  # here


def shuffles(x):
    return x[x[:, 0].astype(int)]  # here


def demands(x):
    return x.sum(axis=int(x[0, 0]))  # here


@pytest.mark.parametrize("function", [writes, branches, converges, sorts, selects, prints, shuffles, demands])
def test_what_cannot_be_split_is_refused_with_its_line(function):
    lines, first = inspect.getsourcelines(function)
    line = first + next(k for k, text in enumerate(lines) if "# here" in text)
    with dask.config.set(scheduler=never), pytest.raises(cw.Unsupported, match=f"test_dask_arrays.py:{line}: "):
        cw.jit(function)(lazy(X))


def test_arrays_that_are_not_what_they_say_are_rejected():
    double = cw.jit(lambda x: x * 2)
    with pytest.raises(cw.Unsupported, match="compute_chunk_sizes"):
        double(lazy(X)[lazy(X) > 1])
    with pytest.raises(cw.Unsupported, match="MaskedArray"):
        double(da.ma.masked_less(lazy(X), 1))
    with pytest.raises(ValueError, match=r"a chunk holds float64 \(\d, 5\)"):
        double(lazy(X).map_blocks(lambda block: block[:, :5], dtype=float)).compute()


def test_dask_is_not_imported_for_other_calls():
    code = "import sys, clearwing, clearwing.driver.dispatch; assert 'dask' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_forms_that_suit_native_code_are_not_used_on_chunks():
    grid = lazy(RANDOM.random((50, 40)), (16, 16))
    agrees(lambda x: (x * 2).argmax(), grid)
    agrees(lambda x, starts: np.add.reduceat(x[0], starts), grid, np.array([0, 5, 9]))
