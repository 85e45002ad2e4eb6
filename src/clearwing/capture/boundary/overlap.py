"""Which array inputs share memory, and the guards that keep a graph's assumptions about that true."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from clearwing.array.reads import root_of
from clearwing.capture.boundary.guards import Apart
from clearwing.capture.boundary.inputs import Inputs
from clearwing.capture.boundary.sources import describe
from clearwing.ir import ops
from clearwing.ir.graph import Region, Value
from clearwing.support.errors import Unsupported


def find_overlaps(inputs: Inputs, body: Region) -> tuple[frozenset[tuple[int, int]], list[Apart]]:
    """The pairs of parameters that overlap now, and guards that no other pair will, where a write could tell."""
    exposed = _exposed_to_writes(body)
    if not exposed.isdisjoint(inputs.unsafe_to_write):
        raise Unsupported("a view that a host call made is written, and it may be read-only or overlap itself")
    written = [ref for ref, layout in inputs.layouts.items() if layout.writeable and ref in exposed]
    for ref in written:
        if inputs.layouts[ref].overlaps_itself:
            raise Unsupported(f"`{describe(inputs.sources[ref])}` may be written, and its elements may share memory")
    position = {parameter: index for index, parameter in enumerate(body.parameters)}
    overlaps = set()
    apart: dict[Value, list[Value]] = {ref: [] for ref in written}
    for first, second in combinations(inputs.layouts, 2):
        if np.may_share_memory(inputs.values[first], inputs.values[second]):
            overlaps.add((position[first], position[second]))
        elif first in apart or second in apart:
            apart[first if first in apart else second].append(second if first in apart else first)
    sources = inputs.sources
    guards = [Apart(sources[ref], tuple(map(sources.__getitem__, others))) for ref, others in apart.items() if others]
    return frozenset(overlaps), guards


def _exposed_to_writes(body: Region) -> set[Value]:
    """The refs that are written through some view, or that go where a write might not be seen for what it is."""
    targets: list[Value] = []
    for node in body.walk():
        match node.op:
            case ops.Write() | ops.Scatter():
                targets.append(node.inputs[0])
            case ops.Call(effects=True):
                targets.extend(node.inputs)
            case ops.If() | ops.Loop():
                targets.extend([*node.inputs, *(result for region in node.regions for result in region.results)])
    return set(map(root_of, targets))
