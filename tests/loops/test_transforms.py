"""Each transform on a few lines of loop IR."""

from textwrap import dedent

from clearwing.analysis.aliasing import Aliasing
from clearwing.ir.graph import Graph, Region
from clearwing.ir.types import FLOAT64
from clearwing.loops import terms
from clearwing.loops.arrays import Array
from clearwing.loops.collapse import collapse
from clearwing.loops.contract import contract
from clearwing.loops.dependence import Dependences
from clearwing.loops.fuse import fuse
from clearwing.loops.nests import fresh_indices, nest, order_by_stride
from clearwing.loops.peel import peel
from clearwing.loops.printer import format_program
from clearwing.loops.statements import Block, Program, Store
from clearwing.loops.unroll import unroll
from clearwing.loops.vectorise import Vectors, vectorise
from clearwing.symbolic import Symbol, wrap

GRAPH = Graph("f", Region((), (), ()))
DEPENDENCES = Dependences(Aliasing(GRAPH))


def array(name, *shape, order=None):
    return Array.dense(name, FLOAT64, shape, order)


def copy(target, source, at=lambda *indices: indices):
    indices = fresh_indices(target.shape)
    return nest(indices, Store(target.at(*indices), terms.load(source.at(*at(*indices)))))


def assert_prints(block, expected):
    body = format_program(Program(GRAPH, (), block)).partition("\n")[2]
    assert dedent(body) == dedent(expected).strip()


def test_fusion_and_contraction_turn_a_temporary_into_a_variable():
    a, t, b = array("a", 9, 8), array("t", 9, 8), array("b", 9, 8)
    assert_prints(
        contract(fuse(Block.of(copy(t, a), copy(b, t), arrays=[t]), DEPENDENCES)),
        """
        for i in range(0, 9):
          for i_1 in range(0, 8):
            t = a[i, i_1]
            b[i, i_1] = t
        """,
    )


def test_fusion_stops_at_the_axis_that_is_read_backwards():
    a, t, b = array("a", 9, 8), array("t", 9, 8), array("b", 9, 8)
    assert_prints(
        contract(fuse(Block.of(copy(t, a), copy(b, t, lambda i, j: (i, 7 - j)), arrays=[t]), DEPENDENCES)),
        """
        for i in range(0, 9):
          t: float64[8]
          for i_1 in range(0, 8):
            t[i_1] = a[i, i_1]
          for i_2 in range(0, 8):
            b[i, i_2] = t[7 - i_2]
        """,
    )


def test_only_a_walk_straight_through_memory_collapses():
    a, b, wide = array("a", 9, 8), array("b", 9, 8), array("wide", 9, 10)
    assert_prints(
        collapse(Block.of(copy(b, a), copy(b, wide))),
        """
        for i in range(0, 72):
          b[0, i] = a[0, i]
        for i_1 in range(0, 9):
          for i_2 in range(0, 8):
            b[i_1, i_2] = wide[i_1, i_2]
        """,
    )


def test_peeling_leaves_an_interior_that_does_not_wrap():
    n = Symbol("n", 2, 2**40)
    assert_prints(
        unroll(Block.of(*peel(copy(array("b", n), array("a", n), lambda i: (wrap(i - 1, n),))))),
        """
        b[0] = a[n - 1]
        for i in range(1, n):
          b[i] = a[i - 1]
        """,
    )


def test_a_vector_loop_of_unknown_length_has_a_tail():
    a = array("a", Symbol("n", 2, 2**40, 1000))
    assert_prints(
        vectorise(Block.of(copy(a, a)), Vectors(32, False), DEPENDENCES, {}),
        """
        for strip in range(0, (n // 16)):
          for lane in lanes(16):
            a[16 * strip + lane] = a[16 * strip + lane]
        for strip_1 in range(0, (n // 4) - 4 * (n // 16)):
          for lane_1 in lanes(4):
            a[16 * (n // 16) + 4 * strip_1 + lane_1] = a[16 * (n // 16) + 4 * strip_1 + lane_1]
        for i in range(4 * (n // 4), n):
          a[i] = a[i]
        """,
    )


def test_the_larger_array_decides_the_order_of_the_loops():
    i, j = fresh_indices((50, 60))
    small, large = array("small", 50, 60), array("large", 500, 600, order=(1, 0))
    assert order_by_stride([i, j], [small.at(i, j), large.at(i, j)]) == [j, i]


def test_trips_that_own_a_stretch_of_an_array_are_independent():
    a = array("a", 400)
    i, k = fresh_indices((100, 4))

    def loop(stride):
        return nest([i, k], Store(a.at(stride * i + k), terms.literal(1, FLOAT64)))

    assert DEPENDENCES.trips_are_independent(loop(4))
    assert not DEPENDENCES.trips_are_independent(loop(3))
