"""Checks that a graph is well formed: everything is in scope where it is used, and types agree."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from clearwing.ir import ops
from clearwing.ir.elementwise import COMBINERS, PRIMITIVES
from clearwing.ir.graph import Graph, Node, Region, Value, arriving_dims
from clearwing.ir.inference import result_type
from clearwing.ir.types import BOOL, INT64, Opaque, Ref, Tensor, Type, dims_of
from clearwing.support.errors import InvalidIR
from clearwing.symbolic import Shape, Symbol, dense_strides, free_symbols, product, substitute


def verify(graph: Graph) -> None:
    """Raises `InvalidIR` for the first fault in the graph."""
    for value in (*graph.body.parameters, *graph.body.results):
        _require(value.is_scalar or not isinstance(value.type, Tensor), f"{value} cannot cross the graph's boundary")
    _Scope().check_region(graph.body)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise InvalidIR(fault)


class _Scope:
    def __init__(self) -> None:
        self.visible: set[Value | Symbol] = set()
        self.defined: set[Value] = set()

    def check_region(self, region: Region, index: Symbol | None = None) -> None:
        local: list[Value | Symbol] = []
        self._define(local, region.symbols if index is None else {*region.symbols, index}, region.parameters)
        for node in region.nodes:
            try:
                self._use([*node.inputs, *node.used_symbols()])
                _require(all(output.node is node for output in node.outputs), "an output names another node")
                _check_types(node)
            except (InvalidIR, ValueError, IndexError, KeyError) as fault:
                place = f" at {node.spans[0]}" if node.spans else ""
                raise InvalidIR(f"{node} of {list(node.inputs)}{place}: {fault}") from fault
            for inner in node.regions:
                self.check_region(inner, node.op.index if isinstance(node.op, ops.Loop) else None)
            self._define(local, node.symbols, node.outputs)
        self._use(region.results)
        self.visible.difference_update(local)

    def _define(self, local: list[Value | Symbol], symbols: Iterable[Symbol], values: Sequence[Value]) -> None:
        fresh: list[Value | Symbol] = [*symbols, *values]
        for item in fresh:
            if item in self.visible or item in self.defined:
                raise InvalidIR(f"{item} is defined twice")
            self.visible.add(item)
        self.defined.update(values)
        local += fresh
        self._use(free_symbols(*(dim for value in values for dim in dims_of(value.type))))

    def _use(self, items: Iterable[Value | Symbol]) -> None:
        for item in items:
            if item not in self.visible:
                raise InvalidIR(f"{item} is used out of its scope")


def _check_types(node: Node) -> None:
    inputs, outputs = [value.type for value in node.inputs], [value.type for value in node.outputs]
    _require(isinstance(node.op, ops.If | ops.Loop) or not node.regions, "it cannot have regions")
    match node.op, inputs, outputs:
        case ops.If(), [condition], _:
            _require(condition == Tensor(BOOL) and len(node.regions) == 2, "it needs a bool and two regions")
            for region in node.regions:
                _require(not region.parameters, "a branch has no parameters")
                _check_arrival(region.results, node.outputs, node.symbols)
        case ops.Loop(), _, _:
            (body,) = node.regions
            for proceed, *carried in (node.inputs, body.results):
                _require(proceed.type == Tensor(BOOL), "whether to proceed must be a bool scalar")
                _check_arrival(carried, body.parameters, body.symbols)
            _check_arrival(node.inputs[1:], node.outputs, node.symbols)
            _check_arrival(body.results[1:], node.outputs, node.symbols)
        case (ops.Call(), _, _) | (ops.Undefined(), [], [_]):
            pass
        case ops.Bind(), [Tensor(dtype, ())], []:
            _require(dtype == INT64 and len(node.symbols) == 1, "it binds one symbol to an int64")
        case ops.Check(), [Tensor(dtype, ()), *_], []:
            _require(dtype == BOOL and all(value.is_scalar for value in node.inputs), "it takes a bool and scalars")
        case ops.Allocate(order), ([] | [Tensor()]), [Ref() as ref]:
            _require(sorted(order) == list(range(len(ref.shape))), "its order is not a permutation")
            _require(inputs in ([], [ref.contents]), f"{ref} cannot hold its contents")
            _require(_same(ref, Ref(ref.dtype, ref.shape, dense_strides(ref.shape, order))), "it is not dense")
        case ops.Write(), [Ref() as ref, value], []:
            _require(value == ref.contents, "the tensor does not fit the ref")
        case ops.Scatter(), [Ref() as ref, value, *indices], []:
            _check_indices(indices, ref.shape)
            _require(value == result_type(ops.Gather(), [ref.contents, *indices]), "the tensor does not fit")
        case ops.Reshape(shape), [Ref() as source], [Ref() as ref]:
            _require((ref.dtype, ref.shape) == (source.dtype, shape), "its type is wrong")
            _check_sizes(source.shape, shape)
        case op, _, [output]:
            _check_operands(op, inputs)
            expected = result_type(op, inputs)
            _require(_same(output, expected), f"its type is {output}, and should be {expected}")
        case _:
            raise InvalidIR("it has the wrong inputs or outputs")


def _check_operands(op: ops.Op, inputs: Sequence[Type]) -> None:
    arrays = [type_ for type_ in inputs if not isinstance(type_, Opaque)]
    _require(len(arrays) == len(inputs), "only a call can use an object")
    if not isinstance(op, ops.Reindex | ops.Reinterpret | ops.Read):
        _require(all(isinstance(type_, Tensor) for type_ in arrays), "it takes tensors")
    if isinstance(op, ops.Concatenate | ops.Contract | ops.Update):
        _require(len({type_.dtype for type_ in arrays}) == 1, "its operands differ in dtype")
    match op, arrays:
        case ops.Iota(index_map), _:
            _require(len(index_map.targets) == 1, "its map needs one target")
        case ops.Elementwise(name), _:
            _check_elementwise(name, arrays)
        case ops.Reindex(index_map), [source]:
            _require(len(index_map.targets) == len(source.shape), "its map needs a target for each axis")
        case ops.Reshape(shape), [source]:
            _check_sizes(source.shape, shape)
        case ops.Concatenate(along), _:
            _require(len({(*x.shape[:along], *x.shape[along + 1 :]) for x in arrays}) == 1, "its parts do not align")
        case ops.Update(index_map), [base, patch]:
            _require(index_map.shape == patch.shape and len(index_map.targets) == len(base.shape), "its map is wrong")
        case ops.Gather(), [source, *indices]:
            _check_indices(indices, source.shape)
        case ops.Reduce(combiner, axes), [source]:
            _require(combiner in COMBINERS, f"{combiner} cannot reduce")
            _require(list(axes) == [k for k in range(len(source.shape)) if k in axes], "its axes are wrong")
        case ((ops.ArgReduce(_, along) | ops.Scan(_, along)), [source]):
            _require(0 <= along < len(source.shape), "its axis is wrong")
        case ops.Contract(operands, _), _:
            pairs = {
                pair for x, labels in zip(arrays, operands, strict=True) for pair in zip(labels, x.shape, strict=True)
            }
            _require(len(pairs) == len(dict(pairs)), "a label has two extents")
            _require(all(len(set(labels)) == len(labels) for labels in operands), "an operand repeats a label")
        case ops.Compress(), [source, mask]:
            _require(mask.dtype == BOOL and source.shape[: len(mask.shape)] == mask.shape, "its mask does not fit")
        case ops.Expand(), [source, mask]:
            _require(mask.dtype == BOOL and source.shape, "it needs an array and a mask")


def _check_elementwise(name: str, operands: Sequence[Tensor | Ref]) -> None:
    primitive = PRIMITIVES[name]
    _require(len(operands) == primitive.arity, f"{name} takes {primitive.arity} operands")
    dtypes = [operand.dtype for operand in operands]
    dtype = primitive.operand_dtype(dtypes)
    expected = {"where": [BOOL, dtype, dtype], "ldexp": [dtype, INT64]}.get(name, [dtype] * len(dtypes))
    _require(dtypes == expected and dtype.kind in primitive.kinds, f"{name} cannot take these dtypes")
    _require(len({operand.shape for operand in operands} - {()}) <= 1, "its operands differ in shape")


def _check_indices(indices: Sequence[Type], shape: Shape) -> None:
    first = indices[0]
    _require(isinstance(first, Tensor) and first.dtype == INT64, "indices are int64 tensors")
    _require(len(set(indices)) == 1 and len(indices) <= len(shape), "indices need one shape, and an axis each")


def _check_sizes(old: Shape, new: Shape) -> None:
    """Sizes that depend on symbols may be equal only because of an earlier check."""
    gap = product(old) - product(new)
    _require(not isinstance(gap, int) or gap == 0, "it changes the size")


def _check_arrival(sources: Sequence[Value], targets: Sequence[Value], fresh: Sequence[Symbol]) -> None:
    _require(len(sources) == len(targets), f"{len(sources)} values arrive where {len(targets)} are expected")
    arrived = arriving_dims(sources, targets, fresh)
    for source, target in zip(sources, targets, strict=True):
        expected = target.type
        if not isinstance(expected, Opaque):
            shape = tuple(substitute(extent, arrived) for extent in expected.shape)
            if isinstance(expected, Ref):
                expected = Ref(expected.dtype, shape, tuple(substitute(dim, arrived) for dim in expected.strides))
            else:
                expected = Tensor(expected.dtype, shape)
        if not _same(source.type, expected):
            raise InvalidIR(f"{source} arrives at {target}")


def _same(left: Type, right: Type) -> bool:
    """Whether two types are equal but for strides that mean nothing."""
    if (
        not isinstance(left, Ref)
        or not isinstance(right, Ref)
        or (left.dtype, left.shape) != (right.dtype, right.shape)
    ):
        return left == right
    axes = zip(left.shape, left.strides, right.strides, strict=True)
    return 0 in left.shape or all(extent == 1 or a == b for extent, a, b in axes)
