"""Layers of Dask's graph: a kernel's task for each chunk, a host call, and checks that results wait for."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from clearwing.interop.dask.chunks import Cuts, Follows
from clearwing.interop.dask.kernel import Kernel
from clearwing.ir import ops
from clearwing.ir.types import DType

Input = tuple[Any, Follows]
"""A Dask array or a scalar, and the axis of the grid that cuts each of its axes."""

Output = tuple[DType, tuple[Cuts, ...], Follows]
"""A dtype, chunks, and the axis of the grid that cuts each axis."""


def over_grid(kernel: Kernel, cuts: Sequence[Cuts], inputs: Sequence[Input], outputs: Sequence[Output]) -> list[Any]:
    """The arrays that a kernel makes, with one task for each cell of the grid."""
    token = tokenize(kernel.key, kernel.math, kernel.check, cuts, inputs, outputs)
    name, starts = f"{kernel.name.strip('<>')}-{token}", [[0, *itertools.accumulate(extents)] for extents in cuts]
    layer = {}
    for cell in itertools.product(*(range(len(extents)) for extents in cuts)):
        symbols = tuple(numbers[k] for table in (cuts, starts) for numbers, k in zip(table, cell, strict=True))
        chunks = [TaskRef(_key(x.name, grid, cell)) if isinstance(x, da.Array) else x for x, grid in inputs]
        layer[name, *cell] = Task((name, *cell), kernel, symbols, *chunks)
    graph = HighLevelGraph.from_collections(name, layer, [x for x, _ in inputs if isinstance(x, da.Array)])
    positions = [None] if len(outputs) == 1 else range(len(outputs))
    return [_output(graph, name, layer, *pair) for pair in zip(positions, outputs, strict=True)]


def _key(name: str, grid: Follows, cell: Sequence[int]) -> tuple[Any, ...]:
    return name, *(0 if cut is None else cell[cut] for cut in grid)


def _output(graph: Any, source: str, tasks: Any, position: int | None, output: Output) -> Any:
    dtype, chunks, grid = output
    name, layer = f"chunk-{tokenize(source, position)}", {}
    for task in tasks:
        key = _key(name, grid, task[1:])
        layer[key] = Task(key, _pick, TaskRef(task), position, len(chunks))
    graph = HighLevelGraph({**graph.layers, name: layer}, {**graph.dependencies, name: {source}})
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _pick(made: Any, position: int | None, rank: int) -> Any:
    """A partial result gains an axis in front for each that has yet to be reduced."""
    chunk = made if position is None else made[position]
    return chunk if chunk.ndim == rank else np.reshape(chunk, (1,) * (rank - chunk.ndim) + chunk.shape)


def in_one_task(label: str, function: Callable[..., Any], arrays: Sequence[Any], types: Sequence[Any]) -> list[Any]:
    """The arrays of one chunk that a function returns, as a sequence, for arrays of one chunk."""
    name = f"{label}-{tokenize(function, *arrays)}"
    layer = {(name,): Task((name,), function, *(TaskRef((x.name, *(0,) * x.ndim)) for x in arrays))}
    graph = HighLevelGraph.from_collections(name, layer, arrays)
    outputs = [(type_.dtype, tuple((n,) for n in type_.shape), (None,) * len(type_.shape)) for type_ in types]
    return [_output(graph, name, layer, *pair) for pair in enumerate(outputs)]


def run_call(call: ops.Call, *operands: Any) -> list[Any]:
    returned = call.invoke([np.asarray(operand)[()] for operand in operands])
    return [np.asarray(result) for result in (returned if call.unpacks else [returned])]


def run_check(check: ops.Check, holds: Any, *details: Any) -> list[Any]:
    if not holds:
        raise check.error(check.message.format(*(np.asarray(detail).item() for detail in details)))
    return [np.True_]


def after(array: Any, checks: Sequence[Any]) -> Any:
    """The same array, none of whose chunks is given until the checks have passed."""
    return da.map_blocks(_checked, array, *checks, dtype=array.dtype, meta=array._meta) if checks else array


def _checked(chunk: Any, *passed: Any) -> Any:
    return chunk
