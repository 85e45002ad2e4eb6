import cmath
import copy
import itertools
import math
import operator

import numpy as np
import pytest

from clearwing.array.registry import lookup
from clearwing.ir import ops
from clearwing.support.errors import IntegerOverflow
from tests.array.harness import Traces, agree, numbers, via
from tests.oracle import check

INTEGERS = [0, 1, 3, -7, 2**62, -(2**63), 2**53 + 1]
FLOATS = [0.0, -0.0, 0.5, -2.5, 2.0**53, 1e308, math.inf, -math.inf, math.nan]
NUMBERS = [True, *INTEGERS, *FLOATS, 0j, 1.5 - 2j]
BINARY = "add sub mul truediv floordiv mod and_ xor lt ge eq".split()


@pytest.mark.parametrize("name", BINARY)
def test_binary_operators(name):
    operation = getattr(operator, name)
    for number, (left, right) in enumerate(itertools.product(NUMBERS, repeat=2)):
        if complex in (type(left), type(right)) and not all(abs(side) < 10 for side in (left, right)):
            continue
        outgrows = name in ("add", "sub", "mul", "floordiv") and max(abs(left), abs(right)) > 2**53
        agree(operation, left, right, modes=(number % 2 == 0,), may_refuse=outgrows)
        if number % 3 == 0:
            agree(lambda a: operation(a, right), left, modes=(True,), may_refuse=outgrows)


@pytest.mark.parametrize("operation", [operator.pow, operator.lshift, operator.rshift, divmod])
def test_powers_and_shifts(operation):
    for left, right in itertools.product(
        [0, 1, -3, 2**40, 0.0, -2.0, 1e200, math.inf, 1 + 1j], [0, 2, 3, -1, 70, 0.5, -2.0]
    ):
        leaves_its_type = right in (70, -1, 0.5) or left == 2**40
        agree(operation, left, right, may_refuse=leaves_its_type)
        agree(lambda a: operation(a, right), left, may_refuse=leaves_its_type)


@pytest.mark.parametrize("base", [-1, 2, 8, 2**31])
def test_powers_that_are_shifts_or_signs(base):
    for exponent in (0, 1, 2, 3, 20, 21, 62, 63, 64, 200):
        agree(lambda k: base**k, exponent, may_refuse=base**exponent >= 2**63)


def test_a_small_power_of_two_needs_no_check():
    jitted = check(lambda a: [a + 2**k + (3 << k) for k in range(len(a))][-1], np.arange(61))
    graph = jitted.dispatcher.variants[0].compilation.captured.graph
    assert not [
        node for node in graph.body.walk() if isinstance(node.op, ops.Check) and node.op.error is IntegerOverflow
    ]


@pytest.mark.parametrize(
    "function",
    [operator.neg, operator.pos, operator.invert, operator.not_, operator.index, abs, bool, int, float, complex, round],
)
def test_unary_functions(function):
    for value in [*NUMBERS, np.float32(2.5), np.uint64(2**63), np.int8(-4), np.array(1.5), numbers(2)]:
        agree(via(function), value, may_refuse=np.ndim(value) == 0 and abs(complex(value)) >= 2**63)


def test_an_overflow_asks_for_a_rerun():
    with pytest.raises(IntegerOverflow):
        Traces(operator.mul, [2**40, 2**40]).run([2**40, 2**40])


def test_index_arithmetic_stays_symbolic():
    traced = Traces(lambda a, i: a[(2 * i + 1) // 2 - i :], [numbers(4), 1], symbolic=True)
    assert traced.ops() == []


def test_long_expressions_are_bound_to_symbols():
    def churn(n):
        for step in range(60):
            n = (n * 3 + step) % 1009
        return n

    agree(churn, 5)
    assert ops.Bind() in Traces(churn, [5], symbolic=True).ops()


def _native(module):
    return sorted(name for name, value in vars(module).items() if callable(value) and lookup(value))


@pytest.mark.parametrize(
    "name",
    [name for name in _native(math) if name not in ("dist", "prod", "fsum", "comb", "perm", "factorial", "lgamma")],
)
def test_math(name):
    function = getattr(math, name)
    if name in "atan2 copysign fmod remainder hypot nextafter pow isclose gcd lcm ldexp".split():
        cases = itertools.product([0.0, -2.5, 3, 12, -8, 1e308, math.inf, math.nan], repeat=2)
    else:
        cases = [(value,) for value in [*FLOATS, 1.0, -1.0, 800.0, 24, 2**62 - 1, np.float32(0.25), 1j]]
    for args in cases:
        agree(via(function), *args, modes=(False,), may_refuse=1e308 in map(complex, args))


@pytest.mark.parametrize("name", [name for name in _native(cmath) if name != "rect"])
def test_cmath(name):
    for value in (0.3 - 0.4j, -4.0, 0, 1, 1j, 800 + 1j):
        agree(via(getattr(cmath, name)), value, *[1j] * (name == "isclose"), modes=(False,))


def test_min_and_max_keep_the_first_of_unordered_values():
    for values in itertools.permutations([1.0, math.nan, 0.0, -0.0], 3):
        agree(lambda *xs: (via(min)(*xs), via(max)(xs)), *values, modes=(False,))
        agree(lambda a: (via(min)(a[0], a[1]), via(max)(a + 0)), np.array(values), modes=(False,))
    agree(lambda a, b: (via(min)(a, b, 4), via(max)(a - 1, 0)), 3, 9)
    agree(via(max), numbers(0))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, n: (via(len)(a), via(sum)(a), via(sum)(a > 2), via(sum)([n, 2.5], 1), via(math.prod)(a.shape)),
        lambda a, n: (via(any)(a > 2), via(all)(a), via(any)([n > 9, n]), via(all)([n, 0, 1])),
        lambda a, n: (via(operator.contains)((1, 5), n), via(operator.contains)(a, 9), via(round)(a[0] / 3, 1)),
        lambda a, n: (n.bit_length(), (-n).bit_count(), (n / 2).is_integer(), (n * 1j).imag, (n + 1j).conjugate()),
        lambda a, n: (
            via(complex)(n, a[0]),
            via(cmath.rect)(n, 0.5),
            via(math.dist)((n, 1), (0, a[0])),
            via(math.log)(n, 2),
        ),
        lambda a, n: (copy.deepcopy([a, a[0], n]), copy.copy(n)),
        lambda a, n: n.shape,
        lambda a, n: via(len)(n),
    ],
)
def test_builtins(function):
    agree(function, numbers(4), 5, modes=(False,))


