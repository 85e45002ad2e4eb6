import functools
import itertools

import numpy as np
import pytest

import clearwing as cw
from clearwing.array.ufuncs import UFUNCS
from tests.array.harness import DTYPES, agree, layouts, numbers, special, via
from tests.oracle import check

REDUCTIONS = "sum prod min max any all mean var std argmin argmax cumsum cumprod".split()


@pytest.mark.parametrize("name", REDUCTIONS)
def test_dtypes(name):
    for dtype in DTYPES:
        agree(lambda a: (getattr(a, name)(), getattr(np, name)(a, 0)), numbers(2, 3, dtype=dtype), modes=(False,))
    agree(getattr(np, name), special(float))


@pytest.mark.parametrize("name", REDUCTIONS)
def test_axes_and_layouts(name):
    options = [{}] if name.startswith("cum") else [{}, {"keepdims": True}]
    for array, axis, more in itertools.product(layouts(2, 3, 4)[2:], (None, 0, -2, (0, 2), (), 3), options):
        if not (name.startswith(("cum", "arg")) and isinstance(axis, tuple)):
            agree(lambda a: getattr(a, name)(axis=axis, **more), array, modes=(axis == 0,))


@pytest.mark.parametrize("name", REDUCTIONS)
def test_empty_arrays_and_scalars(name):
    for shape, axis in itertools.product([(0,), (0, 3), (3, 0), ()], (None, 0)):
        agree(lambda a: getattr(np, name)(a, axis), numbers(*shape))
    agree(getattr(np, name), 2.5)
    agree(lambda x: getattr(x, name)(), np.int8(3))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: (a.sum(dtype="i1"), a.sum(0, "f4"), a.mean(dtype="f4"), a.mean(0, int), a.cumsum(1, "u1")),
        lambda a: (a.sum(initial=5), a.max(0, initial=7), a[:0].min(initial=3), a.prod(1, initial=a[0, 0])),
        lambda a: (
            a.sum(1, where=a > 4),
            a.max(where=a < 6, initial=0),
            a.mean(0, where=a > 2),
            (a > 3).all(where=a > 5),
        ),
        lambda a: a.max(where=a > 2),
        lambda a: (a.var(ddof=1), a.std(0, ddof=3), a.var(1, where=a > 1), np.var(a, correction=0.5)),
        lambda a: np.std(a, 1, mean=a.mean(1, keepdims=True)),
        lambda a: (a.sum(0, out=a[0]), a.mean(1, out=a[:, 1]), a.cumsum(0, out=a), a.max(0, a[2]), a.std(0, out=a[1])),
        lambda a: a.sum(0, out=a[:, 0]),
        lambda a: a.sum((0, 0)),
        lambda a: (
            np.add.reduce(a),
            np.fmax.reduce(a, None),
            np.logical_xor.reduce(a > 4),
            np.bitwise_or.reduce(a > 9, 1),
        ),
        lambda a: (np.bitwise_and.reduce(a.astype("u1")), via(np.logical_and.reduce)([a > 2, a < 9])),
        lambda a: (np.maximum.accumulate(a), np.subtract.accumulate(a, 1), np.logical_or.accumulate(a > 9)),
        lambda a: np.bitwise_and.reduce(a),
        lambda a: (np.subtract.reduce(a), np.gcd.reduce(a.astype(int) * 3, 1), np.hypot.reduce(a[0])),
    ],
)
def test_options(function):
    agree(function, numbers(3, 4))


SHAPES = [(), (3,), (2,), (2, 3), (3, 2), (3, 0), (0, 3), (4, 2, 3), (4, 3, 2), (1, 3, 3), (5, 1, 3, 3)]


@pytest.mark.parametrize("left", SHAPES, ids=str)
def test_matmul_shapes(left):
    for right in SHAPES:
        agree(lambda a, b: a @ b, numbers(*left), numbers(*right))


def test_matmul_dtypes_and_layouts():
    for dtype in DTYPES:
        agree(np.matmul, numbers(2, 3, dtype=dtype) * np.dtype(dtype).type(9), numbers(3, 2, dtype="u1") > 2)
    for array in layouts(2, 3, 4, 4):
        agree(lambda a: (a @ a, a[0, 0].T @ a[0, 1].T, a @ [1, 2, 3, 4]), array)
    agree(lambda a: (np.matmul(a, a, out=a), a.__imatmul__(a.T)), numbers(3, 3))


@pytest.mark.parametrize("dtype", DTYPES[:-2], ids=str)
def test_where_clip_and_round(dtype):
    values = special(dtype)
    for low, high in [(0, 2), (-300, 300), (None, 1.5), (1, None), (None, None), (3, 1), (np.nan, 1), (np.int8(1), 5)]:
        agree(lambda a: np.clip(a, low, high), values[2:], modes=(False,))
        agree(lambda a, low, high: a.clip(low, high), values[2:], low, high, modes=(False,))
    for other in (0, -1, 300, 2.5, np.float32(1)):
        agree(lambda a, b: (np.where(a, a, b), np.where(a[0], other, a[1]), np.where(a > 1, 1, 0)), values, other)
    for places in (0, 1, -1):
        agree(lambda a: (np.round(a, places), a[1].round(places)), values, may_refuse=dtype.kind != "f", exact=True)


