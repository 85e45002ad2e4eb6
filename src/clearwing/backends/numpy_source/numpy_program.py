"""The NumPy dialect: statements on whole arrays."""

from __future__ import annotations

import string
from collections.abc import Sequence

import numpy as np

from clearwing.array.definitions import expand_definitions
from clearwing.backends.numpy_source.arrays import HELPERS, Arrays
from clearwing.backends.numpy_source.code import (
    Assign,
    Code,
    attribute,
    binary,
    call,
    method,
    subscript,
    text,
    tuple_of,
)
from clearwing.backends.numpy_source.elementwise import OPERATORS
from clearwing.backends.numpy_source.placement import is_view
from clearwing.backends.numpy_source.preamble import Preamble, dtype_name
from clearwing.backends.numpy_source.program import PYTHON_TYPES, Program
from clearwing.backends.numpy_source.source import Source
from clearwing.backends.numpy_source.views import is_identity, transposed
from clearwing.ir import ops
from clearwing.ir.builder import primitive_of
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import Opaque, Ref, Tensor
from clearwing.symbolic import IndexMap, dense_strides


def print_numpy(graph: Graph) -> Source:
    return _NumpyProgram(expand_definitions(graph, keeps=_is_python_division)).print()


def _is_python_division(node: Node) -> bool:
    return node.op == ops.Elementwise("quotient") and node.output.is_scalar


