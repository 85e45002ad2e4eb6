"""Host calls from Numba: each is a small function that steps back into Python, so it behaves just as NumPy does."""

from __future__ import annotations

from clearwing.backends.numpy_source.code import Code, call, text
from clearwing.backends.numpy_source.preamble import dtype_name
from clearwing.backends.numpy_source.program import PYTHON_TYPES, Program
from clearwing.backends.numpy_source.source import Writer
from clearwing.ir import ops
from clearwing.ir.graph import Node, Value
from clearwing.ir.types import Ref


def define(program: Program, op: ops.Call, node: Node) -> str:
    """Adds a function to the preamble that takes a call's inputs and gives its outputs, and names it."""
    preamble = program.preamble
    inputs = [preamble.unique("argument") for _ in node.inputs]
    outputs = [preamble.unique("result") for _ in node.outputs]

    def operand(placeholder: ops.Operand) -> Code:
        value, name = node.inputs[placeholder.position], inputs[placeholder.position]
        convert = PYTHON_TYPES[value.dtype.kind] if placeholder.python else dtype_name(value.dtype)
        return call(convert, name) if value.is_scalar else text(name)

    name = preamble.unique(f"call_{getattr(op.function, '__name__', 'host')}")
    plain = preamble.unique(f"{name}_in_python")
    listed, given = ", ".join(outputs), ", ".join(inputs)
    types = ", ".join(f'{output}="{_numba_type(value)}"' for output, value in zip(outputs, node.outputs, strict=True))
    assigned = f"{listed} = " if outputs else ""
    writer = Writer(lambda variable: "")
    writer.line(0, f"def {plain}({given}):")
    writer.line(1, f"[{listed}] = " if op.unpacks and outputs else assigned, program.invocation(op, operand))
    writer.line(1, f"return {', '.join(map(_conformed, outputs, node.outputs)) or None}")
    preamble.definitions[plain] = "\n".join(writer.lines)
    preamble.definitions[name] = f"""
@numba.njit
def {name}({given}):
    with numba.objmode({types}):
        {assigned}{plain}({given})
    return {listed or None}
"""
    return name


def _numba_type(value: Value) -> str:
    name = "boolean" if value.dtype.kind == "b" else value.dtype.name
    if value.is_scalar:
        return name
    if not value.shape:
        return f"Array({name}, 0, 'C')"
    return f"{name}[{', '.join([':'] * (len(value.shape) - 1) + [':' if isinstance(value.type, Ref) else '::1'])}]"


def _conformed(name: str, value: Value) -> str:
    """Numba checks the dtype and rank of an array that comes back."""
    if value.is_scalar:
        return f"{dtype_name(value.dtype)}({name})"
    return f"np.asarray({name})" if isinstance(value.type, Ref) else f"np.ascontiguousarray({name})"
