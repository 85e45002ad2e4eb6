"""The functions of `math` on whole numbers, and `pow` with a modulus."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from clearwing.array.checks import check, elementwise
from clearwing.array.control import either, for_each, repeat_while
from clearwing.array.convert import as_dim, as_tensor, constant
from clearwing.array.python_builtins import choose, on_traced, to_int
from clearwing.array.python_math import as_double
from clearwing.array.python_numbers import require_fit, type_of
from clearwing.array.registry import NotNative, call
from clearwing.array.routines import emit_call
from clearwing.array.scalars import NumpyScalar, python_scalar
from clearwing.array.trace import builder, current_trace
from clearwing.ir.types import BOOL, INT64, Tensor

_FACTORIALS = np.array([math.factorial(n) for n in range(21)])  # All that fit 64 bits.
_LARGEST_MODULUS = math.isqrt(2**63)  # Whose residues can be multiplied in 64 bits.


def _whole(value: Any) -> Any:
    return abs(call(operator.index, value))


@on_traced(math.gcd)
def _gcd(*integers: Any) -> Any:
    values = [as_tensor(_whole(integer), INT64) for integer in integers]
    return python_scalar(functools.reduce(functools.partial(elementwise, "gcd"), values))


@on_traced(math.lcm)
def _lcm(*integers: Any) -> Any:
    return functools.reduce(lambda a, b: a // call(max, call(math.gcd, a, b), 1) * b, map(_whole, integers))


@on_traced(math.isqrt)
def _isqrt(n: Any, /) -> Any:
    number = call(operator.index, n)
    check(number >= 0, ValueError, "isqrt() argument must be nonnegative")
    root = python_scalar(builder().cast(np.sqrt(as_double(number)).read(), INT64))
    # Rounding to a double can only push the root one too high.
    return root - choose(root > number // call(max, root, 1), 1, 0)


def _natural(value: Any) -> Any:
    number = call(operator.index, value)
    check(number >= 0, ValueError, "the argument must be a non-negative integer")
    return number


@on_traced(math.factorial)
def _factorial(n: Any, /) -> Any:
    number = _natural(n)
    require_fit(as_tensor(number >= len(_FACTORIALS), BOOL))
    return to_int(constant(_FACTORIALS)[call(min, call(max, number, 0), len(_FACTORIALS) - 1)])


@on_traced(math.comb)
def _comb(n: Any, k: Any, /) -> Any:
    n, k = _natural(n), _natural(k)

    def step(done: Any, ways: Any) -> tuple[Any]:
        """`ways * (n - done) // (done + 1)`, which overflows only if its result does."""
        common = call(math.gcd, ways, done + 1)
        return (to_int(ways) // common * ((n - done) // ((done + 1) // common)),)

    return to_int(for_each(as_dim(call(min, k, n - k)), step, call(int, k <= n))[0])


@on_traced(math.perm)
def _perm(n: Any, k: Any = None, /) -> Any:
    if k is None:
        return _factorial(n)
    n, k = _natural(n), _natural(k)
    is_possible = call(int, k <= n)
    return to_int(for_each(as_dim(k * is_possible), lambda done, ways: (to_int(ways) * (n - done),), is_possible)[0])


@on_traced(pow)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    arguments = base, exp, mod
    fit = all(type_of(number) is int and as_tensor(number).dtype == INT64 for number in arguments)
    if not fit or not current_trace().is_for_cpu:
        raise NotNative("`pow` with a modulus is native only for Python integers of 64 bits")
    number, exponent, modulus = (NumpyScalar(as_tensor(argument)) for argument in arguments)

    def step(left: Any, square: Any, total: Any) -> tuple[Any, ...]:
        return left >> 1, square * square % modulus, np.where(left & 1, total * square % modulus, total)

    def by_squaring() -> Any:
        return repeat_while(lambda left, *_: left > 0, step, exponent, number % modulus, 1 % modulus)[2]

    def by_python() -> Any:
        return NumpyScalar(*emit_call(pow, arguments, {}, [Tensor(INT64)]))

    return to_int(either((exponent >= 0) & (modulus > 0) & (modulus <= _LARGEST_MODULUS), by_squaring, by_python))
