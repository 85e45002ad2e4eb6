"""The passes over masks and parts of expressions, each on a few lines of IR."""

from clearwing.ir import ops
from clearwing.ir.types import BOOL
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.simplify.masks import remove_compression
from clearwing.simplify.narrow import narrow_expressions
from clearwing.symbolic import IndexMap, axis
from tests.ir.sketch import Sketch, assert_body


def compress(s, tensor, mask):
    return s.apply(ops.Compress(s.count(mask)), tensor, mask)


def test_compress_then_expand_is_the_whole_array():
    s = Sketch()
    x, mask = s.read(s.array("x", 9, 9)), s.read(s.array("m", 9, 9, dtype=BOOL))
    result = s.allocate(s("where", mask, s.apply(ops.Expand(), s("exp", compress(s, x, mask)), mask), x))
    assert_body(
        remove_dead_code(remove_compression(s.graph(result))),
        """
        %0: f64[9, 9] = read(%x)
        %1: bool[9, 9] = read(%m)
        %2: f64[9, 9] = exp(%0)
        %3: f64[9, 9] = where(%1, %2, %0)
        %4: &f64[9, 9] = allocate(%3)
        return %4
        """,
    )


def test_nested_reductions_of_selected_rows_are_masked():
    s = Sketch()
    rows = compress(s, s.read(s.array("x", 100, 3)), s.read(s.array("m", 100, dtype=BOOL)))
    peaks = s.apply(ops.Reduce("maximum", (0,)), rows)
    total = s.sum(s("subtract", rows, s.broadcast(peaks, rows.shape)))
    assert_body(
        remove_dead_code(remove_compression(s.graph(total))),
        """
        %0: f64[100, 3] = read(%x)
        %1: bool[100] = read(%m)
        %2: bool[100, 3] = %1[#0]
        %3: f64[100, 3] = where(%2, %0, -inf)
        %4: f64[3] = reduce(%3, combiner='maximum', axes=(0))
        %5: f64[100, 3] = %4[#1]
        %6: f64[100, 3] = subtract(%0, %5)
        %7: f64[100, 3] = where(%2, %6, 0.0)
        %8: f64 = reduce(%7, combiner='add', axes=(0, 1))
        return %8
        """,
    )


def test_a_scatter_at_the_true_positions_is_a_select():
    s = Sketch()
    x, mask = s.array("x", 100), s.read(s.array("m", 100, dtype=BOOL))
    positions = compress(s, s.apply(ops.Iota(IndexMap.identity((100,)))), mask)
    s.emit(ops.Scatter(), [x, s("exp", s.apply(ops.Gather(), s.read(x), positions)), positions])
    assert_body(
        remove_dead_code(remove_compression(s.graph())),
        """
        %0: bool[100] = read(%m)
        %1: f64[100] = read(%x)
        %2: f64[100] = exp(%1)
        %3: f64[100] = read(%x)
        %4: f64[100] = where(%0, %2, %3)
        write(%x, %4)
        """,
    )


def test_order_within_the_selection_keeps_it_compressed():
    s = Sketch()
    packed = compress(s, s.read(s.array("x", 100)), s.read(s.array("m", 100, dtype=BOOL)))
    graph = s.graph(s.sum(s.apply(ops.Scan("add", 0), packed)))
    assert remove_compression(graph) is graph


def test_only_the_row_that_is_used_is_computed():
    s = Sketch()
    x = s.array("x", 100, 100)
    shared = s("exp", x)
    row = s.view(s("sqrt", s("add", shared, x)), (100,), 5, axis(0))
    assert_body(
        remove_dead_code(narrow_expressions(s.graph(s.sum(row), s.sum(shared)))),
        """
        %0: f64[100, 100] = read(%x)
        %1: f64[100, 100] = exp(%0)
        %2: f64[100, 100] = read(%x)
        %3: f64[100] = %1[5, #0]
        %4: f64[100] = %2[5, #0]
        %5: f64[100] = add(%3, %4)
        %6: f64[100] = sqrt(%5)
        %7: f64 = reduce(%6, combiner='add', axes=(0))
        %8: f64 = reduce(%1, combiner='add', axes=(0, 1))
        return %7, %8
        """,
    )
