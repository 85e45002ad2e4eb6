"""How fast the edges of a band must draw back in a time loop, for each of its rows to find the neighbours it needs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from clearwing.loops.arrays import Array
from clearwing.loops.stencils import Stage, Stencil
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim


@frozen
class Edge:
    """It has drawn back by each stage's offset, and by the `slope` for each trip before."""

    offsets: dict[Stage, int]
    slope: int
    reach: int  # The farthest that a stage depends on another.

    @staticmethod
    def of(stencil: Stencil, side: int) -> Edge:
        offsets: dict[Stage, int] = {}
        for stage in stencil.stages.values():
            needs = (offset + far for other, offset in offsets.items() for far in _distances(other, stage, side, set()))
            offsets[stage] = max([0, *needs])
        rotating = stencil.rotating
        pairs = [(a, b, far) for a, b in product(offsets, offsets) for far in _distances(a, b, side, rotating)]
        slope = max([0, *(offsets[a] + far - offsets[b] for a, b, far in pairs)])
        return Edge(offsets, slope, max([0, *(far for _, _, far in pairs)]))


@frozen
class Skew:
    low: Edge
    high: Edge

    @staticmethod
    def of(stencil: Stencil) -> Skew:
        return Skew(Edge.of(stencil, -1), Edge.of(stencil, 1))

    @property
    def slope(self) -> int:
        return self.low.slope + self.high.slope

    def margins(self, stage: Stage, trip: Dim) -> tuple[Dim, Dim]:
        return self.low.offsets[stage] + self.low.slope * trip, self.high.offsets[stage] + self.high.slope * trip

    def least_height(self, trips: int) -> int:
        """At which what is left on one side of a band keeps clear of what is left on the other."""
        deepest = max(self.low.offsets.values()) + max(self.high.offsets.values())
        return deepest + self.slope * (trips - 1) + max(self.low.reach, self.high.reach)


def _distances(earlier: Stage, later: Stage, side: int, rotating: set[Array]) -> Iterator[int]:
    """How far to one side the rows of the earlier stage lie, for which a row of the later must wait."""
    for a, b in product(earlier.reaches, later.reaches):
        if (a.writes or b.writes) and (a.array is b.array or {a.array, b.array} <= rotating):
            yield b.high - a.low if side > 0 else a.high - b.low
