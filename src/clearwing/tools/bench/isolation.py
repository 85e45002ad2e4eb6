"""Runs tasks in fresh processes with empty compile caches, taking turns. This module is also those processes' main."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, TypeVar

from clearwing.tools.bench.trial import Failure, Measurement, Status
from clearwing.tools.scripts import UsageError

Answer = TypeVar("Answer")
Task = Callable[[], Generator[None, None, Answer]]
"""Something picklable whose generator yields between its stages, and returns anything but `None`."""


def take_turns(tasks: Iterable[Task[Answer]], timeout: float, starting_together: int = 1) -> list[Answer | Measurement]:
    """Return each task's answer, or the `Measurement` that says why it has none. A user's mistake is raised here.

    Only first stages, in which nothing is timed, may overlap. Each later stage has the machine to itself.
    """
    with ExitStack() as stack:
        starters = stack.enter_context(ThreadPoolExecutor(starting_together))
        workers = [stack.enter_context(_worker(task, timeout)) for task in tasks]
        list(starters.map(_Worker.advance, workers))
        while unfinished := [worker for worker in workers if worker.answer is None]:
            for worker in unfinished:
                worker.advance()
        return [worker.answer for worker in workers]


@dataclass
class _Worker:
    process: subprocess.Popen[bytes]
    connection: Connection
    errors: Path
    timeout: float
    answer: Any = None

    def advance(self) -> None:
        """Run the task's next stage, whatever becomes of the process."""
        try:
            self.connection.send(None)
            late = Measurement(Status.TIMED_OUT, f"over {self.timeout:g} s; --timeout allows more")
            self.answer = self.connection.recv() if self.connection.poll(self.timeout) else late
        except (EOFError, ConnectionError):
            self.answer = Measurement(Status.CRASHED, self._last_words())
        if self.answer is not None:
            self.stop()
        if isinstance(self.answer, UsageError):
            raise self.answer

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def _last_words(self) -> str:
        code = self.process.wait()
        ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return ": ".join([str(ending), *self.errors.read_text(errors="replace").strip().splitlines()[-1:]])


@contextmanager
def _worker(task: Task[Any], timeout: float) -> Iterator[_Worker]:
    ours, theirs = Pipe()
    ours.send(task)
    with ours, tempfile.TemporaryDirectory(prefix="clearwing-bench-") as folder:
        errors = Path(folder, "errors")
        environment = os.environ | {
            "CLEARWING_CACHE_DIR": str(Path(folder, "cache")),
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }
        with theirs, errors.open("wb") as stream:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                env=environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stream,
            )
        worker = _Worker(process, ours, errors, timeout)
        try:
            yield worker
        finally:
            worker.stop()


def _serve(connection: Connection) -> None:
    """Run one stage for each message, until the parent has its answer and ends this process."""
    stages = connection.recv()()
    while True:
        connection.recv()
        try:
            connection.send(next(stages))
        except StopIteration as end:
            connection.send(end.value)
        except Failure as failure:
            connection.send(failure.measurement)
        except UsageError as mistake:
            connection.send(mistake)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
