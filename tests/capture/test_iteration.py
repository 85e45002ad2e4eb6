"""Iterators, comprehensions, generators, and lists that grow at run time."""

import collections
import functools
import itertools
import math
import operator

import numpy as np

from tests.capture.programs import EMPTY, GRID, LONG, WHOLE, Programs, X

program = Programs()
STEPS = [(0, 1), (1, 0), (0, -1), (-1, 0)]
WEIGHTS = [0.25, 0.5, 0.25]
SQUARES = tuple(k * k for k in range(100))


@program(X, LONG, EMPTY)
def nested_iterators(x):
    total = 0.0
    for i, (a, b, c) in enumerate(zip(x, reversed(x), map(lambda v: v * v, x[1:])), start=2):
        total += i * a - b + c
    return total


@program((X, X), (X, LONG), raises=...)
def strict_zip(x, y):
    for i, (a, b) in enumerate(zip(x, y, strict=True)):
        x[i] = a + b


@program(GRID)
def index_iterators(grid):
    total = 0.0
    for index in np.ndindex(grid.shape):
        total += grid[index] * index[0]
    for (_, j), value in np.ndenumerate(grid):
        total += value * j
    for i, j in itertools.product(range(6), range(7)):
        total -= grid[i, j]
    for i, j in itertools.combinations(range(6), 2):
        total += grid[i, j]
    return total + sum(grid.flat)


@program(X, LONG, EMPTY)
def aggregates_of_generators(x):
    return (
        sum(v * v for v in x if v > 0),
        any(v > 3 for v in x),
        all(v > -3 for v in x),
        max((abs(v) for v in x), default=None),
        math.prod(1 + v / 10 for v in x),
        next((i for i, v in enumerate(x) if v < 0), -1),
    )


@program(X, EMPTY, raises=...)
def extremes_with_keys(x):
    return min(range(len(x)), key=lambda i: x[i]), max(x, key=abs), min((1, 2, 3), key=lambda k: -k)


@program(LONG, X, EMPTY)
def comprehensions(x):
    squares = [v * v for v in x]
    chosen = [i for i in range(len(x)) if x[i] > 0]
    return np.array(squares), np.array(chosen), squares, chosen, len(chosen)


@program(GRID)
def nested_comprehensions(grid):
    return np.array([[grid[i, j] * j for j in range(7)] for i in range(6)]), [v for row in grid for v in row if v > 0]


@program(LONG)
def long_nested_comprehensions(x):
    return np.array([[x[i] * x[j] for j in range(20)] for i in range(30)]) * 2


@program(X)
def dict_and_set_comprehensions(x):
    named = {name: x * k for k, name in enumerate("abc")}
    return {name: value.sum() for name, value in named.items()}, {k % 3 for k in range(7)}


@program((X, 40), (X, 0), (X, 25))
def history_of_arrays(x, steps):
    history = []
    for _ in range(steps):
        x = x * 0.9 + 1
        history.append(x)
    return np.array(history), history


@program((X, 40))
def history_keeps_aliases(x, steps):
    history = [x]
    for _ in range(steps):
        x += 1
        history.append(x)
    return np.stack(history), history[3] * 2


@program(LONG)
def pieces_of_many_lengths(x):
    pieces = []
    for i in range(30):
        pieces.append(x[:i])
    return np.concatenate(pieces) + 1


@program(LONG, LONG[:40], EMPTY)
def recurrence_reads_its_list(x):
    levels = [0]
    for value in x:
        levels.append(0.5 * levels[-1] + value)
    return np.array(levels), levels, levels[1:4], sum(levels)


@program(LONG)
def list_of_tuples(x):
    found = []
    for i, value in enumerate(x):
        if value > 0.5:
            found.append((i, value))
    return found, np.array(found), np.mean([value for _, value in found])


@program(WHOLE)
def list_as_a_stack(whole):
    stack, out = [], np.zeros(len(whole), dtype=np.int64)
    for i in range(len(whole)):
        while stack and whole[stack[-1]] < whole[i]:
            out[stack.pop()] = i
        stack.append(i)
    return out, stack


