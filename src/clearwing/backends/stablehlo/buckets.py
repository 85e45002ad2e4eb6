"""Finds stretches of a loop's body that are worth lowering at several capacities.

A row of a sparse matrix, `values[start:stop]`, could be all of `values`. Padding each row to that would make the
loop quadratic, so a `case` picks the least of a few capacities that holds it.
"""

from __future__ import annotations

from collections.abc import Sequence

from clearwing.analysis.aliasing import base_of
from clearwing.backends.stablehlo.capacities import UNBOUNDED, Capacities
from clearwing.ir import ops
from clearwing.ir.graph import Node, Region, Value
from clearwing.ir.types import Ref, Tensor
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Expr, free_symbols

_SMALLEST, _RATIO = 32, 16
_WORTHWHILE = 2048  # Below this capacity, the padding costs about what the `case` would.


@frozen(slots=True)
class Stretch:
    """Nodes that hold every tensor with one of `extents`, and the capacities to try before the full ones."""

    nodes: Sequence[Node]
    extents: tuple[Dim, ...]
    sizes: tuple[int, ...]

    def is_padded(self, value: Value) -> bool:
        return _has(value, self.extents)


def _has(value: Value, extents: Sequence[Dim]) -> bool:
    return any(extent in extents for extent in value.shape)


def _large_extents(nodes: Sequence[Node], capacities: Capacities) -> list[Dim]:
    tensors = (value for node in nodes for value in node.outputs if isinstance(value.type, Tensor))
    extents = dict.fromkeys(extent for value in tensors for extent in value.shape if isinstance(extent, Expr))
    return [extent for extent in extents if _WORTHWHILE <= capacities.of(extent) < UNBOUNDED]


def stretch_from(region: Region, start: int, capacities: Capacities) -> Stretch | None:
    """The stretch that starts at a position in a region, if one does."""
    if not (own := _large_extents([region.nodes[start]], capacities)):
        return None
    nodes, results = region.nodes[start:], region.results
    later = {symbol for node in nodes for symbol in node.symbols}
    known = [extent for extent in _large_extents(nodes, capacities) if later.isdisjoint(free_symbols(extent))]
    for extents in (known, own):
        stop = max(k for k, node in enumerate(nodes) if k == 0 or _mentions(node, extents)) + 1
        if _is_closed(nodes[:stop], extents) and not any(_has(value, extents) for value in results):
            most = max(map(capacities.of, extents))
            sizes = tuple(size for size in (_SMALLEST * _RATIO**k for k in range(8)) if 4 * size <= most)
            return Stretch(nodes[:stop], tuple(extents), sizes)
    return None


def _mentions(node: Node, extents: Sequence[Dim]) -> bool:
    inner = [other for region in node.regions for other in region.walk()]
    results = [value for owner in (node, *inner) for region in owner.regions for value in region.results]
    values = [value for other in (node, *inner) for value in (*other.inputs, *other.outputs)]
    return any(_has(value, extents) for value in (*values, *results))


def _is_closed(nodes: Sequence[Node], extents: Sequence[Dim]) -> bool:
    """Whether the nodes write nothing, and meet the extents only in what they make or in views."""
    if not all(node.op.pure or isinstance(node.op, ops.Read | ops.Check) for node in nodes):
        return False
    if any(isinstance(node.op, ops.Undefined) for node in nodes):
        return False
    made = {value for node in nodes for value in node.outputs}
    used = (base_of(value) if isinstance(value.type, Ref) else value for node in nodes for value in node.inputs)
    return not any(_has(value, extents) for value in used if value not in made)
