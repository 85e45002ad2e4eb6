import itertools
import operator

import numpy as np
import pytest

import clearwing as cw
from clearwing.ir import ops
from tests.array.harness import DTYPES, Traces, agree, layouts, numbers
from tests.oracle import check

BOUNDS = [None, -7, -2, 0, 3, 9]
ROWS, MASK = np.array([2, 0, -1, 2]), np.array([True, False, True])
PARTS = [1, -1, slice(None), slice(None, 0, -1), None, ..., ROWS, ROWS[:2, None], MASK, True, np.array(1), [0, 1, 1, 0]]


@pytest.mark.parametrize("step", [None, 2, -3])
def test_slices_with_run_time_bounds(step):
    for start, stop in itertools.product(BOUNDS, repeat=2):
        agree(lambda a, start, stop, step: a[start:stop:step], numbers(5), start, stop, step)
        agree(lambda a: a[start:stop:step], numbers(5))


def test_extreme_bounds():
    agree(lambda a, step: a[::step], numbers(5), 0)
    for start, stop in itertools.product([-(2**63), 2**63 - 1, np.uint64(2**63 + 1), np.int8(-2)], repeat=2):
        agree(lambda a, start, stop: (a[start:stop], a[start:stop:-1]), numbers(5), start, stop)


@pytest.mark.parametrize(
    "index", [0, 4, 5, -5, -6, 2**62, np.uint8(3), np.uint64(2**62), 1.0, True, np.array(2)], ids=repr
)
def test_one_index(index):
    agree(operator.getitem, numbers(5), index)
    agree(operator.setitem, numbers(5, 2), index, 9)


@pytest.mark.parametrize("first_number", range(len(PARTS)))
def test_mixed_subscripts(first_number):
    first, rests = PARTS[first_number], list(itertools.product(PARTS, PARTS[:-1]))
    for number, rest in enumerate(rests[first_number % 5 :: 5]):
        key = (first, *rest)
        modes = (number % 7 == 0,)
        agree(lambda a, *key: a[key], numbers(3, 3, 3, 3), *key, modes=modes)
        if number % 3 == 0:
            agree(lambda a, *key: operator.setitem(a, key, -a[key][::-1]), numbers(3, 3, 3, 3), *key, modes=modes)


def test_layouts_of_chosen_elements():
    grid = np.asfortranarray(numbers(2, 3, dtype=int) % 3)
    for array in layouts(3, 3, 4):
        agree(lambda a, i, m: (a[i], a[:, i], a[..., i], a[m], a[:, m], a[i, :, i], a[i, i]), array, ROWS, MASK)
        agree(lambda a, i: (a[i], a[i, i, i], a[0, 0, i], a[:, i]), array, grid)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, i: a[i + 1],
        lambda a, i: a[:, i - 4],
        lambda a, i: a[i, i[:3]],
        lambda a, i: a[i[:0], i[:1] + 9],
        lambda a, i: a[[]],
        lambda a, i: a[i * 1.0],
        lambda a, i: a[i > 0],
        lambda a, i: a[0, 0, 0],
        lambda a, i: a[..., ...],
        lambda a, i: a["name"],
        lambda a, i: a[1.0:],
        lambda a, i: (a[()], a[0, 0][()], a[0, 0][...], a[0, 0][None], a[0, 0, ...]),
        lambda a, i: (a[a > 5], a[a.sum(1) > 12, 1:], a[[i[0], 0]], a[range(2)], a[i.astype(np.uint8) % 3]),
        lambda a, i: a[a > 5] * a[a > 6],
        lambda a, i: a[a > 11] * a[a > 6],
        lambda a, i: (a[i[0] :, : i[2]], a[i[0], i[1]], a[a.argmax(0), [0, 1, 2, 3]]),
    ],
)
def test_reading(function):
    agree(function, numbers(3, 4), ROWS)


KEYS = {
    "element": lambda a: (1, 2),
    "row": lambda a: 1,
    "block": lambda a: (slice(1, None), slice(None)),
    "mask": lambda a: a > 8,
    "no elements": lambda a: a > 99,
    "row mask": lambda a: a[:, 0] != a[1, 0],
    "column mask": lambda a: (slice(None), a[0] > 0),
    "repeats": lambda a: [0, 2, 0, 0],
    "pairs": lambda a: ([0, 1, 0, 2], [1, 1, 1, 3]),
}


@pytest.mark.parametrize("name", KEYS)
def test_assigned_shapes(name):
    for shape in [(), (1,), (4,), (3,), (1, 4), (2, 1), (2, 4), (1, 1, 4), (2, 2, 4)]:
        value = -numbers(*shape)
        agree(lambda a, v: operator.setitem(a, KEYS[name](a), v), numbers(3, 4), value, may_refuse=name == "element")


