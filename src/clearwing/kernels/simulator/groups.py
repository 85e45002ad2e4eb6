"""Runs work-groups one after another, and the items of each in order from one barrier to the next.

The first item of a group runs on the calling thread. When it reaches a barrier it lets each of the others catch up, on
a thread of its own, so only one item ever runs and a kernel without barriers needs no threads.
"""

from __future__ import annotations

import contextvars
import itertools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FrameType, FunctionType
from typing import Any

import numpy as np

from clearwing.ir.intrinsics import Atomic
from clearwing.kernels.items import Item, NdItem, Position
from clearwing.kernels.primitives import WORKER, LocalAccessor
from clearwing.kernels.simulator.arrays import Memory, Watched
from clearwing.kernels.simulator.races import Access, History, Timeline, pass_barrier
from clearwing.kernels.spaces import NdRange, Space
from clearwing.support.tracebacks import is_own_file


def simulate(function: FunctionType, space: Space, args: Sequence[Any]) -> None:
    code, memory = function.__code__, Memory()
    names = [*code.co_varnames[1 : code.co_argcount], *["args"] * len(args)]
    args = [_watched(name, memory, argument) for name, argument in zip(names, args)]
    with np.errstate(all="ignore"):
        if not isinstance(space, NdRange):
            for ids in _points(space.shape):
                alone = Timeline(f"work-item {_shown(ids)}", ids)
                _Group(function, args, [(Item(Position(ids, space.shape)), alone)]).run()
            return
        for ids in _points(space.group_shape):
            shared = {
                id(local): Watched(name, Memory("local"), np.zeros(local.shape, local.dtype))
                for name, local in zip(names, args)
                if isinstance(local, LocalAccessor)
            }
            _Group(function, [shared.get(id(value), value) for value in args], list(_members(space, ids))).run()


def _watched(name: str, memory: Memory, argument: Any) -> Any:
    if type(argument) is tuple:
        return tuple(_watched(f"{name}[{position}]", memory, part) for position, part in enumerate(argument))
    return Watched(name, memory, argument) if isinstance(argument, np.ndarray) else argument


def _members(space: NdRange, group: tuple[int, ...]) -> Iterator[tuple[NdItem, Timeline]]:
    for ids in _points(space.local_shape):
        item = NdItem(Position(group, space.group_shape), Position(ids, space.local_shape), space.global_shape)
        whole = tuple(map(item.get_global_id, range(len(ids))))
        yield item, Timeline(f"work-item {_shown(whole)} (group {_shown(group)}, local id {_shown(ids)})", group)


def _points(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, shape))


def _shown(ids: tuple[int, ...]) -> str:
    return str(ids if len(ids) > 1 else ids[0])


class _Stop(BaseException):
    """Unwinds an item because another has failed."""


class _Group:
    def __init__(self, function: FunctionType, args: Sequence[Any], members: Sequence[tuple[Any, Timeline]]) -> None:
        self.function, self.args = function, args
        self.first, *self.others = self.workers = [_Worker(self, *member) for member in members]
        self.error: BaseException | None = None
        self.paused = threading.Semaphore(0)

    def run(self) -> None:
        try:
            self.first.run()
            for worker in self.others:
                if worker.thread is None:
                    worker.run()
                else:
                    worker.resume()
                self._require_in_step(worker)
        except _Stop:
            pass
        finally:
            error, self.error = self.error, self.error or _Stop()
            for worker in self.others:
                worker.stop()
        if error is not None:
            raise error

    def barrier(self, worker: _Worker) -> None:
        if worker is self.first:
            for other in self.others:
                other.resume()
                self._require_in_step(other)
            pass_barrier([each.timeline for each in self.workers])
        elif worker.thread is None:
            self._require_in_step(worker)
        else:
            self.paused.release()
            worker.turn.acquire()
        if self.error is not None:
            raise _Stop

    def _require_in_step(self, worker: _Worker) -> None:
        if self.error is None and worker.waiting_at != self.first.waiting_at:
            waiting, other = (self.first, worker) if self.first.waiting_at else (worker, self.first)
            elsewhere = f"waits at another, at {other.line}" if other.waiting_at else "has finished without reaching it"
            self.error = RuntimeError(
                f"{waiting.line}: divergent barrier: {waiting.timeline.name} waits at this barrier, "
                f"but {other.timeline.name} {elsewhere}"
            )
        if self.error is not None:
            raise _Stop


