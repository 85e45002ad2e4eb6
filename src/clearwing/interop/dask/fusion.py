"""Writes the graph of one chunk of a fused group, with the chunk's size and start as run-time values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from clearwing.interop.dask.chunks import Alignment, Cuts, Follows, alignment
from clearwing.ir import ops
from clearwing.ir.builder import Builder
from clearwing.ir.graph import Graph, Value
from clearwing.ir.types import Ref, Tensor
from clearwing.symbolic import LARGEST_EXTENT, Dim, IndexMap, Shape, Symbol, axis, dense_strides, substitute

_COSTLY = (ops.Reduce, ops.ArgReduce, ops.Contract, ops.Scan)


class Piece(NamedTuple):
    """What one task sees of a value. `grid` has the axis of the tasks' grid that cuts each of its loops, if any."""

    value: Value
    grid: Follows


class Fusion:
    """The graph's symbols are the size and then the start along each axis of the grid, and `inputs` its parameters."""

    def __init__(self, cuts: Sequence[Cuts], is_stored: Callable[[Value], bool]) -> None:
        # A hint that is a power of two lets chunks of about one size share their code.
        self.sizes = [Symbol("size", 1, LARGEST_EXTENT - 1, 1 << max(extents).bit_length()) for extents in cuts]
        self.starts = [Symbol("start", 0, LARGEST_EXTENT - 1) for _ in cuts]
        self.is_stored = is_stored
        self.builder = Builder()
        self.inputs: dict[Piece, Value] = {}
        self.made: dict[Piece, Value] = {}

    def graph(self, name: str, roots: Sequence[Piece]) -> Graph:
        """Its results are tensors."""
        pending = list(reversed(roots))
        while pending:
            piece = pending.pop()
            if piece in self.made:
                continue
            aligned = None if self.is_stored(piece.value) else alignment(piece.value)
            if aligned is None or not self._fuses(piece, aligned):
                self.made[piece] = self._input(piece)
                continue
            operands = [
                Piece(operand, tuple(_cut_by(piece.grid, loop) for loop in follows))
                for operand, follows in zip(piece.value.operands, aligned.operands, strict=True)
            ]
            if missing := [operand for operand in operands if operand not in self.made]:
                pending += [piece, *reversed(missing)]
            else:
                self.made[piece] = self._apply(piece, aligned, [self.made[operand] for operand in operands])
        results = [self.made[root] for root in roots]
        return Graph(name, self.builder.blocks[0].finish(results, [*self.inputs.values()], self.sizes + self.starts))

    def _fuses(self, piece: Piece, aligned: Alignment) -> bool:
        is_repeated = len(set(piece.grid) - {None}) < len(self.sizes)
        if is_repeated and isinstance(piece.value.op, _COSTLY):
            return False
        return all(piece.grid[loop] is None for loop in aligned.whole)

    def _shape(self, piece: Piece) -> Shape:
        return tuple(extent if cut is None else self.sizes[cut] for extent, cut in zip(piece.value.shape, piece.grid))

    def _input(self, piece: Piece) -> Value:
        dtype, shape = piece.value.dtype, self._shape(piece)
        parameter = self.inputs[piece] = Value(Ref(dtype, shape, dense_strides(shape)) if shape else Tensor(dtype))
        return self.builder.read(parameter) if shape else parameter

    def _apply(self, piece: Piece, aligned: Alignment, operands: list[Value]) -> Value:
        op, shape = piece.value.op, self._shape(piece)
        assert op is not None
        moved: dict[Symbol, Dim] = {
            axis(k): axis(k) + self.starts[cut] for k, cut in enumerate(piece.grid) if cut is not None
        }
        match op:
            case ops.Iota(index_map):
                op = ops.Iota(IndexMap(shape, (substitute(index_map.targets[0], moved),)))
            case ops.Reindex(index_map):
                pairs = zip(index_map.targets, aligned.operands[0], strict=True)
                op = ops.Reindex(IndexMap(shape, tuple(substitute(at, moved) if k is None else at for at, k in pairs)))
            case ops.Update(index_map):
                op = ops.Update(IndexMap(operands[1].shape, index_map.targets))
            case ops.Reshape():
                op = ops.Reshape(shape)
            case ops.Gather():  # An index that counts along a chunk counts from the chunk's start.
                for position, k in enumerate(aligned.operands[0][: len(operands) - 1], 1):
                    if k is not None:
                        operands[position] = self.builder.apply(ops.Iota(IndexMap(operands[1].shape, (axis(k),))))
        return self.builder.apply(op, *operands)


def _cut_by(grid: Follows, loop: int | None) -> int | None:
    return grid[loop] if loop is not None and loop < len(grid) else None
