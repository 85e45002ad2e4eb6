"""What became of each line of source. A line that calls a helper answers for all that the helper does."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from clearwing.ir import ops
from clearwing.loops import statements as st
from clearwing.support.spans import Spans
from clearwing.support.tracebacks import visible_stack
from clearwing.tools.explain.loops import Running, nest_of, runnings_of
from clearwing.tools.explain.temporaries import Buffer
from clearwing.tools.explain.work import Work

Key = TypeVar("Key")

_PART_OF_LINE, _PART_OF_CALL = 0.1, 0.01  # A line's note names the loops that do either of these shares of the work.
_ROUTINES = {"gemm": "BLAS gemm", "gesv": "LAPACK gesv", "potrf": "LAPACK potrf"}


class Place(NamedTuple):
    file: str
    line: int


class Callee(NamedTuple):
    """A Python function, which the compiled code calls on the host, or else a matrix routine."""

    name: str
    is_host: bool


@dataclass(eq=False)
class Loop:
    """One loop nest of the compiled code, and the lines that were fused into it."""

    number: int
    share: float
    running: Running
    places: list[Place] = field(default_factory=list)


@dataclass
class LineFacts:
    """`share` includes that of the helpers that the line calls, and `own_share` does not."""

    share: float = 0.0
    own_share: float = 0.0
    loops: dict[Loop, Running] = field(default_factory=dict)
    removed: int = 0
    removed_bytes: int = 0
    kept: int = 0
    callees: dict[Callee, None] = field(default_factory=dict)
    has_code: bool = False


def places_of(spans: Spans) -> list[Place]:
    """The lines of the spans and of their callers."""
    return list(dict.fromkeys(Place(at.file, at.line) for span in spans for at in visible_stack(span)))


class Lines:
    """Gathers `facts` by line, callers first, and the `loops` that those name."""

    def __init__(self, traced: Iterable[Spans]) -> None:
        self.facts: dict[Place, LineFacts] = defaultdict(LineFacts)
        self.facts.update((place, LineFacts()) for spans in dict.fromkeys(traced) for place in places_of(spans)[::-1])
        self.loops: list[Loop] = []
        self.calls: dict[tuple[Place, Callee], float] = defaultdict(float)  # The share of each.

    def add_work(self, program: st.Program, items: Sequence[Work], shares: Sequence[float]) -> None:
        by_nest: dict[Spans, dict[Running, float]] = defaultdict(lambda: defaultdict(float))
        by_line: dict[Place, dict[Spans, dict[Running, float]]] = defaultdict(dict)
        direct: set[tuple[Place, Spans]] = set()
        for item, share, running in zip(items, shares, runnings_of(items, program), strict=True):
            callee = _callee(item.path[-1])
            nest = None if callee else nest_of(item)
            if callee and item.spans:
                self.calls[places_of(item.spans)[0], callee] += share
            for place, part, is_own in _portions(item.spans, share):
                facts = self.facts[place]
                facts.share, facts.own_share, facts.has_code = facts.share + part, facts.own_share + part * is_own, True
                if callee:
                    facts.callees[callee] = None
                if nest is not None:
                    by_line[place].setdefault(nest, defaultdict(float))[running] += part
                    direct.update([(place, nest)] * is_own)
            if nest is not None:
                by_nest[nest][running] += share
        loops = {nest: Loop(0, sum(ways.values()), _most(ways)) for nest, ways in by_nest.items()}
        for place, nests in sorted(by_line.items()):
            in_loops = sum(sum(ways.values()) for ways in nests.values())
            for nest, ways in nests.items():
                if sum(ways.values()) >= min(_PART_OF_LINE * in_loops, _PART_OF_CALL) > 0:
                    self.facts[place].loops[loops[nest]] = _most(ways)
                    loops[nest].places += [place] * ((place, nest) in direct)
        self.loops = [loop for loop in loops.values() if any(loop in facts.loops for facts in self.facts.values())]
        for number, loop in enumerate(self.loops, 1):
            loop.number = number

    def add_buffers(self, numpy: Iterable[Buffer], compiled: Iterable[Buffer]) -> None:
        """One of NumPy's counts as removed unless its line still has one of that size."""
        made, kept = (
            Counter((place, size) for spans, size in buffers for place in places_of(spans[:1]))
            for buffers in (numpy, compiled)
        )
        for (place, _), count in kept.items():
            self.facts[place].kept += count
        for (place, size), count in (made - kept).items():
            self.facts[place].removed += count
            self.facts[place].removed_bytes += count * size


def _portions(spans: Spans, share: float) -> Iterator[tuple[Place, float, bool]]:
    """Each line's part of some work, and whether the line does that itself. Spans have equal parts."""
    for span in spans:
        for depth, place in enumerate(places_of((span,))):
            yield place, share / len(spans), depth == 0


def _callee(statement: st.Statement) -> Callee | None:
    match statement:
        case st.Routine(name):
            return Callee(_ROUTINES.get(name, f"NumPy's {name}"), is_host=False)
        case st.HostCall(node) if isinstance(node.op, ops.Call):
            function = getattr(node.op.function, "func", node.op.function)
            return Callee(str(getattr(function, "__name__", type(function).__name__)), is_host=True)
    return None


def _most(weights: dict[Key, float]) -> Key:
    return max(weights, key=weights.__getitem__)
