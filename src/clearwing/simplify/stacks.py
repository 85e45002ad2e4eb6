"""Writes the arrays of a list straight into their stack, when the list serves nothing else.

`np.array([f(row) for row in a])` then makes no host call, and its loop can be a vector or run on the pool.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from clearwing.analysis.aliasing import Aliasing, base_of
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.builder import dim_of
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.private import new_column, put_in_column, stack_column
from clearwing.ir.types import Ref, Tensor
from clearwing.simplify.base import Pass
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, IndexMap, Shape, Symbol, at_most, free_symbols, nonnegative


def fill_stacks(graph: Graph) -> Graph:
    calls = [node for node in graph.body.walk() if _calls(node, stack_column)]
    if not calls:
        return graph
    uses, aliasing = Uses(graph), Aliasing(graph)
    stacks = [stack for call in calls if (stack := _Stack.of(call, uses)) and stack.keeps_contents(aliasing)]
    return _Filler(graph, stacks).run() if stacks else graph


def _calls(node: Node | None, *functions: Callable[..., Any]) -> bool:
    return node is not None and isinstance(node.op, ops.Call) and any(node.op.function is f for f in functions)


def _row_of(put: Node) -> Dim | None:
    assert isinstance(put.op, ops.Call)
    index = put.op.arguments[1]
    return dim_of(put.inputs[index.position]) if isinstance(index, ops.Operand) else int(index)


@frozen
class _Stack:
    """A list that only `puts` fill, and that one `call` then stacks.

    `filling` holds the nodes of the list's own region from the first with a put to the one with the call. `paths`
    gives the branches and loops around each node within those.
    """

    call: Node
    puts: list[Node]
    shape: Shape
    filling: Region
    paths: dict[Node, list[Node]]

    @staticmethod
    def of(call: Node, uses: Uses) -> _Stack | None:
        column = call.inputs[0]
        puts = [user for user in uses.users(column) if user is not call]
        if not _calls(column.node, new_column) or uses.is_result(column) or not puts:
            return None
        if not all(_calls(put, put_in_column) and isinstance(put.inputs[-1].type, Ref) for put in puts):
            return None
        nodes = uses.home(column).nodes
        paths = _paths(nodes)
        *starts, end = (nodes.index([*paths[node], node][0]) for node in (*puts, call))
        shapes = {(call.output.shape[0], *put.inputs[-1].shape) for put in puts}
        if len(shapes) > 1 or max(starts) >= end or any(isinstance(outer.op, ops.Loop) for outer in paths[call]):
            return None
        stack = _Stack(call, puts, shapes.pop(), Region((), nodes[min(starts) : end + 1], ()), paths)
        return stack if stack._is_sized_early() else None

    def _is_sized_early(self) -> bool:
        """Whether its shape is known before the first put, and has a row for each."""
        rows = map(_row_of, self.puts)
        fits = all(row is not None and nonnegative(row) and at_most(row, self.shape[0] - 1) for row in rows)
        late = {symbol for node in self.filling.walk() for symbol in _defined_by(node)}
        return fits and all(map(nonnegative, self.shape)) and late.isdisjoint(free_symbols(*self.shape))

    def keeps_contents(self, aliasing: Aliasing) -> bool:
        """Whether each array is still as it was put when the list is stacked."""
        nodes = list(self.filling.walk())
        calls = (node for node in nodes if isinstance(node.op, ops.Call) and node.op.effects)
        if not all(_calls(call, new_column, put_in_column, stack_column) for call in calls):
            return False
        writes = [node for node in nodes if isinstance(node.op, ops.Write | ops.Scatter)]
        return all(
            nodes.index(write) < nodes.index(put) and self._is_for_one_put(write, put)
            for put in self.puts
            for write in writes
            if aliasing.may_ever_share(write.inputs[0], put.inputs[-1])
        )

    def _is_for_one_put(self, write: Node, put: Node) -> bool:
        """Whether a write that comes before a put is sure to miss the arrays that earlier trips have put."""
        loops = [node for node in self.paths[write] if isinstance(node.op, ops.Loop) and node in self.paths[put]]
        root = base_of(put.inputs[-1])
        is_own = base_of(write.inputs[0]) is root and isinstance(root.op, ops.Allocate)
        return not loops or (is_own and root.node in self.paths and loops[-1] in self.paths[root.node])


def _paths(nodes: tuple[Node, ...], around: tuple[Node, ...] = ()) -> dict[Node, list[Node]]:
    paths = {node: list(around) for node in nodes}
    for node in nodes:
        for region in node.regions:
            paths |= _paths(region.nodes, (*around, node))
    return paths


def _defined_by(node: Node) -> list[Symbol]:
    index = [node.op.index] if isinstance(node.op, ops.Loop) and node.op.index is not None else []
    return [*node.symbols, *index, *(symbol for region in node.regions for symbol in region.symbols)]


class _Filler(Pass):
    def __init__(self, graph: Graph, stacks: list[_Stack]) -> None:
        super().__init__(graph)
        self.stacks = {stack.call.inputs[0]: stack for stack in stacks}
        self.buffers: dict[Value, Value] = {}

    def visit(self, node: Node) -> None:
        for column, stack in self.stacks.items():
            if node is stack.filling.nodes[0]:
                self.buffers[column] = self.builder.allocate(Tensor(stack.call.output.dtype, self.dims(stack.shape)))
        if node.inputs and node.inputs[0] in self.stacks:
            (self._put if _calls(node, put_in_column) else self._stack)(node, self.buffers[node.inputs[0]])
        elif not any(output in self.stacks for output in node.outputs):
            self.copy(node)

    def _put(self, put: Node, buffer: Value) -> None:
        item, row = self.builder.read(self.value(put.inputs[-1])), _row_of(put)
        assert row is not None
        at = IndexMap(item.shape, (self.dim(row), *IndexMap.identity(item.shape).targets))
        self.builder.write(self.builder.reindex(buffer, at), item)

    def _stack(self, call: Node, buffer: Value) -> None:
        has_rows = self.builder.elementwise("greater", *map(self.builder.index, (buffer.shape[0], 0)))
        self.builder.check(has_rows, ValueError, "need at least one array to stack")
        self.pass_along([buffer], call.outputs, call.symbols)
