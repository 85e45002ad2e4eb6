"""Integer expressions as instructions. One that mentions the lane, or a gathered index, is a vector."""

from __future__ import annotations

from functools import partial, reduce

from clearwing.backends.llvm.assembler import Function, Value, constant
from clearwing.backends.llvm.scope import Scope
from clearwing.ir.types import INT32
from clearwing.loops.statements import If
from clearwing.loops.terms import as_bounds
from clearwing.symbolic import (
    Compound,
    Dim,
    Operator,
    Polynomial,
    Symbol,
    fits_32_bits,
    floor_divide,
    free_symbols,
    nonnegative,
    wrap,
)

_EXTREMES = {Operator.MINIMUM: "smin", Operator.MAXIMUM: "smax"}


def emit_dim(scope: Scope, dim: Dim) -> Value:
    if isinstance(dim, Symbol):
        return scope.symbol(dim)
    if isinstance(dim, Compound):
        return scope.positions.get(dim) or _compound(scope, dim)
    if isinstance(dim, Polynomial):
        products = [
            _fold(
                scope, "mul", [emit_dim(scope, atom) for atom in atoms] + [constant(scale)] * (scale != 1 or not atoms)
            )
            for atoms, scale in dim.terms.items()
        ]
        return _fold(scope, "add", products)
    return constant(dim)


def emit_narrow_dim(scope: Scope, dim: Dim) -> Value:
    """Its low 32 bits. Before AVX-512, a vector's minimum takes one step in so many, and several in 64."""
    f, narrow = scope.function, partial(emit_narrow_dim, scope)
    match dim if scope.lane in free_symbols(dim) else None:
        case Polynomial(terms=terms):
            products = ([*map(narrow, atoms), constant(scale, INT32)] for atoms, scale in terms.items())
            return _fold(scope, "add", [_fold(scope, "mul", factors) for factors in products])
        case Compound(operator=operator, left=left, right=right) if operator in _EXTREMES and fits_32_bits(left, right):
            return f.intrinsic(_EXTREMES[operator], *scope.spread([narrow(left), narrow(right)]))
    return f.convert("trunc", emit_dim(scope, dim), INT32)


def checked_position(check: If, scope: Scope) -> Compound | None:
    """`wrap(index, extent)`, if this is scalar code that fails unless `-extent <= index < extent`."""
    is_plain = scope.lanes == 1 and not scope.function.module.target.is_device
    match as_bounds(check.condition) if is_plain and check.otherwise.fails and not check.then.statements else None:
        case [above, below] if 2 * (extent := floor_divide(above + below + 1, 2)) == above + below + 1:
            atom, index = wrap(above - extent, extent), above - extent
            if isinstance(atom, Compound) and (atom.operator, atom.left) == (Operator.WRAP, index):
                # Other symbols live in cells, which the trips of a loop may change.
                return atom if nonnegative(extent) and atom.symbols <= scope.symbols.keys() else None
    return None


def from_the_end(f: Function, index: Value, extent: Value) -> Value:
    """The position that an index means, where a negative one counts from the end."""
    return f.select(f.compare("slt", index, constant(0, lanes=index.lanes)), f.binary("add", index, extent), index)


def _fold(scope: Scope, opcode: str, values: list[Value]) -> Value:
    """Scalars come first, so that only the last steps are on vectors."""
    values = sorted(values, key=lambda value: (value.lanes, value.constant is not None))
    return reduce(lambda a, b: scope.function.binary(opcode, *scope.spread([a, b])), values)


def _compound(scope: Scope, atom: Compound) -> Value:
    f = scope.function
    left, right = scope.spread([emit_dim(scope, atom.left), emit_dim(scope, atom.right)])
    if atom.operator in _EXTREMES:
        return f.intrinsic(_EXTREMES[atom.operator], left, right)
    if atom.operator is Operator.WRAP:
        return from_the_end(f, left, right)
    if right.constant is None or right.constant < 1:
        right = f.intrinsic("smax", right, constant(1, lanes=left.lanes))
    if nonnegative(atom.left):
        quotient = f.binary("udiv", left, right)
    else:  # For a negative dividend, `~(~left // right)` rounds down.
        sign = f.binary("ashr", left, constant(63, lanes=left.lanes))
        quotient = f.binary("xor", f.binary("udiv", f.binary("xor", left, sign), right), sign)
    return (
        quotient if atom.operator is Operator.FLOOR_DIVIDE else f.binary("sub", left, f.binary("mul", quotient, right))
    )
