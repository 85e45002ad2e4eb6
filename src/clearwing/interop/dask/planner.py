"""Holds the pure tensors of one call, and makes Dask arrays of those that must be stored.

A tensor is stored only if it is a result, or if work across chunks needs it. Any other is computed again within each
kernel that uses it, which costs less than a chunk in memory does.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import dask.array as da
import numpy as np

from clearwing.interop.dask import operations, tasks
from clearwing.interop.dask.chunks import (
    Chunks,
    Cuts,
    alignment,
    followed,
    is_split,
    loop_chunks,
    shape_of,
    without_slivers,
)
from clearwing.interop.dask.fusion import Fusion, Piece
from clearwing.interop.dask.kernel import Kernel
from clearwing.ir import ops
from clearwing.ir.builder import Builder
from clearwing.ir.evaluate import Evaluator
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, DType, Tensor
from clearwing.support.errors import GuardFailed, Unsupported
from clearwing.support.options import Options
from clearwing.symbolic import IndexMap, axis

_FREE_IN_KERNELS = (ops.Iota, ops.Elementwise, ops.Cast, ops.Reindex)
_MOST_LOCAL_ELEMENTS = 1 << 24


class Planner:
    """A tensor is *lazy* if it depends on a Dask array. The others are *local*, and the caller can compute them."""

    def __init__(self, name: str, options: Options) -> None:
        self.name, self.options = name, options
        self.builder = Builder()
        self.local = Evaluator()
        self.loops: dict[Value, Chunks] = {}  # The chunks of each tensor, and then of the axes that it reduces.
        self.depths: dict[Value, int] = {}  # For lazy tensors: the longest chain of trees that each waits for.
        self.stored: dict[Value, Any] = {}
        self.replaced: dict[Value, Value] = {}
        self.waiting: list[Value] = []  # Reductions across chunks, kept until others can join their kernels.
        self.checks: list[tuple[ops.Check, Sequence[Value]]] = []

    def is_lazy(self, value: Value) -> bool:
        return value in self.depths

    def chunks(self, value: Value) -> Chunks:
        return self.loops[value][: len(value.shape)]

    def leaf(self, array: Any, dtype: DType) -> Value:
        value = Value(Tensor(dtype, np.shape(array)))
        if isinstance(array, da.Array):
            self.loops[value] = tuple(tuple(filter(None, cuts)) or (0,) for cuts in array.chunks)
            self.stored[value], self.depths[value] = array.astype(dtype), 0
        else:
            self.local.define(value, array)
            self.loops[value], self.stored[value] = (None,) * len(value.shape), self.local.values[value]
        return value

    def known(self, value: Value) -> Any:
        """The contents of a local tensor."""
        pending = [value]
        while pending:
            if (top := pending.pop()) in self.local.values:
                continue
            if missing := [operand for operand in top.operands if operand not in self.local.values]:
                pending += [top, *missing]
            elif top.node:
                self.local.run(top.node)
        return self.local.values[value]

    # Taking in the program

    def apply(self, op: ops.Op, *operands: Value) -> Value:
        value = self.builder.apply(op, *operands)
        if value not in self.loops and value not in self.replaced:
            self._admit(value)
        return self.replaced.get(value, value)

    def _admit(self, value: Value) -> None:
        for operand in value.operands:  # Folding may have made a constant.
            if operand not in self.loops:
                self._admit(operand)
        depths = [self.depths[operand] for operand in value.operands if self.is_lazy(operand)]
        aligned = alignment(value)
        loops = loop_chunks(value, aligned, list(map(self.chunks, value.operands))) if aligned else None
        if 0 in value.shape:
            self.replaced[value] = self.leaf(np.empty(shape_of(value), value.dtype), value.dtype)
        elif not depths and _is_computed_at_once(value):
            self.replaced[value] = self.leaf(self.known(value), value.dtype)
        elif loops is None:
            self.replaced[value] = self._across_chunks(value)
        else:
            self.loops[value] = loops
            if needs_tree := any(map(is_split, loops[len(value.shape) :])):
                self.waiting.append(value)
            if depths:
                self.depths[value] = max(depths) + needs_tree

    def _across_chunks(self, value: Value) -> Value:
        op, operands = value.op, value.operands
        assert op is not None
        match op, operands:
            case ops.Reindex(index_map), [source]:
                return self._view(source, index_map)
            case ops.Gather(), [source, index] if len(index.shape) == 1 and not self.is_lazy(index):
                extent = shape_of(source)[0]
                return self._moved(self.store([source])[0][np.clip(self.known(index), -extent, extent - 1)])
            case ops.Update(index_map), [base, patch] if _is_main_diagonal(index_map, base):
                return self._with_diagonal(base, patch)
            case ops.Update(index_map), [base, patch] if base not in self.stored:
                self.loops[base] = _around(self.loops[base], base, index_map, self.chunks(patch))
        return self._moved(operations.across_chunks(op, self.store(operands)))

    def _view(self, source: Value, index_map: IndexMap) -> Value:
        """Dask selects along the split axes, and what is left of the view fuses."""
        (array,), targets = self.store([source]), list(index_map.targets)
        shape: Any = index_map.shape
        for along, (loop, cuts) in enumerate(zip(followed(index_map, source.shape), self.chunks(source), strict=True)):
            if loop is None and is_split(cuts):
                array = operations.selected(array, along, targets[along], shape)
                k = operations.walked_axis(targets[along])
                targets[along] = 0 if k is None else axis(k)
        return self.apply(ops.Reindex(IndexMap(shape, tuple(targets))), self._moved(array))

    def _with_diagonal(self, base: Value, diagonal: Value) -> Value:
        """A write to the main diagonal, as a choice that fuses."""
        first, *others = (self.apply(ops.Iota(IndexMap(base.shape, (axis(k),)))) for k in range(len(base.shape)))
        matches = [self.apply(ops.Elementwise("equal"), first, other) for other in others]
        is_diagonal = reduce(partial(self.apply, ops.Elementwise("bitwise_and")), matches)
        spread = self.apply(ops.Reindex(IndexMap(base.shape, (axis(0),))), diagonal)
        return self.apply(ops.Elementwise("where"), is_diagonal, spread, base)

    def _moved(self, array: Any) -> Value:
        value = self.leaf(array, array.dtype)
        self.loops[value] = tuple(map(without_slivers, array.chunks))
        return value

    def check(self, check: ops.Check, operands: Sequence[Value]) -> None:
        if not self.is_lazy(operands[0]) and self.known(operands[0]):
            return
        if check.error is GuardFailed:
            raise Unsupported("it needs the contents of a Dask array while compiling")
        if not any(map(self.is_lazy, operands)):
            tasks.run_check(check, *map(self.known, operands))
        self.checks.append((check, operands))

    def call(self, call: ops.Call, operands: Sequence[Value], types: Sequence[Any]) -> list[Value]:
        """A pure host call is one task, so it takes only arrays that are one chunk already."""
        name = getattr(call.function, "__name__", "call")
        if any(is_split(cuts) for operand in operands for cuts in self.chunks(operand)):
            raise Unsupported(f"`{name}` needs a whole array, and gets one of many chunks", advice=operations.RECHUNK)
        if any(map(self.is_lazy, operands)):
            arrays = [array.rechunk(-1) for array in self.store(operands)]
            results = tasks.in_one_task(name, partial(tasks.run_call, call), arrays, types)
        else:
            results = tasks.run_call(call, *map(self.known, operands))
        return [self.leaf(result, type_.dtype) for result, type_ in zip(results, types)]

    # Making Dask arrays

    def results(self, results: Sequence[tuple[Value, bool]]) -> list[Any]:
        """A Dask array for each result, but for the scalars that are known now."""
        lazy = [value for value, is_array in results if is_array or self.is_lazy(value)]
        arrays = dict(zip(lazy, self.store(lazy), strict=True))
        passed = [
            tasks.in_one_task("check", partial(tasks.run_check, check), self.store(operands), [Tensor(BOOL)])[0]
            for check, operands in self.checks
        ]
        if passed and not lazy:
            raise Unsupported("it checks the contents of a Dask array, and returns nothing lazy that could fail")
        return [
            tasks.after(arrays[value].copy(), passed) if value in arrays else self.known(value) for value, _ in results
        ]

    def store(self, values: Sequence[Value]) -> list[Any]:
        """Their Dask arrays. Tensors that wait for as many trees, and have one grid, share a kernel."""
        groups: dict[tuple[int, tuple[Cuts, ...]], list[Piece]] = defaultdict(list)
        trees, self.waiting = self.waiting, []
        for value in dict.fromkeys([*trees, *values]):
            if value not in self.stored:
                cuts, piece = self._grid(value)
                groups[self.depths.get(value, 0) - (value in trees), cuts].append(piece)
        for (_, cuts), pieces in sorted(groups.items()):
            self._fuse(cuts, pieces)
        return [da.asarray(self.stored[value]) for value in values]

    def _grid(self, value: Value) -> tuple[tuple[Cuts, ...], Piece]:
        """The split loops are in the order of the operands' axes, so that `x` and its sums have one grid."""
        loops, shape = self.loops[value], shape_of(value)
        if None in self.chunks(value):
            wishes = tuple(cuts or "auto" for cuts in self.chunks(value))
            loops = da.core.normalize_chunks(wishes, shape, dtype=value.dtype) + loops[len(shape) :]
        aligned = alignment(value)
        operands = aligned.operands if aligned and aligned.reduces else ()
        order = dict.fromkeys([*(loop for follows in operands for loop in follows), *range(len(loops))])
        split = [loop for loop in order if loop is not None and is_split(loops[loop])]
        grid = tuple(split.index(loop) if loop in split else None for loop in range(len(loops)))
        return tuple(loops[loop] or () for loop in split), Piece(value, grid)

    def _fuse(self, cuts: Sequence[Cuts], roots: Sequence[Piece]) -> None:
        if not (roots := [root for root in roots if root.value not in self.stored]):
            return
        fusion = Fusion(cuts, self.stored.__contains__)
        kernel = Kernel.of(fusion.graph(self.name, roots), self.options)
        inputs = [(self._input(piece, cuts), piece.grid) for piece in fusion.inputs]
        arrays = tasks.over_grid(kernel, cuts, inputs, [_output(root, cuts) for root in roots])
        for (value, _), array in zip(roots, arrays, strict=True):
            leading = array.ndim - len(value.shape)
            combiner = value.op.combiner if isinstance(value.op, ops.Reduce) else "add"
            self.stored[value] = operations.combined(array, combiner, leading) if leading else array

    def _input(self, piece: Piece, cuts: Sequence[Cuts]) -> Any:
        if piece.value not in self.stored:
            own_cuts, root = self._grid(piece.value)
            self._fuse(own_cuts, [root])
        array, chunks = self.stored[piece.value], _chunks(piece, cuts)
        if isinstance(array, da.Array):
            return array.rechunk(chunks)
        return da.from_array(array, chunks) if chunks else array


