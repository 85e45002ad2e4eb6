"""Makes one write of several updates to nearly all of an array, as in `u[:-1] += flux; u[1:] -= flux`.

Each element then takes all its terms in one visit.
"""

from __future__ import annotations

from collections.abc import Iterator

from clearwing.analysis.aliasing import Aliasing, base_of
from clearwing.analysis.ranges import is_patch
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Ref
from clearwing.simplify.base import Pass
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.simplify.forward import MOST_PATCHES
from clearwing.simplify.sizes import typical_size
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, IndexMap, axes_in, axis, hint, product

_LEAST_SIZE = 1024
_LEAST_SHARE = 0.75


@frozen
class _Slab:
    """The part of a buffer at some `fixed` indices. Where one is None, it spans the whole axis."""

    root: Value
    fixed: tuple[Dim | None, ...]

    @property
    def map(self) -> IndexMap:
        shape = tuple(extent for extent, at in zip(self.root.shape, self.fixed, strict=True) if at is None)
        axes = map(axis, range(len(shape)))
        return IndexMap(shape, tuple(next(axes) if at is None else at for at in self.fixed))

    def within(self, patch: IndexMap) -> IndexMap:
        return IndexMap(patch.shape, tuple(t for t, at in zip(patch.targets, self.fixed, strict=True) if at is None))


@frozen
class _Run:
    """Writes of patches of a slab. Each but the first may follow a read of its own patch."""

    slab: _Slab
    accesses: list[Node]


def merge_patches(graph: Graph, aliasing: Aliasing) -> Graph:
    runs = {node: run for region in graph.all_regions() for run in _runs(region, aliasing) for node in run.accesses}
    return remove_dead_code(_Merge(graph, aliasing, runs).run()) if runs else graph


def _runs(region: Region, aliasing: Aliasing) -> Iterator[_Run]:
    writes = [node for node in region.nodes if isinstance(node.op, ops.Write)]
    slabs = {node: slab for node in writes if (slab := _slab_nearly_filled(node.inputs[0], aliasing))}
    for slab in dict.fromkeys(slabs.values()):
        run, count = list[Node](), 0
        for write in (node for node in slabs if slabs[node] == slab):
            reads = _reads_between(run[-1], write, region, aliasing) if 0 < count < MOST_PATCHES else None
            if reads is None:
                yield from [_Run(slab, run)] if count > 1 else []
                run, count = [], 0
            run, count = [*run, *(reads or ()), write], count + 1
        yield from [_Run(slab, run)] if count > 1 else []


def _slab_nearly_filled(ref: Value, aliasing: Aliasing) -> _Slab | None:
    """A patch whose size the data or a loop decide may be far smaller than it typically is."""
    root, patch = aliasing.root(ref)
    if patch is None or not is_patch(patch) or not ref.dtype.isnative or typical_size(ref) < _LEAST_SIZE:
        return None
    slab = _Slab(root, tuple(None if axes_in(target) else target for target in patch.targets))
    is_steady = slab.within(patch).symbols <= slab.map.symbols
    return slab if is_steady and typical_size(ref) >= _LEAST_SHARE * hint(product(slab.map.shape)) else None


def _reads_between(earlier: Node, later: Node, region: Region, aliasing: Aliasing) -> list[Node] | None:
    """Those of the later write's own patch. None if anything else could tell that the earlier is put off."""
    target, reads = later.inputs[0], []
    for node in region.nodes[region.nodes.index(earlier) + 1 : region.nodes.index(later)]:
        if isinstance(node.op, ops.Read) and node.inputs[0] is target:
            reads.append(node)
        elif not node.op.pure and any(
            _sees(part, base_of(target), aliasing) for part in Region((), (node,), ()).walk()
        ):
            return None
    return reads


def _sees(node: Node, root: Value, aliasing: Aliasing) -> bool:
    if isinstance(node.op, ops.Check | ops.Call) and aliasing.is_exposed(root):
        return True
    return any(isinstance(value.type, Ref) and aliasing.may_ever_share(value, root) for value in node.inputs)


class _Merge(Pass):
    def __init__(self, graph: Graph, aliasing: Aliasing, runs: dict[Node, _Run]) -> None:
        super().__init__(graph)
        self.aliasing, self.runs = aliasing, runs
        self.contents: dict[_Slab, Value] = {}

    def visit(self, node: Node) -> None:
        if (run := self.runs.get(node)) is None:
            return self.copy(node)
        builder, slab, (_, patch) = self.builder, run.slab, self.aliasing.root(node.inputs[0])
        assert patch is not None
        if isinstance(node.op, ops.Read):
            return self.define(
                node.output, builder.apply(self.op(ops.Reindex(slab.within(patch))), self.contents[slab])
            )
        whole = builder.apply(self.op(ops.Reindex(slab.map)), self.value(slab.root))
        before = builder.read(whole) if node is run.accesses[0] else self.contents[slab]
        self.contents[slab] = builder.apply(self.op(ops.Update(slab.within(patch))), before, self.value(node.inputs[1]))
        return builder.write(whole, self.contents[slab]) if node is run.accesses[-1] else None