@pytest.mark.parametrize("function", [math.erf, math.erfc])
def test_the_error_function_over_its_range(function):
    traced = Traces(via(function), [0.0])
    for x in [*np.linspace(-6, 27.3, 150).tolist(), 1e-300, 5e-324, 0.4999, 0.5, 0.9999]:
        assert abs(traced.run([x])[0] - function(x)) <= 4 * math.ulp(function(x)), x


@pytest.mark.parametrize("function", [math.gamma, math.lgamma])
def test_the_gamma_function_over_its_range(function):
    traced = Traces(via(function), [0.0])
    points = [*np.linspace(-180.1, 171.6, 60), *np.linspace(-6.01, 9, 60), 1e-300, -1e-21, 23, 24, -200.5, -301.5]
    for x in map(float, points):
        size = function(x) if function is math.gamma else max(abs(function(x)), 8)
        assert abs(traced.run([x])[0] - function(x)) <= 4 * math.ulp(size), x
    for x in 0.0, -3.0, 1.0, 2.0, 1e308, -250.5, -251.5, math.inf, -math.inf, math.nan:
        agree(via(function), x, modes=(False,))


def test_counting_functions():
    for n in -1, 0, 5, 20, 21, 2.0:
        agree(via(math.factorial), n, may_refuse=n == 21)
    for n, k in [(5, 2), (5, 0), (5, 7), (0, 0), (-1, 1), (3, -1), (20, 20), (66, 33), (67, 33), (2**40, 1)]:
        agree(via(math.comb), n, k, may_refuse=n == 67)
        agree(via(math.perm), n, k, may_refuse=k == 33)


@pytest.mark.parametrize("places", [0, 1, 2, 7, 15, 22])
def test_rounding_to_decimal_places(places):
    traced = Traces(lambda x: via(round)(x, places), [0.0])
    ties = (np.random.default_rng(0).integers(-9999, 9999, 60) + 0.5) / 10.0**places
    for x in [*FLOATS, *ties.tolist(), 2.675, -0.001, 5e-324, 0.1 + 2.0**30, 1 / 3]:
        assert repr(traced.run([x])[0]) == repr(round(x, places))
    agree(lambda n: via(round)(n, places), 15)


def test_an_exact_sum():
    spread = np.random.default_rng(0).standard_normal(30) * 10.0 ** np.arange(-15, 15)
    cases = [[], [-0.0], [0.1] * 10, [1, 2.0**-53, 2.0**-150], [1e100, 1, -1e100, 1e-100], [1e308, 1e308, -1e308]]
    for terms in [*cases, spread, [*spread, *-spread], [math.inf, -math.inf], [math.inf, 1], [math.nan]]:
        agree(via(math.fsum), np.array(terms, float), exact=True)


def test_a_power_with_a_modulus():
    for args in itertools.product([-7, 0, 2**62 + 1], [0, 5, 2**40, -1], [1, 10, 10**9 + 7, 2**61 - 1, -5, 0]):
        agree(via(pow), *args, modes=(False,))
    check(lambda n: [pow(3, k, n) + pow(k, 2) + pow(2.0, k) for k in range(n, n + 3)], 1009)


@pytest.mark.parametrize("backend", ["native", "numpy", "numba", "xla"])
def test_a_quotient_of_large_integers_rounds_once(backend):
    pytest.importorskip({"numba": "numba", "xla": "jax"}.get(backend, "numpy"))

    def quotients(numbers):
        out = np.empty(len(numbers))
        for i in range(len(numbers)):
            out[i] = int(numbers[i, 0]) / int(numbers[i, 1])
        return out

    random = np.random.default_rng(0)
    numbers = random.integers(-(2**63), 2**63, (300, 2)) >> random.choice([0, 0, 5, 10, 40], (300, 2))
    ties = [
        [2**54 + 2, 1],
        [3 * (2**53 + 1), 3],
        [3 * (2**53 + 1) + 1, 3],
        [-(2**63), -1],
        [1, -(2**63)],
        [0, -(2**60)],
    ]
    check(quotients, np.concatenate([numbers, ties]), backend=backend, exact=True)
