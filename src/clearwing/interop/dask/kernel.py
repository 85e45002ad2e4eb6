"""The graph of one chunk as it travels in a task. Each process compiles it once, for its own CPU."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clearwing import symbolic
from clearwing.capture.boundary import Captured
from clearwing.capture.boundary.results import Constant
from clearwing.driver.backends import BACKENDS, Runner
from clearwing.driver.pipeline import GRAPH_PASSES, Compilation
from clearwing.driver.settings import Settings
from clearwing.ir.builder import Builder
from clearwing.ir.graph import Graph, Value
from clearwing.ir.printer import graph_key
from clearwing.simplify import simplify
from clearwing.support.locks import COMPILER_LOCK
from clearwing.support.options import Math, Options, from_environment
from clearwing.symbolic import Symbol


@dataclass(frozen=True)
class Kernel:
    """Called with the size and then the start of a chunk along each axis of the grid, and then the input chunks."""

    key: str
    math: Math
    check: bool
    cache: bool
    name: str = field(compare=False)
    program: bytes = field(compare=False, repr=False)

    @staticmethod
    def of(graph: Graph, options: Options) -> Kernel:
        return Kernel(graph_key(graph), options.math, options.check, options.cache, graph.name, _encode(graph))

    def __call__(self, symbols: Sequence[int], *chunks: Any) -> Any:
        with COMPILER_LOCK:
            graph, runner = load(self)
        sizes = dict(zip(graph.body.symbols, symbols, strict=True))
        inputs = [_conformed(*pair, sizes) for pair in zip(chunks, graph.body.parameters, strict=True)]
        outputs = runner(inputs, symbols, 1)  # Dask gives each core a task of its own.
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


@functools.lru_cache(maxsize=512)
def load(kernel: Kernel) -> tuple[Graph, Runner]:
    graph, options = _decode(kernel.name, kernel.program), from_environment()
    options = replace(options, math=kernel.math, check=kernel.check, cache=kernel.cache and options.cache, debug=False)
    compilation = Compilation(Settings(), options)
    compilation.captured = Captured(graph, (), (), Constant(None))
    # The products are in the best order for the whole arrays already, so this stands for the last of the passes.
    compilation.run(GRAPH_PASSES[-1][0], lambda: simplify(graph))
    return graph, BACKENDS["native"].load().build(compilation)


def _conformed(chunk: Any, parameter: Value, sizes: dict[Symbol, int]) -> Any:
    """Compiled code trusts its inputs, and Dask takes the word of whoever made an array for what its chunks are."""
    shape = tuple(symbolic.evaluate(extent, sizes.__getitem__) for extent in parameter.shape)
    if not (type(chunk) in (np.ndarray, np.memmap) or np.isscalar(chunk)):
        raise TypeError(f"a chunk is of type {type(chunk).__name__}, though its Dask array says that it is an ndarray")
    chunk = np.asarray(chunk)
    if chunk.shape != shape or not np.can_cast(chunk.dtype, parameter.dtype):
        said = f"{parameter.dtype} {shape}"
        raise ValueError(f"a chunk holds {chunk.dtype} {chunk.shape}, though its Dask array says {said}")
    chunk = np.require(chunk, parameter.dtype, ("C", "ALIGNED"))
    return chunk if shape else chunk[()]


def _encode(graph: Graph) -> bytes:
    """A flat list of steps, since `pickle` would recurse along a chain of nodes."""
    body = graph.body
    position = {value: k for k, value in enumerate((*body.parameters, *(node.output for node in body.nodes)))}
    steps = [(node.op, [position[value] for value in node.inputs]) for node in body.nodes]
    types, results = [value.type for value in body.parameters], [position[value] for value in body.results]
    return pickle.dumps((body.symbols, types, steps, results))


def _decode(name: str, program: bytes) -> Graph:
    symbols, types, steps, positions = pickle.loads(program)
    builder, values = Builder(), [Value(type_) for type_ in types]
    for op, operands in steps:
        values.append(builder.apply(op, *(values[k] for k in operands)))
    results = [builder.allocate(values[k]) if values[k].shape else values[k] for k in positions]
    return Graph(name, builder.blocks[0].finish(results, values[: len(types)], symbols))
