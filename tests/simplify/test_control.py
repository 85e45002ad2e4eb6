"""The passes over branches and loops, each on a few lines of IR."""

from clearwing.ir.types import BOOL, INT64
from clearwing.simplify.branches import simplify_branches
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.simplify.hoist import hoist_invariants
from clearwing.simplify.loops import simplify_loops
from clearwing.symbolic import axis
from tests.ir.sketch import Sketch, assert_body


def test_a_small_branch_becomes_a_select_and_its_check_an_implication():
    s = Sketch()
    even, n = s.scalar("even", BOOL), s.scalar("n", INT64)

    def tripled():
        s.check(s("less", n, 1000), OverflowError, "no")
        return [s("multiply", n, 3)]

    result = s.branch(even, lambda: [s("floor_divide", n, 2)], tripled)
    assert_body(
        remove_dead_code(simplify_branches(s.graph(*result))),
        """
        %0: i64 = floor_divide(%n, 2)
        %1: bool = less(%n, 1000)
        %2: bool = bitwise_or(%even, %1)
        check(%2, error=OverflowError, message='no')
        %3: i64 = multiply(%n, 3)
        %4: i64 = where(%even, %0, %3)
        return %4
        """,
    )


def test_a_branch_that_guards_a_read_stays():
    s = Sketch()
    n = s.size("n")
    x = s.array("x", n)
    graph = s.graph(*s.branch(s("greater", s.index(n), 0), lambda: [s.read(s.view(x, (), 0))], lambda: [s.sum(x)]))
    assert simplify_branches(graph) is graph


def test_equal_branches_and_known_conditions_vanish():
    s = Sketch()
    tag, ok, x = s.scalar("tag", BOOL), s.scalar("ok", BOOL), s.array("x", 100)

    def path():
        s.check(ok, ValueError, "again")
        s.write(x, s("exp", x))

    s.check(ok, ValueError, "once")
    s.branch(tag, path, path)
    s.branch(s("invert", ok), lambda: s.write(x, s("sin", x)))
    assert_body(
        remove_dead_code(simplify_branches(s.graph())),
        """
        check(%ok, error=ValueError, message='once')
        %0: f64[100] = read(%x)
        %1: f64[100] = exp(%0)
        write(%x, %1)
        """,
    )


def test_short_loops_and_unchanging_values_vanish():
    s = Sketch()
    x, a = s.array("x", 100), s.scalar("a")
    (a,) = s.loop(0, lambda i, a: [s("exp", a)], a)
    (a,) = s.loop(1, lambda i, a: [s("add", a, s.view(x, (), i + 7))], a)
    results = s.loop(9, lambda i, same, left, right: [same, *[s("multiply", same, right)] * 2], a, a, a)
    assert_body(
        simplify_loops(s.graph(*results)),
        """
        %0: &f64 = %x[7]
        %1: f64 = read(%0)
        %2: f64 = add(%a, %1)
        %3: f64 = loop i < 9 while True (%4: f64 = %2):
          %5: f64 = multiply(%2, %4)
          next True, %5
        return %2, %3, %3
        """,
    )


def test_costly_invariants_leave_a_loop_and_cheap_arrays_stay_to_fuse():
    s = Sketch()
    x, y = s.array("x", 100), s.array("y", 100)
    s.loop(9, lambda i: s.write(y, s("add", s("multiply", y, s("exp", x)), s("negative", x))))
    assert_body(
        hoist_invariants(s.graph()),
        """
        %0: f64[100] = read(%x)
        %1: f64[100] = exp(%0)
        loop i < 9 while True ():
          %2: f64[100] = read(%y)
          %3: f64[100] = multiply(%2, %1)
          %4: f64[100] = read(%x)
          %5: f64[100] = negative(%4)
          %6: f64[100] = add(%3, %5)
          write(%y, %6)
          next True
        """,
    )


def test_nothing_that_can_fail_leaves_a_loop_that_may_not_run():
    s = Sketch()
    n, steps = s.size("n"), s.size("steps")
    x = s.array("x", n)

    def body(i, total):
        s.check(s("greater", s.index(n), 2), IndexError, "no")
        return [s("add", s("add", total, s.sum(x)), s.sum(s.view(x, (3,), axis(0))))]

    assert_body(
        hoist_invariants(s.graph(*s.loop(steps, body, s.constant(0.0)))),
        """
        %0: bool = greater({n}, 2)
        %1: f64[n] = read(%x)
        %2: f64 = reduce(%1, combiner='add', axes=(0))
        %3: f64 = loop i < steps while True (%4: f64 = 0.0):
          check(%0, error=IndexError, message='no')
          %5: f64 = add(%4, %2)
          %6: &f64[3] = %x[#0]
          %7: f64[3] = read(%6)
          %8: f64 = reduce(%7, combiner='add', axes=(0))
          %9: f64 = add(%5, %8)
          next True, %9
        return %3
        """,
    )
