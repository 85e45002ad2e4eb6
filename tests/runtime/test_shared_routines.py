"""Sorts and partitions whose lines are shared between threads, against NumPy's own."""

import os
import threading

import numpy as np
import pytest

import clearwing as cw
from clearwing.runtime import python_pool, shared_routines
from tests.oracle import check

RNG = np.random.default_rng(5)
CUBE = RNG.standard_normal((37, 50, 70)).round(2)

ROUTINES = {
    "stable": lambda a: np.argsort(a.reshape(2, -1), kind="stable"),
    "one end": lambda a: np.argsort(a)[..., :3] * 1,
    "partition": lambda a: np.partition(a, [3, 9]),
    "argpartition": lambda a: np.argpartition(a, 3, axis=1),
}


@pytest.fixture
def shares(monkeypatch):
    """The number of threads that each routine was given."""
    given = []
    monkeypatch.setattr(shared_routines, "share", lambda jobs, n: (given.append(n), python_pool.share(jobs, n)))
    return given


@pytest.mark.parametrize("name", ROUTINES)
def test_it_gives_what_numpy_does(name, shares):
    jitted = check(ROUTINES[name], CUBE, backend="native")
    assert shares
    for other in (CUBE[1:, :, 1:].copy(), CUBE[:11, :12, :13].copy()):
        check(jitted, other)


@pytest.mark.parametrize("threads", [1, 3])
def test_it_takes_the_threads_of_the_call(threads, shares):
    with cw.options(threads=threads):
        check(ROUTINES["partition"], CUBE, backend="native")
    assert set(shares) == {threads}


def test_an_error_is_numpys():
    check(lambda a, k: np.partition(a, k), CUBE, 70, raises=ValueError)


def test_the_error_of_a_helper_reaches_the_caller():
    failing = threading.Event()

    def fail():
        failing.set()
        raise KeyError

    with pytest.raises(KeyError):
        python_pool.share([lambda: failing.wait(60), fail], 2)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_helper_is_awaited_even_if_its_thread_was_refused(monkeypatch):
    class Refusing:
        def submit(self, *call):
            threading.Thread(target=call[0], args=call[1:]).start()  # As one that was there already.
            raise RuntimeError("can't start new thread")

    monkeypatch.setattr(python_pool, "_executor", Refusing)
    started, done = threading.Event(), []

    def slow():
        started.set()
        threading.Event().wait(0.1)
        done.append(True)

    python_pool.share([started.wait, slow], 2)
    assert done


def test_the_child_of_a_fork_gets_helpers_of_its_own():
    def meet():
        both = threading.Barrier(2, timeout=60)
        python_pool.share([both.wait] * 2, 2)

    meet()
    if (child := os.fork()) == 0:
        try:
            meet()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    meet()