@pytest.mark.parametrize(
    "value", [300, -1, 2.7, -0.5, np.nan, np.inf, 1j, True, np.int64(300), np.float64("nan")], ids=repr
)
def test_assigned_scalars_convert_as_in_numpy(value):
    for dtype, key in itertools.product(DTYPES[:3] + DTYPES[5:6] + DTYPES[8:11], [0, slice(None), [1], MASK]):
        agree(lambda a: operator.setitem(a, key, value), numbers(3, dtype=dtype), modes=(False,))
        agree(lambda a, v: operator.setitem(a, key, v), numbers(3, dtype=dtype), value, modes=(False,))


@pytest.mark.parametrize("value", [2.7 + 1j, 3e9 + 0j, complex(np.nan, 0), complex(np.inf, 0), complex(1, np.nan)])
def test_the_real_part_of_a_numpy_complex_must_fit_a_signed_integer(value):
    for dtype, key in itertools.product(["i1", "i4", "i8"], [0, slice(None)]):
        agree(lambda a, v: operator.setitem(a, key, v), numbers(3, dtype=dtype), np.complex128(value))


def test_updates_in_place():
    def update(a, i):
        a[1:] += a[:-1]
        a[i] += 1
        a[:] = a[::-1]
        a[a > 9] *= 2
        np.add.at(a, i, 1)
        np.maximum.at(a, (i, i), a[0])
        np.subtract.at(a, 1, a[2])
        a[0] = [1, 2, a[1, 1], 4]

    for dtype in (np.float32, np.int16):
        agree(update, numbers(3, 4, dtype=dtype), ROWS)
    agree(update, np.broadcast_to(1.0, (3, 4)), ROWS)


def test_one_mask_has_one_count_across_writes():
    def move(x, v):
        fast = v > 2
        step = v[fast]
        v[fast] = 0
        x[fast] = x[fast] + step

    agree(move, numbers(5), numbers(5))
    traced = Traces(move, [numbers(5), numbers(5)])
    assert sum(isinstance(op, ops.Bind) for op in traced.ops()) == 1
    assert not any(isinstance(op, ops.Check) for op in traced.ops())


def test_reads_see_writes_through_other_views():
    def alternate(a):
        local = a * 2
        view = local[::-1]
        before = local + view
        view[0] = 0
        a[1] = 7
        return before, local + view, a + 0

    agree(alternate, numbers(4))


def test_proved_indices_have_no_check():
    traced = Traces(lambda a: (a[-1], a[:, 2], a[a.argmax(0)], a[a[0].astype(int) % 3]), [numbers(3, 4)])
    assert not any(isinstance(op, ops.Check) for op in traced.ops())


@pytest.mark.parametrize(
    "index",
    [
        lambda k, n: (k.astype(np.uint64) >> 62).astype(int),
        lambda k, n: (k & 1) << 1 | (k > 0),
        lambda k, n: np.clip(k, 0, n - 1),
        lambda k, n: np.where(k > 2, 3, k % n),
    ],
)
def test_computed_indices_that_are_in_range_have_no_check(index):
    arguments = numbers(4), np.array([-(2**63), -5, 0, 3, 4, 2**63 - 1])
    agree(lambda a, k: a[index(k, a.shape[0])], *arguments)
    assert not any(isinstance(op, ops.Check) for op in Traces(lambda a, k: a[index(k, a.shape[0])], arguments).ops())
    agree(lambda a, k: a[1:][index(k, a.shape[0])], *arguments)


def test_an_element_is_read_alone():
    traced = Traces(lambda a, i: a[i, 2], [numbers(3, 4), 1])
    assert [node.output.shape for node in traced.graph.body.nodes if isinstance(node.op, ops.Read)] == [()]


def test_an_index_error_names_the_index():
    args = [numbers(3), np.array([0, -7, 1])]
    with pytest.raises(IndexError, match="index -7 is out of bounds for axis 0 with size 3"):
        Traces(operator.getitem, args).run(args)


def test_flat():
    def through_flat(a, i):
        a.flat[i] = -1
        a.flat[::5] = 0
        a.flat[[1, 2, 3]] = [7, 8]
        return a.flat[i - 3], a.flat[2:7], a.flat.copy()

    for array in layouts(3, 4):
        agree(through_flat, array, 2)
    agree(through_flat, numbers(3, 4), 12)


@pytest.mark.filterwarnings("ignore")
def test_a_write_to_a_broadcast_view_is_left_to_numpy():
    def spread(row, values):
        rows, _ = np.broadcast_arrays(row, values[:, None])
        rows[:] = values[:, None]

    with pytest.raises(cw.Unsupported, match="broadcast view"):
        check(spread, np.zeros(4), np.arange(100_000.0))
    check(spread, np.zeros(4), np.arange(100_000.0), strict=False)

    def one_row(row, values):
        np.broadcast_arrays(row, values[:, None])[0][1] = 7

    check(one_row, np.zeros(4), np.arange(3.0))
