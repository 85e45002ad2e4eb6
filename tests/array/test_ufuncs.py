import itertools
import operator

import numpy as np
import pytest

from clearwing.array.ufuncs import UFUNCS
from clearwing.ir import ops
from tests.array.harness import DTYPES, Traces, agree, layouts, numbers, special, via

BY_NAME = sorted(UFUNCS, key=lambda ufunc: ufunc.__name__)
FIXED = (False,)


def test_every_numeric_elementwise_ufunc_is_native():
    everything = {value for value in vars(np).values() if isinstance(value, np.ufunc) and value.signature is None}
    assert everything - UFUNCS == {np.isnat}


@pytest.mark.parametrize("ufunc", BY_NAME, ids=lambda ufunc: ufunc.__name__)
def test_special_values_in_every_dtype(ufunc):
    for dtype in DTYPES:
        values = special(dtype)
        if ufunc in (np.fmax, np.fmin, np.maximum, np.minimum) and dtype.kind == "f":
            values = values[1:]  # Which of two zeros is the greater depends on the CPU.
        if ufunc is np.ldexp:
            agree(ufunc, values[:, None], special(np.int32), modes=FIXED)
        else:
            agree(ufunc, *[values[:, None], values][: ufunc.nin], modes=FIXED)


@pytest.mark.parametrize("ufunc", [np.add, np.less, np.left_shift])
def test_promotion_between_arrays(ufunc):
    for left, right in itertools.product(DTYPES, repeat=2):
        agree(ufunc, special(left)[:, None], special(right), modes=FIXED)


@pytest.mark.parametrize(
    "number", [True, 3, -1, 300, 2**63 - 1, 2.5, 1e300, 1 + 2j, np.float32(2), np.int64(-3)], ids=repr
)
def test_python_numbers_are_weak_whether_constant_or_traced(number):
    for operation, dtype in itertools.product((operator.add, operator.truediv, operator.ge, np.logical_or), DTYPES):
        array = special(dtype)
        agree(lambda a: operation(a, number), array, modes=FIXED)
        agree(operation, number, array, modes=FIXED)


@pytest.mark.parametrize("number", [2**63, 2**64, -(2**70)])
def test_integers_beyond_int64(number):
    for dtype in (np.uint8, np.int64, np.uint64, np.float32):
        agree(lambda a: (a < number, number == a), special(dtype))
        agree(lambda a: a + number, special(dtype))


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 7, -1, -2, -3, 0.5, -0.5, 1.5, -1.5, 2.0, 2.5])
def test_constant_powers(exponent):
    for dtype in DTYPES:
        values = special(dtype)[1:-1] if dtype.kind == "c" else special(dtype)
        agree(lambda a: (a**exponent, np.power(a, exponent)), values, modes=FIXED)
    for value in special(float):
        agree(lambda x: x**exponent, value, modes=FIXED)


def test_small_powers_need_no_pow():
    traced = Traces(lambda a: (a**2, a**3, a**-2, a**0.5, a**-1.5), [numbers(3)])
    assert ops.Elementwise("power") not in traced.ops()


def test_negative_integer_powers_raise_only_if_computed():
    agree(operator.pow, numbers(3, dtype=int), np.array([1, -1, 2]))
    agree(operator.pow, np.zeros(0, int), -1)
    agree(lambda a, b: np.power(a, b, out=a, where=b > 0), numbers(3, dtype=int), np.array([1, -1, 2]))


def test_results_have_numpy_layout():
    for left, right in itertools.combinations_with_replacement(layouts(2, 3, 4), 2):
        agree(lambda a, b: (a + b, -a, a * b[0], a[:, :1] + b[:1], a.T - 1, np.where(a > 3, a, b)), left, right)
    agree(lambda a: (np.add(a, 1, order="F"), np.add(a.T, 1, order="C")), numbers(2, 3))


@pytest.mark.parametrize("left", [(), (1,), (3,), (0,), (2, 1), (2, 3), (1, 4)])
def test_broadcasting(left):
    for right in [(), (1,), (3,), (0,), (4,), (2, 1), (3, 3)]:
        agree(operator.add, numbers(*left), numbers(*right))
        agree(operator.iadd, numbers(*left), numbers(*right))


def test_a_failed_broadcast_names_the_shapes():
    args = [numbers(2, 3), numbers(4)]
    with pytest.raises(ValueError, match=r"broadcast together with shapes \(2,3\) \(4,\)"):
        Traces(operator.add, args, symbolic=True).run(args)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: np.add(a, b, a),
        lambda a, b: np.add(a[::-1], 1, out=(a,)),
        lambda a, b: np.add(1, 2, out=a),
        lambda a, b: np.add(a, 0.5, out=b),
        lambda a, b: np.add(a, 0.5, out=b, casting="unsafe"),
        lambda a, b: np.multiply(a, b, out=a, where=b > 2),
        lambda a, b: np.negative(b, out=a, where=[True, False, True, True]),
        lambda a, b: np.negative(b, out=a, where=b),
        lambda a, b: np.add(a, b, dtype=np.float32),
        lambda a, b: np.add(a, b, dtype=np.int8),
        lambda a, b: np.divmod(a, 3, out=(None, a)),
        lambda a, b: np.add(a, b, out=a[0]),
        lambda a, b: np.add(a, b, out=np.broadcast_to(a, (4,))),
        lambda a, b: (a + [1, 2, b[0], 4], (1, 2, 3, 4) * b, a - range(4)),
        lambda a, b: (np.add.outer(a, b), np.subtract.outer(2, b), divmod(a, b), abs(-a), +b, ~b),
        lambda a, b: (np.float32(2) * a, np.float64(2) < b, np.int8(2) ** b[0]),
        lambda a, b: (1j * a[0], a[0] * 1j, 2.0 * a[0], [0] * np.int64(2)),
        lambda a, b: (via(np.sqrt)(2), via(np.add)(1, 2.5), via(np.less)(1, 2), via(np.negative)(2**63)),
        lambda a, b: operator.ipow(a, 2),
        lambda a, b: operator.itruediv(b, 2),
        lambda a, b: (a[0] == None, a[0] != "text") == (False, True),  # noqa: E711
    ],
)
def test_options_and_operators(function):
    agree(function, numbers(4), numbers(4, dtype=int))


def test_byte_swapped_operands():
    agree(lambda a: (a + a, operator.iadd(a, 1), a[0], a.sum()), numbers(3, dtype=">f8"))
    agree(
        lambda a: (a.copy(), a[[0, 1]], a[a > 2], a.T.ravel(), np.zeros_like(a), a.astype(">i2")),
        numbers(2, 3, dtype=">f8"),
    )
