"""The fine print of Python's operators and iterators, which a stand-in for a value must keep to."""

import enum
import functools
import itertools
import operator
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import clearwing as cw
from tests.capture.programs import GRID, LONG, Programs, X, refusal_of

program = Programs()
test_agrees_with_python = program.test()


class Kind(enum.IntEnum):
    ONE, TWO = 1, 2


class Flags(enum.IntFlag):
    LOW, HIGH = 1, 2


@program(X, X * 3)
def an_enum_is_a_python_integer(x):
    k, either = int(x[0]), x[1] if x[0] > 1 else 2
    return (k == Kind.ONE) + (k < Kind.TWO), np.ones(1, "f") * (Kind.TWO * k), either * Kind.TWO, repr(k | Flags.HIGH)


class Vector:
    def __init__(self, parts):
        self.parts = parts

    def __add__(self, other):
        return "mine"

    def __rmul__(self, factor):
        return factor * self.parts


class Arrow(Vector):
    def __radd__(self, other):
        return "the subclass's"


@program(X)
def reflected_methods(x):
    arrow = Arrow(np.ones(2, "f"))
    return x[0] * arrow, Vector(x) + arrow, arrow + arrow, arrow.__add__ == arrow.__add__


@program(LONG)
def operators_as_functions(x):
    parts, few = [[v for v in x if v > 0], [v for v in x if v < 0]], [1]
    if x[1] < 0:
        operator.iadd(few, [2])
    return functools.reduce(operator.concat, parts), functools.reduce(operator.iadd, parts, []), few


@program(LONG)
def adding_to_a_list(x):
    kept, plain, seen = [v for v in x if v > 0], [1.0, 2.0], {1}
    kept += kept
    plain += x[0]
    seen.update([2], [3])
    return kept, plain, seen, (1, 2).__getitem__(0) if x[1] > 0 else 0


@program(X, LONG)
def each_item_is_taken_once(x):
    for i, (a, b) in enumerate(itertools.pairwise(x)):
        x[i + 1] = (a + b) / 2
    return list(itertools.pairwise(np.random.rand() for _ in range(3)))


@program((X[:4], [1.0, 2.0, 3.0]))
def combinations_are_of_the_items_at_the_start(x, values):
    for _, b in itertools.combinations(x, 2):
        x[-1] += b
    for a, _ in itertools.product(values, values):
        values[-1] += a


@program(X, LONG, X[:2])
def zip_takes_one_too_many(x):
    return list(zip((np.random.rand() for _ in range(11)), map(print, range(20)), x)), np.random.rand()


@program((X, 3), (X, -1))
def counts_and_starts(x, count):
    return np.fromiter((v for v in x if v > 0), float, count), list(itertools.accumulate(x, initial=0))


@program(X)
def a_number_has_no_iterator(x):
    try:
        iter(x[0])
    except TypeError:
        return None
    return x


@program(np.array([2, 3]), np.array([4, 0]))
def a_size_that_is_an_array(shape):
    noise = np.random.normal(size=shape)
    return noise.shape, noise + 1


class Box:
    def __init__(self, x):
        self.kept, self.spare = x, x + 1
        if x[0] > 0:
            del self.spare


@program(X, -X, raises=...)
def deleting_an_attribute(x):
    return Box(x).kept, Box(x).spare


@program(X)
def error_settings_are_put_back(x):
    old = np.seterr(divide="ignore")
    y = 1 / np.floor(x)
    np.seterr(**old)
    return y, np.geterr() == old


PARABOLA = np.polynomial.Polynomial([1, 2, 3])


@program(X)
def a_polynomial_from_outside(x):
    return PARABOLA(x) + 1


@program((GRID, 0), (GRID, 1))
def a_shape_that_is_an_array(x, axis):
    shape = np.ones(2, int)
    shape[axis] = -1
    return x.reshape(shape)


def test_the_attributes_of_a_thread_are_seen():
    local = threading.local()
    scale = cw.jit(lambda x: x * getattr(local, "scale", 1.0), strict=True)
    assert scale(1.5) == 1.5
    local.scale = 2.0
    assert scale(1.5) == 3


def writes_the_dict(model):
    model.__dict__.update(a=5.0)
    return model.a


def replaces_an_item(model):
    vars(model)["a"] = 5.0
    return model.a


def reads_the_dict_afterwards(model):
    fields = vars(model)
    model.a = 5.0
    return fields["a"]


@pytest.mark.parametrize("function", [writes_the_dict, replaces_an_item, reads_the_dict_afterwards])
def test_attributes_under_two_names_are_refused(function):
    assert "`__dict__`" in refusal_of(function, SimpleNamespace(a=1.0))[0]
