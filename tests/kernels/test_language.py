"""What a kernel can say, on each device."""

import math

import numpy as np
import pytest

import clearwing as cw
from clearwing.ir.elementwise import PRIMITIVES
from tests.kernels.harness import assert_like_the_simulator, compiled, everywhere, launch

WEIGHTS = np.array([0.5, 0.25, 0.125])


@everywhere
def test_the_ids_of_a_range(device):
    @cw.kernel
    def ids(item, out):
        i, j, k = item.get_id(0), item.get_id(1), item.get_id(2)
        out[0, i, j, k] = item.get_linear_id()
        out[1, i, j, k] = item.get_linear_range() + item.dimensions
        for dimension in range(3):
            out[2 + dimension, i, j, k] = item.get_range(dimension)

    out = np.zeros((5, 3, 19, 2), np.int64)
    launch(ids, cw.Range(3, 19, 2), out, device=device)
    assert (out[0].ravel() == np.arange(114)).all()
    assert [set(plane.ravel()) for plane in out[1:]] == [{117}, {3}, {19}, {2}]


@everywhere
def test_the_ids_of_groups(device):
    @cw.kernel
    def ids(item, out):
        group, row = item.get_group(), out[item.get_global_id(0), item.get_global_id(1), item.get_global_id(2)]
        row[0], row[1], row[2] = item.get_global_linear_id(), item.get_local_linear_id(), group.get_group_linear_id()
        row[3], row[4], row[5] = item.get_local_id(1), group.get_group_id(2), group.leader
        row[6] = item.get_global_range(1) + 10 * item.get_local_range(2) + 100 * group.get_group_range(0)
        row[7] = item.get_global_linear_range() + 1000 * item.get_local_linear_range() * group.get_group_linear_range()

    out = np.zeros((4, 6, 10, 8), np.int64)
    launch(ids, cw.NdRange((4, 6, 10), (2, 3, 5)), out, device=device)
    i, j, k = np.indices((4, 6, 10))
    local, group = i % 2 * 15 + j % 3 * 5 + k % 5, i // 2 * 4 + j // 3 * 2 + k // 5
    expected = i * 60 + j * 10 + k, local, group, j % 3, k // 5, local == 0, 256, 240240
    np.testing.assert_array_equal(out, np.stack(np.broadcast_arrays(*expected), -1))


@compiled
def test_control_flow_that_differs_between_items(device):
    @cw.kernel
    def wander(item, out, x, limit):
        i = item.get_id(0)
        if i % 7 == 3:
            return
        n, steps = int(x[i]), 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
            if steps > limit:
                break
        for j in range(i % 5, i):
            if x[j] % 3 == 0:
                continue
            if x[j] > 90:
                break
            steps += x[j]
        out[i] = steps + x[-1 - i]
        if i == 20:
            out[3] = steps

    x = np.random.default_rng(0).integers(1, 100, 45)
    assert_like_the_simulator(wander, cw.Range(45), np.zeros(45, np.int64), x, 30, device=device)


