"""Branches and loops give Python's answer on every path, zero trips included."""

import math

import numpy as np

import clearwing as cw
from tests.capture.programs import EMPTY, GRID, LONG, WHOLE, Programs, X

program = Programs()
SINGLES = X.astype(np.float32)


@program(X, -X)
def chain_of_branches(x):
    if x[0] > 1:
        y = x * 2
    elif x[0] > 0:
        y = x[:3]
    else:
        y = -x
    return y


@program(X, -X, X * 100)
def early_returns_of_three_types(x):
    if x[0] < 0:
        return None
    if x[0] > 10:
        return x[0], "large"
    return x + 1


@program(X, np.abs(X), EMPTY)
def search_with_else(x):
    for i in range(len(x)):
        if x[i] < 0:
            break
    else:
        return -1
    return i


@program(X, EMPTY)
def continue_and_break_in_nested_branches(x):
    total, seen = 0.0, 0
    for value in x:
        if value > 0:
            if value > 3.9:
                break
            seen += 1
        elif value < -1:
            continue
        total += value
    return total, seen


@program((GRID, 0.9), (GRID, 2.0))
def return_from_nested_loops(grid, level):
    for i in range(grid.shape[0]):
        for j in range(grid.shape[1]):
            if i > 0 and grid[i, j] > level:
                return i, j
        grid[i, 0] = 0.0
    return None


@program(GRID)
def inner_else_continues_the_outer_loop(grid):
    count = 0
    for row in grid:
        for value in row:
            if value > 0.98:
                break
        else:
            continue
        count += 1
    return count


