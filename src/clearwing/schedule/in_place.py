"""Updates in place an array that each trip of a loop makes anew from the last, as in `x = x + dt * v`.

One buffer takes half the cache of two. And since no name is rebound, later passes may lay it out or cut it up.
"""

from __future__ import annotations

from collections.abc import Iterator

from clearwing.analysis.aliasing import Aliasing, base_of
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.rebuild import Rebuilder
from clearwing.ir.types import Ref, Tensor
from clearwing.schedule import forms
from clearwing.symbolic import free_symbols

_POINTWISE = (ops.Elementwise, ops.Cast)
_ACCESSES = (ops.Read, ops.Write, ops.Scatter)
_SLIVER = 32  # One part in this many of an array.


def update_in_place(graph: Graph, aliasing: Aliasing) -> Graph:
    loops = [node for node in graph.body.walk() if isinstance(node.op, ops.Loop)]
    carried = [(loop, k) for loop in loops for k, output in enumerate(loop.outputs) if isinstance(output.type, Ref)]
    if not carried:
        return graph
    uses, found = Uses(graph), dict[Node, list[int]]()
    for loop, position in carried:
        if _can_share_a_buffer(loop, position, aliasing, uses) and _can_come_early(loop, position, graph):
            found.setdefault(loop, []).append(position)
    if not found:
        return graph
    graph = _InPlace(graph, uses, found).run()
    return update_in_place(graph, Aliasing(graph))  # A loop around one of those may now carry its buffer.


def _can_share_a_buffer(loop: Node, position: int, aliasing: Aliasing, uses: Uses) -> bool:
    (body,), (first, fresh) = loop.regions, loop.sources(position)
    old = body.parameters[position]
    if not isinstance(fresh.op, ops.Allocate) or not fresh.operands or fresh.node not in body.nodes:
        return False
    if not first.type == old.type == fresh.type == loop.outputs[position].type:
        return False
    if aliasing.may_be_undefined(first) and not isinstance(first.op, ops.Undefined):
        return False
    if any(map(uses.is_result, uses.views(old))):
        return False
    if any(aliasing.may_write(node, old) for node in body.nodes) and not _is_spare(first, loop, uses):
        return False
    if body.results.count(fresh) > 1 or not _is_only_accessed(fresh, loop, uses):
        return False
    users, turn = uses.accesses(old), body.nodes.index(fresh.node)
    later = set(Region((), body.nodes[turn:], ()).walk())
    if not all(isinstance(node.op, _ACCESSES) for node in users) or not later.isdisjoint(users):
        return False
    return not any(node in later for node in _needing_other_elements(old, body))


def _can_come_early(loop: Node, position: int, graph: Graph) -> bool:
    """Whether the buffer may be made before a loop that never runs. A size that is a mere number may then be absurd."""
    first, fresh = loop.sources(position)
    extents = free_symbols(*(n for given in graph.body.parameters if isinstance(given.type, Ref) for n in given.shape))
    return not isinstance(first.op, ops.Undefined) or free_symbols(*fresh.shape) <= extents


def _is_only_accessed(ref: Value, loop: Node, uses: Uses) -> bool:
    """Whether no name but the loop's can keep it."""
    _, *views = uses.views(ref)
    others = (node for node in uses.accesses(ref) if node is not loop)
    return not any(map(uses.is_result, views)) and all(isinstance(node.op, _ACCESSES) for node in others)


def _is_spare(first: Value, loop: Node, uses: Uses) -> bool:
    """Whether the loop is the last to use it."""
    home = uses.home(loop)
    if not isinstance(first.op, ops.Allocate) or uses.home(first) is not home or uses.is_result(first):
        return False
    earlier = set(Region((), home.nodes[: home.nodes.index(loop)], ()).walk())
    is_last = all(node in earlier or node is loop for node in uses.accesses(first))
    return is_last and uses.accesses(first).count(loop) == 1 and _is_only_accessed(first, loop, uses)


def _needing_other_elements(old: Value, body: Region) -> Iterator[Node]:
    """The nodes that would read the buffer at other places than those that they compute, as a stencil does."""
    is_moved: dict[Value, bool] = {}
    size = forms.typical_size(old)
    for node in body.walk():
        moves = [is_moved[operand] for operand in node.inputs if operand in is_moved]
        if isinstance(node.op, ops.Read | ops.Reindex) and _SLIVER * forms.distinct_size(node.output) <= size:
            continue  # Such as a pivot's row, which is copied first.
        if isinstance(node.op, ops.Read) and base_of(node.inputs[0]) is old:
            is_moved[node.output] = node.inputs[0] is not old
        elif moves and forms.is_inlinable(node) and not isinstance(node.op, ops.Reduce | ops.Contract):
            is_moved[node.output] = any(moves) or not isinstance(node.op, _POINTWISE)
        elif any(moves):
            yield node


class _InPlace(Rebuilder):
    def __init__(self, graph: Graph, uses: Uses, found: dict[Node, list[int]]) -> None:
        super().__init__(graph)
        self.uses, self.found = uses, found
        self.buffers: dict[Value, Value] = {}  # The new ref that takes the place of each old allocation.

    def visit(self, node: Node) -> None:
        if node in self.found:
            self._visit_loop(node, self.found[node])
        elif node.outputs and (buffer := self.buffers.get(node.outputs[0])):
            self.builder.write(buffer, *self.operands(node))
            self.define(node.output, buffer)
        else:
            self.copy(node)

    def _visit_loop(self, loop: Node, positions: list[int]) -> None:
        for k in positions:
            (first, fresh), old = loop.sources(k), loop.regions[0].parameters[k]
            assert isinstance(fresh.op, ops.Allocate)
            if _is_spare(first, loop, self.uses):
                buffer = self.value(first)
            elif self.uses.accesses(old) and not isinstance(first.op, ops.Undefined):
                buffer = self.builder.allocate(self.builder.read(self.value(first)), fresh.op.order)
            else:
                buffer = self.builder.allocate(Tensor(fresh.dtype, self.dims(fresh.shape)), fresh.op.order)
            self.buffers[fresh] = buffer
            self.define(old, buffer)
        self.copy_loop(loop, [k for k in range(len(loop.outputs)) if k not in positions])
        for k in positions:
            first, fresh = loop.sources(k)
            self.define(loop.outputs[k], self._if_entered(loop, self.buffers[fresh], self.value(first)))

    def _if_entered(self, loop: Node, buffer: Value, first: Value) -> Value:
        builder, entered = self.builder, self.is_entered(loop)
        if buffer is first or isinstance(first.op, ops.Undefined) or constant_of(entered):
            return buffer
        return builder.emit(
            ops.If(), [entered], [buffer.type], [Region((), (), (ref,)) for ref in (buffer, first)]
        ).output
