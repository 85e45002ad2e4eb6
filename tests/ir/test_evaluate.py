"""The evaluator gives each op the meaning that its docstring states."""

import warnings

import numpy as np
import pytest

from clearwing.ir import ops
from clearwing.ir.evaluate import evaluate
from clearwing.ir.graph import Value
from clearwing.ir.types import FLOAT64, INT64, Ref
from clearwing.ir.verify import verify
from clearwing.support.errors import InvalidIR
from clearwing.symbolic import IndexMap, Symbol, axis, modulo
from tests.ir.sketch import Sketch

X = np.array([[3.0, -1.0, 4.0], [1.0, 5.0, -9.0]])
MASK = X > 2
I, J = axis(0), axis(1)


def run(sketch, results, *inputs, symbols=()):
    graph = sketch.graph(*results)
    verify(graph)
    return evaluate(graph, inputs, symbols)


@pytest.mark.parametrize(
    ("op", "operands", "expected"),
    [
        (ops.Iota(IndexMap((2, 2), (2 * I - J,))), [], [[0, -1], [2, 1]]),
        (ops.Cast(INT64), [X + 0.5j], X.astype(int)),
        (ops.Reindex(IndexMap((3, 2), (J, 2 - I))), [X], X.T[::-1]),
        (ops.Reindex(IndexMap((2, 3), (I, modulo(J + 1, 3)))), [X], np.roll(X, -1, 1)),
        (ops.Reshape((3, 2)), [X], X.reshape(3, 2)),
        (ops.Reinterpret(FLOAT64), [np.array([1 + 2j])], [[1.0, 2.0]]),
        (ops.Reinterpret(np.dtype(complex)), [X[:, :2]], [3 - 1j, 1 + 5j]),
        (ops.Concatenate(1), [X, X[:, :1]], np.hstack([X, X[:, :1]])),
        (ops.Update(IndexMap((2,), (I, I + 1))), [X, np.zeros(2)], [[3.0, 0, 4], [1, 5, 0]]),
        (ops.Gather(), [X, np.array([-1, 0]), np.array([0, -1])], [1.0, 4.0]),
        (ops.Reduce("maximum", (0,)), [np.zeros((0, 1))], [-np.inf]),
        (ops.Reduce("add", (0,)), [np.array([200, 100], np.uint8)], np.uint8(44)),
        (ops.ArgReduce("minimum", 0), [np.array([0.0, np.nan, -1])], 1),
        (ops.ArgReduce("minimum", 1), [np.zeros((1, 0))], [0]),
        (ops.Scan("subtract", 1), [X], np.subtract.accumulate(X, 1)),
        (ops.Contract(((70, 80), (90, 80)), (90, 70)), [X, X[:1]], X[:1] @ X.T),
        (ops.Compress(3), [X, MASK], X[MASK]),
        (ops.Elementwise("floor_divide"), [np.array([1]), np.array([0])], [0]),
    ],
)
def test_pure_op(op, operands, expected):
    sketch = Sketch()
    with warnings.catch_warnings(action="error"):
        (result,) = run(sketch, [sketch.allocate(sketch.apply(op, *map(sketch.constant, operands)))])
    np.testing.assert_array_equal(result, np.asarray(expected), strict=True)


def test_a_gather_out_of_range_does_not_fault():
    sketch = Sketch()
    gathered = sketch.apply(ops.Gather(), sketch.constant(X), sketch.constant([99]))
    assert run(sketch, [sketch.allocate(gathered)])[0].shape == (1, 3)


def test_a_view_out_of_range_is_an_error():
    sketch = Sketch()
    view = sketch.view(sketch.array("x", 2, 3), (3,), 0, I + 1)
    with pytest.raises(InvalidIR, match="leaves an array"):
        run(sketch, [view], X)


def test_a_read_is_a_snapshot_and_a_view_is_not():
    sketch, given = Sketch(), X.copy()
    x = sketch.array("x", 2, 3)
    before, row = sketch.read(x), sketch.view(x, (3,), 1, I)
    sketch.write(row, sketch("negative", row))
    copy, view = run(sketch, [sketch.allocate(before, (1, 0)), row], given)
    assert np.array_equal(copy, X) and copy.flags.f_contiguous
    assert np.array_equal(view, -X[1]) and np.shares_memory(view, given)


@pytest.mark.parametrize(("combiner", "expected"), [(None, [2, 3]), ("add", [3, 3])])
def test_scatter_with_repeats(combiner, expected):
    sketch, given = Sketch(), np.zeros(2)
    sketch.emit(
        ops.Scatter(combiner), [sketch.array("x", 2), sketch.constant([1.0, 2, 3]), sketch.constant([0, 0, -1])]
    )
    run(sketch, [], given)
    assert given.tolist() == expected


def test_a_failed_check_keeps_earlier_writes():
    sketch, given = Sketch(), np.zeros(4)
    x = sketch.array("x", 4)

    def body(i):
        sketch.check(sketch("less", sketch.index(i), 2), IndexError, "at {}", sketch.index(i))
        sketch.write(sketch.view(x, (), i), sketch.constant(1.0))

    sketch.loop(4, body)
    with pytest.raises(IndexError, match="at 2"):
        run(sketch, [], given)
    assert given.tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("trips", [0, 2])
def test_a_carried_extent_follows_what_arrives(trips):
    sketch = Sketch()
    x, count = sketch.array("x", 5), sketch.size("count")
    inside, after, true = Symbol("m", 0, 5), Symbol("m", 0, 5), sketch.constant(True)
    carried = Value(Ref(FLOAT64, (inside,), (1,)))
    with sketch.block() as block:
        body = block.finish([true, sketch.view(carried, (inside - 1,), I + 1)], [carried], [inside])
    loop = sketch.emit(ops.Loop(None, count), [true, x], [Ref(FLOAT64, (after,), (1,))], [body], [after])
    tail, length = run(sketch, [loop.output, sketch.index(after)], np.arange(5.0), symbols=[trips])
    assert tail.tolist() == list(range(trips, 5)) and length == 5 - trips