@program(30, 45)
def list_as_a_table(n):
    ways = [0] * (n + 1)
    ways[0] = 1
    for coin in (1, 2, 5):
        for amount in range(coin, n + 1):
            ways[amount] += ways[amount - coin]
    return ways[n], ways


@program(X, -X)
def append_on_one_side(x):
    items = [x[0]]
    if x[0] > 0:
        items.append(x[1])
    return items


@program(WHOLE)
def tables_at_run_time_indices(whole):
    total = 0.0
    for k in whole:
        di, dj = STEPS[k % 4]
        total += WEIGHTS[k % 3] * di - dj + SQUARES[k]
    return total + sum(square for square in SQUARES if square > whole[0])


@program((X, [X, X * 2, X * 3, X * 4, X * 5, X * 6]))
def list_of_layers(x, layers):
    outputs = []
    for k in range(len(layers)):
        x = np.tanh(x * layers[k])
        outputs.append(x)
    return outputs


@program(WHOLE, WHOLE[:5])
def dict_with_run_time_keys(whole):
    counts = {}
    for k in whole:
        counts[k] = counts.get(k, 0) + 1
    return counts


@program(LONG)
def sliding_deque(x):
    window, total = collections.deque([0.0] * 3, maxlen=3), 0.0
    for value in x:
        window.append(value)
        total += window[0] * window[2]
    return total


def windows(x, width):
    for start in range(len(x) - width):
        if x[start] < 0:
            continue
        yield x[start : start + width]
    yield from (x[:width], x[-width:])


@program((LONG, 100.0), (LONG, 2.9))
def generator_function(x, limit):
    total = 0.0
    for window in windows(x, 4):
        if window.sum() > limit:
            break
        total += window.max()
    return total


@program(X)
def iterator_advanced_by_hand(x):
    values = iter(x)
    previous, total = next(values), 0.0
    for value in values:
        total, previous = total + abs(value - previous), value
    return total


@program(X)
def standard_iterators(x):
    for k in itertools.count(1):
        if x[k] > 3:
            break
    gaps = [b - a for a, b in itertools.pairwise(x)]
    running = list(itertools.accumulate(filter(lambda v: v > 0, itertools.chain(x, [1.0]))))
    return k, gaps, running, functools.reduce(operator.mul, x), np.fromiter((v + 1 for v in x), float)


@program(GRID)
def unpacking(grid):
    first, *middle, last = grid
    (a, b), c = grid[0, :2], [*middle[0], *range(2)]
    return first, middle, last, a, b, c, list(zip(*grid[:2]))


@program(X, X[:2], raises=...)
def unpacking_the_wrong_number(x):
    a, b = x[x > -5]
    return a + b


@program((X, 2), (X, 3), (X, 9))
def membership(x, k):
    return k in (1, 2), k not in range(3, 8), 2.0 in x, (k, 1) == (2, 1), [1, 2, 3, 9].index(k), "a" in {"a": k}


@program(X)
def sorting(x):
    names = sorted({"b": 1, "a": 2}.items(), key=operator.itemgetter(1))
    return names, sorted(x), sorted(range(len(x)), key=lambda i: x[i])


@program((X, 4), (X, 6))
def ranges_as_operands(x, n):
    return x[range(n)] + range(n), list(range(n)[::-2]), np.array(range(1, n))


@program(WHOLE)
def worklist_grows_while_walked(whole):
    seen, queue = np.zeros(len(whole), dtype=bool), [0]
    for node in queue:
        for neighbour in (int(whole[node]), (node * 7 + 1) % 11):
            if not seen[neighbour]:
                seen[neighbour] = True
                queue.append(neighbour)
    return queue


@program(LONG)
def zipped_generators_stay_lazy(x):
    for i, previous in zip(range(1, len(x)), (x[k] * 0.5 for k in range(1000))):
        x[i] += previous


@program(20)
def lists_of_lists_as_a_table(n):
    table = [[0] * 20 for _ in range(20)]
    for i in range(n):
        for j in range(n):
            table[i][j] = 1 if i == 0 or j == 0 else table[i - 1][j] + table[i][j - 1]
    return table[n - 1][n - 1]


