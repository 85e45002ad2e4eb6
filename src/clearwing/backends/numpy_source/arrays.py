"""Values as NumPy expressions on whole arrays."""

from __future__ import annotations

from collections.abc import Sequence

from clearwing.analysis.ranges import in_range
from clearwing.backends.numpy_source import elementwise
from clearwing.backends.numpy_source.code import Code, binary, call, joined, method, subscript, text, tuple_of
from clearwing.backends.numpy_source.elementwise import literal, typed
from clearwing.backends.numpy_source.expressions import Expressions
from clearwing.backends.numpy_source.preamble import dtype_name
from clearwing.backends.numpy_source.views import letters, transposed, varying
from clearwing.ir import ops
from clearwing.ir.builder import primitive_of
from clearwing.ir.elementwise import identity_of
from clearwing.ir.graph import Value
from clearwing.ir.types import INT64, DType, Opaque, Ref
from clearwing.rewrite import structure
from clearwing.symbolic import IndexMap, at_most, axis

HELPERS = {
    "make_complex": '''
def make_complex(real, imag):
    """Unlike `real + 1j * imag`, this keeps an infinity to its own part."""
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result[()]
''',
    "gather": '''
def gather(array, *indices):
    """`array[indices]`, with any value for an index that is out of range."""
    if array.size == 0:
        return np.zeros(np.shape(indices[0]) + array.shape[len(indices) :], array.dtype)[()]
    return array[tuple(np.clip(index, -extent, extent - 1) for index, extent in zip(indices, array.shape))]
''',
    "locate": '''
def locate(find, array, axis):
    """`find(array, axis)`, or zeros if that axis is empty."""
    return find(array, axis) if array.shape[axis] else array.sum(axis).real.astype(np.int64)
''',
}

_METHODS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_TRUTH_METHODS = {
    **dict.fromkeys(["add", "maximum", "bitwise_or"], "any"),
    **dict.fromkeys(["multiply", "minimum", "bitwise_and"], "all"),
}


