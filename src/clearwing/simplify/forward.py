"""Turns local buffers into values: a read gives the tensor last stored, and a regular write an `Update`.

A buffer that is still needed is allocated as late as helps, and from then on is read like any other,
so that no large array is stored twice.
"""

from __future__ import annotations

from collections import defaultdict

from clearwing.analysis.aliasing import Aliasing, base_of
from clearwing.analysis.ranges import is_patch, unit_step
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Ref
from clearwing.simplify.base import Pass, bases
from clearwing.simplify.sizes import is_small, typical_size
from clearwing.support.frozen import frozen

MOST_PATCHES = 8  # Each one splits the loops that use the array.
_MOST_PATCHES_IF_SMALL = 32
_MOST_CUT_AXES = 4  # Splits along different axes multiply.
_SLIVER = 8  # A write to less than one part in this many is cheapest as a write, if the buffer exists anyway.


def forward_buffers(graph: Graph) -> Graph:
    return _Forward(graph).run()


@frozen(slots=True)
class _Access:
    """A use of a view of a buffer by `node`, or as a result of `region` if there is no node."""

    node: Node | None
    ref: Value
    region: Region


class _Plan:
    """Decides which writes become values, and after which node each remaining buffer is allocated."""

    def __init__(self, graph: Graph) -> None:
        self.idle: set[Node] = set()  # Writes of what is there already, such as the second in `x[i] += y`.
        self.absorbed: set[Node] = set()
        self.allocations: dict[Node, Value] = {}
        self._aliasing = Aliasing(graph)
        self._accesses: dict[Value, list[_Access]] = defaultdict(list)
        self._plan_region(graph.body)

    def _plan_region(self, region: Region) -> None:
        holding: set[tuple[Value, ...]] = set()  # Refs, each with a tensor that it is known to hold.
        for node in region.nodes:
            if node.op.pure:
                continue
            if isinstance(node.op, ops.Read):
                holding.add(node.inputs + node.outputs)
            elif isinstance(node.op, ops.Write) and node.inputs in holding:
                self.idle.add(node)
                continue
            elif not isinstance(node.op, ops.Allocate | ops.Check):
                holding = {node.inputs} if isinstance(node.op, ops.Write) else set()
            self._record(node, node.inputs, region)
            for inner in node.regions:
                self._plan_region(inner)
        self._record(None, region.results, region)
        self._plan_buffers(region)

    def _record(self, node: Node | None, values: tuple[Value, ...], region: Region) -> None:
        for value in values:
            if isinstance(value.type, Ref):
                self._accesses[base_of(value)].append(_Access(node, value, region))

    def _plan_buffers(self, region: Region) -> None:
        late = [node for node in region.nodes if isinstance(node.op, ops.Allocate) and self._plan_buffer(node, region)]
        if not late:
            return
        # A large tensor that waits for its buffer while memory changes would need one of its own.
        settled = self.absorbed, self.idle
        waiting = {self._last_store(node): node.output for node in late if not is_small(node.output)}
        writes_follow = False
        for node in reversed(region.nodes):
            if writes_follow and node in waiting:
                self.allocations[node] = waiting[node]
            if not any(node in nodes for nodes in settled) and self._aliasing.writes(node):
                writes_follow = True

    def _last_store(self, allocation: Node) -> Node:
        stores = [access.node for access in self._accesses[allocation.output] if access.node in self.absorbed]
        return stores[-1] if stores and stores[-1] else allocation

    def _plan_buffer(self, allocation: Node, region: Region) -> bool:
        """Plans one buffer, and says whether it need not exist until it is a result of its region."""
        buffer = allocation.output
        accesses = self._accesses[buffer]
        writes, complete = _absorbable_writes(buffer, accesses, region)
        is_result = any(access.node is None for access in accesses)
        if not is_small(buffer) and (is_result or not complete):
            if not complete and not allocation.inputs and not any(_is_whole(write.inputs[0]) for write in writes):
                writes = []  # As a value, it would have to fill what is unset.
            while writes and typical_size(writes[-1].inputs[0]) * _SLIVER < typical_size(buffer):
                writes.pop()
                complete = False
            complete = complete and all(access.region is region for access in accesses)
        self.absorbed.update(writes)
        if not complete:
            self.allocations[writes[-1] if writes else allocation] = buffer
        return complete and is_result


