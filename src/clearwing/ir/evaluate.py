"""Runs a graph with NumPy, one node at a time. Every later stage is tested against what this gives."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from clearwing import symbolic
from clearwing.ir import ops
from clearwing.ir.elementwise import PRIMITIVES, identity_of
from clearwing.ir.graph import Graph, Node, Region, Value, arriving_dims
from clearwing.ir.types import DType, Ref, Tensor, dims_of
from clearwing.support.errors import InvalidIR
from clearwing.symbolic import Dim, IndexMap, Symbol, axis

Array = np.ndarray[Any, Any]


def evaluate(graph: Graph, inputs: Sequence[Any], symbols: Sequence[int] | Mapping[Symbol, int] = ()) -> list[Any]:
    """The results of a graph. Refs are arrays, scalars are NumPy scalars, and writes reach `inputs`.

    `symbols` follows `graph.body.symbols`. Those that stand alone in a parameter's type may be left out.
    """
    evaluator = Evaluator()
    evaluator.symbols.update(
        symbols if isinstance(symbols, Mapping) else zip(graph.body.symbols, symbols, strict=False)
    )
    missing = set(graph.body.symbols) - set(evaluator.symbols)
    for parameter, given in zip(graph.body.parameters, inputs, strict=True):
        evaluator.define(parameter, given, missing)
    return evaluator.run_region(graph.body)


class Evaluator:
    """Holds what each value and symbol is, and runs any node whose inputs it holds."""

    def __init__(self) -> None:
        self.values: dict[Value, Any] = {}
        self.symbols: dict[Symbol, int] = {}

    def define(self, value: Value, contents: Any, symbols: Iterable[Symbol] = ()) -> None:
        """Gives a value its contents, and reads off them those of `symbols` that stand alone in its type."""
        if isinstance(value.type, Tensor):
            contents = np.asarray(contents, value.dtype)[()]
        self.values[value] = contents
        if symbols and isinstance(value.type, Tensor | Ref):
            actual = (*contents.shape, *(stride // contents.itemsize for stride in contents.strides))
            for dim, number in reversed(list(zip(dims_of(value.type), actual, strict=False))):
                if isinstance(dim, Symbol) and dim in symbols:
                    self.symbols[dim] = number  # An extent comes last, since a stride may mean nothing.

    def dim(self, dim: Dim) -> int:
        return int(symbolic.evaluate(dim, self.symbols.__getitem__))

    def dims(self, dims: Iterable[Dim]) -> tuple[int, ...]:
        return tuple(self.dim(dim) for dim in dims)

    def run_region(self, region: Region) -> list[Any]:
        for node in region.nodes:
            self.run(node)
        return [self.values[result] for result in region.results]

    def run(self, node: Node) -> None:
        inputs = [self.values[value] for value in node.inputs]
        match node.op:
            case ops.If():
                taken = node.regions[0 if inputs[0] else 1]
                self.run_region(taken)
                self._pass_along(taken.results, node.outputs, node.symbols)
            case ops.Loop() as loop:
                self._run_loop(loop, node)
            case ops.Call() as call:
                self._run_call(call, node, inputs)
            case ops.Bind():
                self._bind(node.symbols[0], int(inputs[0]))
            case ops.Check(error, message):
                if not inputs[0]:
                    raise error(message.format(*(detail.item() for detail in inputs[1:])))
            case ops.Undefined():
                output = node.output
                self.values[output] = output.dtype.type(0) if output.is_scalar else None
            case ops.Write():
                inputs[0][...] = inputs[1]
            case ops.Scatter(combiner):
                _scatter(combiner, inputs[0], inputs[1], tuple(inputs[2:]))
            case _:
                with np.errstate(all="ignore"):
                    self.define(node.output, self._compute(node, inputs))

    def _bind(self, symbol: Symbol, number: int) -> None:
        if not self.dim(symbol.low) <= number <= self.dim(symbol.high):
            raise InvalidIR(f"{symbol} is {number}, outside its bounds {symbol.low} and {symbol.high}")
        self.symbols[symbol] = number

    def _pass_along(self, sources: Sequence[Value], targets: Sequence[Value], symbols: Sequence[Symbol]) -> None:
        arrived = {symbol: self.dim(dim) for symbol, dim in arriving_dims(sources, targets, symbols).items()}
        self.values.update({target: self.values[source] for source, target in zip(sources, targets, strict=True)})
        self.symbols.update(arrived)

    def _run_loop(self, loop: ops.Loop, node: Node) -> None:
        (body,) = node.regions
        count = math.inf if loop.count is None else self.dim(loop.count)
        proceed, *carried = node.inputs
        done = 0
        while done < count and self.values[proceed]:
            self._pass_along(carried, body.parameters, body.symbols)
            if loop.index is not None:
                self.symbols[loop.index] = done
            self.run_region(body)
            proceed, *carried = body.results
            done += 1
        self._pass_along(carried, node.outputs, node.symbols)

    def _run_call(self, call: ops.Call, node: Node, inputs: list[Any]) -> None:
        returned = call.invoke(inputs)
        if node.outputs:
            for output, contents in zip(node.outputs, returned if call.unpacks else [returned], strict=True):
                self.define(output, contents, node.symbols)

    def _compute(self, node: Node, inputs: list[Any]) -> Any:
        output = node.output
        match node.op, inputs:
            case ops.Constant() as constant, []:
                return constant.array
            case ops.Iota(index_map), []:
                return self.iota(index_map)
            case ops.Reindex(index_map), [x]:
                return self.reindex(index_map, np.asarray(x))
            case ops.Reshape(shape), [x] if isinstance(output.type, Ref):
                return _strided(x, self.dims(shape), [stride * x.itemsize for stride in self.dims(output.strides)])
            case ops.Reshape(shape), [x]:
                return np.reshape(x, self.dims(shape))
            case ops.Reinterpret(dtype), [x]:
                return _reinterpret(x if isinstance(output.type, Ref) else np.array(x, order="C"), dtype)
            case ops.Update(index_map), [base, patch]:
                updated = np.array(base)
                self.reindex(index_map, updated)[...] = patch
                return updated
            case ops.Compress(count), [x, mask]:
                if np.count_nonzero(mask) != self.dim(count):
                    raise InvalidIR(f"a mask does not have the {count} true elements that it is said to")
                return np.asarray(x)[mask]
            case ops.Allocate(order), _:
                shape = self.dims(output.shape)
                buffer = np.zeros([shape[k] for k in order], output.dtype).transpose(np.argsort(order))
                if inputs:
                    buffer[...] = inputs[0]
                return buffer
            case ops.Read(), [ref]:
                return ref.astype(output.dtype)
        return _compute_without_dims(node.op, inputs)

    def _positions(self, index_map: IndexMap) -> list[Any]:
        """The value of each target, as an array that broadcasts to the map's shape."""
        grids = np.indices(self.dims(index_map.shape), np.int64, sparse=True)
        axes = {axis(k): grid for k, grid in enumerate(grids)}
        return [
            symbolic.evaluate(target, lambda symbol: axes[symbol] if symbol in axes else self.symbols[symbol])
            for target in index_map.targets
        ]

    def iota(self, index_map: IndexMap) -> Array:
        return np.broadcast_to(self._positions(index_map)[0], self.dims(index_map.shape))

    def reindex(self, index_map: IndexMap, x: Array) -> Array:
        """A view of `x` if the map is strided, and otherwise a copy."""
        shape = self.dims(index_map.shape)
        if min(shape, default=0) < 0:
            raise InvalidIR(f"a view has the negative extents {shape}")
        layout = index_map.strides(x.strides)
        if 0 in shape:
            return _strided(x, shape, self.dims(layout[1]) if layout else [0] * len(shape))
        positions = [np.asarray(position) for position in self._positions(index_map)]
        for position, extent in zip(positions, x.shape, strict=True):
            if position.min() < 0 or position.max() >= extent:
                raise InvalidIR(f"the view {index_map} leaves an array of shape {x.shape}")
        if layout is None:
            return np.broadcast_to(x[tuple(positions)], shape)
        corner: Any = (*(slice(int(position.flat[0]), None) for position in positions), ...)
        return _strided(x[corner], shape, self.dims(layout[1]))


