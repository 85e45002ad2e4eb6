"""Walks a graph as its call would, and leaves pure tensors: no buffers, branches or loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import count
from typing import Any

import numpy as np

from clearwing.interop.dask.planner import Planner
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value, arriving_dims
from clearwing.ir.rebuild import Rebuilder
from clearwing.ir.types import Opaque, Ref
from clearwing.support.errors import Unsupported
from clearwing.symbolic import IndexMap, Symbol, free_symbols

MOST_TRIPS = 1000
"""How many trips of loops one call may add to Dask's graph."""

_COMPUTE_FIRST = "Compute that value first, and pass it in."


@dataclass(eq=False)
class _Buffer:
    contents: Value
    argument: str | None = None


@dataclass(frozen=True)
class _View:
    buffer: _Buffer
    steps: tuple[ops.Op, ...] = ()


def flatten(graph: Graph, inputs: Sequence[Any], names: Sequence[str], planner: Planner) -> list[tuple[Value, bool]]:
    """Each result as a tensor of the planner's, and whether it is an array."""
    walker = _Walker(graph, planner)
    for parameter, given, name in zip(graph.body.parameters, inputs, names, strict=True):
        if not isinstance(parameter.type, Opaque):
            leaf = planner.leaf(given, parameter.dtype.newbyteorder("="))
            walker.held[parameter] = _View(_Buffer(leaf, name)) if isinstance(parameter.type, Ref) else leaf
    walker.walk(graph.body.nodes)
    return [(walker.tensor(result), isinstance(result.type, Ref)) for result in graph.body.results]


