"""Single elements of values, as scalar expressions that mean in Numba what the graph means."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clearwing.backends.numpy_source.code import Code, attribute, binary, call, conditional, subscript, text, unary
from clearwing.backends.numpy_source.elementwise import COMPARISONS, OPERATORS, literal, on_truths
from clearwing.backends.numpy_source.expressions import Expressions
from clearwing.backends.numpy_source.numba_helpers import HELPERS
from clearwing.backends.numpy_source.preamble import Preamble, dtype_name
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import DType, Ref
from clearwing.symbolic import Dim, IndexMap, Shape, Symbol, at_most

# Numba gives literals these types, and computes in them without widening.
_NATURAL = ("bool", "int64", "float64", "complex128")
_INFIX = ("add", "subtract", "multiply", "bitwise_and", "bitwise_or", "bitwise_xor")


def number(scalar: Any) -> Code:
    code = literal(scalar)
    is_natural = scalar.dtype.name in _NATURAL and not (scalar.dtype.kind == "i" and scalar == -(2**63))
    return code.weak(False) if is_natural else call(dtype_name(scalar.dtype), code)


def converted(code: Code, dtype: DType) -> Code:
    return binary(code, "!=", text("0")) if dtype.kind == "b" else call(dtype_name(dtype), code)


def combined(name: str, dtype: DType, operands: Sequence[Code], preamble: Preamble) -> Code:
    """A primitive whose operands have the `dtype`."""
    if dtype.kind == "b" and (truth := on_truths(name, operands)) is not None:
        return truth
    match name, operands:
        case "where", _:
            return conditional(*operands)
        case "real" | "imag", [operand]:
            return attribute(operand, name)
        case "complex", _:
            return call("complex", *operands)
        case _, [left, right] if name in COMPARISONS and dtype.kind != "c":
            return binary(left, COMPARISONS[name], right)
        case _ if name.endswith("_overflows"):
            return call(preamble.helper(name), *operands)
        case "left_shift" | "right_shift", _:
            return converted(call(preamble.helper(name), *operands, str(8 * dtype.itemsize)), dtype)
        case "bit_count", _:
            return converted(call(preamble.helper(name), *operands), dtype)
        case "floor_divide" | "remainder" | "fmod", _ if dtype.kind == "i":  # Numba's own trap on the least integer.
            code = call(preamble.helper(name), *operands)
        case "floor_divide", _ if dtype.kind == "f":
            return converted(call(preamble.helper("floor_quotient"), *operands), dtype)
        case "power", _ if dtype.kind in "iu":  # Numba's own goes through floating point for a large exponent.
            return converted(call(preamble.helper(name), *operands), dtype)
        case "sign", [operand] if dtype.kind == "u":
            return converted(binary(operand, "!=", text("0")), dtype)
        case "negative" | "invert", [operand]:
            code = unary("-" if name == "negative" else "~", operand)
        case _, [left, right] if name in _INFIX or (name == "divide" and dtype.kind == "f"):
            code = binary(left, OPERATORS[name], right)
        case _:
            return call(f"np.{name}", *operands)
    return converted(code, dtype) if dtype.kind in "iu" and dtype.name not in _NATURAL else code


class Elements(Expressions):
    """`accesses` collects each array element that the expressions touch, with the ref that it is read through."""

    def __init__(self) -> None:
        super().__init__(Preamble(HELPERS), {})
        self.accesses: list[tuple[Value, Value, Shape]] = []

    def at(self, value: Value, indices: Shape = ()) -> Code:
        if value not in self.variables:
            return self.computed(value, indices)
        if value.is_scalar:
            return self.variables[value]
        self.accesses.append((value, value, indices))
        return subscript(self.variables[value], map(self.dims, indices))

    def place(self, ref: Value, indices: Shape) -> tuple[Value, Shape]:
        """The variable that a ref is a view of, and the indices in that."""
        base, index_map = self.resolve(ref)
        return base, index_map(*indices)

    def computed(self, value: Value, indices: Shape) -> Code:
        assert value.node is not None
        code = self._computed(value, indices)
        return code if isinstance(value.op, ops.Constant | ops.Reindex) else code.located(value.node.spans)

    def _computed(self, value: Value, indices: Shape) -> Code:
        def operand(source: Value) -> Code:
            return self.at(source, indices if source.shape else ())

        match value.op, value.operands:
            case ops.Constant() as constant, _:
                return number(constant.array[()])
            case ops.Undefined(), _:
                return number(value.dtype.type(0))
            case ops.Iota(index_map), _:
                return self.dims(index_map(*indices)[0])
            case ops.Reindex(index_map), [source]:
                return self.at(source, index_map(*indices))
            case ops.Read(), [ref]:
                base, position = self.place(ref, indices)
                self.accesses.append((ref, base, position))
                return subscript(self.variables[base], map(self.dims, position))
            case ops.Reshape(), [source] if not isinstance(source.type, Ref):
                return self.at(source, IndexMap.reshape(source.shape, value.shape)(*indices))
            case ops.Cast(dtype), [source]:
                is_real_part = source.dtype.kind == "c" and dtype.kind not in "bc"
                return converted(attribute(operand(source), "real") if is_real_part else operand(source), dtype)
            case ops.Elementwise(name), sources:
                code = combined(name, sources[name == "where"].dtype, list(map(operand, sources)), self.preamble)
                return converted(code, value.dtype) if name == "complex" and value.dtype.name == "complex64" else code
            case ops.Gather(), [source, *positions]:
                return self._gathered(source, positions, indices)
        raise NotImplementedError(f"no expression for an element of {value.op}")

    def position(self, index: Code, extent: Dim) -> Symbol:
        """A symbol for the position that an index means."""
        symbol = Symbol("position", 0, extent - 1)
        self.symbols[symbol] = call(self.preamble.helper("clamp"), index, self.dims(extent))
        return symbol

    def _gathered(self, source: Value, positions: Sequence[Value], indices: Shape) -> Code:
        rank = len(positions[0].shape)
        leading = [
            self.position(self.at(each, indices[:rank]), extent) for each, extent in zip(positions, source.shape)
        ]
        code = self.at(source, (*leading, *indices[rank:]))
        for extent in source.shape[: len(positions)]:
            if not at_most(1, extent):
                code = conditional(binary(self.dims(extent), ">", text("0")), code, number(source.dtype.type(0)))
        return code