@compiled
def test_private_arrays_and_values_that_cross_barriers(device):
    @cw.kernel
    def rotate(item, out, x, rounds, tile):
        group, own, i = item.get_group(), item.get_local_id(0), item.get_global_id(0)
        kept, counts = cw.PrivateArray((2, 3), np.float32), cw.PrivateArray(4, np.int32, fill_zeros=True)
        for k in range(6):
            kept[k // 3, k % 3] = x[i] + k
        pick, passes = int(x[i]) % 3, 0
        counts[pick] += 1
        for step in range(rounds[group.get_group_id(0)]):
            tile[own] = kept[1, pick]
            passes += step
            cw.group_barrier(group)
            kept[1, pick] = tile[(own + 1) % 12] + counts[1]
            if passes % 2:
                cw.group_barrier(group)
                tile[own] = 0
            cw.group_barrier(group)
        out[i] = kept[1, pick] + kept[0, 2] + passes + WEIGHTS[pick] + (1, 5, 9)[pick]

    x, rounds = np.arange(36, dtype=np.float32), np.array([0, 2, 5])
    tile = cw.LocalAccessor(12, np.float32)
    assert_like_the_simulator(rotate, cw.NdRange(36, 12), np.zeros(36), x, rounds, tile, device=device)


@compiled
def test_barriers_under_conditions_that_only_the_run_shows_to_agree(device):
    @cw.kernel
    def shift(item, x, trips, tile):
        group, own, i = item.get_group(), item.get_local_id(0), item.get_global_id(0)
        if trips[i] < 0:
            return
        for _ in range(trips[i]):
            tile[own] = x[i]
            cw.group_barrier(group)
            x[i] += tile[7 - own]
            cw.group_barrier(group)
        left = trips[i]
        while left > 1:
            cw.group_barrier(group)
            x[i] += 1
            left -= 1

    args = np.arange(24), np.repeat([3, -1, 1], 8), cw.LocalAccessor(8, np.int64)
    assert_like_the_simulator(shift, cw.NdRange(24, 8), *args, device=device)


@compiled
def test_local_arrays_that_trade_places(device):
    @cw.kernel
    def scan(item, x, source, target):
        own, offset = item.get_local_id(0), 1
        source[own] = x[item.get_global_id(0)]
        while offset < 16:
            cw.group_barrier(item.get_group())
            target[own] = source[own] + source[own - offset] if own >= offset else source[own]
            source, target = target, source
            offset *= 2
        x[item.get_global_id(0)] = source[own]

    x = np.arange(32, dtype=np.int32)
    launch(scan, cw.NdRange(32, 16), x, *(cw.LocalAccessor(16, np.int32) for _ in range(2)), device=device)
    np.testing.assert_array_equal(x, np.arange(32).reshape(2, 16).cumsum(1).ravel())


@everywhere
def test_strided_and_overlapping_arrays(device):
    @cw.kernel
    def combine(item, even, odd, table, scale):
        i = item.get_id(0)
        even[i] = scale * table[i].sum() + np.dot(table[i], table[i])
        odd[i] += even[i]

    memory, table = np.arange(63.0), np.arange(120.0).reshape(6, 20)[::-2].T
    table.flags.writeable = False
    expected = memory.copy()
    expected[:60:3] = 0.5 * table.sum(1) + (table**2).sum(1)
    expected[58::-3] += expected[:60:3]
    launch(combine, cw.Range(20), memory[:60:3], memory[58::-3], table, 0.5, device=device)
    np.testing.assert_array_equal(memory, expected)


@compiled
def test_every_kind_of_number(device):
    @cw.kernel
    def mix(item, flags, small, waves, halves, turn, invert, step):
        i = item.get_id(0)
        flags[i] = (small[i] > 100) != invert
        small[i] = small[i] // 3 + step
        waves[i] = waves[i] + turn if flags[i] else waves[i].conjugate()
        halves[i] += waves[i].real

    arrays = np.zeros(21, bool), np.arange(0, 210, 10, np.uint8), np.arange(21) * (1 + 2j), np.ones(21, np.float16)
    assert_like_the_simulator(mix, cw.Range(21), *arrays, 1 - 1j, np.True_, np.uint8(200), device=device)


UNARY = [row.function for row in PRIMITIVES.values() if row.arity == 1 and "f" in row.kinds]
BINARY = [np.arctan2, np.hypot, np.power, np.fmod, np.remainder, np.floor_divide, np.copysign, np.nextafter]
BINARY += [np.maximum, np.fmin, lambda a, b: math.exp(-abs(a)) + math.erf(b), lambda a, b: np.clip(a, -1, abs(b))]


@compiled
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_mathematical_functions(dtype, device):
    @cw.kernel
    def evaluate(item, out, x):
        i = item.get_id(0)
        for row, function in enumerate(UNARY):
            out[row, i] = function(x[i])
        for row, function in enumerate(BINARY, len(UNARY)):
            out[row, i] = function(x[i], x[i - 1])

    x = np.array([0.3, -0.7, 1.5, -2.25, 11.0, 1e-20, 0.0, -0.0, 3e30, 55.5, np.inf, 0.9, np.nan, 2.0], dtype)
    found, expected = np.zeros((2, len(UNARY) + len(BINARY), len(x)), dtype)
    launch(evaluate, cw.Range(len(x)), found, x, device=device)
    cw.call_kernel(evaluate, cw.Range(len(x)), expected, x, device="simulator")
    np.testing.assert_allclose(found, expected, rtol=8 * np.finfo(dtype).eps, atol=np.finfo(dtype).tiny)


@everywhere
def test_atomics(device):
    @cw.kernel
    def update(item, cells, tickets, floats, doubles, unsigned):
        i = item.get_id(0)
        tickets[cw.AtomicRef(cells, (0, 0)).fetch_add(1)] = 1
        cw.AtomicRef(cells, (0, 1)).fetch_sub(i)
        cw.AtomicRef(cells, (0, 2)).fetch_min(5 - i)
        cw.AtomicRef(cells, (0, 3)).fetch_max(i)
        cw.AtomicRef(cells, (1, 0)).fetch_or(1 << i % 20)
        cw.AtomicRef(cells, (1, 1)).fetch_xor(i)
        cw.AtomicRef(unsigned, 0).fetch_and(0xFFFFFFF0 | i % 4)
        cw.AtomicRef(unsigned, 1).fetch_max(0x80000000 + i)
        if cw.AtomicRef(cells, (1, 2)).compare_exchange(0, 7):
            cw.AtomicRef(cells, (1, 3)).fetch_add(1)
        for array in (floats, doubles):
            cw.AtomicRef(array, 0).fetch_add(0.5)
            cw.AtomicRef(array, 1).fetch_sub(i)
            cw.AtomicRef(array, 2).fetch_min(-i)
            cw.AtomicRef(array, 3).fetch_max(i)
            cw.AtomicRef(array, 4).store(3)
            cw.AtomicRef(array, 5).fetch_add(cw.AtomicRef(array, 6).exchange(1))
        total, expected = cw.AtomicRef(doubles, -1), cw.PrivateArray(1, np.float64)
        expected[0] = total.load()
        while not total.compare_exchange(expected, expected[0] + 2):
            pass

    n = 50 if device == "simulator" else 5000
    cells, tickets, floats, doubles = np.zeros((2, 4), np.int64), np.zeros(n), np.zeros(7, np.float32), np.zeros(8)
    unsigned, total = np.array([0xFFFFFFFF, 5], np.uint32), n * (n - 1) // 2
    launch(update, cw.Range(n), cells, tickets, floats, doubles, unsigned, device=device)
    assert cells.tolist() == [[n, -total, 6 - n, n - 1], [2**20 - 1, np.bitwise_xor.reduce(np.arange(n)), 7, 1]]
    assert tickets.all() and unsigned.tolist() == [0xFFFFFFF0, 0x80000000 + n - 1]
    assert [*floats.tolist(), 2 * n] == doubles.tolist() == [n / 2, -total, 1 - n, n - 1, 3, n - 1, 1, 2 * n]


@everywhere
def test_the_last_group_sees_the_others_through_fences(device):
    @cw.kernel
    def total(item, out, x, partial, finished, tile):
        group = item.get_group()
        if group.leader:
            tile[0] = 0
        cw.group_barrier(group)
        cw.AtomicRef(tile, 0).fetch_add(x[item.get_global_id(0)])
        cw.group_barrier(group)
        if group.leader:
            partial[group.get_group_id(0)] = tile[0]
            cw.atomic_fence()
            if cw.AtomicRef(finished, 0).fetch_add(1) == len(partial) - 1:
                cw.atomic_fence("acquire")
                out[0] = partial.sum()

    out, x = np.zeros(1, np.float32), np.arange(96, dtype=np.float32)
    args = np.zeros(12, np.float32), np.zeros(1, np.int32), cw.LocalAccessor(1, np.float32)
    launch(total, cw.NdRange(96, 8), out, x, *args, device=device)
    assert out[0] == x.sum()


def test_a_lock_does_not_stop_the_other_lanes():
    @cw.kernel
    def count(item, total, lock):
        step = item.get_id(0) % 3
        while not cw.AtomicRef(lock, 0).compare_exchange(0, 1):
            pass
        cw.atomic_fence()
        total[0] += step
        cw.atomic_fence()
        cw.AtomicRef(lock, 0).store(0)

    for device, n in [("simulator", 30), ("cpu", 30000)]:
        total = np.zeros(1, np.int64)
        cw.call_kernel(count, cw.Range(n), total, np.zeros(1, np.int32), device=device)
        assert total[0] == n


@everywhere
def test_an_index_out_of_range_raises_and_touches_nothing_else(device):
    @cw.kernel
    def spread(item, out, places, tile):
        own = item.get_local_id(0)
        tile[places[item.get_global_id(0)] % 1000] = own
        cw.group_barrier(item.get_group())
        out[places[item.get_global_id(0)]] = 1

    memory, places = np.zeros(3000), np.arange(32)
    places[21] = 1021
    with pytest.raises(IndexError, match="index 1021 is out of bounds for axis 0 with size 32") as caught:
        launch(spread, cw.NdRange(32, 16), memory[:32], places, cw.LocalAccessor(32, np.int64), device=device)
    assert not memory[32:].any()
    assert any("out[places" in str(entry.statement) for entry in caught.traceback)


@compiled
def test_a_kernel_can_raise(device):
    @cw.kernel
    def check(item, x):
        if x[item.get_id(0)] < 0:
            raise ValueError(f"item {item.get_id(0)} is negative")

    with pytest.raises(ValueError, match="item 13 is negative"):
        launch(check, cw.Range(40), np.where(np.arange(40) == 13, -1.0, 1.0), device=device)


@everywhere
def test_a_search_needs_no_temporary_at_any_size(device):
    @cw.kernel
    def last_largest(item, out, x):
        out[item.get_id(0)] = x[item.get_id(0), ::-1].argmax(axis=-1)

    for rows, columns in [(20, 50), (23, 61), (5, 2000)]:
        x, out = np.random.default_rng(0).integers(0, 9, (rows, columns)), np.zeros(rows, np.int64)
        launch(last_largest, cw.Range(rows), out, x, device=device)
        assert (out == x[:, ::-1].argmax(axis=1)).all()
