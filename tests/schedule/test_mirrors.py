"""Sums over all pairs visit each pair once, where its two orders share their work."""

import random as choices

import numpy as np
import pytest

from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.types import FLOAT64
from clearwing.loops import statements as st
from clearwing.loops import terms
from clearwing.loops.arrays import Array
from clearwing.loops.signs import Signs
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

N = 301
A, B = (terms.load(Array(name, FLOAT64).at()) for name in "ab")
EDGES = np.meshgrid(*[[0.0, -0.0, 1.0, -1.0, 0.25, -2.5, 1e-200, np.inf, -np.inf, np.nan]] * 2)
NAMES = "add subtract multiply divide negative absolute rint floor sqrt sin cos exp maximum copysign arctan2 sign where"


def value_of(term):
    if isinstance(term, terms.Apply):
        return PRIMITIVES[term.name].function(*map(value_of, term.arguments))
    return term.number if isinstance(term, terms.Literal) else EDGES[term.place.array.name == "b"]


def formula(seed, a, b):
    pick = choices.Random(seed).choice
    parts = [a, terms.literal(0, FLOAT64), terms.apply("add", a, b), *[terms.apply("subtract", a, b)] * 4]
    for name in (pick(NAMES.split()) for _ in range(6)):
        operands = [pick(parts[-4:]), pick(parts), pick(parts)][: PRIMITIVES[name].arity]
        if name == "where":
            operands[0] = terms.apply("less", operands[0], pick(parts))
        parts.append(terms.apply(name, *operands))
    return parts


def test_a_term_built_from_its_mirror_image_keeps_its_value():
    with np.errstate(all="ignore"):
        for seed in range(1500):
            signs = Signs()
            for term in (*formula(seed, A, B), *formula(seed, B, A)):
                assert np.array_equal(value_of(signs.loosely(term)), value_of(term), equal_nan=True), seed


def test_opposite_differences_share_their_square():
    signs, gaps = Signs(), [terms.apply("subtract", *pair) for pair in ((A, B), (B, A))]
    first, second = (signs.loosely(terms.apply("divide", A, terms.apply("multiply", gap, gap))) for gap in gaps)
    assert first is second


def is_mirrored(made):
    turns = {part.symbol for part in made.all(st.Assign) if "%" in repr(terms.as_dim(part.value))}
    return any(turns & getattr(loop.stop, "symbols", set()) for loop in made.all(st.For))


def gravity(x, mass):
    d = x[None] - x[:, None]
    r2 = (d**2).sum(axis=2) + 0.01
    return (d * (mass * r2**-1.5)[..., None]).sum(axis=1), np.triu(np.outer(mass, mass) / np.sqrt(r2), 1).sum()


def periodic(x, charge):
    d = x[:, None] - x
    d -= 7.3 * np.round(d / 7.3)
    r = np.sqrt((d**2).sum(axis=2))
    np.fill_diagonal(r, np.inf)
    return ((2 * charge[:, None] * charge * (np.exp(-r) / r**2))[..., None] * d).sum(axis=1), r.min(axis=1)


def by_rows(x, weight):
    out = np.zeros(len(x))
    for i in range(len(x)):
        out[i] = weight[i] * np.sum(weight * np.exp(-((x[:, 0] - x[i, 0]) ** 2)))
    return out


@pytest.mark.parametrize("function", [gravity, periodic, by_rows])
def test_each_pair_is_visited_once(function):
    made = Scheduled(function, random(N, 3), random(N))
    assert is_mirrored(made)
    for count in (N + 7, 2, 1, 40):
        check(made.jitted, random(count, 3), random(count))


def test_points_that_coincide_keep_the_signs_of_their_zeros():
    def bearings(x, y):
        dx, dy = x[:, None] - x, y[:, None] - y
        shared = np.exp(np.sin(dx * dx) + np.cos(dy)) / np.log(2 + np.hypot(dx, dy))
        return (shared * np.copysign(1, dx)).sum(axis=1), (shared / dy).min(axis=1)

    assert is_mirrored(Scheduled(bearings, random(N).round(), random(N)[::-1].round()))


def test_an_extreme_keeps_the_sign_of_a_zero():
    check(lambda x: 1 / np.tanh(x[:, None] - x).min(axis=1), np.zeros(600))


def test_a_product_keeps_the_sign_of_a_zero():
    def weights(x):
        return 1 / np.where(np.eye(len(x), dtype=bool), 1.0, 2 * np.sin((x[:, None] - x) / 2)).prod(axis=1)

    check(weights, np.r_[np.linspace(0, 6.28, 599), 0.0])


def test_two_sets_of_points_are_left_alone():
    def density(x, y):
        return np.exp(-((x[:, None] - y) ** 2)).sum(axis=1)

    assert not is_mirrored(Scheduled(density, random(N), random(N) + 1))


def test_points_that_move_during_the_loop_are_left_alone():
    def relaxed(x):
        for i in range(len(x)):
            x[i] += 1e-3 * np.exp(-((x - x[i]) ** 2)).sum()

    assert not is_mirrored(Scheduled(relaxed, random(N)))
