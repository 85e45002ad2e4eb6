"""Calls of the matrix routines of the runtime, and of NumPy's own C functions."""

from __future__ import annotations

import re

from clearwing.backends.llvm import abi
from clearwing.backends.llvm.assembler import NULL, POINTER, Value, constant
from clearwing.backends.llvm.boundary import Slots
from clearwing.backends.llvm.dims import emit_dim
from clearwing.backends.llvm.memory import Memory, view_address
from clearwing.backends.llvm.scope import Scope
from clearwing.ir.types import INT32, DType
from clearwing.loops.arrays import View
from clearwing.loops.statements import Gufunc, Routine, Sort
from clearwing.symbolic import Dim, interval, product

_WORTH_BLOCKS = 2 * 10**6  # Multiplications. For fewer, a machine's first call should not wait for more of the runtime.


def emit_routine(scope: Scope, memory: Memory, routine: Routine, runs: int) -> None:
    match routine:
        case Sort():
            _emit_sort(scope, routine)
        case Gufunc(_, _, (*_, failed)):
            memory.store(failed.place, _is_singular(scope, _emit_gufunc(scope, routine)))
        case Routine("gemm", (left, right), (result,)):
            sides = [emit_dim(scope, extent) for extent in (*result.shape, left.shape[1])]
            operands = (part for view in (left, right, result) for part in _strided(scope, view))
            scope.attempt("cw_gemm", _blocked(scope, result, left.shape[1], runs), _kind(result), *sides, *operands)
        case Routine(name, _, (*matrices, singular)):
            sides = [emit_dim(scope, matrix.shape[1]) for matrix in matrices]
            addresses = (view_address(scope, matrix) for matrix in matrices)
            status = scope.runtime(f"cw_{name}", INT32, _kind(matrices[0]), *sides, *addresses)
            memory.store(singular.place, _is_singular(scope, status))


def _blocked(scope: Scope, result: View, depth: Dim, runs: int) -> Value:
    volume = product([*result.shape, depth])
    if not scope.function.module.target.outruns_blas or runs * interval(volume)[1] < _WORTH_BLOCKS:
        return NULL
    return _declared(scope, abi.blocked_product(result.array.dtype))


def _kind(view: View) -> Value:
    return constant(abi.BLAS_KINDS[view.array.dtype])


def _strides(view: View) -> tuple[Dim, ...]:
    assert view.layout is not None
    return view.layout[1]


def _strided(scope: Scope, view: View) -> list[Value]:
    return [view_address(scope, view), *(emit_dim(scope, stride) for stride in _strides(view))]


def _is_singular(scope: Scope, status: Value) -> Value:
    """Any other failure ends the call."""
    f = scope.function
    is_singular = f.compare("eq", status, constant(abi.SINGULAR, INT32))
    scope.leave_if(f.binary("xor", f.compare("ne", status, constant(0, INT32)), is_singular))
    return is_singular


def _address_of(scope: Scope, name: str, dtype: DType) -> Value:
    return _declared(scope, abi.numpy_symbol(name, dtype))


def _declared(scope: Scope, symbol: str) -> Value:
    scope.function.module.declare(symbol, "void", [])
    return Value(f"@{symbol}", POINTER)


def _emit_sort(scope: Scope, sort: Sort) -> None:
    f, (keys,) = scope.function, sort.inputs
    lines = [view_address(scope, line) for line in dict.fromkeys([keys, *sort.outputs])]
    length, dtype = emit_dim(scope, keys.shape[0]), keys.array.dtype
    with f.if_then(f.compare("sgt", length, constant(1))):
        status = f.call(abi.numpy_symbol(sort.name, dtype), INT32, [*lines, length, _address_of(scope, "array", dtype)])
        with f.if_then(f.compare("slt", status, constant(0, INT32)), likely=False):
            scope.runtime("cw_allocate", POINTER, constant(abi.IMPOSSIBLE_SIZE))
            scope.leave()


def _emit_gufunc(scope: Scope, gufunc: Gufunc) -> Value:
    """An input that it changes is among its outputs too."""
    outputs = [view for view in gufunc.outputs[:-1] if view not in gufunc.inputs]
    views, count = (*gufunc.inputs, *outputs), outputs[0].shape[0]
    labels = re.findall(r"\w+", abi.GUFUNCS[gufunc.name].signature or "")
    cores = dict(zip(labels, (extent for view in views for extent in view.shape[1:]), strict=True))
    steps = [[stride * view.array.dtype.itemsize for stride in _strides(view)] for view in views]
    dims = [count, *cores.values(), *(own[0] for own in steps), *(step for own in steps for step in own[1:])]
    slots = Slots.on_stack(scope, len(views) + len(dims))
    slots.put(0, *(view_address(scope, view) for view in views), *(emit_dim(scope, dim) for dim in dims))
    arrays = map(slots.at, (0, len(views), len(views) + 1 + len(cores)))
    loop = _address_of(scope, gufunc.name, gufunc.inputs[0].array.dtype)
    return scope.runtime("cw_gufunc", INT32, loop, *arrays)
