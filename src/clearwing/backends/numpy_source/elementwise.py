"""Constants, casts and elementwise primitives as NumPy expressions, on arrays and scalars alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from clearwing.backends.numpy_source.code import (
    ATOM,
    COMPARISON,
    UNARY,
    Code,
    attribute,
    binary,
    call,
    conditional,
    method,
    text,
    unary,
)
from clearwing.backends.numpy_source.preamble import Preamble, dtype_name, number_text
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Value
from clearwing.ir.types import DType

COMPARISONS = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "//",
    "remainder": "%",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "left_shift": "<<",
    "right_shift": ">>",
}
_TRUTHS = {"bitwise_and": "and", "multiply": "and", "minimum": "and", "bitwise_or": "or", "add": "or", "maximum": "or"}
_OVERFLOWS = {"add_overflows": "+", "subtract_overflows": "-", "multiply_overflows": "*"}


def literal(number: Any) -> Code:
    spelled = number_text(number)
    return text(spelled, precedence=UNARY if spelled.startswith("-") else ATOM).weak()


def typed(code: Code, dtype: DType) -> Code:
    return call(dtype_name(dtype), code) if code.is_weak else code


def array_literal(array: np.ndarray[Any, Any]) -> Code:
    def nested(part: Any) -> str:
        return f"[{', '.join(map(nested, part))}]" if part.ndim else number_text(part)

    if array.size == 0:
        return call("np.zeros", str(array.shape), dtype_name(array.dtype)).fresh(True)
    return call("np.array", nested(array), dtype_name(array.dtype)).fresh(True)


def cast(code: Code, source: DType, dtype: DType, *, is_scalar: bool) -> Code:
    if source.kind == "c" and dtype.kind not in "bc":
        code = attribute(typed(code, source), "real")
    elif is_scalar and source.kind in "biu" and dtype.name in ("int64", "float64") and source.name != "uint64":
        return call(dtype_name(dtype), code)
    converted = method(typed(code, source), "astype", dtype_name(dtype))
    return converted if is_scalar else converted.fresh(code.is_row_major)


def on_truths(name: str, operands: Sequence[Code]) -> Code | None:
    """A primitive on boolean scalars, in the words that Python has for it."""
    if name == "invert":
        return unary("not ", operands[0])
    return binary(operands[0], _TRUTHS[name], operands[1]) if name in _TRUTHS else None


def primitive(name: str, value: Value, operands: Sequence[Code], preamble: Preamble) -> Code:
    """`value`, given the code of its operands."""
    dtype = value.operands[-1 if name == "where" else 0].dtype
    if value.is_scalar and (spelled := _on_python_numbers(name, dtype, operands)) is not None:
        return spelled
    # Python numbers take the dtype of the other operand, so one operand has to have it.
    peers = range(1, 3) if name == "where" else range(1 if name == "ldexp" else len(operands))
    if name == "complex" or all(operands[position].is_weak for position in peers):
        operands = [typed(code, dtype) if position in peers else code for position, code in enumerate(operands)]
    if name in ("real", "imag"):
        return attribute(operands[0], name).ordered(operands[0].is_row_major)
    result = _on_numpy_values(name, value, dtype, operands, preamble)
    rows = [code.is_row_major for code, operand in zip(operands, value.operands, strict=True) if operand.shape]
    return result.fresh(all(rows)) if value.shape else result


def _on_python_numbers(name: str, dtype: DType, operands: Sequence[Code]) -> Code | None:
    """The scalar operations that mean the same on Python's numbers as on NumPy's."""
    if name == "where":
        return conditional(*operands).weak(operands[1].is_weak or operands[2].is_weak)
    if name in COMPARISONS and dtype.kind in "biu":
        return binary(operands[0], COMPARISONS[name], operands[1]).weak()
    if name == "quotient":
        return binary(call("int", operands[0]), "/", binary(call("int", operands[1]), "or", text("1"))).weak()
    if name in _OVERFLOWS:
        exact = binary(call("int", operands[0]), _OVERFLOWS[name], call("int", operands[1]))
        return unary("not ", text("-(2**63) <= ", exact, " < 2**63", precedence=COMPARISON)).weak()
    truth = on_truths(name, operands) if dtype.kind == "b" else None
    return truth and truth.weak()


def _on_numpy_values(name: str, value: Value, dtype: DType, operands: Sequence[Code], preamble: Preamble) -> Code:
    match name, operands:
        case "complex", _:
            return call(preamble.helper("make_complex"), *operands)
        case "bit_count", _:
            return method(call("np.bitwise_count", *operands), "astype", dtype_name(dtype))
        case "negative" | "invert", [operand]:
            return unary("-" if name == "negative" else "~", operand)
        case "power", [base, exponent] if dtype.kind == "i" and (constant_of(value.operands[1]) or -1) < 0:
            return call("np.power", base, call("np.maximum", typed(exponent, dtype), "0"))
        case _, [left, right] if name in _OVERFLOWS:
            exact = binary(call("np.asarray", left, "object"), _OVERFLOWS[name], call("np.asarray", right, "object"))
            return binary(exact, "!=", binary(left, _OVERFLOWS[name], right))
        case _, [left, right] if name in OPERATORS or name in COMPARISONS:
            # Python's `complex` would take a NumPy float or complex on its right for one of its own.
            left = typed(left, dtype) if dtype.kind == "c" and value.is_scalar else left
            return binary(left, OPERATORS.get(name) or COMPARISONS[name], right)
    return call("np.abs" if name == "absolute" else f"np.{name}", *operands)
