"""The passes over buffers, reads and writes, each on a few lines of IR."""

from clearwing.ir.types import BOOL, FLOAT64, Tensor
from clearwing.simplify.carried import carry_small_arrays
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.simplify.forward import forward_buffers
from clearwing.simplify.overwrites import merge_writes
from clearwing.simplify.read_back import read_back_stores
from clearwing.simplify.reads import share_reads
from clearwing.symbolic import axis
from tests.ir.sketch import Sketch, assert_body

K = axis(0)


def test_temporaries_vanish_and_regular_writes_become_updates():
    s = Sketch()
    u = s.array("u", 100)
    out = s.allocate(s("multiply", 4.0, u))
    tail = s.view(out, (99,), K + 1)
    s.write(tail, s("subtract", tail, s.view(u, (99,), K)))
    s.write(tail, s.read(tail))
    assert_body(
        forward_buffers(s.graph(out)),
        """
        %0: f64[100] = read(%u)
        %1: f64[100] = multiply(4.0, %0)
        %2: &f64[99] = %u[#0]
        %3: f64[99] = %1[#0 + 1]
        %4: f64[99] = read(%2)
        %5: f64[99] = subtract(%3, %4)
        %6: f64[100] = update(%1, %5, map=[#0 + 1])
        %7: &f64[100] = allocate(%6)
        return %7
        """,
    )


def test_patches_that_cut_many_axes_stay_writes():
    s = Sketch()
    out = s.allocate(s("multiply", 4.0, s.array("u", *[2] * 8)))
    for cut in range(6):
        half = s.view(out, (2,) * 7, *map(axis, range(cut)), 1, *map(axis, range(cut, 7)))
        s.write(half, s("multiply", 3.0, half))
    kinds = [type(node.op).__name__ for node in forward_buffers(s.graph(out)).body.nodes]
    assert (kinds.count("Write"), kinds.count("Update")) == (6, 0)


def test_strided_writes_and_slivers_of_a_result_stay_writes():
    s = Sketch()
    u = s.array("u", 100)
    strided, edged = s.allocate(s("exp", u)), s.allocate(s("sin", u))
    s.write(s.view(strided, (50,), 2 * K), s.broadcast(s.constant(0.0), (50,)))
    s.write(s.view(edged, (), 0), s.sum(strided))
    assert_body(
        forward_buffers(s.graph(edged)),
        """
        %0: f64[100] = read(%u)
        %1: f64[100] = exp(%0)
        %2: &f64[100] = allocate(%1)
        %3: f64[100] = read(%u)
        %4: f64[100] = sin(%3)
        %5: &f64[100] = allocate(%4)
        %6: &f64[50]@(2) = %2[2 * #0]
        %7: f64[50] = 0.0[]
        write(%6, %7)
        %8: &f64 = %5[0]
        %9: f64[100] = read(%2)
        %10: f64 = reduce(%9, combiner='add', axes=(0))
        write(%8, %10)
        return %5
        """,
    )


def test_a_buffer_that_is_only_read_is_forwarded_into_a_loop():
    s = Sketch()
    table = s.allocate(s("exp", s.array("u", 100)))
    total = s.loop(100, lambda i, total: [s("add", total, s.view(table, (), i))], s.constant(0.0))
    assert_body(
        forward_buffers(s.graph(*total)),
        """
        %0: f64[100] = read(%u)
        %1: f64[100] = exp(%0)
        %2: f64 = loop i < 100 while True (%3: f64 = 0.0):
          %4: f64 = %1[i]
          %5: f64 = add(%3, %4)
          next True, %5
        return %2
        """,
    )


def test_reads_are_shared_across_writes_elsewhere():
    s = Sketch()
    f = s.array("f", 2, 100)
    first, second = s.view(f, (100,), 0, K), s.view(f, (100,), 1, K)
    s.write(second, s("add", first, second))
    assert_body(
        share_reads(s.graph(s.sum(s("multiply", first, second)))),
        """
        %0: &f64[100] = %f[0, #0]
        %1: &f64[100] = %f[1, #0]
        %2: f64[100] = read(%0)
        %3: f64[100] = read(%1)
        %4: f64[100] = add(%2, %3)
        write(%1, %4)
        %5: f64[100] = read(%1)
        %6: f64[100] = multiply(%2, %5)
        %7: f64 = reduce(%6, combiner='add', axes=(0))
        return %7
        """,
    )


def test_writes_merge_unless_an_error_could_show_the_first():
    s = Sketch()
    m = s.array("m", 100)
    s.write(m, s("multiply", m, 0.9))
    s.write(m, s("add", m, 0.1))
    s.check(s.scalar("ok", BOOL), ValueError, "no")
    s.write(m, s("sqrt", m))
    assert_body(
        merge_writes(s.graph()),
        """
        %0: f64[100] = read(%m)
        %1: f64[100] = multiply(%0, 0.9)
        %2: f64[100] = add(%1, 0.1)
        write(%m, %2)
        check(%ok, error=ValueError, message='no')
        %3: f64[100] = read(%m)
        %4: f64[100] = sqrt(%3)
        write(%m, %4)
        """,
    )


def test_a_stored_tensor_is_read_back_until_it_is_overwritten():
    s = Sketch()
    x = s.array("x", 100)
    costly = s("exp", x)
    s.write(x, costly)
    s.write(x, s("sqrt", costly))
    assert_body(
        read_back_stores(s.graph(s.sum(costly))),
        """
        %0: f64[100] = read(%x)
        %1: f64[100] = exp(%0)
        write(%x, %1)
        %2: f64[100] = read(%x)
        %3: f64[100] = sqrt(%2)
        write(%x, %3)
        %4: f64 = reduce(%1, combiner='add', axes=(0))
        return %4
        """,
    )


def test_a_small_carried_array_needs_a_buffer_only_at_the_end():
    s = Sketch()
    y, steps = s.array("y", 3), s.size("steps")
    result = s.loop(steps, lambda i, y: [s.allocate(s("sin", y))], y)
    assert_body(
        remove_dead_code(carry_small_arrays(s.graph(*result))),
        """
        %y.1: f64[3] = read(%y)
        %0: f64[3] = loop i < steps while True (%1: f64[3] = %y.1):
          %2: f64[3] = sin(%1)
          %3: &f64[3] = allocate(%2)
          %4: f64[3] = read(%3)
          next True, %4
        %5: bool = greater({steps}, 0)
        %6: &f64[3] = if %5:
          %7: &f64[3] = allocate(%0)
          yield %7
        else:
          yield %y
        return %6
        """,
    )


def test_unread_buffers_die_with_their_loops_but_checks_stay():
    s = Sketch()
    x, scratch = s.array("x", 100), s.allocate(Tensor(FLOAT64, (100,)))
    s.loop(100, lambda i: s.write(s.view(scratch, (), i), s.sum(x)))

    def body(i, unused):
        s.check(s("less", s.view(x, (), i), 1.0), ValueError, "no")
        return [s("exp", unused)]

    s.loop(100, body, s.constant(0.0))
    assert_body(
        remove_dead_code(s.graph()),
        """
        loop i < 100 while True ():
          %0: &f64 = %x[i]
          %1: f64 = read(%0)
          %2: bool = less(%1, 1.0)
          check(%2, error=ValueError, message='no')
          next True
        """,
    )
