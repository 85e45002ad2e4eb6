"""Passes the contents of small arrays through loops and branches as tensors, so that they need no buffer.

Each such ref gets a *shadow*: a tensor merged beside it, which serves its reads. The ref then dies,
unless something depends on which array it is.
"""

from __future__ import annotations

from clearwing.analysis.aliasing import Aliasing, base_of
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Ref, dims_of
from clearwing.simplify.base import Pass, bases
from clearwing.simplify.sizes import is_small
from clearwing.symbolic import free_symbols


def carry_small_arrays(graph: Graph) -> Graph:
    if not any(_is_small_ref(output) for node in graph.body.walk() if node.regions for output in node.outputs):
        return graph
    return _Shadows(graph).run_if_useful()


def _is_small_ref(value: Value) -> bool:
    return (
        isinstance(value.type, Ref)
        and value.dtype.isnative
        and all(isinstance(n, int) for n in value.shape)
        and is_small(value)
    )


def _read(ref: Value, owner: Node) -> Node:
    """A read that the old graph does not have."""
    assert isinstance(ref.type, Ref)
    node = Node(ops.Read(), (ref,), spans=owner.spans)
    node.outputs = (Value(ref.type.contents, node, ref.name),)
    return node


class _Shadows(Pass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.aliasing = Aliasing(graph)
        self.shadows: dict[Value, Value] = {}  # From an old merged ref to the old tensor that holds its contents.
        self.added: set[Node] = set()
        self.uses = Uses(graph)

    def visit(self, node: Node) -> None:
        match node.op, node.inputs:
            case ops.Read(), [ref] if (root := base_of(ref)) in self.shadows and root in bases(ref):
                self.define(node.output, self.view_of(ref, root, self.value(self.shadows[root])))
                self.changed = self.changed or node not in self.added
            case ops.Read(), [ref] if isinstance(ref.op, ops.Undefined):
                self.define(node.output, self.zeros(ref))
            case ((ops.Loop() | ops.If()), _):
                self._visit_merge(node)
            case _:
                self.copy(node)

    def _visit_merge(self, node: Node) -> None:
        positions = [position for position in range(len(node.outputs)) if self._can_shadow(node, position)]
        widened = self._with_shadows(node, positions)
        self.copy(widened)
        for position, shadow in zip(positions, widened.outputs[len(node.outputs) :], strict=True):
            if self.aliasing.is_constant(node.outputs[position]):
                self.shadows[node.outputs[position]] = shadow
            if self._can_allocate_after(node, position):
                self._allocate_after(node, position, self.value(shadow))

    def _can_shadow(self, node: Node, position: int) -> bool:
        output = node.outputs[position]
        if not _is_small_ref(output) or not all(self._can_read(source, set()) for source in node.sources(position)):
            return False
        if isinstance(node.op, ops.If) or self.aliasing.is_constant(output):
            return self.aliasing.is_constant(output)
        (body,) = node.regions
        return not any(self.aliasing.may_write(inner, body.parameters[position]) for inner in body.nodes)

    def _can_read(self, source: Value, seen: set[Value]) -> bool:
        """A ref that is perhaps undefined can be read only through a shadow of its own."""
        if source in seen or isinstance(source.op, ops.Undefined) or not self.aliasing.may_be_undefined(source):
            return True
        seen.add(source)
        earlier = self.aliasing.sources(source)
        has_shadow = bool(earlier) and _is_small_ref(source) and self.aliasing.is_constant(source)
        return has_shadow and all(self._can_read(ref, seen) for ref in earlier)

    def _with_shadows(self, node: Node, positions: list[int]) -> Node:
        """The old node, also merging a read of each of these refs."""
        columns = [[_read(node.sources(position)[path], node) for position in positions] for path in (0, 1)]
        self.added.update(*columns)
        tensors = [read.output for read in columns[0]]
        outputs = [Value(tensor.type, name=node.outputs[k].name) for tensor, k in zip(tensors, positions, strict=True)]
        inputs, parameters = node.inputs, []
        if isinstance(node.op, ops.Loop):
            for read in columns.pop(0):
                self.visit(read)
            inputs += tuple(tensors)
            parameters = [Value(output.type, name=output.name) for output in outputs]
            self.shadows.update(zip([node.regions[0].parameters[k] for k in positions], parameters, strict=True))
        regions = tuple(
            Region(
                (*region.parameters, *parameters),
                (*region.nodes, *reads),
                (*region.results, *(read.output for read in reads)),
                region.symbols,
            )
            for region, reads in zip(node.regions, columns, strict=True)
        )
        return Node(node.op, inputs, (*node.outputs, *outputs), regions, node.symbols, node.spans)

    def _can_allocate_after(self, node: Node, position: int) -> bool:
        """Whether a loop's output, if the loop runs at all, is a fresh buffer that nothing else can reach."""
        if not isinstance(node.op, ops.Loop):
            return False
        output, fresh = node.outputs[position], node.sources(position)[1]
        if not isinstance(fresh.op, ops.Allocate) or fresh.node not in node.regions[0].nodes:
            return False
        if self.aliasing.is_exposed(fresh) or not free_symbols(*dims_of(output.type)).isdisjoint(node.symbols):
            return False
        others = [other for other in node.regions[0].results if isinstance(other.type, Ref)]
        return sum(self.aliasing.may_share(fresh, other) for other in others) == 1

    def _allocate_after(self, node: Node, position: int, contents: Value) -> None:
        output, (initial, fresh) = node.outputs[position], node.sources(position)
        assert fresh.op is not None
        builder, entered = self.builder, self.is_entered(node)
        with builder.block() as block:
            if_entered = block.finish(builder.emit(fresh.op, [contents], [self.type(fresh.type)]).outputs)
        otherwise = Region((), (), (self.value(initial),))
        self.define(output, builder.emit(ops.If(), [entered], [self.type(output.type)], [if_entered, otherwise]).output)
        self.changed = self.changed or bool(self.uses.users(output)) or self.uses.is_result(output)
