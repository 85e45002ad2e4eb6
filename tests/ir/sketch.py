"""A builder with shorthands, for writing small graphs by hand."""

import textwrap

from clearwing.ir import ops
from clearwing.ir.builder import Builder
from clearwing.ir.graph import Graph, Value
from clearwing.ir.printer import format_graph
from clearwing.ir.types import FLOAT64, Ref, Tensor
from clearwing.ir.verify import verify
from clearwing.symbolic import IndexMap, Symbol, dense_strides


class Sketch(Builder):
    def __init__(self):
        super().__init__()
        self.parameters, self.symbols = [], []

    def array(self, name, *shape, dtype=FLOAT64):
        self.parameters.append(Value(Ref(dtype, shape, dense_strides(shape)), name=name))
        return self.parameters[-1]

    def scalar(self, name, dtype=FLOAT64):
        self.parameters.append(Value(Tensor(dtype), name=name))
        return self.parameters[-1]

    def size(self, name, low=0):
        self.symbols.append(Symbol(name, low, 2**40))
        return self.symbols[-1]

    def __call__(self, name, *operands):
        """An elementwise op, which reads refs and makes constants of numbers."""
        return self.elementwise(name, *map(self.tensor, operands))

    def tensor(self, operand):
        if not isinstance(operand, Value):
            return self.constant(operand)
        return self.read(operand) if isinstance(operand.type, Ref) else operand

    def view(self, value, shape, *targets):
        return self.reindex(value, IndexMap(shape, targets))

    def sum(self, value):
        return self.apply(ops.Reduce("add", tuple(range(len(value.shape)))), self.tensor(value))

    def call(self, function, *inputs, types=(), effects=True):
        operands = tuple(ops.Operand(position) for position in range(len(inputs)))
        return self.emit(ops.Call(function, operands, effects=effects), inputs, types).outputs

    def loop(self, count, body, *initial):
        """`body(index, *carried)` gives the next carried values."""
        index, true = Symbol("i", 0, count - 1), self.constant(True)
        parameters = [Value(value.type) for value in initial]
        with self.block() as block:
            region = block.finish([true, *(body(index, *parameters) or ())], parameters)
        return self.emit(ops.Loop(index, count), [true, *initial], [value.type for value in initial], [region]).outputs

    def branch(self, condition, if_true, if_false=lambda: ()):
        regions = []
        for path in (if_true, if_false):
            with self.block() as block:
                regions.append(block.finish(path() or ()))
        return self.emit(ops.If(), [condition], [value.type for value in regions[0].results], regions).outputs

    def graph(self, *results, overlaps=()):
        return Graph("f", self.blocks[0].finish(results, self.parameters, self.symbols), frozenset(overlaps))


def assert_body(graph, expected):
    """Compares the printed graph, without its first line."""
    verify(graph)
    assert textwrap.dedent(format_graph(graph).partition("\n")[2]) == textwrap.dedent(expected).strip()
