"""What a function that has fallen back spends on its helpers and its guards."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import clearwing as cw

pytestmark = pytest.mark.filterwarnings("ignore::clearwing.FallbackWarning")

X = np.arange(500.0)
TRIPS = 3000


def compiled_calls(jitted, helper):
    return jitted.dispatcher.helpers._dispatchers[id(helper.__code__)][1].info().hits


def repeat(helper, argument, trips):
    eval("0")
    for _ in range(trips):
        result = helper(argument)
    return result, sys._getframe().f_code is repeat.__code__


def double(x):
    return x * 2


def square_sum(items):
    total = 0.0
    for i in range(5):
        total += items[i] ** 2
    return total


def nudge(body):
    body.x, body.y = body.y * 0.5 + 1.0, body.x * 0.5


def first_few(items):
    return sum(items[i] for i in range(100))


def smooth(x):
    return 0.25 * x[2:] + 0.5 * x[1:-1] + 0.25 * x[:-2]


def awkward(x):
    eval("0")
    return smooth(x)


def awkward_in_vain(x):
    eval("0")
    return double(x)


@pytest.mark.parametrize(
    ("helper", "argument"),
    [
        (double, 1.5),
        (square_sum, [1.0, 2.0, 3.0, 4.0, 5.0]),
        (nudge, SimpleNamespace(x=1.0, y=2.0)),
        (first_few, [1.0] * 2000),
        (awkward_in_vain, 1.5),
        (abs, -1.5),
    ],
)
def test_a_helper_that_gains_nothing_is_left_to_python(helper, argument):
    jitted = cw.jit(repeat)
    assert jitted(helper, argument, TRIPS) == (helper(argument), False)
    assert jitted(helper, argument, TRIPS) == (helper(argument), True)


@pytest.mark.parametrize("helper", [smooth, awkward])
def test_a_helper_that_gains_stays_compiled(helper):
    jitted = cw.jit(repeat)
    np.testing.assert_allclose(jitted(helper, X, TRIPS)[0], smooth(X))
    assert compiled_calls(jitted, smooth) >= TRIPS - 2


def test_each_site_decides_for_itself():
    def both(x):
        eval("0")
        return [(double(1.5), smooth(x)[0]) for _ in range(TRIPS)]

    jitted = cw.jit(both)
    assert jitted(X) == both(X)
    assert compiled_calls(jitted, double) < TRIPS // 2 < compiled_calls(jitted, smooth)


def test_a_new_sort_of_call_wakes_the_sites():
    jitted = cw.jit(repeat)
    jitted(double, 1.5, TRIPS)
    jitted(smooth, X, TRIPS)
    assert compiled_calls(jitted, smooth) == TRIPS - 1


def test_callees_and_arguments_are_evaluated_once_and_in_order():
    def program(log):
        eval("0")
        note = lambda value: log.append(value) or value
        for i in range(TRIPS):
            note(double)(x=note(double(double(double(double(double(double(last := i))))))))
            note(square_sum)([note(0.5 * k) for k in range(5)])
        return log, last

    assert cw.jit(program)([]) == program([])


def total_mass(bodies, exact):
    total = sum(body.mass for body in bodies)
    return eval("total") if exact or bodies[50].label is None else total


def test_a_refusal_keeps_only_the_guards_that_tell_sorts_of_call_apart():
    def bodies(odd="body"):
        return [SimpleNamespace(mass=float(i), label=odd if i == 50 else "body") for i in range(100)]

    jitted = cw.jit(total_mass)
    for _ in range(20):
        assert jitted(bodies(), True) == jitted(bodies(None), False) == 4950
    assert [len(refusal.guards) < 30 for refusal in jitted.dispatcher.refusals] == [True, True]
    assert jitted(bodies(), False) == 4950
    assert (jitted.cache_info().fallbacks, jitted.cache_info().size) == (40, 1)


def test_a_refusal_keeps_the_odd_item_of_a_long_list():
    jitted = cw.jit(lambda items: [eval("0") if item is None else item * 2 for item in items])
    items = [1.0, 2] * 100
    assert jitted([*items[:150], None, *items[151:]])[150] == 0
    assert jitted(items) == [2.0, 4] * 100
    assert (jitted.cache_info().fallbacks, jitted.cache_info().size) == (1, 1)


def test_a_refusal_looks_only_at_the_start_of_a_list_of_numbers():
    jitted = cw.jit(lambda items: eval("0") if type(items[0]) is float else sum(items))
    assert [jitted(items) for items in ([1.0] * 500, [1.0] * 499 + [None], [1] * 500)] == [0, 0, 500]
    assert (jitted.cache_info().misses, jitted.cache_info().size) == (2, 1)