def compute(op: ops.Op, inputs: list[Any]) -> Any:
    """An op on tensors that has no dims among its attributes."""
    with np.errstate(all="ignore"):
        return _compute_without_dims(op, inputs)


def compute_iota(index_map: IndexMap) -> Array:
    """`Iota`, for a map with no symbols."""
    return Evaluator().iota(index_map)


def compute_reindex(index_map: IndexMap, x: Array) -> Array:
    """`Reindex`, for a map with no symbols."""
    return Evaluator().reindex(index_map, x)


def _compute_without_dims(op: ops.Op, inputs: list[Any]) -> Any:
    match op, inputs:
        case ops.Elementwise(name), _:
            return PRIMITIVES[name].function(*inputs)
        case ops.Cast(dtype), [x]:
            return (x.real if x.dtype.kind == "c" and dtype.kind not in "bc" else x).astype(dtype)
        case ops.Concatenate(along), _:
            return np.concatenate(inputs, along)
        case ops.Gather(), [x, *indices]:
            if x.size == 0:
                return np.zeros(indices[0].shape + x.shape[len(indices) :], x.dtype)
            return x[tuple(np.clip(index, -n, n - 1) for index, n in zip(indices, x.shape, strict=False))]
        case ops.Reduce(combiner, axes), [x]:
            return getattr(np, combiner).reduce(x, axes, x.dtype, initial=identity_of(combiner, x.dtype))
        case ops.ArgReduce(combiner, along), [x]:
            if x.shape[along] == 0:
                return np.zeros(x.shape[:along] + x.shape[along + 1 :], np.int64)
            return x.argmax(along) if combiner == "maximum" else x.argmin(along)
        case ops.Scan(combiner, along), [x]:
            return getattr(np, combiner).accumulate(x, along, x.dtype)
        case ops.Contract(operands, result), _:
            return _contract(operands, result, inputs)
        case ops.Expand(), [x, mask]:
            expanded = np.zeros(mask.shape + x.shape[1:], x.dtype)
            expanded[mask] = x
            return expanded
    raise InvalidIR(f"cannot evaluate {op} on {len(inputs)} inputs")