class _NumpyProgram(Program):
    decorator = '@np.errstate(all="ignore")'

    def __init__(self, graph: Graph) -> None:
        self.arrays = Arrays(Preamble(HELPERS), {})
        self.fresh: set[Value] = set()  # The tensors whose variables hold arrays that were made for them.
        super().__init__(graph, self.arrays)

    def scalar(self, value: Value) -> Code:
        return self.arrays.code(value)

    def owned(self, value: Value) -> Code:
        code = self.arrays.strong(value)
        return code if value in self.variables else self._detached(value, code)

    def failure(self, check: ops.Check, details: Sequence[Value]) -> Code:
        fields = [field for _, field, _, _ in string.Formatter().parse(check.message) if field is not None]
        message = text(repr(check.message if fields else check.message.format()))
        formatted = method(message, "format", *map(self.arrays.code, details)) if fields else message
        return call(self.preamble.spell(check.error), *[formatted] * bool(check.message))

    def define(self, value: Value, code: Code) -> Code:
        if code.is_fresh or isinstance(value.op, ops.Update):
            self.fresh.add(value)
        return super().define(value, code)

    def compute(self, node: Node) -> None:
        arrays, inputs = self.arrays, node.inputs
        match node.op:
            case ops.Allocate(order):
                self.define(node.output, self._allocation(node, order))
            case ops.Read() if inputs[0].shape or not inputs[0].dtype.isnative:
                copy = method(arrays.code(inputs[0]), "astype", dtype_name(node.output.dtype))
                copy = method(arrays.code(inputs[0]), "copy").fresh(True) if inputs[0].dtype.isnative else copy
                self.define(node.output, copy if inputs[0].shape else subscript(copy, []))
            case ops.Write():
                base, index_map = arrays.resolve(inputs[0])
                self._store(arrays.code(base), base, index_map, inputs[1])
            case ops.Update(index_map):
                self._store(self.define(node.output, self._writeable(inputs[0], node)), inputs[0], index_map, inputs[1])
            case ops.Expand():
                zeros = call("np.zeros", self.dims.shape(node.output.shape), dtype_name(node.output.dtype)).fresh(True)
                chosen = subscript(self.define(node.output, zeros), [arrays.strong(inputs[1])])
                self.do(chosen, " = ", arrays.code(inputs[0]))
            case ops.Scatter(combiner):
                self._scatter(combiner, inputs[0], inputs[1], inputs[2:])
            case ops.Call() as op:
                self._call(op, node)
            case _:
                self.define(node.output, self._detached(node.output, arrays.computed(node.output)))

    def _detached(self, value: Value, code: Code) -> Code:
        is_tensor = isinstance(value.type, Tensor) and bool(value.shape)
        needs_copy = is_tensor and not code.is_fresh and self.placement.shows_memory(value)
        return method(code, "copy").fresh(True) if needs_copy else code

    def _writeable(self, tensor: Value, user: Node) -> Code:
        """An array that holds a tensor, and is the user's to change."""
        code = self.arrays.code(tensor)
        is_spare = tensor in self.variables and self.placement.may_overwrite(tensor, user) and tensor in self.fresh
        return code if code.is_fresh or is_spare else method(code, "copy").fresh(True)

    def _allocation(self, node: Node, order: Sequence[int]) -> Code:
        ref, in_c_order = node.output, list(order) == sorted(order)
        dtype = dtype_name(ref.dtype)
        back = [int(position) for position in np.argsort(order)]
        if not node.inputs:
            shape = self.dims.shape(ref.shape[position] for position in order)
            return transposed(call("np.empty", shape, dtype=None if dtype == "np.float64" else dtype), back)
        (contents,) = node.inputs
        if not ref.shape or not ref.dtype.isnative:
            slowest_first = transposed(self.arrays.strong(contents), order)
            return transposed(call("np.array", slowest_first, dtype, order='"C"'), back)
        if not in_c_order and list(order) != sorted(order)[::-1]:
            return transposed(method(self.arrays.permuted(contents, order), "copy"), back)
        is_shared = contents in self.fresh and self.placement.may_share(contents, node)
        code = self.variables[contents] if is_shared else self._writeable(contents, node)
        self.fresh.discard(contents)
        if in_c_order and code.is_row_major and not isinstance(contents.op, ops.Call):
            return code
        return call("np.ascontiguousarray" if in_c_order else "np.asfortranarray", code)

    def _store(self, array: Code, base: Value, index_map: IndexMap, contents: Value) -> None:
        """Writes a view of `array`, which holds `base`, and uses `+=` and the like where the user could have."""
        target, sign = self.arrays.views.target(array, base.shape, index_map), OPERATORS.get(primitive_of(contents))
        is_in_place = (
            sign and contents not in self.variables and self.arrays.resolve(contents.operands[0]) == (base, index_map)
        )
        if is_in_place and contents.node is not None and contents.operands[0].shape == contents.shape:
            target = array if is_identity(index_map, base.shape) else target
            self.do(text(target, f" {sign}= ", self.arrays.loose(contents.operands[1])[0]).located(contents.node.spans))
        elif len(contents.shape) == 1 and self._may_overlap(contents, base):
            # NumPy guards against overlap by itself, but in one dimension only between equal strides.
            self.do(target, " = ", method(self.arrays.code(contents), "copy"))
        else:
            self.do(target, " = ", self.arrays.loose(contents)[0])

    def _may_overlap(self, tensor: Value, base: Value) -> bool:
        """Whether a tensor's expression may be a view of the array that holds `base`."""
        while tensor not in self.variables and (is_view(tensor) or isinstance(tensor.op, ops.Read)):
            tensor = tensor.operands[0]
        if isinstance(tensor.type, Ref) and isinstance(base.type, Ref):
            return self.placement.aliasing.may_share(tensor, base)
        return tensor is base

    def _scatter(self, combiner: str | None, ref: Value, contents: Value, indices: Sequence[Value]) -> None:
        """NumPy assigns in the order of memory, so the last in C order wins only among C-ordered operands."""

        def in_order(value: Value) -> Code:
            code = self.arrays.strong(value)
            is_ordered = not value.shape or (code.is_fresh and code.is_row_major)
            return code if is_ordered else call("np.ascontiguousarray", code)

        array, items = self.arrays.code(ref), [in_order(index) for index in indices]
        if combiner is None:
            self.do(subscript(array, items), " = ", in_order(contents))
        else:
            key = items[0] if len(items) == 1 else tuple_of(items)
            self.do(call(f"np.{combiner}.at", array, key, in_order(contents)))

    def _call(self, op: ops.Call, node: Node) -> None:
        def operand(placeholder: ops.Operand) -> Code:
            value = node.inputs[placeholder.position]
            if placeholder.python:
                return call(PYTHON_TYPES[value.dtype.kind], self.arrays.code(value))
            return self.arrays.strong(value)

        code = self.invocation(op, operand).located(node.spans)
        if not node.outputs:
            return self.do(code)
        if op.unpacks and len(node.outputs) == 1:
            code = subscript(call("list", code), ["0"])
            self.preamble.reserved.add("list")
        self.statements.append(Assign(tuple(map(self.declare, node.outputs)), (code,), node.spans, is_pure=False))
        for output in node.outputs:
            if isinstance(output.type, Ref):
                self._convert(output, "C" if output.strides == dense_strides(output.shape) else "K")
            elif output.is_scalar:
                self.variables[output] = self.variables[output].weak()
            elif not isinstance(output.type, Opaque):
                self.fresh.add(output)
        self.bind_extents(node.outputs, node.symbols)
        for output in node.outputs:
            if isinstance(output.type, Ref):
                self._expect(output)
        return None

    def _convert(self, output: Value, order: str) -> None:
        array = self.variables[output]
        assert array.variable is not None
        self.assign(array.variable, call("np.asarray", array, order='"C"' if order == "C" else None))

    def _expect(self, output: Value) -> None:
        """The code after a host call is right only for the kind of result that was seen when it was captured."""
        array = self.variables[output]
        actual = tuple_of([attribute(array, "dtype.name"), attribute(array, "shape")])
        with self.when(binary(actual, "!=", tuple_of([f'"{output.dtype.name}"', self.dims.shape(output.shape)]))):
            self.do("raise ", call("TypeError", '"a call returned another kind of array than this code was made for"'))
