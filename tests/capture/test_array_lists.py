"""Lists of arrays: those that a loop grows and reads back, and long ones that the caller gives."""

import itertools
from collections import deque

import numpy as np
import pytest

import clearwing as cw
from clearwing.capture.boundary.inputs import MOST_ARRAYS
from clearwing.ir import ops
from clearwing.loops.statements import HostCall
from tests.capture.programs import LONG, graph_of, nodes_of
from tests.oracle import check
from tests.schedule.shapes import Scheduled

ROWS = LONG.reshape(30, 3)


def ragged(count, dtype=float):
    return [np.arange(1 + k % 7, dtype=dtype) + k for k in range(count)]


def points(count, width=3):
    return [np.arange(width) * 1.0 + k for k in range(count)]


def spaced_out(rows):
    kept = [rows[0]]
    for row in rows[1:]:
        if all(abs(row - other).max() > 0.5 for other in kept):
            kept.append(row)
    kept[-1][0] = 9
    return np.array(kept)


def numbered(rows):
    found = []
    for position, row in enumerate(rows):
        if row[0] > 0:
            found.append((row, position))
    return found, sum(position * row[1] for row, position in found)


def short_memory(rows):
    steps, total = [], np.zeros(3)
    for row in rows:
        for step, earlier in zip(reversed(steps), steps):
            total += step * earlier[0]
        steps.append(row * 2)
        if len(steps) > 4:
            steps.pop(0)
        if row[0] > 0.9:
            del steps[0]
    return total, steps


def bounded(rows):
    pairs, numbers, total = deque(maxlen=4), deque([1.0], maxlen=3), np.zeros(3)
    for row in rows:
        pairs.append((row + 1, row[0]))
        numbers.append(row[1])
        total += pairs[0][0] * pairs[-1][1] * sum(numbers)
    return total, pairs, numbers, pairs.maxlen


def copied(rows):
    last = deque(maxlen=3)
    for row in rows:
        last.append(row[0])
    twin = last.copy()
    twin.append(7.0)
    return last, twin


@pytest.mark.parametrize("function", [spaced_out, numbered, short_memory, bounded, copied])
def test_a_list_that_a_loop_grows_is_read_back(function):
    for count in (30, 29, 3, 1):
        function = check(function, ROWS[:count], exact=False)


def test_a_window_of_numbers_needs_no_host():
    def moving_sum(x):
        window, out = deque(maxlen=5), np.empty_like(x)
        for i, value in enumerate(x):
            window.append(value)
            out[i] = sum(window)
        return out

    check(moving_sum, LONG)
    assert not nodes_of(graph_of(moving_sum, LONG), ops.Call)


def spreads(items):
    return np.array([item.max() - item[0] for item in items])


def by_position(items):
    for i in range(1, len(items)):
        items[i] += items[i - 1][0]
    return items[3], items


def as_a_whole(items):
    return np.concatenate(items), items[::-20], len(items)


@pytest.mark.parametrize("function", [spreads, by_position, as_a_whole])
def test_a_long_list_of_arrays_is_fetched_item_by_item(function):
    assert len(graph_of(function, ragged(3000)).body.parameters) == 1
    for items in (ragged(3000), ragged(100), ragged(101), ragged(90, int), points(70), points(70, 4), ragged(5)):
        function = check(function, items)


def test_lists_of_any_length_share_their_code():
    jitted = cw.jit(spreads, strict=True)
    for count in range(70, 90):
        check(jitted, ragged(count))
    assert len(jitted.dispatcher.variants) == 2


def test_tuples_of_arrays_and_numbers_are_fetched_too():
    def tally(samples, sums):
        for x, label, weight in samples:
            sums[label] += x * weight

    samples = [(x, k % 2, np.float32(k)) for k, x in enumerate(points(2000))]
    jitted = check(tally, samples, np.zeros((2, 3)))
    check(jitted, [*samples[:99], (samples[0][0], 1, 0.1)], np.zeros((2, 3)))


def test_fetched_items_may_share_memory_with_each_other_and_with_arguments():
    def spread(items, whole):
        for item in items:
            item += whole[0]
            whole[0, 0] += 1

    whole = np.zeros((40, 3))
    check(spread, [*whole, *whole], whole)


@pytest.mark.parametrize(
    "change",
    [
        lambda items: items.append(items[0]),
        lambda items: items.reverse(),
        lambda items: items.__setitem__(5, np.arange(3)),
    ],
)
def test_a_long_list_may_still_be_changed(change):
    def changed(items):
        change(items)
        return items[5] * 2

    check(changed, points(70))


