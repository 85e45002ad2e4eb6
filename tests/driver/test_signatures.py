"""Which calls share compiled code, and that each gets code that suits its arrays."""

import collections
import dataclasses

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import clearwing as cw
from clearwing.analysis.doubts import sizes_in_doubt
from clearwing.driver import pipeline
from tests.oracle import check

RNG = np.random.default_rng(0)
GRID = RNG.random((12, 10))


def strict(function):
    return cw.jit(function, strict=True)


@pytest.mark.parametrize(
    "shapes",
    [
        range(1, 101),
        range(300),
        [50, 40, 1, 0, 300, *RNG.permutation(1000)[:95]],
        [(rows, columns) for rows in range(10) for columns in range(10)],
        [divmod(n, 10) for n in RNG.permutation(100)],
    ],
    ids=["from 1", "from 0", "shuffled", "grids", "shuffled grids"],
)
def test_a_hundred_sizes_cost_at_most_three_compiles(shapes):
    jitted = strict(lambda a, b: a * 2 + b)
    for shape in shapes:
        b = RNG.random(shape)
        np.testing.assert_array_equal(jitted(np.ones(shape), b), b + 2)
    assert jitted.cache_info().compiles <= 3 and jitted.cache_info().fallbacks == 0


@pytest.mark.parametrize(
    ("shapes", "compiles"),
    [
        ([(70, 70), (100, 100), (400, 400)], 2),
        ([(70, 70), (100, 100), (401, 401), (2000, 2000), (2, 2)], 3),
        ([70, 100, 65_536], 2),
        ([70, 100, 65_537, 2_000_000], 3),
    ],
)
def test_code_is_tuned_again_once_for_far_larger_arrays(shapes, compiles):
    jitted = strict(lambda a: a + 1)
    for shape in shapes:
        assert (jitted(np.ones(shape, np.int8)) == 2).all()
    assert jitted.cache_info().compiles == compiles


def test_short_lists_of_many_lengths_share_their_code():
    jitted = strict(lambda a: [value * 2 for value in a])
    for size in range(2, 20):
        assert jitted(np.ones(size)) == [2] * size
    assert jitted.cache_info().compiles == 2


def test_an_edge_size_is_compiled_once_it_is_frequent_or_large():
    for shapes in ([(1, 5)] * 40, [(1, 5), (1, 10**6)]):
        jitted = strict(lambda a: a.sum(axis=1))
        for shape in [(4, 4), (6, 70), *shapes]:
            assert jitted(np.ones(shape))[0] == shape[1]
        assert (jitted.cache_info().compiles, jitted.cache_info().size) == (3, 3)


def test_extents_that_change_one_after_another_cost_three_compiles():
    jitted = strict(lambda a: a + 1)
    for shape in [(20, 20, 20), (21, 20, 20), (21, 21, 20), (21, 21, 21), (2, 3, 4), (30, 2, 9)]:
        check(jitted, RNG.random(shape))
    assert jitted.cache_info().compiles == 3


def test_sizes_that_were_equal_can_differ_later():
    jitted = strict(lambda a, b: a + b)
    for left, right in [(4, 4), (5, 5), (6, 7), (6, 1), (1, 6), (0, 1), (0, 0), (8, 8)]:
        check(jitted, np.ones(left), np.ones(right), raises=...)


def test_sizes_that_move_together_share_a_symbol_until_they_part():
    programs = []
    jitted = cw.jit(lambda field, out, n: field[2:-2] + out[:n], strict=True, on_traced=programs.append)
    for size, inner, n in [(30, 26, 27), (40, 36, 37), (6, 2, 3), (90, 86, 87), (90, 87, 86), (5, 1, 2)]:
        check(jitted, RNG.random(size), RNG.random(inner), n)
    assert [len(program.graph.body.symbols) for program in programs[:3]] == [0, 1, 3]


def test_changing_numbers_stop_costing_compiles():
    jitted = strict(lambda a, n, gain: a * gain + n)
    for n in [*range(-20, 20), 2**40, -(2**63)]:
        np.testing.assert_array_equal(jitted(GRID, n, n / 7), GRID * (n / 7) + n)
    assert jitted.cache_info().compiles == 2
    check(jitted, GRID, 2**70, 1.0)


def test_an_integer_that_is_needed_concretely_stays_a_guard():
    jitted = strict(lambda a, axis: a.max(axis))
    for axis in (0, 1, 0, -1, 1):
        check(jitted, GRID, axis)
    assert jitted.cache_info().compiles == 3


def test_a_python_integer_that_outgrows_64_bits_reruns_in_python():
    jitted = strict(lambda n: n * n)
    for n in (2, 3, 2**40, 5):
        check(jitted, n)


LAYOUTS = [
    GRID,
    GRID[:5],
    GRID[:, :4],
    GRID[:7, :6],
    GRID[:7],
    GRID.T,
    GRID.T[:3, :5],
    GRID[::2, ::3],
    GRID[::3, ::2],
    GRID[::-1],
    GRID[::-2, ::-1],
    GRID[:1],
    GRID[:, :1],
    GRID[:0],
    GRID.astype(">f8"),
    np.broadcast_to(GRID[0], (3, 10)),
    np.broadcast_to(GRID[:, :1], (12, 3)),
    sliding_window_view(GRID[0], 3),
    sliding_window_view(GRID[0], 4),
]


