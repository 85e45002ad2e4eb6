"""Integers are computed and stored in narrow types only where those are sure to hold them."""

import itertools
import operator

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled

PAIRS = list(itertools.combinations_with_replacement(["i1", "u1", "i2", "u2"], 2))
OPERATIONS = [operator.add, operator.sub, operator.mul, operator.xor, operator.or_, operator.and_, np.minimum]


def extremes(code):
    info = np.iinfo(code)
    return np.array(
        [info.min, info.min + 1, 0, 1, 2, 7, info.max // 2, info.max // 2 + 1, info.max - 1, info.max], code
    )


@pytest.mark.parametrize(("first", "second"), PAIRS)
@pytest.mark.parametrize("wide", [np.int64, np.uint32])
def test_the_ends_of_each_narrow_type(first, second, wide):
    def every_way(a, b):
        a, b = a.astype(wide)[:, None], b.astype(wide)
        others = [abs(a - b), -a + b, a >> (b & 15), a << (b & 7), a // (abs(b) + 1), a % (b & 127), a < b]
        return [(value * 2 + 1) / 2 for value in [operation(a, b) for operation in OPERATIONS] + others]

    with np.errstate(all="ignore"):
        check(every_way, extremes(first), extremes(second))


def test_a_sum_of_truths_about_bytes_is_made_of_bytes():
    def crowded(image):
        return sum(image[k : k - 8] > 100 for k in range(8)) >= 5

    made = Scheduled(crowded, np.arange(9000).astype(np.uint8))
    assert "int64" not in repr(made)


def test_a_private_table_is_as_narrow_as_its_values():
    def ranked_rows(image):
        grey = (3 * image[:, ::2].astype(np.int64) + image[:, 1::2]) // 5 % 201
        return (grey * grey.max(axis=0) // (1 + grey[::-1])).sum(axis=1)

    made = Scheduled(ranked_rows, np.arange(600 * 800).reshape(600, 800).astype(np.uint8))
    assert {part.array.dtype.itemsize for part in made.all(st.Allocate) if part.array.typical_size > 10**5} == {1}


@pytest.mark.parametrize("rows", [127, 128, 255, 256, 257, 32768, 65536])
def test_a_count_has_room_for_every_row(rows):
    def share(image):
        return (image > 0).sum(axis=0) / 2, image.astype(np.int64).sum(axis=0) / 2

    check(share, np.full((rows, 40), 255, np.uint8))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2"])
def test_the_mean_of_small_integers_adds_them_as_integers(dtype):
    a = np.random.default_rng(0).integers(-(2**15), 2**16, (300, 500)).astype(dtype)
    made = Scheduled(lambda a: (a.mean(axis=1), a.astype("f4").max(axis=0)), a, exact=True)
    steps = [store for store in made.all(st.Store) if store.combiner == "add"]
    assert steps and all(store.value.dtype.kind in "iu" for store in steps)


def test_bins_that_the_values_cannot_exceed_need_no_search_for_the_greatest():
    def coarse(image):
        levels = image.astype(int) // 32
        return np.bincount((levels[1:] * 8 + levels[:-1]).ravel(), minlength=64)

    made = Scheduled(coarse, np.random.default_rng(0).integers(0, 256, (300, 500), np.uint8))
    assert {store.combiner for store in made.all(st.Store)} == {None, "add"}


def likeliest_path(moves, gains):
    back, best = np.zeros(gains.shape, int), gains[0]
    for t in range(1, len(gains)):
        options = best[:, None] + moves
        back[t], best = options.argmax(axis=0), options.max(axis=0) + gains[t]
    path = np.full(len(gains), best.argmax())
    for t in range(len(gains) - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path


@pytest.mark.parametrize("states", [24, 32])
def test_a_large_table_of_choices_is_narrow(states):
    rng = np.random.default_rng(0)
    made = Scheduled(likeliest_path, rng.random((states, states)), rng.random((6000, states)))
    (table,) = (step.array for step in made.all(st.Allocate) if step.array.shape == (6000, states))
    assert table.dtype.itemsize == 1


@pytest.mark.parametrize("last", [127, 128, 255, 256, 32767, 32768, 65535, 65536])
def test_a_large_table_has_room_for_every_index(last):
    def latest(hits, probes):
        seen = np.full(200_000, -1 if last % 2 else 0)
        for k in range(last + 1):
            seen[hits[k]] = k
        return seen[probes]

    hits = np.random.default_rng(0).permutation(200_000)
    check(latest, hits, hits[max(last - 200, 0) : last + 9])


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2"])
def test_bits_are_counted_in_the_narrow_type(dtype):
    values = np.arange(-(2**15), 2**15).astype(dtype)
    made = Scheduled(lambda x: np.bitwise_count(x.astype(np.int64)) + np.bitwise_count(x.astype(np.int64) & 99), values)
    assert "int64" not in repr(made)