@program(27, 6, 1)
def while_with_else(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
        if steps > 50:
            break
    else:
        steps = -steps
    return steps


@program(2.0, 1e6)
def endless_loop_left_by_return(a):
    root = a
    while True:
        better = 0.5 * (root + a / root)
        if abs(better - root) < 1e-12:
            return better
        root = better


@program(SINGLES, SINGLES[:0], WHOLE.astype(np.int8), X, X[:1])
def accumulator_starts_as_int(x):
    total = 0
    for value in x:
        total += value
    return total


@program(SINGLES, -np.abs(SINGLES))
def conditional_accumulator(x):
    total = 0.0
    for value in x:
        if value > 0:
            total += value
    return total, total * 2


@program(X, EMPTY, SINGLES)
def best_starts_as_none(x):
    best = where = None
    for i, value in enumerate(x):
        if best is None or value < best:
            best, where = value, i
    return best, where


@program(X, -np.abs(X), SINGLES)
def clamp_keeps_the_winners_type(x):
    return max(0, x[0]), min(1, max(-1.0, x[1])), max(0, x[2], x[3]) * x


@program(GRID, GRID[:0])
def scalar_becomes_array(grid):
    total = 0
    for row in grid:
        total = total + row
    return total


@program((WHOLE, 7), (WHOLE, 0))
def dtype_changes_on_the_first_trip(x, n):
    for _ in range(n):
        x = x * 0.5
    return x


@program((GRID, 7), (GRID, 8))
def layout_alternates(grid, n):
    for _ in range(n):
        grid = (grid + 1).T
    return grid


@program((GRID, 9))
def strided_start(grid, n):
    column = grid[:, 0]
    for _ in range(n):
        column = column * 0.5
    return column


@program(X, EMPTY, raises=...)
def name_first_bound_in_a_loop(x):
    for value in x:
        last = value * 2
    return last


@program(X, -X, raises=...)
def name_bound_on_one_side(x):
    if x[0] > 0:
        y = x + 1
    return y


@program((X, 9))
def arrays_rotate(x, n):
    a, b = x.copy(), np.zeros_like(x)
    for _ in range(n):
        b[1:] = a[:-1]
        a, b = b, a
    return a, b


@program(GRID)
def arrays_shrink_and_grow(grid):
    kept = np.zeros((0, 7))
    while len(grid):
        kept = np.concatenate([kept, grid[:1] * 2])
        grid = grid[1:]
    return kept


@program(X, -X)
def write_through_a_chosen_view(x):
    part = x[:4] if x[0] > 0 else x[4::2]
    part += 1
    return part


@program((X, 1, 9, 2), (X, 9, 1, -3), (X, 4, 4, 1), (X, 2, 8, -1), (X, 0, 5, 0), raises=...)
def ranges_with_run_time_steps(x, start, stop, step):
    total = 0.0
    for i in range(start, stop, step):
        total += x[i] * i
    return total, len(range(start, stop, step))


@program((X, WHOLE))
def bounds_from_data(x, whole):
    total = 0.0
    for k in range(len(whole) - 1):
        for j in range(whole[k], whole[k + 1]):
            total += x[j]
    return total


@program(GRID)
def counter_runs_through_nested_loops(grid):
    out, k = np.zeros(grid.size), 0
    for i in range(grid.shape[0]):
        for j in range(grid.shape[1]):
            out[k] = grid[i, j]
            k += 1
    return out, k


@program(GRID)
def counter_over_a_triangle(grid):
    k = 0
    for i in range(6):
        for j in range(i):
            grid[i, j] = k
            k += 1
    return k


@program(X)
def counters_that_only_look_regular(x):
    a, b, c = 0, 1, 0
    for value in x:
        a, b = b, a + b
        c += 1
        if value > 3:
            break
    return a, b, c


@program(X)
def compaction(x):
    k = 0
    for value in x:
        if value > 0:
            x[k] = value
            k += 1
    return x[:k]


@program(10, 30)
def integers_outgrow_64_bits(n):
    product = 1
    for k in range(1, n + 1):
        product *= k
    return product


@program(X, -X, X * 0)
def short_circuits_keep_their_operands(x):
    return x[0] and x[1], x[0] or 7, not x[2], x[0] > 0 and x[1] < 0, -1 < x[0] < 1 <= x[2]


@program((X, 3), (X, 11), (X, 50))
def short_circuit_guards_an_index(x, i):
    return i < len(x) and x[i] > 0


@program(X)
def walrus_in_a_loop_test(x):
    i = 0
    while (value := x[i]) < 3:
        i += 1
    return i, value


@program((X, 9))
def carried_containers(x, n):
    state = {"x": x, "pair": (0, [1.0, 2.0]), "name": "fixed"}
    for i in range(n):
        count, (a, b) = state["pair"]
        state = {"x": state["x"] * 0.9, "pair": (count + i, [b, a + b]), "name": state["name"]}
    return state


@program(X)
def containers_change_in_place(x):
    totals, box = {"low": 0.0, "high": 0.0}, [0, x]
    for value in x:
        if value > 0:
            totals["high"] += value
        else:
            totals["low"] += value
            box[0] += 1
    return totals, box


@program(X, -X)
def alias_of_a_chosen_list(x):
    first, second = [1.0], [2.0]
    chosen = first if x[0] > 0 else second
    chosen.append(x[1])
    return first, second


@program(X, -X)
def strings_and_functions_by_branch(x):
    mode = "up" if x[0] > 0 else "down"
    function = np.sin if mode == "up" else (lambda v: v * 2)
    return function(x), mode


@program(X, -X, raises=...)
def assertions_and_raises(x):
    for i, value in enumerate(x):
        assert abs(value) < 10, f"{value} is too large"
        x[i] = 0
        if value < -3:
            raise ValueError(f"item {i} is {value:.2f}")
    return x


@program(X, -X, raises=...)
def errors_on_one_side_only(x):
    if x[0] < 0:
        return x + np.ones(3)
    return x


@program(X, EMPTY, raises=...)
def body_always_raises(x):
    for _ in x:
        raise KeyError(5)
    return 1


@program((X, 9))
def explicit_control_flow(x, n):
    y = cw.cond(x[0] > 0, lambda v: v + 1, lambda v: v - 1, x)
    count, y = cw.while_loop(lambda s: s[1].sum() < 100, lambda s: (s[0] + 1, s[1] * 2), (0, y))
    return cw.fori_loop(0, n, lambda i, v: v + i, y), count


@program(np.arange(24.0).reshape(2, 3, 4))
def axis_from_a_loop(cube):
    total = 0.0
    for repeat in range(20):
        for axis in range(cube.ndim):
            for _ in range(6):
                total += cube.sum(axis=axis).max() * repeat
    return total


@program(*((np.arange(12.0), np.array([[3, 4], [-1, 2], last])) for last in ([6, -1], [-1, -1], [-1, 0])), raises=...)
def reshaped_to_extents_from_the_data(x, shapes):
    total = 0.0
    for rows, columns in shapes:
        x += 1
        total += x.reshape(rows, columns)[0].sum()
    return total


@program(*((np.arange(12.0), rows) for rows in (3, 2, 4, -1, 6)), raises=...)
def reshaped_to_an_extent_from_the_caller(x, rows):
    x += 1
    return x.reshape(rows, 4)


@program((np.linspace(-2, 0.5, 7), 0.3))
def escape_times(reals, imag):
    out = np.zeros(len(reals), dtype=np.int64)
    for i in range(len(reals)):
        x = y = 0.0
        n = 0
        while x * x + y * y <= 4 and n < 30:
            x, y = x * x - y * y + reals[i], 2 * x * y + imag
            n += 1
        out[i] = n
    return out


@program(LONG)
def mixed_scalars_divide(x):
    level = 1.0
    for value in x:
        level = 1 / level + math.sqrt(abs(value)) + value
    return level


@program(WHOLE, WHOLE[::-1])
def match_on_data(whole):
    total = 0
    for k in whole:
        match int(k) % 4, k > 3:
            case 0, _:
                total += 10
            case (1 | 2) as rest, flag if flag:
                total += rest
            case _:
                total -= 1
    return total


@program(X)
def constant_loops_stay_constant(x):
    size = 1
    while size < 3:
        size *= 2
    return np.zeros((2,) * size) + x[0]


@program(WHOLE)
def insertion_sort(a):
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key


@program(X, np.abs(X))
def unrolled_loop_breaks_on_data(x):
    for level, name in ((3.0, "a"), (1.0, "b"), (-1.0, "c")):
        if x[1] > level:
            break
    else:
        name = "none"
    return name


test_agrees_with_python = program.test()


@program(X, -X)
def iterator_over_a_chosen_array(x):
    chosen = x if x[0] > 0 else np.broadcast_to(x[1], x.shape)
    return [i * value for i, value in enumerate(chosen)]


@program((X, None), (X, {"gain": 2, "other": 3}), (X, [1, 2, 3]), (X, 1.5), (X, "text"))
def match_on_structure(x, settings):
    scale: float = 2.0
    match settings:
        case None:
            return x
        case {"gain": gain, **rest}:
            return x * gain, rest
        case [first, *others]:
            return x * first, others
        case float(gain) if gain > x[0]:
            return x * gain * scale
