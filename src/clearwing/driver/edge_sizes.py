"""Spares a compile for the odd call with an extent of 0 or 1, which the code for other sizes cannot take.

Such a call is captured, and the evaluator runs its graph for as long as that costs less than compiling would.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from clearwing.driver.pipeline import Compilation
from clearwing.driver.variants import Call, Runnable, Variant
from clearwing.ir import ops
from clearwing.ir.graph import Node, Region
from clearwing.ir.types import Tensor
from clearwing.symbolic import Dim, Symbol, evaluate

FREE_COMPILES = 2
"""So many compiles for one kind of call happen in any case. That leaves a third for all other sizes."""

_MOST_CALLS = 32
_MOST_STEPS = 1000
_ELEMENTS_PER_STEP = 1000


@dataclass(eq=False)
class Evaluated(Runnable):
    """A variant with no machine code, which turns calls down once they are many or long."""

    calls: int = 0

    def admits(self, call: Call) -> bool:
        if self.calls >= _MOST_CALLS or not self.covers(call):
            return False
        return _steps(self.compilation.captured.graph.body, call.symbols) <= _MOST_STEPS

    def covers(self, call: Call) -> bool:
        return Variant.admits(self, call)

    def run(self, call: Call) -> object:
        self.calls += 1
        return super().run(call)


def can_wait(compilation: Compilation) -> bool:
    """Whether a captured call is brief and at an edge size, and nobody has asked to see or check its code."""
    settings, options = compilation.settings, compilation.options
    is_watched = options.debug or options.check or settings.on_traced or settings.on_optimized
    if is_watched or settings.backend != "native" or not compilation.is_at_edge:
        return False
    return _steps(compilation.captured.graph.body, compilation.sizes) <= _MOST_STEPS


def _steps(region: Region, sizes: Mapping[Symbol, int]) -> float:
    """About the most nodes that the evaluator would run, where a large node counts as several."""

    def most(dim: Dim) -> int:
        return max(int(evaluate(dim, lambda symbol: sizes[symbol] if symbol in sizes else most(symbol.high))), 0)

    total = 0.0
    for node in region.nodes:
        inner = sum(_steps(part, sizes) for part in node.regions)
        match node.op:
            case ops.Call() if not _is_routine(node):
                return math.inf
            case ops.Loop(count=None):
                return math.inf
            case ops.Loop(count=count) if count is not None:
                inner *= max(most(count), 1)
        elements = sum(most(output.type.size) for output in node.outputs if isinstance(output.type, Tensor))
        total += 1 + inner + elements / _ELEMENTS_PER_STEP
    return total


def _is_routine(call: Node) -> bool:
    """Whether a host call's results are sure to have their types, which the evaluator does not test."""
    return bool(call.outputs) and all(isinstance(value.type, Tensor) and value.shape for value in call.outputs)
