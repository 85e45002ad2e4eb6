import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from clearwing.backends.llvm import abi
from clearwing.ir.ops import Check
from clearwing.ir.types import INT64
from clearwing.runtime.cores import usable_cores
from clearwing.runtime.dsl import I32, I64, atomic, atomic_load, count, function, loop, return_, stack, when
from clearwing.runtime.native import calls, memory, pool, system
from clearwing.runtime.native.state import CALL
from tests.runtime.bodies import SLOTS, executable, or_fail, vector

COUNTS = vector(np.int64)
THREADS = [1, 2, 7]


@function(I32, CALL, SLOTS, I64, I64)
def increment(call, frame, first, last):
    scratch = memory.cw_allocate(call, 100)
    for task in count(last, start=first):
        frame[0].to(SLOTS)[task] += 1
    memory.cw_release(call, scratch)
    return 0


@pytest.fixture(scope="module")
def tally():
    @executable([COUNTS], symbols=2)
    def repeat(call, frame):
        for _ in count(frame[3]):
            or_fail(pool.cw_parallel(call, increment, frame, frame[2]))

    def tally(tasks, repeats, threads):
        counts = np.zeros(tasks + 1, np.int64)
        repeat([counts], [tasks, repeats], threads)
        return counts.tolist() == [repeats] * tasks + [0]

    return tally


@pytest.fixture(scope="module")
def rendezvous():
    """Ends only if as many threads as there are tasks run at once."""

    @function(I32, CALL, SLOTS, I64, I64)
    def meet(call, frame, first, last):
        atomic("add", frame.advance(1), 1)
        with loop(lambda: atomic_load(frame.advance(1)) < frame[0]):
            system.sched_yield()
        return 0

    @executable(symbols=2)
    def rendezvous(call, frame):
        or_fail(pool.cw_parallel(call, meet, frame, frame[0]))

    return lambda threads: rendezvous([], [threads, 0], threads)


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("tasks", [0, 1, 2, 5, 64, 1001])
def test_every_task_runs_once(tally, tasks, threads):
    assert tally(tasks, 300, threads)


@pytest.mark.parametrize("threads", [2, 7])
def test_all_the_threads_take_part(rendezvous, tally, threads):
    for _ in range(300):
        assert tally(64, 2, threads)  # It leaves workers looking for units while the next job is dealt.
        assert rendezvous(threads) == []


def test_calls_from_many_threads(tally):
    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(lambda threads: tally(100, 300, threads), THREADS * 8))


def test_nested_jobs_run_inline():
    @function(I32, CALL, SLOTS, I64, I64)
    def rows(call, frame, first, last):
        for row in count(last, start=first):
            inner = stack(I64)
            inner[0] = frame[0] + row * 80
            or_fail(pool.cw_parallel(call, increment, inner, 10))
        return 0

    @executable([COUNTS])
    def nested(call, frame):
        or_fail(pool.cw_parallel(call, rows, frame, 50))

    counts = np.zeros(500, np.int64)
    nested([counts], threads=3)
    assert (counts == 1).all()


@function(I32, CALL, SLOTS, I64, I64)
def obey(call, frame, first, last):
    """A task that finds 1 fails, and one that finds 2 never ends."""
    for task in count(last, start=first):
        order = frame[0].to(SLOTS)[task]
        with when(order == 1):
            memory.cw_allocate(call, 100_000)
            details = stack(I64, 2)
            details[0] = task
            calls.cw_fail(call, 0, 1, details)
            return_(1)
        with loop(lambda: order == 2):
            or_fail(calls.cw_poll(call))
    return 0


@pytest.fixture(scope="module")
def follow_orders():
    @executable([COUNTS], symbols=1, sites=[abi.CheckSite(Check(ValueError, "task {}"), (INT64,))])
    def follow_orders(call, frame):
        or_fail(pool.cw_parallel(call, obey, frame, frame[2]))

    return lambda orders, threads: follow_orders([orders], [len(orders)], threads)


@pytest.mark.parametrize("threads", THREADS)
def test_the_earliest_failure_is_raised_and_cancels_later_tasks(follow_orders, threads):
    orders = np.zeros(1000, np.int64)
    orders[490:900], orders[900:] = 1, 2
    for _ in range(20):
        with pytest.raises(ValueError, match="task 490"):
            follow_orders(orders, threads)


@pytest.mark.parametrize(("threads", "orders"), [(1, [2]), (2, [2, 2]), (2, [0, 2]), (7, [0, 0, 0, 2, 2, 0, 2])])
def test_ctrl_c_stops_endless_tasks(follow_orders, tally, threads, orders):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            follow_orders(np.array(orders), threads)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert tally(10, 1, threads)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_pool_survives_a_fork(tally, rendezvous):
    rendezvous(3)
    child = os.fork()
    if child == 0:
        try:
            os._exit(0 if rendezvous(3) == [] and tally(100, 10, 2) else 1)
        finally:
            os._exit(2)
    assert rendezvous(3) == []
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the system has no CPU affinity")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_on_one_core_starts_no_workers_but_can_bear_many(tally):
    child = os.fork()
    if child == 0:
        try:
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            others = set(os.listdir("/proc/self/task"))  # OpenTelemetry, for one, starts a thread after a fork.
            found = {"counts alone": tally(100, 10, 0), "workers": len(set(os.listdir("/proc/self/task")) - others)}
            # Each job would take whole time slices if it waited for threads that have no core.
            found["counts on many"] = tally(100, 20_000, 16)
            os.write(2, repr(found).encode())  # A failure shows it.
            os._exit(0 if found == {"counts alone": True, "workers": 0, "counts on many": True} else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("4:cpu,cpuacct:/job", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ("", {}, 8),
    ],
)
def test_quotas_limit_the_cores(tmp_path, monkeypatch, membership, files, limit):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8), raising=False)
    paths = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    for name, text in paths.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == limit
