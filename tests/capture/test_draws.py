"""Choices and shuffles that are staged from simpler draws give the items, states and errors of the real ones."""

import random
import string

import numpy as np
import pytest

import clearwing as cw
from tests.oracle import check
from tests.runtime.test_draws import host_calls  # noqa: F401

GENERATORS = pytest.mark.parametrize("generator", [np.random, np.random.default_rng(3)], ids=["legacy", "modern"])
STEPS = [(0, 1), (1, 0), (0, -1), (-1, 0), (1, 1)]


def walk(x, n):
    spins, total, row, column = [random.choice([1, -1]) for _ in range(n)], 0.0, 0, 0
    for i in range(300):
        down, across = random.choice(STEPS)
        row, column = row + down, column + across
        total += spins[random.choice(range(n))] * random.choice(x) + random.choice(spins)
        total += 1 if random.choice(["up", "down"]) == "up" else random.choice((0.5, i))
    return total, row, column, random.choice(x), random.choice(x.reshape(-1, 2))


def samples(x, n):
    total = 0
    for i in range(100):
        first, second = random.sample(range(i + 2), 2)
        total += first * n - second + random.sample(STEPS, k=5)[3][0] + random.sample(range(22), 5)[4]
    return total, random.sample(range(n), 3), random.sample(STEPS, 0)


def choices(x, n):
    total = 0
    for i in range(200):
        total += random.choices(STEPS, [1, 0, i, -0.5, 3])[0][1] + sum(random.choices(range(len(x)), weights=x, k=3))
    return total, sum(random.choices(x, k=n)), random.choices([1, 2], (1, 3), k=-1)


def standard_shuffles(x, n):
    order, few = list(range(n)), [3, 1, 4, 1, 5]
    for _ in range(20):
        random.shuffle(order)
        random.shuffle(few)
        random.shuffle(x)
    return order[0], order[n - 1], few[2]


@pytest.mark.parametrize("function", [walk, samples, choices, standard_shuffles])
def test_the_standard_library_needs_no_python(function, host_calls):  # noqa: F811
    jitted = cw.jit(function, strict=True)
    for n in (30, 7):
        check(jitted, np.arange(2.0 * n), n, exact=True)
    assert not host_calls


def test_other_items_are_chosen_as_python_does():
    def draw(names, rows, n):
        own = [[0], [1]]
        for _ in range(n):
            random.choice(rows).append(1)
            random.choice(own).append(2)
        word = "".join(random.choice(string.ascii_letters) for _ in range(n))
        random.shuffle(names)
        return (
            word,
            own,
            random.choice(names),
            random.sample(range(n), 8),
            [random.choice(["a", None]) for _ in range(n)],
        )

    check(draw, list("abcdefghijk"), [[], [2]], 40)


@pytest.mark.parametrize("shuffle", [random.shuffle, np.random.shuffle])
def test_a_short_list_is_shuffled_under_all_its_names(shuffle):
    def draw(x):
        first, pairs, single = [1, 2, 3], [(x, 1), (2.0, 3)], [x]
        holder = {"items": first}
        for items in (first, pairs, single, [], ["a", "b"]):
            shuffle(items)
        return holder, first, pairs, single

    check(draw, 0.5)


def test_too_few_items_raise_as_in_python():
    def draw(n):
        items = [k for k in range(n) if k != 1]
        return random.random(), random.choice(items), random.sample(items, 2)

    jitted = check(draw, 5)
    check(jitted, 0, raises=IndexError)
    check(jitted, 2, raises=ValueError)


def test_wrong_weights_raise_as_in_python():
    jitted = cw.jit(lambda n, weights: random.choices(range(n), weights), strict=True)
    for n, weights in [(2, [1, 3]), (3, [1, 3]), (2, [1, -1]), (2, [1, np.inf]), (2, [np.nan, 1]), (0, [])]:
        check(jitted, n, np.array(weights, float), raises=...)


def uniform_choices(generator, x, n):
    total = 0
    for i in range(50):
        others = [k for k in range(n) if k != i % n]
        total += generator.choice(others) + generator.choice(others, 3, replace=False) * generator.choice(i + 1)
    scalars = generator.choice(n), generator.choice(x), generator.choice([1, 2.5]), generator.choice(range(2, n, 2))
    arrays = generator.choice(x, n), generator.choice(np.int64(n), size=1), generator.choice(n, 4, False)
    return total, scalars, arrays, generator.choice(range(5), 5, replace=False)


def weighted_choices(generator, x, n):
    chances, state, total = (x % 3) / (x % 3).sum(), 0, 0
    for _ in range(200):
        state = generator.choice(len(x), p=np.roll(chances, state))
        total += state + generator.choice([-1, 0, 1], p=[0.5, 0, 0.5])
    return total, state, generator.choice(x, 1, p=chances), generator.choice(len(x), n, p=chances.astype(np.float32))


def shuffles(generator, x, n):
    order = list(range(n))
    for _ in range(5):
        generator.shuffle(x[::2])
        generator.shuffle(x.reshape(-1, 2))
        generator.shuffle(order)
    generator.shuffle(x.reshape(-1, 2)[:, :0])
    return generator.permutation(x[::-1]), order[1]


@GENERATORS
@pytest.mark.parametrize("function", [uniform_choices, weighted_choices, shuffles])
def test_numpy_needs_no_python(function, generator, host_calls):  # noqa: F811
    jitted = cw.jit(function, strict=True)
    for n in (30, 7):
        check(jitted, generator, np.arange(2.0 * n), n, exact=True)
    assert not host_calls


@GENERATORS
def test_doubtful_chances_are_judged_by_numpy(generator):
    jitted = cw.jit(lambda generator, n, p: (generator.random(), generator.choice(n, p=p)), strict=True)
    for p in ([0.5, 0.5], [0.5, 0.5 + 1.2e-8], [0.5, 0.5 + 2e-8], [1.5, -0.5], [np.nan, 1], [0.2, 0.3, 0.5], []):
        check(jitted, generator, 2, np.array(p), raises=...)
    for excess in (2e-4, 4e-4):
        check(jitted, generator, 2, np.float32([0.5, 0.5 + excess]), raises=...)
    check(jitted, generator, 2, [np.float32(0.1), np.float32(0.9)], raises=ValueError)


@GENERATORS
@pytest.mark.parametrize("replace", [True, False])
def test_doubtful_sizes_are_judged_by_numpy(generator, replace):
    def draw(generator, a, size):
        return generator.choice(a, size, replace), generator.choice(a, 3, replace)

    for a, size in [(0, 1), (2, 1), (4, -1), (np.ones(0), 1)]:
        check(draw, generator, a, size, raises=...)
    jitted = cw.jit(draw, strict=True)
    for a, size in [(5, 2), (6, 3), (4, 0), (0, 0), (0, 1), (-1, 1), (4, 5), (4, -1), (2, 1), (20_000, 500)]:
        check(jitted, generator, a, size, raises=...)


@GENERATORS
def test_other_forms_are_host_calls(generator):
    def draw(generator, x):
        distinct = generator.choice(4, 2, replace=False, p=x / x.sum())
        return distinct, generator.choice(x, (2, 2)), str(generator.choice(["a", "b"])), generator.choice([], 0)

    check(draw, generator, np.arange(1.0, 5.0), exact=True)
