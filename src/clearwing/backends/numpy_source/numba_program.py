"""The Numba dialect: each stored array is a loop nest, into which its elementwise operands are written.

Numba lacks much of NumPy (`axis`, `keepdims`, `einsum`, most fancy indexing), and is at its best on plain loops.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, reduce

import numpy as np

from clearwing.array.definitions import expand_definitions
from clearwing.backends.numpy_source import numba_calls
from clearwing.backends.numpy_source.code import (
    Assign,
    Code,
    Repeat,
    Variable,
    binary,
    call,
    conditional,
    method,
    subscript,
    text,
    tuple_of,
    unary,
)
from clearwing.backends.numpy_source.elements import Elements, combined, converted, number
from clearwing.backends.numpy_source.preamble import dtype_name
from clearwing.backends.numpy_source.program import Program
from clearwing.backends.numpy_source.source import Source
from clearwing.backends.numpy_source.views import transposed
from clearwing.ir import ops
from clearwing.ir.elementwise import identity_of
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import INT64, DType, Opaque, Ref, Tensor, Type
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Dim, IndexMap, Shape, Symbol, at_most, hint

_ELEMENTWISE = (ops.Elementwise, ops.Cast, ops.Gather, ops.Reshape)
_FREE = (ops.Reindex, ops.Read, ops.Undefined, ops.Iota)
_REREADS = (ops.Reindex, ops.Contract, ops.Call, ops.Reinterpret)
_BLOCK = 256  # Terms in each partial sum, which keeps a long sum about as accurate as NumPy's.
_LEAST_GEMM_SIDE = 8
_ADVICE = "Use another back end."


def print_numba(graph: Graph) -> Source:
    for value in (*graph.body.parameters, *(output for node in graph.body.walk() for output in node.outputs)):
        if isinstance(value.type, Opaque):
            raise Unsupported("it passes Python objects to host calls, which Numba cannot", advice=_ADVICE)
        if not value.dtype.isnative or value.dtype.name == "float16":
            raise Unsupported(f"Numba has no arithmetic on {value.dtype}", advice=_ADVICE)
    return _NumbaProgram(expand_definitions(graph)).print()


def _rereads(user: Node, value: Value) -> bool:
    if isinstance(user.op, _REREADS) or (isinstance(user.op, ops.Gather) and user.inputs[0] is value):
        return True
    return not value.shape and any(each.shape for each in (*user.inputs, *user.outputs))


class _NumbaProgram(Program):
    decorator = '@numba.njit(error_model="numpy")'

    def __init__(self, graph: Graph) -> None:
        self.elements = Elements()
        super().__init__(graph, self.elements)
        self.preamble.imports.add("import numba")
        self.made: set[Value] = set()  # The tensors whose variables hold dense arrays that were made for them.

    def may_inline(self, value: Value, users: Sequence[Node]) -> bool:
        """Work is written into a user only if that asks for each element at most once."""
        if isinstance(value.op, _FREE) or (isinstance(value.op, ops.Constant) and not value.shape):
            return True
        is_elementwise = isinstance(value.op, _ELEMENTWISE) and not isinstance(value.type, Ref)
        return is_elementwise and not any(_rereads(user, value) for user in users)

    def kind(self, type_: Type | None) -> Hashable:
        """Numba gives each name one type."""
        assert not isinstance(type_, Opaque)
        return (INT64, 0, True) if type_ is None else (type_.dtype, len(type_.shape), type_ == Tensor(type_.dtype))

    def scalar(self, value: Value) -> Code:
        return self.elements.at(value)

    def owned(self, value: Value) -> Code:
        if value in self.variables or value.is_scalar:
            return self.variables.get(value) or self.scalar(value)
        if isinstance(value.type, Ref):
            return self._ref(value)
        return self._copy(value)

    def failure(self, check: ops.Check, details: Sequence[Value]) -> Code:
        """Numba cannot format a message, so the numbers follow it as further arguments."""
        message = [repr(check.message if details else check.message.format())] * bool(check.message)
        return call(self.preamble.spell(check.error), *message, *map(self.scalar, details))

    def compute(self, node: Node) -> None:
        inputs = node.inputs
        match node.op:
            case ops.Write():
                self._write(inputs[0], inputs[1])
            case ops.Scatter(combiner):
                self._scatter(combiner, inputs[0], inputs[1], inputs[2:])
            case ops.Call() as op:
                function = numba_calls.define(self, op, node)
                self._receive(node, call(function, *[self.owned(value) for value in inputs]))
            case ops.Allocate(order):
                self._allocate(node, order)
            case _ if isinstance(node.output.type, Ref):
                self.define(node.output, self._ref(node.output))
            case ops.Constant() as constant:
                self._keep(node.output, self.elements.table(constant))
            case ops.Reinterpret(dtype):
                flat = method(method(self._copy(inputs[0]), "ravel"), "view", dtype_name(dtype))
                shaped = method(flat, "reshape", self.dims.shape(node.output.shape))
                self._keep(node.output, shaped if node.output.shape else subscript(flat, ["0"]))
            case ops.Update(index_map):
                self._update(node, index_map)
            case ops.Concatenate(along):
                self._concatenate(node.output, along)
            case ops.Compress() | ops.Expand():
                self._pack(node)
            case ops.Reduce(combiner, axes):
                labels = range(len(inputs[0].shape))
                self._reduce(node.output, combiner, [labels], [label for label in labels if label not in axes])
            case ops.Contract(operands, result):
                if not self._gemm(node.output, operands, result):
                    self._reduce(node.output, "add", operands, result)
            case ops.ArgReduce() | ops.Scan() as op:
                self._sweep(node.output, op)
            case _ if node.output.is_scalar:
                self.define(node.output, self.elements.computed(node.output, ()))
            case _:
                value = node.output
                self._keep(value, self._filled(self._empty(value), value.shape, partial(self.elements.computed, value)))

    # Loops and arrays

    @contextmanager
    def _over(self, shape: Sequence[Dim]) -> Iterator[Shape]:
        with ExitStack() as loops:
            yield tuple(0 if n == 1 else loops.enter_context(self._count(n, self.dims(n))) for n in shape)

    @contextmanager
    def _count(self, extent: Dim, *bounds: Code) -> Iterator[Symbol]:
        symbol = Symbol("i", 0, extent - 1)
        index = self.declare_symbol(symbol)
        with self.nested(lambda body: Repeat(index, call("range", *bounds), body, self.spans)):
            yield symbol

    def _local(self, wish: str | None, type_: Type, initial: Code) -> Code:
        variable = Variable(wish, self.kind(type_))
        self.assign(variable, initial)
        return text(variable)

    def _set(self, target: Code, source: Code) -> None:
        if target.variable is None:
            return self.do(target, " = ", source)
        return self.assign(target.variable, source)

    def _item(self, array: Code, indices: Sequence[Dim]) -> Code:
        return subscript(array, map(self.dims, indices))

    def _empty(self, like: Value, order: Sequence[int] | None = None, maker: str = "np.empty") -> Code:
        order = range(len(like.shape)) if order is None else order
        array = call(maker, self.dims.shape(like.shape[position] for position in order), dtype_name(like.dtype))
        array = transposed(array, [int(position) for position in np.argsort(order)])
        return self._local(like.name, Ref(like.dtype, like.shape, like.shape), array)

    def _filled(self, array: Code, shape: Shape, element: Callable[[Shape], Code]) -> Code:
        with self._over(shape) as indices:
            self._set(self._item(array, indices), element(indices))
        return array

    def _copy(self, tensor: Value) -> Code:
        return self._filled(self._empty(tensor), tensor.shape, partial(self.elements.at, tensor))

    def _keep(self, tensor: Value, array: Code) -> None:
        self.define(tensor, array)
        self.made.add(tensor)

    def _is_spare(self, tensor: Value, user: Node) -> bool:
        return tensor in self.made and bool(tensor.shape) and self.placement.may_overwrite(tensor, user)

    # Memory

    def _ref(self, ref: Value) -> Code:
        match ref.op:
            case ops.Undefined():
                return call("np.empty", tuple_of(["0"] * len(ref.shape)), dtype_name(ref.dtype))
            case ops.Reindex(step):
                base, index_map = self.elements.resolve(ref.operands[0])
                return self.elements.views.of_ref(self.owned(base), base.shape, index_map.after(step), plain=True)
            case ops.Reshape(shape):
                strides = self.dims.shape(stride * ref.dtype.itemsize for stride in ref.strides)
                return call(
                    "np.lib.stride_tricks.as_strided", self.owned(ref.operands[0]), self.dims.shape(shape), strides
                )
        if ref.dtype.itemsize != ref.operands[0].dtype.itemsize:
            raise Unsupported("Numba cannot view an array as a dtype of another size", advice=_ADVICE)
        return method(self.owned(ref.operands[0]), "view", dtype_name(ref.dtype))

    def _allocate(self, node: Node, order: Sequence[int]) -> None:
        ref = node.output
        if not node.inputs:
            self.define(ref, self._empty(ref, order))
        elif list(order) == sorted(order) and self._is_spare(node.inputs[0], node):
            self.define(ref, self.variables[node.inputs[0]])
        else:
            element = partial(self.elements.at, node.inputs[0])
            self.define(ref, self._filled(self._empty(ref, order), ref.shape, element))

    def _safe(self, contents: Value, spoils: Callable[[Value, Value, Shape, Shape], bool]) -> Callable[[Shape], Code]:
        """The elements of a tensor, from a copy if storing some `spoils` an access that others make."""
        indices = tuple(0 if extent == 1 else Symbol("i", 0, extent - 1) for extent in contents.shape)
        self.symbols.update({index: text("i") for index in indices if isinstance(index, Symbol)})
        self.elements.accesses.clear()
        self.elements.at(contents, indices)
        if contents.shape and any(spoils(*access, indices) for access in list(self.elements.accesses)):
            return partial(self._item, self._copy(contents))
        return partial(self.elements.at, contents)

    def _write(self, ref: Value, contents: Value) -> None:
        def spoils(read: Value, base: Value, position: Shape, indices: Shape) -> bool:
            is_elsewhere = isinstance(read.type, Ref) and (base, position) != self.elements.place(ref, indices)
            return is_elsewhere and self.placement.aliasing.may_overlap(read, ref)

        element = self._safe(contents, spoils)
        with self._over(ref.shape) as indices:
            base, position = self.elements.place(ref, indices)
            self._set(self._item(self.variables[base], position), element(indices))

    def _update(self, node: Node, index_map: IndexMap) -> None:
        old, patch = node.inputs
        if not old.shape:
            self.define(node.output, self.elements.at(patch, (0,) * len(patch.shape)))
            return
        is_spare = self._is_spare(old, node)
        element = self._safe(patch, lambda _, base, at, indices: is_spare and base is old and at != index_map(*indices))
        self._keep(node.output, self.variables[old] if is_spare else self._copy(old))
        with self._over(patch.shape) as indices:
            self._set(self._item(self.variables[node.output], index_map(*indices)), element(indices))

    def _scatter(self, combiner: str | None, ref: Value, contents: Value, positions: Sequence[Value]) -> None:
        rank, elements = len(positions[0].shape), self.elements
        with self._over(contents.shape) as indices:
            leading = [elements.position(elements.at(x, indices[:rank]), n) for x, n in zip(positions, ref.shape)]
            base, position = elements.place(ref, (*leading, *indices[rank:]))
            target, given = self._item(self.variables[base], position), elements.at(contents, indices)
            self._set(target, given if combiner is None else self._combine(combiner, ref.dtype, target, given))

    def _receive(self, node: Node, code: Code) -> None:
        if node.outputs:
            self.statements.append(Assign(tuple(map(self.declare, node.outputs)), (code,), node.spans, is_pure=False))
            self.bind_extents(node.outputs, node.symbols)
        else:
            self.do(code)

    def _concatenate(self, value: Value, along: int) -> None:
        array = self._empty(value)
        start: Dim = 0
        for part in value.operands:
            with self._over(part.shape) as indices:
                shifted = (*indices[:along], indices[along] + start, *indices[along + 1 :])
                self._set(self._item(array, shifted), self.elements.at(part, indices))
            start += part.shape[along]
        self._keep(value, array)

    def _pack(self, node: Node) -> None:
        """`Compress` or its inverse: the true elements of the mask take consecutive rows."""
        (source, mask), row = node.inputs, Symbol("row", 0)
        compresses = isinstance(node.op, ops.Compress)
        array = self._empty(node.output, maker="np.empty" if compresses else "np.zeros")
        counter = self.declare_symbol(row)
        self.assign(counter, text("0"))
        with self._over(mask.shape) as outer, self.when(self.elements.at(mask, outer)):
            with self._over(source.shape[len(mask.shape) if compresses else 1 :]) as inner:
                packed, spread = (row, *inner), (*outer, *inner)
                target, origin = (packed, spread) if compresses else (spread, packed)
                self._set(self._item(array, target), self.elements.at(source, origin))
            self.assign(counter, self.dims(row + 1))
        self._keep(node.output, array)

    # Reductions

    def _combine(self, name: str, dtype: DType, *operands: Code) -> Code:
        return combined(name, dtype, operands, self.preamble)

    def _gemm(self, value: Value, labels: Sequence[Sequence[int]], result: Sequence[int]) -> bool:
        """Leaves a product of two sizeable matrices to BLAS, and says whether it was one."""
        extents = [hint(extent) for operand in value.operands for extent in operand.shape]
        if [len(own) for own in (*labels, result)] != [2, 2, 2] or value.dtype.kind not in "fc":
            return False
        shared = {*labels[0]} & {*labels[1]}
        if len(shared) != 1 or {*result} != {*labels[0]} ^ {*labels[1]} or min(extents) < _LEAST_GEMM_SIDE:
            return False
        pairs = sorted(zip(value.operands, labels, strict=True), key=lambda pair: result[0] not in pair[1])
        left, right = (self._matrix(x, flipped=own[side] != result[side]) for side, (x, own) in enumerate(pairs))
        self._keep(value, binary(left, "@", right))
        return True

    def _matrix(self, matrix: Value, *, flipped: bool) -> Code:
        base, index_map = self.elements.resolve(matrix)
        for order in ((0, 1), (1, 0)):
            is_dense = base in self.made or (isinstance(base.type, Ref) and self.variables[base].is_row_major)
            if is_dense and len(base.shape) == 2 and index_map == IndexMap.transpose(base.shape, order):
                return transposed(self.variables[base], order[::-1] if flipped else order)
        return transposed(self._copy(matrix), (1, 0) if flipped else (0, 1))

    def _reduce(self, value: Value, combiner: str, labels: Sequence[Sequence[int]], result: Sequence[int]) -> None:
        """Combines the product of the operands over the labels that the result lacks."""
        operands, dtype = value.operands, value.dtype
        extents = {label: n for operand, own in zip(operands, labels) for label, n in zip(own, operand.shape)}
        wide = np.promote_types(dtype, np.float64) if combiner == "add" and dtype.kind in "fc" else dtype
        known: dict[int, Dim] = {}

        def term() -> Code:
            factors = [self.elements.at(x, tuple(known[label] for label in own)) for x, own in zip(operands, labels)]
            return reduce(partial(self._combine, "multiply", dtype), factors)

        array = self._empty(value) if value.shape else None
        with self._over(value.shape) as indices:
            known.update(zip(result, indices, strict=True))
            summed = [(label, extent) for label, extent in extents.items() if label not in result]
            total = self._total(combiner, wide, summed, known, term)
            if array is not None:
                self._set(self._item(array, indices), total)
        self._keep(value, array or (total if wide == dtype else converted(total, dtype)))

    def _total(
        self, combiner: str, dtype: DType, loops: list[tuple[int, Dim]], known: dict[int, Dim], term: Callable[[], Code]
    ) -> Code:
        """Each loop has a total of its own, and so has each block of a long one."""
        if not loops:
            return term()
        (label, extent), start = loops[0], number(identity_of(combiner, dtype))
        total, bounds = self._local(None, Tensor(dtype), start), [self.dims(extent)]
        with ExitStack() as blocks:
            part = total
            if combiner == "add" and dtype.kind in "fc" and not at_most(extent, _BLOCK):
                first = blocks.enter_context(self._count(extent, text("0"), self.dims(extent), self.dims(_BLOCK)))
                bounds = [self.dims(first), call("min", self.dims(first + _BLOCK), self.dims(extent))]
                part = self._local(None, Tensor(dtype), start)
            with self._count(extent, *bounds) as known[label]:
                inner = self._total(combiner, dtype, loops[1:], known, term)
                self._set(part, self._combine(combiner, dtype, part, inner))
            if part is not total:
                self._set(total, binary(total, "+", part))
        return total

    def _sweep(self, value: Value, op: ops.ArgReduce | ops.Scan) -> None:
        """Goes along one axis from left to right, holding the running total or the best element so far."""
        (source,), along = value.operands, op.axis
        array, extent = self._empty(value) if value.shape else None, source.shape[along]
        with self._over((*source.shape[:along], *source.shape[along + 1 :])) as outer:
            held = self._local(None, Tensor(source.dtype), number(source.dtype.type(0)))
            found = self._local(None, Tensor(INT64), text("0"))
            with self._count(extent, self.dims(extent)) as index:
                indices, is_first = (*outer[:along], index, *outer[along:]), binary(self.dims(index), "==", text("0"))
                element = self._local(None, Tensor(source.dtype), self.elements.at(source, indices))
                if isinstance(op, ops.Scan) and array is not None:
                    running = self._combine(op.combiner, value.dtype, held, element)
                    self._set(held, conditional(is_first, element, running))
                    self._set(self._item(array, indices), held)
                else:
                    with self.when(binary(is_first, "or", self._beats(op.combiner, source.dtype, element, held))):
                        self._set(held, element)
                        self._set(found, self.dims(index))
            if isinstance(op, ops.ArgReduce) and array is not None:
                self._set(self._item(array, outer), found)
        self._keep(value, array or found)

    def _beats(self, combiner: str, dtype: DType, element: Code, best: Code) -> Code:
        """The first NaN beats everything."""
        loses = self._combine("less_equal" if combiner == "maximum" else "greater_equal", dtype, element, best)
        return unary("not ", binary(loses, "or", call("np.isnan", best)) if dtype.kind in "fc" else loses)