def test_an_item_that_is_read_only_or_strided_is_not_taken_for_a_plain_one():
    def double(items):
        for item in items:
            item *= 2

    jitted, items = check(double, points(70)), points(70)
    check(jitted, [*items, np.arange(6.0)[::2]])
    items[40].flags.writeable = False
    check(jitted, items, raises=ValueError)


def test_the_shape_of_a_fetched_item_is_not_changed_in_a_copy():
    def reshape(items):
        items[3].shape = (3, 1)

    with pytest.warns(cw.FallbackWarning):
        cw.jit(reshape)(items := points(70))
    assert items[3].shape == (3, 1)


def test_too_many_arrays_are_refused_at_once():
    with pytest.raises(cw.Unsupported, match="more than 1,024 arrays"):
        cw.jit(lambda named: named[0] * 2, strict=True)(dict(enumerate(points(MOST_ARRAYS + 1))))


def distinct_pairs(items):
    return sum(p is not q for p in items[:3] for q in items)


def holds_its_own(items):
    return items[0] == items[0], items[3] in items[3:4], items.index(items[0])


def as_objects(items):
    return np.array(items, dtype=object).shape


@pytest.mark.filterwarnings("ignore::clearwing.FallbackWarning")
@pytest.mark.parametrize("function", [distinct_pairs, holds_its_own, as_objects])
def test_fetched_tuples_compare_as_the_real_ones(function):
    check(function, list(enumerate(points(70))), strict=False)


def test_an_array_is_found_in_a_list_by_its_identity():
    check(lambda items: (items[0] in items, items[:2] == items[:2]), points(70))


def test_a_huge_integer_among_fetched_tuples_is_left_to_python():
    def bump(items):
        for key, x in items:
            x += key % 7

    check(check(bump, list(enumerate(points(70)))), [*enumerate(points(69)), (2**70, np.ones(3))])


@pytest.mark.parametrize("maxlen", [None, 3])
@pytest.mark.parametrize("values", [LONG, ROWS])
def test_a_deque_may_not_change_during_a_loop_over_it(values, maxlen):
    def rotate(values):
        recent = deque(maxlen=maxlen)
        for value in values:
            recent.append(value)
        for _ in recent:
            recent.append(recent.popleft())

    check(rotate, values, raises=RuntimeError)


