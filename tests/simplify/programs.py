"""Random graphs full of views, writes, loops and branches, built straight from a seed."""

import random

import numpy as np

from clearwing.ir import ops
from clearwing.ir.builder import Builder
from clearwing.ir.graph import Graph, Value
from clearwing.ir.types import BOOL, FLOAT64, INT64, Ref, Tensor
from clearwing.symbolic import IndexMap, Symbol, axis, modulo


def shake(array):
    """A host call with effects."""
    array[0] += 1
    return array


class RandomProgram:
    """Every array is a square of whole numbers in float64, so that sums are exact in any order."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.side = self.random.choice([3, 9])
        self.shape = (self.side, self.side)
        self.type = Ref(FLOAT64, self.shape, (self.side, 1))
        self.builder = Builder()
        self.trips = Symbol("trips", 0, 3)
        self.indices = []
        self.overlapping = self.random.random() < 0.2
        parameters = [Value(self.type), Value(self.type)]
        arrays = [*parameters, *(self.builder.allocate(self.builder.read(x)) for x in parameters)]
        self.statements(arrays, depth=0)
        results = [*self.random.sample(arrays, self.random.randrange(3)), self.total(self.tensor(arrays))]
        body = self.builder.blocks[0].finish(results, parameters, [self.trips])
        self.graph = Graph("random", body, frozenset([(0, 1)] * self.overlapping))

    def inputs(self):
        first, second = np.random.default_rng(0).integers(0, 7, (2, *self.shape)).astype(float)
        return [first, first if self.overlapping else second]

    # Expressions

    def number(self):
        return self.builder.constant(float(self.random.choice([0, 1, 2, 3])))

    def total(self, tensor):
        return self.builder.apply(ops.Reduce("add", tuple(range(len(tensor.shape)))), tensor)

    def position(self):
        return self.random.choice([0, 1, self.side - 1, *self.indices])

    def views(self):
        """Maps that have one shape."""
        n, i, j, at = self.side, axis(0), axis(1), self.position
        shape, *choices = self.random.choice(
            [
                [(n, n), (i, j), (i, j), (i, j), (j, i), (n - 1 - i, j)],
                [(n - 1, n), (i, j), (i + 1, j), (j, i)],
                [(n,), (at(), i), (i, at()), (i, i), (at(), n - 1 - i)],
                [(n // 2,), (0, 2 * i), (0, 2 * i + 1), (i + 1, at())],
                [(), (at(), at()), (at(), at())],
            ]
        )
        return [IndexMap(shape, targets) for targets in choices]

    def tensor(self, arrays, views=None, depth=2):
        builder, views = self.builder, views or [IndexMap.identity(self.shape)]
        view = self.random.choice(views)
        match self.random.choice(
            ["read", "read", "number", "arithmetic", "arithmetic", "part", "sum"][: 3 + 4 * depth]
        ):
            case "read":
                return builder.read(builder.reindex(self.random.choice(arrays), view))
            case "number":
                return builder.broadcast(self.number(), view.shape)
            case "part":
                return builder.reindex(self.tensor(arrays, depth=depth - 1), view)
            case "sum":
                return builder.broadcast(self.masked_sum(arrays), view.shape)
        name = self.random.choice(["add", "subtract", "multiply", "maximum"])
        result = builder.elementwise(name, *(self.tensor(arrays, views, depth - 1) for _ in range(2)))
        return builder.elementwise("remainder", result, builder.constant(7.0))

    def mask(self, arrays, views=None):
        return self.builder.elementwise("greater", self.tensor(arrays, views, 0), self.number())

    def packed(self, arrays, mask):
        parts = [
            self.builder.apply(ops.Compress(self.builder.count(mask)), self.tensor(arrays, depth=0), mask) for _ in "ab"
        ]
        return self.builder.elementwise("add", *parts)

    def masked_sum(self, arrays):
        total = self.total(self.packed(arrays, self.mask(arrays)))
        return self.builder.elementwise("remainder", total, self.builder.constant(7.0))

    def condition(self, arrays):
        return self.mask(arrays, [IndexMap((), (self.position(), self.position()))])

    # Statements

    def statements(self, arrays, depth):
        simple = [self.assign] * 4 + [self.write] * 3 + [self.rename, self.rare]
        for _ in range(self.random.randint(1, 8 - 2 * depth)):
            statement = self.random.choice(simple + [self.loop, self.branch] * (depth < 2))
            statement(arrays, depth)

    def assign(self, arrays, depth):
        arrays[self.random.randrange(len(arrays))] = self.builder.allocate(self.tensor(arrays))

    def rename(self, arrays, depth):
        a, b = self.random.sample(range(len(arrays)), 2)
        arrays[a], arrays[b] = arrays[b], arrays[self.random.choice([a, a, b])]

    def write(self, arrays, depth):
        views = self.views()
        target = self.builder.reindex(self.random.choice(arrays), self.random.choice(views))
        for _ in range(self.random.choice([1, 1, 2])):
            self.builder.write(target, self.tensor(arrays, views))

    def rare(self, arrays, depth):
        builder, array = self.builder, self.random.choice(arrays)
        match self.random.choice(["check", "call", "mask", "scatter", "flat"]):
            case "check":
                holds = builder.elementwise("bitwise_or", self.condition(arrays), self.condition(arrays))
                builder.check(holds, self.random.choice([ValueError, IndexError]), "no")
            case "call":
                arrays[0] = builder.emit(ops.Call(shake, (ops.Operand(0),)), [array], [self.type]).output
            case "mask":
                mask = self.mask(arrays)
                spread = builder.apply(ops.Expand(), self.packed(arrays, mask), mask)
                builder.write(array, builder.elementwise("where", mask, spread, builder.read(array)))
            case "scatter":
                rows = builder.apply(ops.Iota(IndexMap((self.side,), (modulo(axis(0) + 1, self.side),))))
                gathered = builder.apply(ops.Gather(), self.tensor(arrays), rows)
                builder.emit(ops.Scatter(), [array, gathered, builder.constant(np.arange(self.side) // 2, INT64)])
            case "flat":
                flat = builder.reshape_ref(array, (self.side**2,), (1,))
                builder.write(flat, builder.apply(ops.Reshape(flat.shape), self.tensor(arrays)))

    def merged(self, arrays):
        return [Value(self.type) for _ in arrays]

    def loop(self, arrays, depth):
        builder, count = self.builder, self.random.choice([0, 1, 2, 3, 3, self.trips])
        index, parameters, true = Symbol("i", 0, count - 1), self.merged(arrays), builder.constant(True, BOOL)
        inside = [
            self.random.choice([carried] * 4 + [outer]) for carried, outer in zip(parameters, arrays, strict=True)
        ]
        self.indices.append(index)
        with builder.block() as block:
            self.statements(inside, depth + 1)
            proceed = true if self.random.random() < 0.7 else self.condition(inside)
            body = block.finish([proceed, *inside], parameters)
        self.indices.pop()
        arrays[:] = builder.emit(ops.Loop(index, count), [true, *arrays], [self.type] * len(arrays), [body]).outputs

    def branch(self, arrays, depth):
        condition, regions = self.condition(arrays), []
        for _ in range(2):
            inside = list(arrays)
            with self.builder.block() as block:
                if self.random.random() < 0.7:
                    self.statements(inside, depth + 1)
                regions.append(block.finish([self.tensor(inside, [IndexMap((), (0, 1))], 1), *inside]))
        types = [Tensor(FLOAT64), *[self.type] * len(arrays)]
        scalar, *arrays[:] = self.builder.emit(ops.If(), [condition], types, regions).outputs
        if self.random.random() < 0.5:
            arrays[-1] = self.builder.allocate(self.builder.broadcast(scalar, self.shape))
