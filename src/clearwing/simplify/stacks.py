"""Keeps the arrays of a list as the rows of one buffer, which may then serve as their stack.

`np.array([f(row) for row in a])` and `states.append(f(states[-1]))` then make no host call, and their loops can be
vectors or run on the pool. A buffer whose final length is unknown doubles when it is full.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Ref, Tensor
from clearwing.simplify.array_lists import ArrayList, find_array_lists, row_of
from clearwing.simplify.base import Pass
from clearwing.symbolic import LARGEST_EXTENT, Dim, IndexMap, Shape, Symbol, dense_strides, hint

_FIRST_ROWS, _TYPICAL_ROWS = 16, 1024
_SMALL_BYTES = 8192  # A larger item takes longer to copy than a host call does, unless it is to be stacked anyway.


def fill_stacks(graph: Graph) -> Graph:
    chosen = list(filter(_repays_copies, find_array_lists(graph)))
    return _Filler(graph, chosen).run() if chosen else graph


def _repays_copies(listed: ArrayList) -> bool:
    is_small = hint(listed.item.size) * listed.item.dtype.itemsize <= _SMALL_BYTES
    return is_small or listed.ends_as_stack(listed.most_rows)


def _any_buffer(item: Tensor) -> Value:
    """What a merge has for a buffer that grows."""
    shape = (Symbol("capacity", _FIRST_ROWS, LARGEST_EXTENT, _TYPICAL_ROWS), *item.shape)
    return Value(Ref(item.dtype, shape, dense_strides(shape)))


def _capacities(buffers: Sequence[Value]) -> list[Symbol]:
    return [rows for buffer in buffers if isinstance(rows := buffer.shape[0], Symbol)]


class _Filler(Pass):
    """The old value of each list stands for its current buffer."""

    def __init__(self, graph: Graph, lists: list[ArrayList]) -> None:
        super().__init__(graph)
        self.lists = {listed.column: listed for listed in lists}
        self.starts: dict[Region, dict[Value, Value]] = {}  # The old value that each list begins a region with.

    def visit(self, node: Node) -> None:
        for column, listed in self.lists.items():
            if node is listed.life[0]:
                rows = _FIRST_ROWS if listed.most_rows is None else self.dim(listed.most_rows)
                self.values[column] = self._buffer(listed, rows)
        growing = [each for each in self.lists.values() if each.most_rows is None and each.is_put_within(node)]
        if growing:
            self._copy_with_buffers(node, growing)
        elif node.inputs and node.inputs[0] in self.lists:
            listed = self.lists[node.inputs[0]]
            if node in listed.puts:
                self._put(node, listed)
            elif node in listed.gets:
                self._get(node)
            else:
                self._stack(node, listed)
        elif not any(output in self.lists for output in node.outputs):
            self.copy(node)

    def inline(self, region: Region, results: Sequence[Value] | None = None) -> list[Value]:
        self.values.update({column: self.value(start) for column, start in self.starts.get(region, {}).items()})
        return super().inline(region, results)

    def _copy_with_buffers(self, node: Node, growing: list[ArrayList]) -> None:
        """Copies a branch or a loop that passes the buffers along too."""
        columns = [listed.column for listed in growing]
        starts, ends = ([_any_buffer(listed.item) for listed in growing] for _ in range(2))
        self.values.update(zip(starts, map(self.value, columns), strict=True))
        carried = starts if isinstance(node.op, ops.Loop) else []
        regions = tuple(
            Region(
                (*old.parameters, *carried), old.nodes, (*old.results, *columns), (*old.symbols, *_capacities(carried))
            )
            for old in node.regions
        )
        self.starts |= {region: dict(zip(columns, starts, strict=True)) for region in regions}
        inputs, outputs, symbols = (*node.inputs, *carried), (*node.outputs, *ends), (*node.symbols, *_capacities(ends))
        self.copy(replace(node, inputs=inputs, outputs=outputs, regions=regions, symbols=symbols))
        self.values.update(zip(columns, map(self.value, ends), strict=True))

    def _buffer(self, listed: ArrayList, rows: Dim) -> Value:
        return self.builder.allocate(Tensor(listed.item.dtype, (rows, *self.dims(listed.item.shape))))

    def _first(self, buffer: Value, rows: Dim) -> Value:
        return self.builder.reindex(buffer, IndexMap.identity((rows, *buffer.shape[1:])))

    def _row(self, access: Node) -> Dim:
        row = row_of(access)
        assert row is not None
        return self.dim(row)

    def _slot(self, access: Node) -> Value:
        buffer = self.value(access.inputs[0])
        shape: Shape = buffer.shape[1:]
        return self.builder.reindex(buffer, IndexMap(shape, (self._row(access), *IndexMap.identity(shape).targets)))

    def _put(self, put: Node, listed: ArrayList) -> None:
        if listed.most_rows is None:
            self.values[listed.column] = self._with_room(listed, self._row(put))
        self.builder.write(self._slot(put), self.builder.read(self.value(put.inputs[-1])))

    def _with_room(self, listed: ArrayList, row: Dim) -> Value:
        """A list has no gaps, so the row is at most the first that the buffer lacks."""
        builder, buffer = self.builder, self.value(listed.column)
        with builder.block() as block:
            larger = self._buffer(listed, 2 * buffer.shape[0])
            builder.write(self._first(larger, buffer.shape[0]), builder.read(buffer))
            growth = block.finish([larger])
        is_full = builder.elementwise("greater_equal", builder.index(row), builder.index(buffer.shape[0]))
        either, stay = _any_buffer(listed.item), Region((), (), (buffer,))
        return builder.emit(ops.If(), [is_full], [self.type(either.type)], [growth, stay], _capacities([either])).output

    def _get(self, get: Node) -> None:
        self.pass_along([self.builder.allocate(self.builder.read(self._slot(get)))], get.outputs, get.symbols)

    def _stack(self, call: Node, listed: ArrayList) -> None:
        builder, buffer, length = self.builder, self.value(listed.column), self.dim(call.output.shape[0])
        has_rows = builder.elementwise("greater", builder.index(length), builder.index(0))
        builder.check(has_rows, ValueError, "need at least one array to stack")
        if not listed.ends_as_stack(listed.most_rows):
            buffer = builder.allocate(builder.read(self._first(buffer, length)))
        self.pass_along([buffer], call.outputs, call.symbols)
