"""Threads for jobs that enter through Python, which those of the native pool never do."""

from __future__ import annotations

import contextvars
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache

from clearwing.runtime.native.pool import MAX_THREADS


def share(jobs: Sequence[Callable[[], None]], threads: int) -> None:
    """Runs each job, here or on a helper. None is still running when this returns or raises."""
    waiting, helpers = deque(jobs), list[Future[None]]()

    def work(take: Callable[[], Callable[[], None]]) -> None:
        while job := _next(take):
            job()

    def assist(outcome: Future[None]) -> None:
        """The executor's own future is lost if it queues this and then fails to start a thread."""
        if outcome.set_running_or_notify_cancel():
            try:
                work(waiting.pop)
                outcome.set_result(None)
            except BaseException as error:
                outcome.set_exception(error)

    try:
        with suppress(RuntimeError):  # There are no helpers at exit, around a fork, or if the system refuses them.
            for _ in range(min(threads, len(jobs)) - 1):
                helpers.append(Future())
                _executor().submit(contextvars.copy_context().run, assist, helpers[-1])
        work(waiting.popleft)
    finally:
        waiting.clear()
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


def _next(take: Callable[[], Callable[[], None]]) -> Callable[[], None] | None:
    with suppress(IndexError):
        return take()
    return None


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, "clearwing")


def _stop() -> None:
    """Python warns about a fork while other threads exist."""
    if _executor.cache_info().currsize:
        _executor().shutdown()
        _executor.cache_clear()


os.register_at_fork(before=_stop, after_in_child=_executor.cache_clear)
