"""Asynchronous launches. Each device has a queue, which a thread works through in order."""

from __future__ import annotations

import contextvars
import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_QUEUES: dict[str, ThreadPoolExecutor] = {}
os.register_at_fork(after_in_child=_QUEUES.clear)


class Event:
    """The end of one launch."""

    def __init__(self, future: Future[None]) -> None:
        self._future = future

    def wait(self, timeout: float | None = None) -> None:
        """Returns when the launch has ended and its arrays are up to date. Raises its error, or a dependency's."""
        self._future.result(timeout)

    def done(self) -> bool:
        return self._future.done()


def submit(device: str, launch: Callable[[], None], depends_on: Iterable[Any]) -> Event:
    """A dependency is anything with a `wait` method, such as an event of pyopencl."""
    earlier: list[Any] = [depends_on] if hasattr(depends_on, "wait") else list(depends_on)
    for event in earlier:
        if not hasattr(event, "wait"):
            raise TypeError(f"a launch can depend only on events, not on {event!r}")

    def run() -> None:
        for event in earlier:
            event.wait()
        launch()

    queue = _QUEUES.get(device) or _QUEUES.setdefault(device, ThreadPoolExecutor(1, f"clearwing-{device}"))
    return Event(queue.submit(contextvars.copy_context().run, run))