class _Walker:
    def __init__(self, graph: Graph, planner: Planner) -> None:
        self.planner = planner
        self.sizes = Rebuilder(graph)  # For its substitution, which gives each symbol its number.
        self.held: dict[Value, Any] = {}
        self.lazy_symbols: dict[Symbol, Value] = {}
        self.trips = 0

    def walk(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            try:
                self._visit(node)
            except Unsupported as refusal:
                refusal.span = refusal.span or node.span
                raise

    def tensor(self, value: Value) -> Value:
        """A tensor, or what a ref holds now."""
        held = self.held.get(value)
        if isinstance(held, _View):
            return reduce(lambda tensor, step: self.planner.apply(step, tensor), held.steps, held.buffer.contents)
        if not isinstance(held, Value):
            raise Unsupported("a Python object takes part in a call on Dask arrays")
        return held

    def _visit(self, node: Node) -> None:
        planner = self.planner
        if isinstance(node.op, ops.Iota) and not node.output.shape and node.op.map.targets[0] in self.lazy_symbols:
            self.held[node.output] = self.lazy_symbols[next(iter(node.op.map.symbols))]
            return
        if not node.used_symbols().isdisjoint(self.lazy_symbols):
            raise Unsupported("a size or a position here depends on the contents of a Dask array", None, _COMPUTE_FIRST)
        match op := self.sizes.op(node.op):
            case ops.If():
                taken = node.regions[0 if self._decide(node.inputs[0], "this branch") else 1]
                self.walk(taken.nodes)
                self._pass_along(taken.results, node.outputs, node.symbols)
            case ops.Loop():
                self._loop(op, node)
            case ops.Bind():
                self._bind(node.symbols[0], self.tensor(node.inputs[0]))
            case ops.Check():
                planner.check(op, [self.tensor(value) for value in node.inputs])
            case ops.Call():
                self._call(op, node)
            case ops.Write():
                self._write(self.held[node.inputs[0]], self.tensor(node.inputs[1]))
            case ops.Scatter():
                raise Unsupported("a write at an array of indices cannot be split by chunks", advice="Use `np.where`.")
            case _:
                self.held[node.output] = self._value(op, node)

    def _value(self, op: ops.Op, node: Node) -> Value | _View | None:
        output, planner = node.output, self.planner
        match op:
            case ops.Undefined():
                return planner.leaf(output.dtype.type(0), output.dtype) if output.is_scalar else None
            case ops.Allocate() if node.inputs:
                return _View(_Buffer(self.tensor(node.inputs[0])))
            case ops.Allocate():
                zero = planner.leaf(output.dtype.type(0), output.dtype.newbyteorder("="))
                return _View(_Buffer(planner.apply(ops.Reindex(IndexMap(self.sizes.dims(output.shape), ())), zero)))
            case ops.Read():
                return self.tensor(node.inputs[0])
            case ops.Iota(IndexMap((), (number,))):  # An input of the kernel, so that all trips share one.
                return planner.leaf(np.asarray(number)[()], output.dtype)
        if isinstance(output.type, Ref):
            view = self.held[node.inputs[0]]
            return _View(view.buffer, (*view.steps, op))
        return planner.apply(op, *map(self.tensor, node.inputs))

    def _decide(self, condition: Value, what: str) -> bool:
        if self.planner.is_lazy(scalar := self.tensor(condition)):
            advice = f"{_COMPUTE_FIRST} Or choose between arrays with `np.where`."
            raise Unsupported(f"{what} depends on the contents of a Dask array", advice=advice)
        return bool(self.planner.known(scalar))

    def _bind(self, symbol: Symbol, scalar: Value) -> None:
        if self.planner.is_lazy(scalar):
            self.lazy_symbols[symbol] = scalar
        else:
            self.lazy_symbols.pop(symbol, None)
            self.sizes.substitution[symbol] = int(self.planner.known(scalar))

    def _pass_along(self, sources: Sequence[Value], targets: Sequence[Value], symbols: Sequence[Symbol]) -> None:
        arrived = {symbol: self.sizes.dim(dim) for symbol, dim in arriving_dims(sources, targets, symbols).items()}
        if free_symbols(*arrived.values()):
            raise Unsupported("a size here depends on the contents of a Dask array", advice=_COMPUTE_FIRST)
        self.held.update({target: self.held.get(source) for source, target in zip(sources, targets, strict=True)})
        self.sizes.substitution.update(arrived)

    def _loop(self, loop: ops.Loop, node: Node) -> None:
        (body,) = node.regions
        proceed, *carried = node.inputs
        for index in count():
            is_done = loop.count is not None and index >= self.sizes.dim(loop.count)  # type: ignore[operator]
            if is_done or not self._decide(proceed, "the end of this loop"):
                break
            self.trips += 1
            if self.trips > MOST_TRIPS:
                raise Unsupported(f"its loops take over {MOST_TRIPS} trips, and each would add tasks to Dask's graph")
            self._pass_along(carried, body.parameters, body.symbols)
            if loop.index is not None:
                self.sizes.substitution[loop.index] = index
            before = self._buffers()
            self.walk(body.nodes)
            proceed, *carried = body.results
            # What a trip hands on is stored, so that every trip has the same kernels.
            changed = [buffer.contents for buffer, contents in before.items() if buffer.contents is not contents]
            handed = [self.held.get(value) for value in carried]
            changed += [held.buffer.contents if isinstance(held, _View) else held for held in handed if held]
            self.planner.store([tensor for tensor in changed if self.planner.is_lazy(tensor)])
        self._pass_along(carried, node.outputs, node.symbols)

    def _buffers(self) -> dict[_Buffer, Value]:
        return {held.buffer: held.buffer.contents for held in self.held.values() if isinstance(held, _View)}

    def _call(self, call: ops.Call, node: Node) -> None:
        name = getattr(call.function, "__name__", "a Python function")
        if call.effects:
            reason = f"the call of `{name}` may have effects, which have no place in a lazy graph"
            raise Unsupported(reason, advice="Move it outside the function, or use `map_blocks`.")
        if any(isinstance(out.type, Opaque) or free_symbols(*self.sizes.dims(out.shape)) for out in node.outputs):
            raise Unsupported(f"the size of what `{name}` returns is known only when it runs", None, _COMPUTE_FIRST)
        types = [self.sizes.type(output.type) for output in node.outputs]
        results = self.planner.call(call, [self.tensor(value) for value in node.inputs], types)
        for output, result in zip(node.outputs, results, strict=True):
            self.held[output] = _View(_Buffer(result)) if isinstance(output.type, Ref) else result

    def _write(self, view: _View, patch: Value) -> None:
        buffer = view.buffer
        if buffer.argument is not None:
            reason = f"it writes to `{buffer.argument}`, and a call on Dask arrays is lazy, so it can change nothing"
            raise Unsupported(reason, advice=f"Write to `{buffer.argument}.copy()`, and return that.")
        place = whole = IndexMap.identity(buffer.contents.shape)
        for step in view.steps:
            if not isinstance(step, ops.Reindex):
                raise Unsupported("a write through a view of another shape or dtype cannot be split by chunks")
            place = place.after(step.map)
        if 0 not in place.shape:
            buffer.contents = patch if place == whole else self.planner.apply(ops.Update(place), buffer.contents, patch)