@pytest.mark.parametrize("axis", [0, -1])
def test_a_split_at_many_cuts_is_one_loop(axis):
    def groups(values, labels):
        parts = np.split(values, np.flatnonzero(np.diff(labels)) + 1, axis=axis)
        parts[0] += 1
        return np.array([part.max() for part in parts]), parts

    values = np.arange(900.0).reshape(30, 30)
    for size in (1, 2, 7, 30):
        groups = check(groups, values, np.arange(30) // size)
    assert len(groups.dispatcher.variants) == 1


def read_in_turn(values, cuts):
    parts = np.split(values, cuts)
    for k, part in enumerate(parts):
        part *= k
    return np.array([part.sum() for part in parts]), parts[-1], parts[len(parts) // 2].shape


@pytest.mark.parametrize("cuts", [np.arange(0, 99, 3), np.arange(40, -40, -2, dtype=np.int8)])
def test_a_split_that_is_only_read_needs_no_host_call(cuts):
    assert not Scheduled(read_in_turn, np.arange(180.0).reshape(90, 2), cuts).all(HostCall)


def test_a_split_keeps_its_cuts_and_its_pieces():
    def moving(values, cuts):
        parts = np.split(values, cuts)
        cuts += 1
        return parts[3].sum(), parts[2] is parts[2]

    with pytest.warns(cw.FallbackWarning):
        check(moving, np.arange(90.0), np.arange(40), strict=False)
    check(lambda values, cuts: (np.split(values, cuts)[3], cuts.fill(0)), np.arange(90.0), np.arange(40))


def test_a_long_record_is_unzipped():
    def record(rows):
        chain = [(row, row[0] * 2) for row in rows]
        points, heights = zip(*chain)
        return np.array(points), heights

    record = check(record, np.arange(6000.0).reshape(-1, 3))
    check(record, ROWS[:0], raises=ValueError)


def picks_of(rows):
    found = []
    for row in rows:
        at = np.flatnonzero(row > 0)
        found.append((at, row[at], len(at), None))
    return found


def test_the_columns_of_ragged_records_stay_compiled():
    def sparse(rows):
        at, values, counts, _ = zip(*picks_of(rows))
        return np.exp(np.concatenate(values)) * np.concatenate(at), np.array(counts), sum(counts)

    rows = np.sin(np.arange(1000.0)).reshape(200, 5)
    check(sparse, rows)
    graph = graph_of(sparse, rows)
    assert len(nodes_of(graph, ops.Loop)) < 5
    assert "exp" not in [getattr(call.op.function, "__name__", "") for call in nodes_of(graph, ops.Call)]


@pytest.mark.parametrize(
    "use",
    [
        lambda column: column,
        lambda column: column[1:3],
        lambda column: column + column,
        lambda column: (column[-1], len(column), isinstance(column, tuple), column.count(1), 2 in column),
        lambda column: np.ones(4)[list(column)],
        lambda column: np.array(column, np.int8) * np.mean(column),
        lambda column: [count * 2 for count in reversed(column)],
    ],
)
def test_a_column_is_a_tuple(use):
    def unzip(rows):
        found = picks_of(rows)
        _, _, counts, nothing = zip(*found)
        found.clear()
        found.append((np.arange(2), np.ones(2), 7, None))
        return use(counts), nothing

    check(unzip, ROWS)


def test_a_column_is_an_index_for_each_axis():
    def pick(rows):
        pairs = []
        for row in rows:
            if row[0] > 0.99:
                pairs.append((len(pairs), row[1]))
        index, _ = zip(*pairs)
        return rows[index]

    rows = np.zeros((30, 3))
    rows[4:6] = [1, 2, 3]
    check(pick, rows + np.arange(30)[:, None] / 1000)


@pytest.mark.parametrize("turn", [lambda items, new: items.insert(0, new), lambda items, new: items.reverse()])
def test_a_short_loop_unrolls_to_keep_a_list_from_the_host(turn):
    def levels(rows):
        items = [rows[0]]
        for row in rows:
            items.append(items[-1] * 0.5 + row)
            turn(items, row * 2)
        return np.stack(items, axis=1)

    check(levels, ROWS)
    assert not nodes_of(graph_of(levels, ROWS), ops.Call)


def test_strided_views_in_a_list_are_read_back():
    def centre(image):
        tiles = [image[:, j : j + 2] for j in range(0, image.shape[1], 2)]
        for tile in tiles:
            tile -= tile.max()

    for width in (201, 202, 99):
        centre = check(centre, np.arange(5.0 * width).reshape(5, width))


def test_zeros_that_a_short_loop_turns_into_arrays_need_no_host():
    def pyramid(a):
        sums = [0] * 4
        for level in range(4):
            for _ in ("along", "across", "along", "across"):
                padded = np.pad(a, 1, mode="reflect")
                a = ((padded[:-2] + padded[2:]) / 2)[:, 1:-1].T
            sums[level] += a
            a = a[::2, ::2]
        return sums

    assert not nodes_of(graph_of(pyramid, np.arange(1024.0).reshape(32, 32)), ops.Call)


def test_a_long_loop_picks_from_a_list_that_it_did_not_grow():
    def scheduled(words):
        stream = list(words.T)
        for t in range(4, 70):
            stream.append(stream[t - 1] ^ stream[t - 4] >> 1)
        total = np.zeros(len(words), words.dtype)
        for t in range(70):
            total = 3 * total + stream[t]
        return total

    check(scheduled, np.arange(40, dtype=np.uint32).reshape(10, 4))


@pytest.mark.parametrize("stops", [False, True])
def test_a_dict_may_not_grow_during_a_loop_over_it(stops):
    def extend(x):
        named = {"a": x, "b": x + 1}
        for name in named:
            named[name * 2] = x
            if stops:
                break
        return named

    check(extend, np.ones(3), **{} if stops else {"raises": RuntimeError})


def test_a_loop_over_a_dict_sees_the_values_that_it_replaces():
    def relax(x):
        named, total = {"a": x, "b": x + 1}, 0
        for value in named.values():
            named["b"] = value * 7
            total = total + value
        return total

    check(relax, np.ones(3))


@pytest.mark.parametrize(
    "use",
    [
        np.zeros,
        lambda shape: np.random.random(shape),
        lambda shape: np.random.random(list(shape)),
        lambda shape: np.random.permutation(list(shape)),
        lambda shape: np.ones((4, 4, 4))[shape],
        lambda shape: np.int64(2) * shape,
        lambda shape: np.int64(2) * list(shape),
    ],
)
def test_the_length_of_a_list_may_decide_a_rank(use):
    def shaped(counts):
        _, shape = zip(*[(count, int(count)) for count in counts if count > 1])
        return use(shape)

    check(shaped, np.array([0, 2, 3, *[1] * 80]))


def test_a_product_takes_what_its_containers_held_at_the_start():
    def pairs(x):
        named, items, total = {"a": x, "b": x + 1}, [1, 2], 0
        for value, item in itertools.product(named.values(), items):
            named[str(len(named))] = named["b"] = value * 7
            items.append(item)
            total = total + value * item
        return total, items

    check(pairs, np.ones(3))