def test_clip_and_round_layouts():
    for array in layouts(2, 3, 4):
        agree(lambda a: (np.clip(a, 3, a[0]), np.round(a / 7, 2), np.round(a), np.round(a * 1j, 1)), array)
    agree(lambda a: (np.clip(a, 2, 4, out=a), np.clip(a, max=3), np.round(a / 3, 1, a)), numbers(5))


def _named(ufuncs):
    return pytest.mark.parametrize("ufunc", sorted(ufuncs, key=str), ids=lambda ufunc: ufunc.__name__)


_STEPS = np.array([2.0, 3.0, 5.0])


def _operands(ufunc):
    """A small table in each of two dtypes that the ufunc can combine with itself."""
    codes = [code for code in "?ld" if f"{code * ufunc.nin}->{code}" in ufunc.types]
    return [(numbers(3, 4) % 4 - 1).astype(code) for code in codes[-2:]]


@_named(ufunc for ufunc in UFUNCS if (ufunc.nin, ufunc.nout) == (2, 1))
def test_every_binary_ufunc_reduces_and_accumulates(ufunc):
    for array in _operands(ufunc):
        agree(
            lambda a: (ufunc.reduce(a), ufunc.reduce(a[:1, 2]), ufunc.accumulate(a.T, 1), ufunc.outer(a[0], a)), array
        )
        agree(lambda a: ufunc.reduce(a, None), array, modes=(False,))
        agree(lambda a: (ufunc.accumulate(a), ufunc.reduce(a)), array[:0])
        if array.dtype.kind == "f" and ufunc.reduce(_STEPS) != functools.reduce(ufunc, _STEPS):
            pytest.xfail("with AVX-512, NumPy's own reduction along a row skips elements")
        agree(lambda a: ufunc.reduce(a, 1, keepdims=True, initial=1, where=a[0] != 0), array, modes=(False,))


@pytest.mark.parametrize("ufunc", [np.power, np.arctan2])
def test_a_reduction_takes_every_element_of_a_row(ufunc):
    result = cw.jit(lambda a: ufunc.reduce(a), strict=True)(_STEPS)
    assert result == pytest.approx(functools.reduce(ufunc, _STEPS), rel=1e-15)


@_named(ufunc for ufunc in UFUNCS if ufunc.nout == 1)
def test_every_ufunc_applies_at_places(ufunc):
    for array in _operands(ufunc) or [numbers(3, 4)]:
        for key, operand in [([0, 2, 0], [1, 2, 3, 1]), (([[1], [-2]], [0, 3]), 2), (slice(1), 1)]:
            agree(
                lambda a: ufunc.at(a, key, *[operand] * (ufunc.nin - 1)),
                array,
                modes=(False,),
                may_refuse=ufunc is np.power,
            )


@pytest.mark.parametrize("ufunc", [np.add, np.multiply, np.minimum, np.fmax, np.bitwise_xor, np.logical_or])
def test_reduceat(ufunc):
    for dtype, starts in itertools.product(
        "?Bi" if ufunc is np.bitwise_xor else "?BidfF", ([0, 2, 3], [3, 1, 1, 0], [], [0, 4], [-1])
    ):
        for shape, axis in [((4,), 0), ((4, 3), 0), ((2, 4, 3), -2)]:
            is_native = dtype in "?Bi" or (dtype != "F" and ufunc in (np.add, np.multiply, np.minimum, np.fmax))
            arguments = numbers(*shape, dtype=dtype), np.array(starts, int)
            may_refuse = not is_native or (ufunc is np.logical_or and dtype != "?")
            agree(lambda a, at: ufunc.reduceat(a, at, axis), *arguments, modes=(axis < 0,), may_refuse=may_refuse)


def test_reduceat_keeps_the_sign_of_a_sum_of_zeros():
    zeros = np.array([-0.0, -0.0, -0.0, 0.0, -1, 1, -0.0])
    check(lambda a, at: np.add.reduceat(a, at), zeros, np.array([0, 2, 4, 6, 0]), exact=True)


def test_at_with_a_wider_operand():
    for dtype in "f4", "i8", "?":
        agree(lambda a, b: np.add.at(a, [0, 1, 0], b), numbers(2, dtype=dtype), numbers(3) / 3, exact=True)


def test_a_sum_of_logarithms_keeps_small_terms():
    for values in [0, -50], [-np.inf, -np.inf], [np.inf, 1, np.inf], [np.nan, np.inf], [900, 900, 1]:
        agree(lambda a: (np.logaddexp.reduce(a), np.logaddexp2.reduce(a)), np.array(values, float))
    check(lambda a: np.logaddexp.accumulate(a), numbers(300) / 50)