def _is_computed_at_once(value: Value) -> bool:
    """Whether the caller computes a local tensor, which each task would otherwise repeat."""
    if isinstance(value.op, ops.Constant):
        return bool(value.shape)
    is_small = all(math.prod(shape_of(each)) <= _MOST_LOCAL_ELEMENTS for each in (value, *value.operands))
    return is_small and not (value.shape and isinstance(value.op, _FREE_IN_KERNELS))


def _is_main_diagonal(place: IndexMap, base: Value) -> bool:
    return len(place.shape) == 1 < len(base.shape) and set(followed(place, base.shape)) == {0}


def _chunks(piece: Piece, cuts: Sequence[Cuts]) -> tuple[Cuts, ...]:
    return tuple((extent,) if cut is None else cuts[cut] for extent, cut in zip(shape_of(piece.value), piece.grid))


def _output(root: Piece, cuts: Sequence[Cuts]) -> tasks.Output:
    rank = len(root.value.shape)
    partial_axes = [cut for cut in root.grid[rank:] if cut is not None]
    chunks = (*((1,) * len(cuts[cut]) for cut in partial_axes), *_chunks(root, cuts))
    return root.value.dtype, chunks, (*partial_axes, *root.grid[:rank])


def _around(own: Chunks, base: Value, place: IndexMap, patch: Chunks) -> Chunks:
    """The chunks of an array that is written to: where it has none, about those of what is written."""
    chunks = list(own)
    for along, (target, extent) in enumerate(zip(place.targets, shape_of(base), strict=True)):
        k = operations.walked_axis(target)
        if own[along] is None and k is not None and is_split(cuts := patch[k]):
            chunks[along] = without_slivers(da.core.normalize_chunks(max(cuts or ()), (extent,))[0])
    return tuple(chunks)