def _absorbable_writes(buffer: Value, accesses: list[_Access], region: Region) -> tuple[list[Node], bool]:
    """The writes that come before anything needs the buffer's memory, and whether nothing does until the end."""
    writes: list[Node] = []
    limit = _MOST_PATCHES_IF_SMALL if is_small(buffer) else MOST_PATCHES
    patches, cut = 0, set[int]()  # Since the last write of the whole.
    for access in accesses:
        node, ref = access.node, access.ref
        if buffer not in bases(ref):
            return writes, False
        if node is not None and isinstance(node.op, ops.Read):
            continue
        if access.region is not region or (node is not None and not isinstance(node.op, ops.Write)):
            return writes, False
        if node is None:
            continue
        if _is_whole(ref):
            patches, cut = 0, set()
        elif patches == limit or not _is_patch_of(ref, buffer):
            return writes, False
        elif len(cut := cut | _cut_axes(ref)) > _MOST_CUT_AXES:
            return writes[: len(writes) - patches], False
        else:
            patches += 1
        writes.append(node)
    return writes, True


def _is_whole(ref: Value) -> bool:
    return not any(isinstance(view.op, ops.Reindex) for view in bases(ref))


def _is_patch_of(ref: Value, buffer: Value) -> bool:
    return isinstance(ref.op, ops.Reindex) and ref.operands[0] is buffer and is_patch(ref.op.map)


def _cut_axes(patch: Value) -> set[int]:
    """The axes of its buffer that a patch does not span."""
    assert isinstance(patch.op, ops.Reindex)
    steps = zip(map(unit_step, patch.op.map.targets), patch.operands[0].shape, strict=True)
    return {k for k, (step, extent) in enumerate(steps) if extent != (patch.shape[step[0]] if step else 1)}


class _Forward(Pass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.plan = _Plan(graph)
        self.contents: dict[Value, Value | None] = {}  # For each buffer that has no memory yet. None is unset.

    def visit(self, node: Node) -> None:
        match node.op, node.inputs:
            case ops.Allocate(), _:
                self.contents[node.output] = None
                if node.inputs:
                    self._store(node.output, self.value(node.inputs[0]))
            case ops.Read(), [ref] if base_of(ref) in self.contents:
                self.define(node.output, self._load(ref))
            case ops.Write(), _ if node in self.plan.idle:
                pass
            case ops.Write(), [ref, tensor] if node in self.plan.absorbed:
                self._store(ref, self.value(tensor))
            case ((ops.Reindex() | ops.Reshape() | ops.Reinterpret()), [ref]) if base_of(ref) in self.contents:
                pass  # `value` makes the view if it is ever needed.
            case _:
                self.copy(node)
        if node in self.plan.allocations:
            self._allocate(self.plan.allocations[node])

    def value(self, old: Value) -> Value:
        if old in self.contents:
            self._allocate(old)
        if old in self.values:
            return self.values[old]
        assert old.node is not None
        operands = self.operands(old.node)
        with self.builder.located(self.builder.spans or old.node.spans):
            return self.apply(old.node, *operands)

    def _load(self, ref: Value) -> Value:
        buffer = base_of(ref)
        return self.view_of(ref, buffer, self.contents[buffer] or self.zeros(buffer))

    def _store(self, ref: Value, tensor: Value) -> None:
        if ref in self.contents:
            self.contents[ref] = tensor
            self.lend_name(ref, tensor)
            return
        (base,) = ref.operands
        match ref.op:
            case ops.Reindex(index_map):
                self._store(base, self.builder.apply(self.op(ops.Update(index_map)), self._load(base), tensor))
            case ops.Reshape():
                self._store(base, self.builder.apply(ops.Reshape(self.dims(base.shape)), tensor))
            case _:
                self._store(base, self.builder.apply(ops.Reinterpret(base.dtype), tensor))

    def _allocate(self, buffer: Value) -> None:
        assert buffer.node is not None
        contents = self.contents.pop(buffer)
        with self.builder.located(buffer.node.spans):
            node = self.builder.emit(buffer.node.op, [contents] if contents else [], [self.type(buffer.type)])
        node.output.name = buffer.name
        self.values[buffer] = node.output