class _Worker:
    """One work-item. `waiting_at` is the stack of calls that has led it to a barrier, and is empty at its end."""

    def __init__(self, group: _Group, item: Any, timeline: Timeline) -> None:
        self.group, self.item, self.timeline = group, item, timeline
        self.thread: threading.Thread | None = None
        self.turn = threading.Semaphore(0)
        self.waiting_at: tuple[Any, ...] = ()
        self.line = ""
        self.reported: Exception | None = None

    def run(self) -> None:
        group, token = self.group, WORKER.set(self)
        try:
            if group.function(self.item, *group.args) is not None:
                raise TypeError(f"`{group.function.__name__}` returns a value, which a kernel cannot do")
        except Exception as error:
            if error is not self.reported:
                error.add_note(f"In {self.timeline.name}.")
            raise
        finally:
            self.waiting_at = ()
            WORKER.reset(token)

    def resume(self) -> None:
        """Lets the item run on its own thread, up to its next barrier or its end."""
        if self.thread is None:
            self.thread = threading.Thread(target=contextvars.copy_context().run, args=[self._run_apart], daemon=True)
            self.thread.start()
        else:
            self.turn.release()
        self.group.paused.acquire()

    def stop(self) -> None:
        if self.thread is not None and self.waiting_at:
            self.turn.release()
            self.thread.join()

    def _run_apart(self) -> None:
        try:
            self.run()
        except BaseException as error:
            self.group.error = self.group.error or error
        finally:
            self.group.paused.release()

    # The primitives

    def barrier(self) -> None:
        frames = list(_users_frames())
        depth = next((at for at, frame in enumerate(frames) if frame.f_code is self.group.function.__code__), 0)
        self.waiting_at, self.line = tuple((f.f_code, f.f_lasti) for f in frames[: depth + 1]), _line()
        self.group.barrier(self)
        self.waiting_at = ()

    def fence(self) -> None:
        self.timeline.fence()

    def private_array(self, shape: tuple[int, ...], dtype: np.dtype[Any], zeroed: bool) -> Any:
        return Watched("PrivateArray", Memory("" if zeroed else "private"), np.zeros(shape, dtype))

    def cell(self, array: Any, index: Any) -> Watched:
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) != array.ndim:
            raise self.fault(IndexError, "`AtomicRef` takes an array and an integer for each of its axes")
        return (array if isinstance(array, Watched) else Watched("array", Memory(), array)).cell(indices)

    def atomic(self, cell: Watched, operation: str, *operands: Any) -> Any:
        numbers = np.empty(len(operands), cell.data.dtype)
        for position, operand in enumerate(operands):
            numbers[position] = operand
        if operation != "exchange":
            self.access(cell, cell.start, writes=False, atomic=True)
        if operation != "load":
            self.access(cell, cell.start, writes=True, atomic=True)
        return Atomic(operation)(cell.data, *numbers)

    def branch(self, condition: Any, unless: Callable[[], None]) -> None:
        if not condition:
            unless()

    # Watching memory

    def access(self, array: Watched, address: int, writes: bool, atomic: bool = False) -> None:
        memory, timeline = array.memory, self.timeline
        if address not in memory.histories:
            if memory.kind and not writes:
                raise self.fault(RuntimeError, f"read of unset {memory.kind} memory, {array.element_at(address)}")
            memory.histories[address] = History()
        access = Access(timeline, timeline.fences, timeline.barriers, writes, atomic, _line())
        if (rival := memory.histories[address].add(access)) is not None:
            raise self.fault(
                RuntimeError,
                f"data race on {array.element_at(address)}: {rival.timeline.name} {rival.verb} it at {rival.line}, "
                f"and with no barrier in between this line {access.verb} it",
            )

    def fault(self, kind: type[Exception], message: str) -> Exception:
        self.reported = kind(f"{_line()}: {message}, in {self.timeline.name}")
        return self.reported


def _users_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if not is_own_file(frame.f_code.co_filename) and not frame.f_globals.get("__name__", "").startswith("numpy."):
            yield frame
        frame = frame.f_back


def _line() -> str:
    return next((f"{frame.f_code.co_filename}:{frame.f_lineno}" for frame in _users_frames()), "?")