def _strided(x: Array, shape: Sequence[int], byte_strides: Sequence[int]) -> Array:
    return as_strided(x, tuple(shape), tuple(byte_strides))


def _reinterpret(x: Array, dtype: DType) -> Array:
    if dtype.itemsize < x.itemsize:
        return x[..., None].view(dtype)
    return x.view(dtype)[..., 0] if dtype.itemsize > x.itemsize else x.view(dtype)


def _contract(operands: Sequence[Sequence[int]], result: Sequence[int], inputs: list[Any]) -> Any:
    number = {label: k for k, label in enumerate({label for labels in operands for label in labels})}
    arguments = [part for x, labels in zip(inputs, operands, strict=True) for part in (x, [number[k] for k in labels])]
    large = inputs[0].dtype.kind in "fc" and max(x.size for x in inputs) > 4096
    return np.einsum(*arguments, [number[label] for label in result], optimize=large)


def _scatter(combiner: str | None, ref: Array, values: Any, indices: tuple[Any, ...]) -> None:
    if combiner is None:
        # NumPy assigns in the order of memory, so the last in C order wins only among C-ordered operands.
        ref[tuple(np.array(index, order="C") for index in indices)] = np.array(values, order="C")
    else:
        with np.errstate(all="ignore"):
            getattr(np, combiner).at(ref, indices, values)
