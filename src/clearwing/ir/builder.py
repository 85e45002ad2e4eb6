"""Builds graphs: infers types, attaches spans, shares equal pure nodes, and folds the obvious."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clearwing.ir import ops
from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.graph import Node, Region, Value
from clearwing.ir.inference import result_type
from clearwing.ir.types import INT64, DType, Ref, Tensor, Type
from clearwing.support.spans import Spans
from clearwing.symbolic import Dim, Expr, IndexMap, Shape, Symbol, dense_strides, hint, maximum, nonnegative


@dataclass(eq=False)
class Block:
    """A region under construction."""

    nodes: list[Node] = field(default_factory=list)
    shared: dict[Hashable, Node] = field(default_factory=dict)

    def finish(
        self, results: Sequence[Value], parameters: Sequence[Value] = (), symbols: Sequence[Symbol] = ()
    ) -> Region:
        return Region(tuple(parameters), tuple(self.nodes), tuple(results), tuple(symbols))


def constant_of(value: Value) -> Any:
    """The NumPy scalar that a constant scalar holds, or None."""
    return value.op.array[()] if isinstance(value.op, ops.Constant) and not value.shape else None


def dim_of(value: Value) -> Dim | None:
    """The expression that an `int64` scalar is known to hold, or None."""
    if not value.is_scalar or value.dtype != INT64:
        return None
    if isinstance(value.op, ops.Iota):
        return value.op.map.targets[0]
    return int(value.op.array) if isinstance(value.op, ops.Constant) else None


def primitive_of(value: Value) -> str:
    """The name of the elementwise primitive that gives a value, or nothing."""
    return value.op.name if isinstance(value.op, ops.Elementwise) else ""


class Builder:
    """Appends nodes to the innermost open block, and gives each the current `spans`."""

    def __init__(self) -> None:
        self.blocks = [Block()]
        self.spans: Spans = ()
        self._refine: Callable[[Spans], Spans] | None = None

    @contextmanager
    def block(self, resume: Block | None = None) -> Iterator[Block]:
        """Opens a nested block, or an earlier one again. Dropping a block undoes all that it built."""
        self.blocks.append(resume or Block())
        try:
            yield self.blocks[-1]
        finally:
            self.blocks.pop()

    @contextmanager
    def located(self, spans: Spans) -> Iterator[None]:
        """Gives other spans to what is built meanwhile."""
        outer, self.spans = self.spans, spans
        try:
            yield
        finally:
            self.spans = outer

    @contextmanager
    def refining(self, refine: Callable[[Spans], Spans]) -> Iterator[None]:
        """Meanwhile, each node gets what `refine` makes of the current spans at the moment that it is built."""
        outer, self._refine = self._refine, refine
        try:
            yield
        finally:
            self._refine = outer

    def emit(
        self,
        op: ops.Op,
        inputs: Sequence[Value] = (),
        types: Sequence[Type] = (),
        regions: Sequence[Region] = (),
        symbols: Sequence[Symbol] = (),
    ) -> Node:
        """Appends a node just as given, unless an equal pure one is in scope."""
        key = (op, tuple(inputs), tuple(types)) if op.pure else None
        if key is not None:
            for block in reversed(self.blocks):
                if key in block.shared:
                    return block.shared[key]
        spans = self._refine(self.spans) if self._refine else self.spans
        node = Node(op, tuple(inputs), (), tuple(regions), tuple(symbols), spans)
        node.outputs = tuple(Value(type_, node) for type_ in types)
        self.blocks[-1].nodes.append(node)
        if key is not None:
            self.blocks[-1].shared[key] = node
        return node

    def apply(self, op: ops.Op, *inputs: Value) -> Value:
        """The one output of an op whose type follows from its inputs."""
        folded = self._fold(op, inputs)
        return folded or self.emit(op, inputs, [result_type(op, [value.type for value in inputs])]).output

    def constant(self, value: Any, dtype: DType | None = None) -> Value:
        array = np.asarray(value, dtype)
        return self.apply(ops.Constant(array.dtype, array.shape, array.tobytes()))

    def index(self, dim: Dim) -> Value:
        """An `int64` scalar that holds `dim`."""
        return self.apply(ops.Iota(IndexMap((), (dim,))))

    def bind(self, scalar: Value, symbol: Symbol) -> Dim:
        """An `int64` scalar as a `Dim`: the fresh `symbol`, unless the scalar has an expression already."""
        if (known := dim_of(scalar)) is not None:
            return known
        (bound,) = self.emit(ops.Bind(), [scalar], symbols=[symbol]).symbols
        return maximum(bound, 0) if symbol.low == 0 else bound  # An earlier symbol may not know that it is a length.

    def named(self, dim: Dim, symbol: Symbol) -> Symbol:
        """The fresh `symbol` in place of an expression, with its own bounds and typical value."""
        return self.emit(ops.Bind(), [self.index(dim)], symbols=[symbol]).symbols[0]

    def count(self, mask: Value) -> Dim:
        """How many elements of a boolean tensor are true."""
        assert isinstance(mask.type, Tensor)
        total = self.apply(ops.Reduce("add", tuple(range(len(mask.shape)))), self.cast(mask, INT64))
        return self.bind(total, Symbol("count", 0, mask.type.size, hint(mask.type.size) // 2))

    def elementwise(self, name: str, *operands: Value) -> Value:
        return self.apply(ops.Elementwise(name), *operands)

    def cast(self, value: Value, dtype: DType) -> Value:
        return self.apply(ops.Cast(dtype), value)

    def reindex(self, value: Value, index_map: IndexMap) -> Value:
        return self.apply(ops.Reindex(index_map), value)

    def broadcast(self, value: Value, shape: Shape) -> Value:
        return self.reindex(value, IndexMap.broadcast(value.shape, shape))

    def reshape_ref(self, ref: Value, shape: Shape, strides: Shape) -> Value:
        """A view of a ref's elements in C order, for which `strides` are known to need no copy."""
        return self.emit(ops.Reshape(shape), [ref], [Ref(ref.dtype, shape, strides)]).output

    def allocate(self, contents: Value | Tensor, order: Sequence[int] | None = None) -> Value:
        """A fresh buffer that holds a tensor, or an unset one of a tensor type."""
        order = tuple(range(len(contents.shape)) if order is None else order)
        ref = Ref(contents.dtype, contents.shape, dense_strides(contents.shape, order))
        return self.emit(ops.Allocate(order), [contents] if isinstance(contents, Value) else [], [ref]).output

    def read(self, ref: Value) -> Value:
        return self.apply(ops.Read(), ref)

    def write(self, ref: Value, value: Value) -> None:
        self.emit(ops.Write(), [ref, value])

    def check(self, holds: Value, error: type[BaseException], message: str, *details: Value) -> None:
        if not constant_of(holds):
            self.emit(ops.Check(error, message), [holds, *details])

    def _fold(self, op: ops.Op, inputs: Sequence[Value]) -> Value | None:
        match op, inputs:
            case ops.Iota(IndexMap((), (int(number),))), []:
                return self.constant(number, INT64)
            case ops.Cast(dtype), [value]:
                if value.dtype == dtype:
                    return value
                if (number := constant_of(value)) is not None:
                    with np.errstate(all="ignore"):
                        real = number.real if dtype.kind not in "bc" else number
                        return self.constant(real.astype(dtype))
            case ops.Reindex(index_map), [value]:
                return self._fold_reindex(index_map, value)
            case ops.Reshape(shape), [value] if shape == value.shape:
                return value
            case ((ops.Concatenate() | ops.Reduce(axes=())), [value]):
                return value
            case ops.Elementwise(name), _:
                return self._fold_elementwise(name, inputs)
        return None

    def _fold_reindex(self, index_map: IndexMap, value: Value) -> Value | None:
        if index_map.shape == value.shape and index_map == IndexMap.identity(value.shape):
            return value
        match value.op:
            case ops.Reindex(inner):
                return self.reindex(value.operands[0], inner.after(index_map))
            case ops.Iota(inner):
                return self.apply(ops.Iota(inner.after(index_map)))
            case ops.Constant() as constant if not index_map.shape and not index_map.symbols:
                position: Any = index_map.targets
                if all(0 <= at < extent for at, extent in zip(position, constant.shape, strict=True)):
                    return self.constant(constant.array[position])
        return None

    def _fold_elementwise(self, name: str, operands: Sequence[Value]) -> Value | None:
        numbers = [constant_of(operand) for operand in operands]
        if all(number is not None for number in numbers):
            with np.errstate(all="ignore"):
                return self.constant(PRIMITIVES[name].function(*numbers))
        shape = max((operand.shape for operand in operands), key=len)
        if name == "where" and (numbers[0] is not None or operands[1] is operands[2]):
            return self.broadcast(operands[1 if numbers[0] else 2], shape)
        if name in ("bitwise_and", "bitwise_or") and operands[0].dtype.kind == "b":
            for number, other in zip(numbers, reversed(operands), strict=True):
                if number is not None:
                    neutral = bool(number) == (name == "bitwise_and")
                    return other if neutral else self.broadcast(self.constant(number), shape)
        if name in _SIGNS:
            left, right = dim_of(operands[0]), dim_of(operands[1])
            if left is not None and right is not None:
                return self._fold_comparison(name, left - right)
        return None

    def _fold_comparison(self, name: str, gap: Dim) -> Value | None:
        possible = {
            sign
            for sign, excluded in [
                (-1, nonnegative(gap)),
                (0, nonnegative(gap - 1) or nonnegative(-gap - 1)),
                (1, nonnegative(-gap)),
            ]
            if not excluded
        }
        if possible <= _SIGNS[name] or possible.isdisjoint(_SIGNS[name]):
            return self.constant(possible <= _SIGNS[name])
        assert isinstance(gap, Expr)
        return None


# The signs of `left - right` for which each comparison is true.
_SIGNS = {
    "less": {-1},
    "less_equal": {-1, 0},
    "equal": {0},
    "not_equal": {-1, 1},
    "greater_equal": {0, 1},
    "greater": {1},
}
