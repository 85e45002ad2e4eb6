"""Jitted functions on a Dask cluster of two worker processes: `python -m benchmarks.dask_cluster`.

It times array workloads against plain `dask.array`, runs on data larger than the workers' memory, and kills a worker.
"""

import argparse
import logging
import os
import signal
import time
from contextlib import contextmanager

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import clearwing as cw
from benchmarks.workloads import elementwise, reductions

WORKERS = 2
MEGABYTE = 10**6


@contextmanager
def cluster(memory_limit):
    """Worker processes of one thread each, reachable from this machine alone."""
    local = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=memory_limit,
        silence_logs=logging.ERROR,
    )
    with local, Client(local) as client:
        yield client


def workloads():
    """Each function with its arguments, in chunks of 8 to 32 MB."""
    random = da.random.default_rng(0)

    def uniform(low, high, shape, chunks):
        return random.uniform(low, high, shape, chunks=chunks)

    options = [uniform(low, high, 16_000_000, 2_000_000) for low, high in [(5, 30), (1, 100), (0.25, 10)]]
    yield elementwise.black_scholes, (*options, 0.02, 0.3)
    yield elementwise.haversine_matrix, (uniform(-80, 80, 6000, 1500), uniform(-180, 180, 6000, 1500))
    weights = np.random.default_rng(0).random((2, 768), dtype=np.float32)
    yield reductions.layernorm_gelu, (uniform(-2, 2, (65536, 768), (8192, -1)).astype(np.float32), *weights)
    yield reductions.pairwise_distances, tuple(uniform(0, 1, (4000, 16), (1000, -1)) for _ in range(2))
    table = uniform(0, 1, (800_000, 40), (100_000, -1))
    yield reductions.standardise_with_gaps, (da.where(table < 0.05, np.nan, table),)


def timed(client, function, args, repeats=3):
    """The best time from the call until the workers hold its result, after one run to warm up, and a sample of it."""
    held, times = len(client.who_has()), []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        result = function(*args)
        result = dask.persist(*(result if isinstance(result, tuple) else [result]))
        wait(result)
        times.append(time.perf_counter() - started)
        sample = dask.compute(*(array[::97] for array in result))
        del result
        while len(client.who_has()) > held:  # Or the next run would find its result ready.
            time.sleep(0.05)
    return min(times[1:]), sample


def speed(client):
    print("| Workload | `dask.array` | Clearwing | Speed-up |\n| --- | --- | --- | --- |")
    for function, args in workloads():
        args = dask.persist(*args)
        wait([arg for arg in args if isinstance(arg, da.Array)])
        time.sleep(0.5)  # The scheduler lets go of the last workload's arguments.
        (plain, expected), (jitted, got) = (timed(client, each, args) for each in (function, cw.jit(function)))
        for ours, theirs in zip(got, expected, strict=True):
            tolerance = 1e-4 if theirs.dtype == np.float32 else 1e-9
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
        print(f"| `{function.__name__}` | {plain:.2f} s | {jitted:.2f} s | {plain / jitted:.1f}x |", flush=True)


def mean_square(x):
    return (x * x).mean()


def variance(x):
    """Needs every chunk twice, so the workers have to spill."""
    return mean_square(x - x.mean())


def beyond_memory(client, memory_limit, function):
    """The function of 0, 1, 2... up to four times the memory of all the workers, with that count."""
    count = 4 * WORKERS * memory_limit // 8
    before = client.run(os.getpid)
    result = cw.jit(function)(da.arange(count, chunks=MEGABYTE, dtype=float)).compute()
    assert client.run(os.getpid) == before, "a worker ran out of memory"
    return result, count


def slowly(chunk):
    time.sleep(0.05)
    return chunk


def with_a_worker_killed(client, chunks):
    """One result from an undisturbed run, and one from a run in which a worker is killed."""
    x = da.random.default_rng(0).normal(size=(chunks * 1000, 8), chunks=(1000, -1))
    expected = cw.jit(variance)(x).compute()
    victim, process = next(iter(client.run(os.getpid).items()))

    def tasks_done():
        return client.run(lambda dask_worker: dask_worker.state.executed_count, workers=[victim])[victim]

    before = tasks_done()
    result = client.compute(cw.jit(variance)(x.map_blocks(slowly, meta=x._meta)))
    while tasks_done() < before + 4 and not result.done():
        time.sleep(0.01)
    assert not result.done(), "the run was over before the worker could be killed"
    os.kill(process, signal.SIGKILL)
    return expected, result.result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "memory", "failure"])
    only = parser.parse_args().only
    if only in (None, "speed"):
        with cluster(4000 * MEGABYTE) as client:
            speed(client)
    if only in (None, "memory"):
        with cluster(limit := 500 * MEGABYTE) as client:
            result, count = beyond_memory(client, limit, variance)
        np.testing.assert_allclose(result, (count**2 - 1) / 12, rtol=1e-12)
        print(f"The variance of {8 * count // MEGABYTE} MB is right, on {WORKERS} workers of {limit // MEGABYTE} MB.")
    if only in (None, "failure"):
        with cluster(1000 * MEGABYTE) as client:
            expected, result = with_a_worker_killed(client, chunks=100)
        assert result == expected
        print("With a worker killed in mid-run, the result is the same to the last bit.")


if __name__ == "__main__":
    main()