class Arrays(Expressions):
    def code(self, value: Value) -> Code:
        return self.variables.get(value) or self.computed(value)

    def strong(self, value: Value) -> Code:
        """The value as an object of NumPy's."""
        code = self.code(value)
        return typed(code, value.dtype) if value.is_scalar else code

    def computed(self, value: Value) -> Code:
        assert value.node is not None
        code = self._computed(value)
        is_leaf = isinstance(value.op, ops.Constant) or code.variable is not None
        code = code.ordered(True) if not isinstance(value.type, Opaque) and len(value.shape) == 1 else code
        return code if is_leaf else code.located(value.node.spans)

    def loose(self, value: Value) -> tuple[Code, set[int]]:
        """Code that broadcasts to the value, and the axes that it has in full."""
        if value not in self.variables and value.shape and value.node is not None:
            if isinstance(value.op, ops.Iota):
                return self.views.indices(value.op.map, loose=True), _long_axes(value.op.map)
            base, index_map = self.resolve(value)
            if base is not value:
                return self._view(base, index_map, loose=True).located(value.node.spans), _long_axes(index_map)
        return self.code(value), set(range(len(value.shape)))

    def permuted(self, value: Value, order: Sequence[int]) -> Code:
        base, index_map = self.resolve(value)
        return self._view(base, index_map.after(IndexMap.transpose(value.shape, order)))

    def _computed(self, value: Value) -> Code:
        operands, dims = value.operands, self.dims
        match value.op:
            case ops.Constant() as constant:
                return self.table(constant) if constant.shape else literal(constant.array[()])
            case ops.Iota(index_map):
                return self.views.indices(index_map) if value.shape else dims(index_map.targets[0]).weak()
            case ops.Undefined():
                return literal(value.dtype.type(0)) if value.is_scalar else text("None")
            case ops.Reindex() | ops.Read() as op:
                base, index_map = self.resolve(operands[0])
                index_map = index_map.after(op.map) if isinstance(op, ops.Reindex) else index_map
                if isinstance(value.type, Ref):
                    return self.views.of_ref(self.code(base), base.shape, index_map)
                return self._view(base, index_map)
            case ops.Elementwise() | ops.Cast() as op:
                return self._diagonal_matrix(value) or self._conjugate(value) or self._elementwise(op, value)
            case ops.Reshape(shape):
                array = self.strong(operands[0])
                reshaped = method(array, "reshape", *map(dims, shape) if shape else ["()"])
                return subscript(reshaped, []) if value.is_scalar else reshaped
            case ops.Reinterpret(dtype):
                return self._reinterpreted(value, dtype)
            case ops.Concatenate(along):
                return self._concatenation(value, along)
            case ops.Gather():
                return self._gather(operands[0], operands[1:])
            case ops.Compress():
                return subscript(self.strong(operands[0]), [self.strong(operands[1])]).fresh()
            case ops.Contract(labels, result):
                return self._contraction(value, labels, result)
        return self._along_axes(value)

    def _view(self, base: Value, index_map: IndexMap, *, loose: bool = False) -> Code:
        array = self.code(base)
        if base.shape:
            return self.views.of_tensor(array, base.shape, index_map, loose=loose)
        array = subscript(array, []) if isinstance(base.type, Ref) else array
        if loose or not index_map.shape:
            return array.ordered(True)
        shape = self.dims.shape(index_map.shape) if len(index_map.shape) > 1 else self.dims(index_map.shape[0])
        dtype = None if base.dtype.name == "float64" else dtype_name(base.dtype)
        if isinstance(base.op, ops.Constant) and not any(base.op.data):
            return call("np.zeros", shape, dtype=dtype).fresh(True)
        return call("np.full", shape, array, dtype=dtype).fresh(True)

    def _elementwise(self, op: ops.Elementwise | ops.Cast, value: Value) -> Code:
        if isinstance(op, ops.Cast):
            (source,) = value.operands
            return elementwise.cast(self.code(source), source.dtype, op.dtype, is_scalar=value.is_scalar)
        operands, axes = zip(*map(self.loose, value.operands), strict=True)
        if len(set().union(*axes)) < len(value.shape):
            widest = next(position for position, operand in enumerate(value.operands) if operand.shape)
            operands = (*operands[:widest], self.code(value.operands[widest]), *operands[widest + 1 :])
        return elementwise.primitive(op.name, value, operands, self.preamble)

    def _diagonal_matrix(self, value: Value) -> Code | None:
        if len(value.shape) != 2 or value.shape[0] != value.shape[1]:
            return None
        mask, contents = structure.masked_diagonal(value) or (value, None)
        if structure.index_gap(mask) not in (axis(0) - axis(1), axis(1) - axis(0)):
            return None
        if contents is None:
            dtype = None if value.dtype.name == "float64" else dtype_name(value.dtype)
            return call("np.eye", self.dims(value.shape[0]), dtype=dtype).fresh(True)
        if not contents.shape or isinstance(value.op, ops.Cast) or contents in self.variables:
            return None
        base, index_map = self.resolve(contents)
        if base is contents or (primitive_of(value) == "where" and _is_negative_zero(value.operands[2])):
            return None
        return call("np.diag", self._view(base, index_map.after(IndexMap(value.shape[:1], (axis(0),) * 2)))).fresh(True)

    def _conjugate(self, value: Value) -> Code | None:
        if primitive_of(value) != "complex" or primitive_of(value.operands[1]) != "negative":
            return None
        real, negated = value.operands
        (imag,) = negated.operands
        names = primitive_of(real), primitive_of(imag)
        if names != ("real", "imag") or real.operands != imag.operands or self.variables.keys() & {real, negated, imag}:
            return None
        source = self.strong(real.operands[0])
        return call("np.conj", source).fresh(source.is_row_major)

    def _reinterpreted(self, value: Value, dtype: DType) -> Code:
        (source,) = value.operands
        array = self.strong(source)
        if dtype.itemsize < source.dtype.itemsize:
            return method(subscript(array, ["...", "None"]), "view", dtype_name(dtype))
        if dtype.itemsize == source.dtype.itemsize:
            return method(array, "view", dtype_name(dtype))
        dense = array if isinstance(value.type, Ref) else call("np.ascontiguousarray", array)
        return subscript(method(dense, "view", dtype_name(dtype)), ["0"] if value.is_scalar else ["...", "0"])

    def _concatenation(self, value: Value, along: int) -> Code:
        bases = [self.resolve(part)[0] for part in value.operands]
        if all(part.shape == (1,) and base.is_scalar for part, base in zip(value.operands, bases, strict=True)):
            numbers = [self.code(base) for base in bases]
            dtype = dtype_name(value.dtype) if any(number.is_weak for number in numbers) else None
            return call("np.array", text("[", joined(numbers), "]"), dtype=dtype).fresh(True)
        parts = text("[", joined(map(self.code, value.operands)), "]")
        return call("np.concatenate", parts, axis=str(along) if along else None).fresh()

    def _gather(self, source: Value, indices: Sequence[Value]) -> Code:
        if not all(at_most(1, extent) for extent in source.shape[: len(indices)]):
            return call(self.preamble.helper("gather"), *map(self.code, (source, *indices)))
        items = []
        for index, extent in zip(indices, source.shape, strict=False):
            code, low, high = self.code(index), self.dims(-extent), self.dims(extent - 1)
            if isinstance(index.op, ops.Iota) and in_range(index.op.map, (extent,)):
                items.append(code)
            else:
                items.append(
                    method(code, "clip", low, high) if index.shape else call("min", call("max", code, low), high)
                )
        gathered = subscript(self.code(source), items)
        # With scalar indices NumPy gives a view, and the graph a value of its own.
        is_view = not indices[0].shape and len(indices) < len(source.shape)
        return method(gathered, "copy").fresh(True) if is_view else gathered.fresh()

    def _along_axes(self, value: Value) -> Code:
        (source,) = value.operands
        exact = None if value.dtype.kind in "fc" or value.dtype.itemsize == 8 else dtype_name(value.dtype)
        match value.op:
            case ops.Reduce(combiner, axes):
                return self._reduction(source, combiner, axes, exact)
            case ops.Scan(combiner, along):
                return call(f"np.{combiner}.accumulate", self.code(source), axis=str(along), dtype=exact).fresh()
            case ops.ArgReduce(combiner, along):
                name = f"arg{_METHODS[combiner]}"
                if at_most(1, source.shape[along]):
                    return method(self.code(source), name, axis=str(along) if value.shape else None).fresh()
                return call(self.preamble.helper("locate"), f"np.{name}", self.code(source), str(along)).fresh()
        raise NotImplementedError(f"no NumPy expression for {value.op}")

    def _reduction(self, source: Value, combiner: str, axes: Sequence[int], exact: str | None) -> Code:
        along = None if len(axes) == len(source.shape) else str(axes[0] if len(axes) == 1 else tuple(axes))
        is_count = source.op == ops.Cast(INT64) and source.operands[0].dtype.kind == "b" and combiner == "add"
        array = self.code(source.operands[0] if is_count and source not in self.variables else source)
        initial = None
        if combiner.endswith(("max", "min", "imum")) and not all(at_most(1, source.shape[k]) for k in axes):
            initial = literal(identity_of(combiner, source.dtype))
        if source.dtype.kind == "b" and combiner in _TRUTH_METHODS:
            reduced = method(array, _TRUTH_METHODS[combiner], axis=along)
        elif combiner in _METHODS:
            widens = combiner in ("add", "multiply")
            reduced = method(array, _METHODS[combiner], axis=along, dtype=exact if widens else None, initial=initial)
        else:
            reduced = call(f"np.{combiner}.reduce", array, axis=along or "None", initial=initial)
        return reduced.fresh(array.is_row_major)

    def _contraction(self, value: Value, labels: Sequence[Sequence[int]], result: Sequence[int]) -> Code:
        if len(labels) == 2 and (product := self._matmul(value.operands, labels, result)) is not None:
            return product
        if len(labels) == 2 and set(labels[0]) == set(labels[1]) and value.dtype.name in ("float32", "complex64"):
            # `einsum` adds from left to right, which single precision cannot afford.
            order = [*result, *(label for label in labels[0] if label not in result)]
            left, right = (self.permuted(x, [own.index(k) for k in order]) for x, own in zip(value.operands, labels))
            return method(binary(left, "*", right), "sum", axis=tuple_of(map(str, range(len(result), len(order)))))
        numbers = {label: k for k, label in enumerate(dict.fromkeys(label for own in labels for label in own))}
        *inputs, output = (letters([numbers[label] for label in own]) for own in (*labels, result))
        sides = [set(own).difference(*(other for other in labels if other is not own)) for own in labels]
        is_gemm = len(labels) == 2 and all(side and side <= {*result} for side in sides) and len(numbers) > len(result)
        operands, optimize = map(self.strong, value.operands), "True" if is_gemm and value.dtype.kind in "fc" else None
        code = call("np.einsum", f'"{",".join(inputs)}->{output}"', *operands, optimize=optimize)
        return code.fresh() if len(labels) > 1 else code

    def _matmul(self, operands: Sequence[Value], labels: Sequence[Sequence[int]], result: Sequence[int]) -> Code | None:
        (a, b), (first, second) = operands, labels
        summed = [label for label in dict.fromkeys((*first, *second)) if label not in result]
        if len(summed) != 1 or summed[0] not in first or summed[0] not in second:
            return None
        batch = [label for label in result if label in first and label in second]
        rows, columns = ([label for label in result if label in own and label not in batch] for own in labels)
        if columns and (len(columns) > 1 or (rows and result.index(columns[0]) < result.index(rows[0]))):
            a, b, first, second, rows, columns = b, a, second, first, columns, rows
        if len(columns) > 1 or (batch and not len(rows) == len(columns) == 1):
            return None
        left = self.permuted(a, [first.index(label) for label in (*batch, *rows, *summed)])
        right = self.permuted(b, [second.index(label) for label in (*batch, *summed, *columns)])
        order = [*batch, *rows, *columns]
        product = binary(left, "@", right).fresh(len(order) <= 2 and len(rows) <= 1)
        return transposed(product, [order.index(label) for label in result])


def _long_axes(index_map: IndexMap) -> set[int]:
    """The axes that a loose view has in full. It may lack leading axes of one element altogether."""
    long = [position for position in sorted(varying(index_map)) if index_map.shape[position] != 1]
    return {position for position in varying(index_map) if long and position >= long[0]}


def _is_negative_zero(value: Value) -> bool:
    zero = structure.viewed(value)
    return isinstance(zero.op, ops.Constant) and any(zero.op.data)
