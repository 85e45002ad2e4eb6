"""Calls into NumPy's OpenBLAS, which is held to one thread while compiled code uses it.

Its workers and ours would otherwise spin against each other. The user's setting comes back before each
host call, and when the last call that uses OpenBLAS ends.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from clearwing.backends.llvm import abi
from clearwing.runtime.dsl import (
    F32,
    F64,
    I32,
    I64,
    PTR,
    VOID,
    Global,
    Operand,
    Struct,
    Value,
    as_value,
    atomic_load,
    atomic_store,
    external,
    function,
    maximum,
    return_,
    select,
    stack,
    string,
    when,
)
from clearwing.runtime.native import memory, system
from clearwing.runtime.native.state import CALL

LETTERS = "sdcz"  # In the order of `abi.BLAS_KINDS`.
PATTERNS = ("cblas_?gemm", "cblas_?gemv", "cblas_?syrk", "?gesv_", "?potrf_")
IMPORTS = (
    "openblas_get_num_threads",
    "openblas_set_num_threads",
    *(pattern.replace("?", letter) for pattern in PATTERNS for letter in LETTERS),
)
"""The routines that the loader resolves, by their names without NumPy's prefix and suffix."""

ROW_MAJOR, AS_IS, TRANSPOSED, LOWER = 101, 111, 112, 122

_get_threads = external("openblas_get_num_threads", I32)
_set_threads = external("openblas_set_num_threads", VOID, I32)
_hold = Global("hold", Struct(lock=I64, calls=I64, user_threads=I32))


@function(VOID)
def _restore_threads() -> None:
    with system.locked(_hold.address("lock")):
        _hold.calls -= 1
        with when((_hold.calls == 0) & (_get_threads() == 1)):
            _set_threads(_hold.user_threads)


@function(VOID, CALL)
def hold_to_one_thread(call: Value) -> None:
    hook = call.root.address("restore_blas")
    with when(atomic_load(hook).is_null), system.locked(_hold.address("lock")), when(hook[0].is_null):
        with when(_hold.calls == 0):
            _hold.user_threads = _get_threads()
            _set_threads(1)
        _hold.calls += 1
        atomic_store(hook, _restore_threads)


@function(VOID)
def cw_reset_blas() -> None:
    """For the child of a fork, where the calls of other threads will never end."""
    with when(_hold.calls > 0):
        _set_threads(_hold.user_threads)
    _hold.lock, _hold.calls = 0, 0


def _by_reference(*operands: Operand) -> Value:
    values = [as_value(operand) for operand in operands]
    cell = stack(values[0].type, len(values))
    for position, value in enumerate(values):
        cell[position] = value
    return cell


def _factor(letter: str, number: float) -> Value:
    """CBLAS takes a real factor by value, and a complex one by reference."""
    real = F32 if letter in "sc" else F64
    return as_value(number, real) if letter in "sd" else _by_reference(as_value(number, real), as_value(0.0, real))


def call_routine(pattern: str, kind: Value, arguments: Callable[[Value, Value], Sequence[Operand]]) -> None:
    """Calls the routine for `kind`. `arguments` is given the factors one and zero."""
    for position, letter in enumerate(LETTERS):
        with when(kind == position):
            values = [as_value(operand) for operand in arguments(_factor(letter, 1.0), _factor(letter, 0.0))]
            external(pattern.replace("?", letter), VOID, *(value.type for value in values))(*values)


def _status(info: Value) -> Value:
    return select(info[0] != 0, abi.SINGULAR, 0).to(I32)


@function(I32, CALL, I64, I64, I64, PTR, PTR)
def cw_gesv(call: Value, kind: Value, n: Value, columns: Value, a: Value, b: Value) -> Value:
    hold_to_one_thread(call)
    pivots = memory.cw_allocate(call, n * I64.size)
    with when(pivots.is_null):
        return_(1)
    order, width, leading, info = (_by_reference(number) for number in (n, columns, maximum(n, 1), as_value(0)))
    call_routine("?gesv_", kind, lambda *_: (order, width, a, leading, pivots.data, b, leading, info))
    memory.cw_release(call, pivots)
    return _status(info)


@function(I32, CALL, I64, I64, PTR)
def cw_potrf(call: Value, kind: Value, n: Value, a: Value) -> Value:
    hold_to_one_thread(call)
    order, leading, info = (_by_reference(number) for number in (n, maximum(n, 1), as_value(0)))
    call_routine("?potrf_", kind, lambda *_: (string("L"), order, a, leading, info, len("L")))
    return _status(info)
