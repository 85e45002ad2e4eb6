"""What cannot be compiled is refused with its reason and its line."""

import ast
import contextlib
import functools
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize

from tests.capture.programs import LONG, X, refusal_of

CASES = []


def refused(reason, line):
    def add(function):
        CASES.append(pytest.param(function, reason, line, id=function.__name__))
        return function

    return add


@refused("exception from compiled code", "return x[int(x[0])]")
def catches_after_an_effect(x):
    x[1] = 0
    try:
        if x[2]:
            return x[int(x[0])]
    except IndexError:
        return None


@refused("`finally`", "k = x[int(x[0])]")
def cleans_up_with_a_later_value(x):
    x[1] = k = 0
    try:
        k = x[int(x[0])]
    finally:
        x[0] = k


@refused("Ctrl-C", "try:")
def goes_on_after_ctrl_c(x):
    try:
        while x[0] < 9:
            x = x + 1
    except KeyboardInterrupt:
        pass
    return x


@refused("floating-point errors", 'with np.errstate(all="raise"):')
def traps(x):
    with np.errstate(all="raise"):
        return 1 / x


@refused("context manager", "with contextlib.suppress(IndexError):")
def suppresses(x):
    with contextlib.suppress(IndexError):
        x[int(x[0])] = 1


@refused("class", "class Local:")
def defines_a_class(x):
    class Local:
        pass


@refused("`async`", "async def later():")
def defines_a_coroutine(x):
    async def later():
        pass


@refused("`except*`", "try:")
def catches_groups(x):
    try:
        pass
    except* ValueError:
        pass


def listens():
    heard = yield 1
    yield heard


@refused("value of `yield`", "heard = yield 1")
def sends(x):
    return list(listens())


@refused("used again", "return sum(values) + sum(values)")
def reuses_a_generator(x):
    values = (v for v in x)
    return sum(values) + sum(values)


@refused("in step", "return list(zip(filter(None, x), filter(None, x)))")
def zips_two_filters(x):
    return list(zip(filter(None, x), filter(None, x)))


@refused("nest more than", "return v if v < 1 else halve(v / 2)")
def recurses_on_data(x):
    def halve(v):
        return v if v < 1 else halve(v / 2)

    return halve(x[0])


@refused("handed to code", "return scipy.optimize.brentq(lambda t: t - x[0], -9, 9)")
def passes_a_callback(x):
    return scipy.optimize.brentq(lambda t: t - x[0], -9, 9)


@functools.cache
def remembered(k):
    return k


@refused("keeps state", "return x * remembered(2)")
def calls_a_cache(x):
    return x * remembered(2)


@refused("looks into", 'return eval("x")')
def evaluates_text(x):
    return eval("x")


@refused("`is` compares", "return y is x")
def asks_which_array(x):
    y = x if x[0] > 0 else -x
    return y is x


@refused("after the call has had an effect", "return (0,) * int(x[1])")
def needs_a_value_too_late(x):
    x[0] = 1
    return (0,) * int(x[1])


@refused("deleting an attribute", "del remembered.note")
def deletes_an_attribute(x):
    del remembered.note


@refused("is set inside", "y.shape = (1, -1)")
def reshapes_on_one_path(x):
    y = x + 1
    if x[0] > 0:
        y.shape = (1, -1)
    return y


FIRST = SECOND = (X, 1.5)


@refused("two tuples", "return x if FIRST is SECOND else -x")
def compares_tuples_by_identity(x):
    return x if FIRST is SECOND else -x


def test_a_write_through_strides_that_may_overlap():
    def smear(x):
        windows = np.lib.stride_tricks.as_strided(x, (2, 2), (8, 8))
        windows[0, 1], windows[1, 0] = 5, 7
        return windows[0, 1]

    assert "overlap itself" in refusal_of(smear, X.copy())[0]


@pytest.mark.parametrize(("function", "reason", "line"), CASES)
def test_reason_and_line(function, reason, line):
    found = refusal_of(function, X.copy())
    assert reason in found[0]
    assert found[1] == line


def test_a_program_that_unrolls_too_far(monkeypatch):
    def endless(x):
        for _ in [None] * 200:
            for _ in [None] * 200:
                x = x + 1
        return x

    monkeypatch.setattr("clearwing.capture.limits.NODES", 500)
    assert "too large" in refusal_of(endless, LONG)[0]


def test_every_kind_of_statement_and_expression_occurs_in_these_tests():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in Path(__file__).parent.glob("test_*.py"))
    functions = (node for tree in trees for node in tree.body if isinstance(node, ast.FunctionDef))
    seen = {type(node).__name__ for function in functions for node in ast.walk(function)}
    kinds = {kind.__name__ for base in (ast.stmt, ast.expr, ast.pattern) for kind in base.__subclasses__()}
    only_in_coroutines, needs_newer_syntax = {"AsyncFor", "AsyncWith", "Await"}, {"TypeAlias"}
    assert kinds - seen - only_in_coroutines - needs_newer_syntax == set()
