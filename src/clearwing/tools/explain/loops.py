"""Says which loop a piece of work is in, and whether that runs as vectors and on threads, or why it does not."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from clearwing.loops import statements as st
from clearwing.loops.summary import Effect, summarise
from clearwing.support.spans import Spans
from clearwing.tools.explain.work import Work

_ORDERED = "each trip depends on the one before"
_RAISES = "it can raise an error"
_HOST = "it calls Python"
_RAGGED = "its inner loops or views differ from trip to trip"

ADVICE = {
    _ORDERED: "If the loop runs for many independent cases, put those along an axis, or in a loop around it.",
    _RAISES: "Index with the loop's own counter, or write to a new array, so that checks can move out of the loop.",
    _HOST: "Make the call once, on a whole array, outside the loop.",
    _RAGGED: "Give every trip the same extents, such as by padding and masking.",
}


@dataclass(frozen=True)
class Running:
    """How some work runs. A reason is empty when it has more than one lane, or threads."""

    lanes: int
    scalar_reason: str
    serial_reason: str


def nest_of(item: Work) -> Spans | None:
    """The fused loop that does the work, or else the innermost of the user's own.

    It is known by its spans, which its borders, tails and versions share.
    """
    loops = _loops_around(item)
    fused = next((loop for loop in loops if not _is_users(loop)), None)
    return (fused or loops[-1]).spans if loops else None


def runnings_of(items: Sequence[Work], program: st.Program) -> list[Running]:
    """How each runs. The borders and tails of a vector loop repeat its stores, and count as that loop."""
    by_path = {item.path: item for item in items}
    widest = {_store_of(item): item for item in sorted(by_path.values(), key=lambda item: item.lanes)}
    runnings = {path: _running_of(item, program) for path, item in by_path.items()}
    twins = {path: widest[_store_of(item)] for path, item in by_path.items()}
    return [runnings[twin.path if (twin := twins[item.path]).lanes > item.lanes else item.path] for item in items]


def _store_of(item: Work) -> Hashable:
    last = item.path[-1]
    return (last.spans, last.place.array) if isinstance(last, st.Store) else item.path


def _running_of(item: Work, program: st.Program) -> Running:
    loops = [loop for loop in _loops_around(item) if not isinstance(loop, st.Lanes)]
    scalar = "" if item.lanes > 1 else _scalar_reason(loops, program)
    is_cold = any(isinstance(loop, st.For) and loop.cold for loop in loops)
    serial = "" if item.is_threaded else scalar if scalar and (is_cold or not loops) else _serial_reason(loops)
    return Running(item.lanes, scalar, serial)


def _loops_around(item: Work) -> list[st.Statement]:
    """A call of BLAS or of Python is no loop of ours, but may be in one."""
    return [step for step in item.path if isinstance(step, st.For | st.While | st.Lanes)]


def _is_users(loop: st.Statement) -> bool:
    return isinstance(loop, st.While) or (isinstance(loop, st.For) and loop.written and not loop.free)


def _scalar_reason(loops: list[st.Statement], program: st.Program) -> str:
    """Tails and the loops that threads and long sums add have no reason of their own."""
    if not loops:
        return "it has too few elements"
    if _is_users(loops[-1]):
        return _why_in_order(loops[-1])
    reasons = (program.scalar_reasons.get(loop.index) for loop in reversed(loops) if isinstance(loop, st.For))
    return next(filter(None, reasons), "it is the border or the tail of a vector loop")


def _serial_reason(loops: list[st.Statement]) -> str:
    free = [loop for loop in loops if isinstance(loop, st.For) and loop.free]
    if loops and not free and (_is_users(loops[-1]) or summarise(loops[0]).effects or len(loops) == 1):
        return _why_in_order(loops[0])
    if loops and _is_users(loops[0]):
        return "it is too short to share, and the loop around it runs in order"
    return "it has too little work to share"


def _why_in_order(loop: st.Statement) -> str:
    summary = summarise(loop)
    if summary.effects & Effect.CALLS_HOST:
        return _HOST
    return _RAISES if summary.effects & Effect.FAILS and summary.writes_visibly else _ORDERED