def test_layouts_never_borrow_the_wrong_variant():
    jitted = strict(lambda a: (a * 2, a.reshape(-1), a.T))
    for layout in LAYOUTS:
        check(jitted, layout)


def test_overlap_between_arguments_is_part_of_the_signature():
    def shift(target, source):
        target[:] = source * 2

    jitted, line = strict(shift), np.arange(200.0)
    for target, source in [(line[:99], line[100:199]), (line[1:100], line[:99]), (line[98::-1], line[98:197])]:
        check(jitted, target, source)
    check(jitted, *[line[:99]] * 2)


def test_a_memmap_compiles(tmp_path):
    def double(a):
        a *= 2
        return a

    mapped = np.memmap(tmp_path / "data", np.float32, "w+", shape=(6,))
    mapped[:] = 3
    assert strict(double)(mapped) is mapped
    assert mapped.tolist() == [6] * 6


@pytest.mark.parametrize(
    "argument",
    [
        np.ma.masked_less(GRID, 0.5),
        np.array([1, 2.5], object),
        np.array(["a", "b"]),
        np.zeros(33, np.uint8)[1:].view(np.float64),
        np.zeros(3, [("a", "u1"), ("b", "f8")])["b"],
        np.ones(3, np.longdouble),
        np.arange(3).astype("m8[s]"),
    ],
    ids=["masked", "object", "string", "misaligned", "field", "longdouble", "timedelta"],
)
def test_other_arrays_fall_back_without_spoiling_plain_ones(argument):
    jitted = cw.jit(lambda a: a + a)
    with pytest.warns(cw.FallbackWarning, match="`a`"):
        check(jitted, argument)
    check(jitted, np.ones(len(argument)))
    assert (jitted.cache_info().compiles, jitted.cache_info().fallbacks) == (1, 2)


def test_writing_to_an_array_that_overlaps_itself_is_refused():
    def bump(a):
        a += 1

    with pytest.raises(cw.Unsupported, match="share memory"):
        strict(bump)(as_strided(np.zeros(6), (4, 3), (8, 8)))


Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass(frozen=True)
class Summary:
    data: np.ndarray
    count: int


@dataclasses.dataclass(slots=True, eq=False)
class Slotted:
    data: np.ndarray


def twice(a):
    fresh, listed = a + 1, [a]
    return fresh, fresh, fresh[1:], listed, listed


@pytest.mark.parametrize(
    "function",
    [
        lambda a: None,
        lambda a: a,
        lambda a: a[:],
        lambda a: (a[0, 0], a[0, 0].item(), a[0, 0] > 0, bool(a[0, 0]), int(a[0, 0] * 99), complex(a[0, 0])),
        lambda a: (a.astype(np.float16)[0, 0], a.astype(np.int8)[0, 0], a.astype(np.complex64)[0, 0], a[0, 0, ...]),
        lambda a: {"z": a * 2, "a": [a.T, (1, "text", a.dtype)], "shape": a.shape},
        lambda a: Pair(a.min(), a.max()),
        lambda a: (Summary(a + 1, len(a)), Slotted(a)),
        lambda a: np.broadcast_to(a[0], (3, 10)),
        lambda a: a if a[0, 0] > 0 else a + 1,
        lambda a: None if a[0, 0] > 0 else a + 1,
        lambda a: 1 if a[0, 0] < 0 else a[0, 0],
        lambda a: as_strided(a),
        twice,
    ],
)
def test_results_are_rebuilt(function):
    check(check(function, GRID), -GRID)


def chosen_view(a):
    for _ in range(7):
        fresh = a + 1
        view = fresh[:]
    return fresh, view, a.T.T if a[0, 0] > 0 else a, a[: len(a) - (a[0, 0] > 0)] if a[0, 1] else a + 1


def test_a_view_of_a_whole_array_is_not_that_array_after_a_branch_or_a_loop():
    check(check(chosen_view, GRID), -GRID)


def test_a_returned_container_is_the_argument_itself():
    items = {"data": [GRID]}
    jitted = strict(lambda items: (items, items["data"]))
    for _ in range(2):
        outer, inner = jitted(items)
        assert outer is items and inner is items["data"]


def test_sizes_are_taken_to_be_large_where_that_settles_a_broadcast():
    def smooth(a):
        count = len(a) - 9
        return sum(a[start : start + count] for start in range(10))

    jitted = strict(smooth)
    for size in (300, 200, 64):
        check(jitted, RNG.random(size))
    assert jitted.cache_info().compiles == 2
    assert not sizes_in_doubt(jitted.dispatcher.variants[0].compilation.captured.graph)
    for size in (63, 20, 12, 10, 9, 5):
        check(jitted, RNG.random(size), raises=...)
    assert jitted.cache_info().compiles == 3


def test_sizes_stay_constants_if_their_algebra_takes_too_long(monkeypatch):
    monkeypatch.setattr(pipeline, "_MOST_TERMS", 5)
    jitted = strict(lambda a: a[1:, 2:] + a[:-1, :-2])
    for size in (20, 30, 40):
        check(jitted, RNG.random((size, size + 50)))
    assert [variant.compilation.sizes for variant in jitted.dispatcher.variants] == [{}] * 3
