"""Jitted functions on a real cluster of worker processes."""

import linecache
import os

import dask.array as da
import numpy as np
import pytest
import xarray as xr

import clearwing as cw
from benchmarks import dask_cluster
from benchmarks.workloads import stencils

MEMORY_LIMIT = 400 * dask_cluster.MEGABYTE
X = np.random.default_rng(0).random((64, 6))

CELL = """
import numpy as np
import clearwing as cw

SCALE = np.full(6, 2.0)

def helper(x):
    return np.tanh(x) * SCALE

@cw.jit(strict=True)
def squash(x):
    return helper(x) + 1

def rescaled(function, x):
    first = function(x)
    function.py_func.__globals__["SCALE"] = np.full(6, 4.0)
    return first, function(x)

def counted(function, x):
    function(x)
    return function.cache_info().compiles, function.cache_info().misses, function.settings.options().threads
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # Dask sets variables for its workers, such as `OMP_NUM_THREADS`, in this process too.
        environment = dict(os.environ)
        patch.setenv("CLEARWING_CACHE", "1")
        patch.setenv("CLEARWING_CACHE_DIR", str(tmp_path_factory.mktemp("shared")))
        with dask_cluster.cluster(MEMORY_LIMIT) as client:
            yield client
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(dask_cluster.WORKERS)
    return cluster


@pytest.fixture
def notebook(monkeypatch):
    """The names that a cell defines, whose source is in no file."""
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(CELL), None, CELL.splitlines(keepends=True), "<cell 1>"))
    names = {"__name__": "__main__"}
    exec(compile(CELL, "<cell 1>", "exec"), names)
    return names


def test_each_worker_compiles_once_on_one_thread_and_shares_the_disk_cache(client, notebook):
    for worker, compiles in zip(client.nthreads(), [1, 0], strict=True):
        for _ in range(3):
            task = client.submit(notebook["counted"], notebook["squash"], X, workers=[worker], pure=False)
            assert task.result() == (compiles, 1, 1)
    assert notebook["squash"].settings.options().threads is None


def test_a_function_that_is_sent_again_sees_its_new_globals(client, notebook):
    worker = next(iter(client.nthreads()))
    for notebook["SCALE"] in (np.full(6, 2.0), np.full(6, 3.0)):
        result = client.submit(notebook["squash"], X, workers=[worker], pure=False).result()
        np.testing.assert_allclose(result, np.tanh(X) * notebook["SCALE"] + 1)


def test_a_task_may_change_the_globals_of_its_copy(client, notebook):
    worker = next(iter(client.nthreads()))
    client.submit(notebook["squash"], X, workers=[worker], pure=False).result()
    results = client.submit(notebook["rescaled"], notebook["squash"], X, workers=[worker]).result()
    np.testing.assert_allclose(results, [np.tanh(X) * scale + 1 for scale in (2, 4)])


def test_unaligned_arguments_are_compiled_and_written(client):
    def task(function):
        x = np.zeros(33, np.uint8)[1:].view(float)
        function(x)
        return x.flags.aligned, x.tolist()

    assert client.submit(task, cw.jit(lambda x: np.add(x, 1, out=x), strict=True)).result() == (False, [1, 1, 1, 1])


def test_unaligned_arrays_within_containers(client):
    def step(state, pair):
        state["x"] += pair[0][0] * pair[1]
        state["total"] = state["x"].sum()

    def task(function):
        x, y = (np.zeros(33, np.uint8)[1:].view(float) for _ in range(2))
        y[:], state, inner = 3, {"x": x, "total": 0.0}, [y]
        function(state, pair=(inner, 2.0))
        return state["x"] is x, inner[0] is y, x.tolist(), state["total"]

    assert client.submit(task, cw.jit(step, strict=True)).result() == (True, True, [6, 6, 6, 6], 24)


def test_map_blocks_map_overlap_and_xarray(client, notebook):
    x, squash, expected = da.from_array(X, (32, -1)), notebook["squash"], np.tanh(X) * 2 + 1
    np.testing.assert_allclose(x.map_blocks(squash, meta=X[:0]).compute(), expected)
    for mode in ("parallelized", "allowed"):
        labelled = xr.apply_ufunc(squash, xr.DataArray(x), dask=mode, output_dtypes=[float])
        assert isinstance(labelled.data, da.Array)
        np.testing.assert_allclose(labelled.compute(), expected)
    laplacian = cw.jit(stencils.periodic_laplacian, strict=True)
    overlapped = x.map_overlap(laplacian, depth={0: 1}, boundary="periodic", meta=X[:0])
    np.testing.assert_allclose(overlapped.compute(), stencils.periodic_laplacian(X))


def kernels_loaded():
    from clearwing.interop.dask.kernel import load

    return load.cache_info().misses


def test_chunks_of_every_size_share_one_kernel(client):
    before = client.run(kernels_loaded)
    scaled = cw.jit(lambda x, k: x * k + np.arange(64)[:, None] - x.max(axis=1, keepdims=True))
    for k in (2.0, 3.0):
        result = scaled(da.from_array(X, ((9, 1, 15, 12, 14, 13), (6,))), k)
        np.testing.assert_allclose(result.compute(), scaled.py_func(X, k))
    assert max(count - before[worker] for worker, count in client.run(kernels_loaded).items()) == 1


def test_data_four_times_the_memory_limit(client):
    result, count = dask_cluster.beyond_memory(client, MEMORY_LIMIT, dask_cluster.mean_square)
    np.testing.assert_allclose(result, (count - 1) * (2 * count - 1) / 6, rtol=1e-12)


def test_a_killed_worker_leaves_the_answer_unchanged(client):
    expected, result = dask_cluster.with_a_worker_killed(client, chunks=40)
    assert result == expected