@program(LONG)
def lists_of_records(x):
    events = []
    for i, value in enumerate(x):
        if value > 0.9:
            events.append({"at": i, "size": value, "label": f"peak {i}"})
    return events, len(events)


@program(LONG)
def dict_of_growing_lists(x):
    history = {"low": [], "high": []}
    for value in x:
        history["high" if value > 0 else "low"].append(value)
    return history, np.mean(history["low"])


@program(WHOLE)
def set_and_queue_at_run_time(whole):
    seen, queue = set(), collections.deque([0])
    while queue:
        node = queue.popleft()
        if node not in seen:
            seen.add(node)
            queue.append(int(whole[node]))
    return sorted(seen)


@program(LONG)
def list_methods_at_run_time(x):
    rising = []
    for value in x:
        if not rising or value > rising[-1]:
            rising += [value]
    rising.reverse()
    return rising + [0.0], max(rising), rising.index(rising[1])


@program(("GATTACA" * 6, "TAGC" * 3), ("kitten", "sitting"))
def strings_at_run_time_indices(a, b):
    cost = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
    for i, letter in enumerate(a, 1):
        for j in range(1, len(b) + 1):
            cost[i, j] = max(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1] + (letter == b[j - 1]))
    return (
        cost,
        sum(ord(letter) for letter in a if letter in "GC"),
        sum(byte for byte in a.encode() if byte > cost[3, 3]),
    )


@program(LONG)
def deque_as_a_queue(x):
    queue, highest = collections.deque(), np.zeros(len(x))
    for i in range(len(x)):
        while queue and x[queue[-1]] < x[i]:
            queue.pop()
        queue.append(i)
        if queue[0] <= i - 3:
            queue.popleft()
        highest[i] = x[queue[0]]
    return highest, queue


@program(LONG)
def list_changed_at_its_front(x):
    path = []
    for i, value in enumerate(x):
        path.insert(0, (i, value))
        if value < -0.5:
            path.pop(0)
    path.reverse()
    return path


@program(X)
def rows_of_a_table_replace_each_other(x):
    previous = [0] * 21
    for value in x:
        current = [0] * 21
        for j in range(1, 21):
            current[j] = max(previous[j], current[j - 1] + int(value > 0))
        previous = current
    return previous


@program(X)
def rows_of_a_table_swap(x):
    previous, current = [0] * 21, [1] * 21
    for value in x:
        for j in range(1, 21):
            current[j] = previous[j - 1] + int(value > 0)
        previous, current = current, previous
    return previous, current


@program(LONG)
def kept_row_sees_later_writes(x):
    row, kept, total = [0.0] * 20, None, 0.0
    for value in x[:12]:
        for j in range(20):
            row[j] += float(value)
        if kept is not None:
            total += kept[3]
        if value > 0:
            kept = row
    return total


test_agrees_with_python = program.test()


@program(LONG, -LONG)
def only_one_path_returns_a_growing_list(x):
    if x[1] < 0:
        return None
    return [value for value in x if value > 0], f"{x[2]}"


def halvings(start):
    while True:
        print(start)
        yield start
        start = start / 2


@program(X, EMPTY)
def one_generator_among_sequences(x):
    return list(zip(x, halvings(1.0))), list(zip(halvings(2.0), x, itertools.cycle([1, -1]), itertools.repeat(None)))


@program(X, LONG)
def more_of_itertools(x):
    return (
        list(itertools.islice(halvings(x[0]), 2, len(x), 3)),
        list(itertools.takewhile(lambda value: value < 0.95, x)),
        list(itertools.dropwhile(lambda value: value < 0.95, x)),
        list(itertools.chain.from_iterable(itertools.repeat(x[:2], 3))),
    )


@program(np.arange(480.0).reshape(80, 2, 3))
def a_growing_list_keeps_the_layout_of_its_arrays(cube):
    cube = cube.copy("F")
    parts = [cube[:5] + cube[i] for i in range(len(cube))]
    return np.concatenate(parts), np.stack(parts), np.array(parts), np.hstack(parts)
