"""What the simulator reports. The line at fault in each kernel is marked."""

import inspect
import re
import threading

import numpy as np
import pytest

import clearwing as cw


def out_of_range(item, x, tile):
    x[item.get_global_id(0)] = tile[item.get_local_id(0) * 0 + len(x) * (item.get_global_id(0) == 0)]  # here


def missing_barrier(item, x, tile):
    own = item.get_local_id(0)
    tile[own] = own
    x[item.get_global_id(0)] = tile[max(own - 1, 0)]  # here


def overwritten_too_soon(item, x, tile):
    own = item.get_local_id(0)
    tile[own] = own
    cw.group_barrier(item.get_group())
    tile[own] = tile[3 - own]  # here


def between_groups(item, x, tile):
    x[item.get_local_id(0)] = 1  # here
    cw.group_barrier(item.get_group())


def plain_after_atomic(item, x, tile):
    cw.AtomicRef(x, 0).fetch_add(1)
    x[1:][item.get_global_id(0) % 7] = x[:1].sum() if item.get_global_id(0) == 2 else 0  # here


def unset(item, x, tile):
    if item.get_global_id(0) != 6:
        tile[item.get_local_id(0)] = 1
    cw.group_barrier(item.get_group())
    x[item.get_global_id(0)] = tile[item.get_local_id(0)]  # here


def first_skips(item, x, tile):
    if item.get_local_id(0) > 1:
        cw.group_barrier(item.get_group())  # here


def one_skips(item, x, tile):
    for _ in range(2 - (item.get_global_id(0) == 6)):
        cw.group_barrier(item.get_group())  # here


def two_barriers(item, x, tile):
    if item.get_local_id(0) < 3:
        cw.group_barrier(item.get_group())  # here
    else:
        cw.group_barrier(item.get_group())


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (out_of_range, IndexError, r"`tile`: index 8 is out of bounds .* in work-item 0 "),
        (
            missing_barrier,
            RuntimeError,
            r"data race on `tile\[0\]`: work-item 0 .* writes .* reads it, in work-item 1 ",
        ),
        (between_groups, RuntimeError, r"data race on `x\[0\]`: work-item 0 .* in work-item 4 \(group 1, local id 0\)"),
        (overwritten_too_soon, RuntimeError, r"data race on `tile\[.\]`"),
        (plain_after_atomic, RuntimeError, r"data race on `x\[0\]`: work-item 1 .* atomically writes"),
        (unset, RuntimeError, r"read of unset local memory, `tile\[2\]`, in work-item 6 "),
        (first_skips, RuntimeError, r"divergent barrier: work-item 2 .* but work-item 0 .* has finished"),
        (one_skips, RuntimeError, r"divergent barrier: work-item 4 .* but work-item 6 .* has finished"),
        (two_barriers, RuntimeError, r"divergent barrier: work-item 0 .* but work-item 3 .* waits at another"),
    ],
)
def test_reports_the_line_and_the_work_item(function, error, message):
    lines, first = inspect.getsourcelines(function)
    line = first + next(at for at, text in enumerate(lines) if "# here" in text)
    before = set(threading.enumerate())
    with pytest.raises(error, match=f"^{re.escape(__file__)}:{line}: {message}"):
        cw.call_kernel(
            cw.kernel(function), cw.NdRange(8, 4), np.zeros(8), cw.LocalAccessor(4, float), device="simulator"
        )
    for thread in set(threading.enumerate()) - before:
        thread.join(5)
        assert not thread.is_alive()


@pytest.mark.parametrize("function", [first_skips, one_skips, two_barriers])
def test_the_cpu_finds_divergent_barriers_too(function):
    with pytest.raises(RuntimeError, match="divergent barrier"):
        cw.call_kernel(cw.kernel(function), cw.NdRange(8, 4), np.zeros(8), cw.LocalAccessor(4, float))


def test_items_print_in_order_and_wait_at_barriers(capsys):
    @cw.kernel
    def talk(item):
        print("a", item.get_global_id(0), end=" ")
        cw.group_barrier(item.get_group())
        print("b", item.get_global_id(0), end=" ")

    cw.call_kernel(talk, cw.NdRange(4, 2), device="simulator")
    assert capsys.readouterr().out == "a 0 a 1 b 0 b 1 a 2 a 3 b 2 b 3 "


def test_the_kernels_own_error_names_the_work_item():
    @cw.kernel
    def divide(item):
        cw.group_barrier(item.get_group())
        1 / (item.get_global_id(0) - 2)

    with pytest.raises(ZeroDivisionError) as caught:
        cw.call_kernel(divide, cw.NdRange(4, 4), device="simulator")
    assert caught.value.__notes__ == ["In work-item 2 (group 0, local id 2)."]
