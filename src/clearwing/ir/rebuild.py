"""Copies a graph through a `Builder`. A pass is a copier that treats some nodes in its own way.

Spans and names follow by themselves. Values and symbols of the graph being copied are called *old*.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from clearwing.ir import ops
from clearwing.ir.builder import Builder, dim_of
from clearwing.ir.graph import Graph, Node, Region, Value, arriving_dims
from clearwing.ir.types import Ref, Tensor, Type, dims_of
from clearwing.symbolic import Dim, IndexMap, Shape, Symbol, free_symbols, substitute


class Rebuilder:
    """Override `visit`, and either `copy` the node or `define` its outputs as something else.

    The new graph has the very same parameters and symbols as the old one.
    """

    def __init__(self, graph: Graph, builder: Builder | None = None) -> None:
        self.graph = graph
        self.builder = builder or Builder()
        self.values: dict[Value, Value] = {value: value for value in graph.body.parameters}
        self.substitution: dict[Symbol, Dim] = {}

    def run(self) -> Graph:
        body = self.graph.body
        results = self.inline(body)
        return replace(self.graph, body=self.builder.blocks[0].finish(results, body.parameters, body.symbols))

    def visit(self, node: Node) -> None:
        self.copy(node)

    # From old to new

    def value(self, old: Value) -> Value:
        return self.values[old]

    def operands(self, node: Node) -> list[Value]:
        return [self.value(old) for old in node.inputs]

    def dim(self, old: Dim) -> Dim:
        return substitute(old, self.substitution)

    def dims(self, old: Shape) -> Shape:
        return tuple(self.dim(dim) for dim in old) if self.substitution else old

    def type(self, old: Type) -> Type:
        if self.substitution and isinstance(old, Tensor):
            return Tensor(old.dtype, self.dims(old.shape))
        if self.substitution and isinstance(old, Ref):
            return Ref(old.dtype, self.dims(old.shape), self.dims(old.strides))
        return old

    def op(self, old: ops.Op) -> ops.Op:
        match old if self.substitution else None:
            case ops.Iota(index_map) | ops.Reindex(index_map) | ops.Update(index_map) as mapped:
                return type(mapped)(IndexMap(self.dims(index_map.shape), self.dims(index_map.targets)))
            case ops.Reshape(shape):
                return ops.Reshape(self.dims(shape))
            case ops.Compress(count):
                return ops.Compress(self.dim(count))
        return old

    def define(self, old: Value, new: Value) -> None:
        """Makes `new` stand for `old` from here on."""
        self.values[old] = new
        self.lend_name(old, new)

    def is_entered(self, loop: Node) -> Value:
        """A new scalar that says whether an old loop runs at all."""
        assert isinstance(loop.op, ops.Loop)
        builder, proceeds = self.builder, self.value(loop.inputs[0])
        if loop.op.count is None:
            return proceeds
        has_trips = builder.elementwise("greater", builder.index(self.dim(loop.op.count)), builder.index(0))
        return builder.elementwise("bitwise_and", proceeds, has_trips)

    def branch(self, condition: Value, then: Callable[[], Value | None], otherwise: Callable[[], Value | None]) -> Node:
        """An `If` around what two functions build. Both give a value of one type, or neither gives any."""
        regions = []
        for arm in (then, otherwise):
            with self.builder.block() as block:
                result = arm()
                regions.append(block.finish([] if result is None else [result]))
        return self.builder.emit(ops.If(), [condition], [value.type for value in regions[1].results], regions)

    def lend_name(self, old: Value, new: Value) -> None:
        """Constants are left out, since one of them serves many variables."""
        if old.name and not new.name and new.node is not None and new.node.inputs:
            new.name = old.name

    def declare(self, old: Iterable[Symbol]) -> list[Symbol]:
        """Symbols for a new node or region to define. One whose bounds have changed becomes another symbol."""
        declared = []
        for symbol in sorted(old, key=lambda symbol: symbol.key):
            low, high = self.dims((symbol.low, symbol.high))
            if (low, high) == (symbol.low, symbol.high):
                self.substitution.pop(symbol, None)
                declared.append(symbol)
            else:
                declared.append(Symbol(symbol.name, low, high, symbol.hint))
                self.substitution[symbol] = declared[-1]
        return declared

    def pass_along(self, sources: Sequence[Value], targets: Sequence[Value], symbols: Sequence[Symbol]) -> None:
        """Makes new `sources` stand for the old `targets` of a merge, and their extents for its `symbols`."""
        for source, target in zip(sources, targets, strict=True):
            self.define(target, source)
        self.substitution.update(arriving_dims(sources, targets, symbols))

    # Copying

    def inline(self, region: Region, results: Sequence[Value] | None = None) -> list[Value]:
        """Visits a region's nodes within the current block, and gives its results, or just `results`."""
        outer = self.builder.spans
        for node in region.nodes:
            self.builder.spans = node.spans
            self.visit(node)
        self.builder.spans = outer
        return [self.value(result) for result in (region.results if results is None else results)]

    def copy(self, node: Node) -> None:
        match node.op:
            case ops.If():
                self.copy_if(node, range(len(node.outputs)))
            case ops.Loop():
                self.copy_loop(node, range(len(node.outputs)))
            case ops.Bind():
                self._copy_bind(node)
            case ops.Check(error, message):
                holds, *details = self.operands(node)
                self.builder.check(holds, error, message, *details)
            case ops.Write() | ops.Scatter() | ops.Call() | ops.Allocate() | ops.Undefined():
                self._emit(node.op, self.operands(node), node.outputs, (), self.declare(node.symbols))
            case _:
                self.define(node.outputs[0], self.apply(node, *self.operands(node)))

    def apply(self, node: Node, *operands: Value) -> Value:
        """What an old pure node, or a read, gives for these new operands."""
        op = self.op(node.op)
        if isinstance(op, ops.Reshape) and isinstance(operands[0].type, Ref):
            return self.builder.reshape_ref(operands[0], op.shape, self.dims(node.output.strides))
        return self.builder.apply(op, *operands)

    def copy_if(self, node: Node, kept: Sequence[int]) -> None:
        """Copies an `If` with only the outputs at the positions in `kept`."""
        condition = self.value(node.inputs[0])
        regions = [self.copy_region(node, old, [old.results[k] for k in kept]) for old in node.regions]
        outputs = [node.outputs[k] for k in kept]
        self._emit(node.op, [condition], outputs, regions, self.declare(self.merged_symbols(node.symbols, outputs)))

    def copy_loop(self, node: Node, kept: Sequence[int]) -> None:
        """Copies a `Loop` that carries only the values at the positions in `kept`."""
        assert isinstance(node.op, ops.Loop)
        (body,) = node.regions
        positions = [0, *(k + 1 for k in kept)]
        inputs = [self.value(node.inputs[k]) for k in positions]
        count = None if node.op.count is None else self.dim(node.op.count)
        index = None if node.op.index is None else self.declare([node.op.index])[0]
        region = self.copy_region(node, body, [body.results[k] for k in positions], [body.parameters[k] for k in kept])
        outputs = [node.outputs[k] for k in kept]
        symbols = self.declare(self.merged_symbols(node.symbols, outputs))
        self._emit(ops.Loop(index, count), inputs, outputs, [region], symbols)

    def copy_region(
        self, owner: Node, region: Region, results: Sequence[Value], parameters: Sequence[Value] = ()
    ) -> Region:
        """Copies a region of `owner` with the given old results and parameters. Override it to open a scope."""
        symbols = self.declare(self.merged_symbols(region.symbols, parameters))
        fresh = [Value(self.type(old.type), name=old.name) for old in parameters]
        self.values.update(zip(parameters, fresh, strict=True))
        with self.builder.block() as block:
            return block.finish(self.inline(region, results), fresh, symbols)

    def merged_symbols(self, symbols: Sequence[Symbol], values: Sequence[Value]) -> list[Symbol]:
        """Which of a merge's symbols it still defines, when it keeps only these old values."""
        mentioned = free_symbols(*(dim for value in values for dim in dims_of(value.type))) if symbols else ()
        return [symbol for symbol in symbols if symbol in mentioned]

    def _copy_bind(self, node: Node) -> None:
        (scalar,), (symbol,) = self.operands(node), node.symbols
        bound = dim_of(scalar)
        if bound is None:
            bound = self.builder.bind(scalar, *self.declare([symbol]))
        if bound is not symbol:
            self.substitution[symbol] = bound

    def _emit(
        self,
        op: ops.Op,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        regions: Sequence[Region],
        symbols: Sequence[Symbol],
    ) -> None:
        new = self.builder.emit(op, inputs, [self.type(old.type) for old in outputs], regions, symbols)
        for old, output in zip(outputs, new.outputs, strict=True):
            output.name = output.name or old.name
            self.values[old] = output
