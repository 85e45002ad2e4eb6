"""The type of each op's result, given the types of its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clearwing.ir import ops
from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.types import INT64, DType, Ref, Tensor, Type
from clearwing.support.errors import InvalidIR
from clearwing.symbolic import Shape, floor_divide


def result_type(op: ops.Op, inputs: Sequence[Any]) -> Type:
    match op, inputs:
        case ops.Constant(dtype, shape), []:
            return Tensor(dtype, shape)
        case ops.Iota(index_map), []:
            return Tensor(INT64, index_map.shape)
        case ops.Elementwise(name), _:
            dtype = PRIMITIVES[name].result_dtype([operand.dtype for operand in inputs])
            return Tensor(dtype, max((operand.shape for operand in inputs), key=len))
        case ops.Cast(dtype), [Tensor(_, shape)]:
            return Tensor(dtype, shape)
        case ops.Reindex(index_map), [Tensor(dtype)]:
            return Tensor(dtype, index_map.shape)
        case ops.Reindex(index_map), [Ref(dtype, _, strides)] if (view := index_map.strides(strides)) is not None:
            return Ref(dtype, index_map.shape, view[1])
        case ops.Reshape(shape), [Tensor(dtype)]:
            return Tensor(dtype, shape)
        case ops.Reinterpret(dtype), [source]:
            return _reinterpreted(source, dtype)
        case ops.Concatenate(axis), [Tensor(dtype, shape), *_]:
            return Tensor(dtype, (*shape[:axis], sum(part.shape[axis] for part in inputs), *shape[axis + 1 :]))
        case (ops.Update(), [Tensor() as same, _]) | (ops.Scan(), [Tensor() as same]):
            return same
        case ops.Gather(), [Tensor(dtype, shape), *indices]:
            return Tensor(dtype, indices[0].shape + shape[len(indices) :])
        case ops.Reduce(_, axes), [Tensor(dtype, shape)]:
            return Tensor(dtype, _without(shape, axes))
        case ops.ArgReduce(_, axis), [Tensor(_, shape)]:
            return Tensor(INT64, _without(shape, (axis,)))
        case ops.Contract(operands, result), _:
            pairs = zip(operands, inputs, strict=True)
            extents = {label: extent for labels, x in pairs for label, extent in zip(labels, x.shape, strict=True)}
            return Tensor(inputs[0].dtype, tuple(extents[label] for label in result))
        case ops.Compress(count), [Tensor(dtype, shape), mask]:
            return Tensor(dtype, (count, *shape[len(mask.shape) :]))
        case ops.Expand(), [Tensor(dtype, shape), mask]:
            return Tensor(dtype, mask.shape + shape[1:])
        case ops.Read(), [Ref() as ref]:
            return ref.contents
    raise InvalidIR(f"{op} has no result type for {list(inputs)}")


def _without(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(extent for position, extent in enumerate(shape) if position not in axes)


def _reinterpreted(source: Tensor | Ref, dtype: DType) -> Tensor | Ref:
    old, new = source.dtype.itemsize, dtype.itemsize
    shape, strides = source.shape, source.strides if isinstance(source, Ref) else ()
    if new < old:
        shape, strides = (*shape, old // new), (*(stride * (old // new) for stride in strides), 1)
    elif new > old:
        shape, strides = shape[:-1], tuple(floor_divide(stride, new // old) for stride in strides[:-1])
    return Ref(dtype, shape, strides) if isinstance(source, Ref) else Tensor(dtype, shape)
