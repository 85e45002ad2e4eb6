"""Every op of the graph IR against the evaluator, with fixed extents and with padded ones."""

import functools

import numpy as np
import pytest

from clearwing.ir import ops
from clearwing.ir.elementwise import COMBINERS, PRIMITIVES
from clearwing.ir.evaluate import evaluate
from clearwing.ir.types import BOOL, FLOAT64, INT64, Tensor
from clearwing.ir.verify import verify
from clearwing.symbolic import IndexMap, Symbol, axis, floor_divide, maximum, minimum, modulo
from tests.backends.stablehlo.harness import normal, run, runner
from tests.ir.sketch import Sketch

i, j, k = axis(0), axis(1), axis(2)


def views(s, x, n):
    """`x` is `n` by 6 here and below, where `n` is at most 5."""
    yield from (s.view(x, (6, n), j, i), s.view(x, (n, 3), n - 1 - i, 5 - 2 * j), s.view(x, (2, n, 4), j, 1))
    yield from (s.view(x, (n,), i, i), s.view(x, (n, 4, 3), i, j + k), s.view(x, (n, 6), modulo(i + 2, n), j))
    yield s.view(x, (n, 10), i, minimum(maximum(j - 2, 0), 5))
    yield s.view(x, (n, 12), i, floor_divide(j, 2))
    yield s.apply(ops.Iota(IndexMap((n, 3), (floor_divide(i - 7 * j, 3) + n,))))
    yield from (s.apply(ops.Reshape(shape), x) for shape in [(2 * n, 3), (6, n), (6 * n,), (n, 1, 6)])
    for dtype in map(np.dtype, ("i8", "u1", "f4", "c8")):
        yield s.apply(ops.Reinterpret(np.dtype("i8")), s.apply(ops.Reinterpret(dtype), x))
    yield s.apply(ops.Reinterpret(np.dtype("c16")), s.apply(ops.Reshape((n, 3, 2)), x))
    yield s.apply(ops.Reinterpret(np.dtype("i1")), s("less", x, 0.0))
    yield from (s.apply(ops.Concatenate(along), x, s("negative", x), x) for along in (0, 1))
    yield s.apply(ops.Update(IndexMap((n,), (i, i + 1))), x, s.view(x, (n,), i, 0))
    yield s.apply(ops.Update(IndexMap((2, n), (n - 1 - j, i + 3))), x, s.view(x, (2, n), j, i))
    yield s.constant(np.arange(40.0).reshape(2, 20))


def reductions(s, x, n):
    kinds = {"b": s("less", x, 0.0), "i": s.cast(s("multiply", x, 9.0), np.dtype("i2")), "f": x}
    kinds["c"] = s("complex", s("rint", x), x)
    holed = s("where", s("greater", x, 1.0), np.nan, x)
    for kind, tensor in [*kinds.items(), ("f", holed)]:
        combiners = [name for name in COMBINERS if kind in PRIMITIVES[name].kinds]
        yield s.apply(ops.Concatenate(0), *(s.apply(ops.Reduce(name, (0,)), tensor) for name in combiners))
        yield from (s.apply(ops.ArgReduce(name, 0), tensor) for name in ("maximum", "minimum"))
        yield s.apply(ops.Scan("maximum" if kind in "ic" else "add", 0), tensor)
    yield from (s.apply(ops.Reduce("add", (0, 1)), x), s.apply(ops.Scan("subtract", 1), x))
    for tensor in kinds.values():
        yield s.apply(ops.Contract(((0, 1), (0, 2)), (2, 1)), tensor, tensor)
    yield s.apply(ops.Contract(((0, 1), (0, 2), (3, 2)), (1, 0)), x, x, x)
    yield s.apply(ops.Contract(((0, 1), (2, 1)), (2, 1, 0)), x, x)
    yield s.apply(ops.Contract(((0, 1),), (1,)), x)


def selections(s, x, n):
    rows, columns = (s.apply(ops.Iota(IndexMap((n, 20), (modulo(7 * i + j, 2 * m) - m,)))) for m in (n, 6))
    yield from (s.apply(ops.Gather(), x, rows), s.apply(ops.Gather(), x, rows, columns))
    for mask in (s("less", x, 0.0), s("less", s.view(x, (n,), i, 0), 0.2)):
        packed = s.apply(ops.Compress(s.count(mask)), x, mask)
        spread = s.apply(ops.Expand(), s("negative", packed), mask)
        yield from (packed, s("where", s.view(mask, x.shape, *(i, j)[: len(mask.shape)]), spread, 0.0))
    values = s.cast(s.apply(ops.Iota(IndexMap((n, 20), (20 * i + j,)))), FLOAT64)
    for combiner, count in [(None, 20), (None, 8), ("add", 20), ("maximum", 20), ("subtract", 20)]:
        target = s.allocate(x)
        s.emit(ops.Scatter(combiner), [target, *(s.view(t, (n, count), i, j) for t in (values, rows, columns))])
        yield s.read(target)


def effects(s, x, n):
    grid = s.allocate(x, order=(1, 0))
    s.write(s.view(grid, (n, 3), i, 2 * j), s.view(x, (n, 3), i, j))
    s.write(s.view(s.apply(ops.Reinterpret(INT64), grid), (n,), i, 1), s.broadcast(s.constant(0), (n,)))
    blank = s.allocate(Tensor(FLOAT64, (n, 6)))
    s.write(s.reshape_ref(blank, (6 * n,), (1,)), s.apply(ops.Reshape((6 * n,)), s.read(grid)))
    s.check(s("less", s.sum(x), 1e9), ValueError, "too large")

    def step(index, total):
        row = s.view(blank, (index + 1,), index, i)
        s.write(row, s("add", row, total))
        unset = s.emit(ops.Undefined(), [], [Tensor(FLOAT64)]).output
        return s.branch(s("less", total, 1e9), lambda: [s("add", total, s.sum(row))], lambda: [unset])

    yield from (*s.loop(n, step, s.constant(1.0)), s.read(blank))
    call = ops.Call(np.sort, (ops.Operand(0),), {"axis": 0}, effects=False)
    yield s.emit(call, [x], [x.type]).output


@functools.cache
def program(build, is_padded):
    s = Sketch()
    whole, count = s.array("x", 5, 6), s.scalar("count", INT64)
    n = s.bind(count, Symbol("n", 0, 5)) if is_padded else 5
    results = [s.allocate(tensor) for tensor in build(s, s.read(s.view(whole, (n, 6), i, j)), n)]
    graph = s.graph(*results)
    verify(graph)
    return graph


BUILDERS = [views, reductions, selections, effects]


@pytest.mark.parametrize("is_padded", [False, True], ids=["fixed", "padded"])
@pytest.mark.parametrize("build", BUILDERS)
def test_agrees_with_the_evaluator(build, is_padded):
    graph = program(build, is_padded)
    compiled = runner(graph)
    for count in (0, 1, 3, 5) if is_padded else (5,):
        x = normal(5, 6)
        x[count:] = np.nan  # Padding must not leak.
        inputs = [x, np.int64(count)]
        for result, actual, expected in zip(graph.body.results, run(compiled, inputs), evaluate(graph, inputs)):
            label = f"{result.operands[0].node} with {count} rows"
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), label
            if actual.dtype.kind in "fc":
                np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-13, err_msg=label)
            else:
                np.testing.assert_array_equal(actual, expected, err_msg=label)


def test_no_op_is_left_out():
    tested = {type(node.op) for build in BUILDERS for node in program(build, True).body.walk()}
    table = {op for op in vars(ops).values() if isinstance(op, type) and issubclass(op, ops.Op)}
    assert table - tested == {ops.Op}


def test_a_failed_check_stops_a_loop_that_would_not_end():
    s = Sketch()
    holds, true = s.scalar("holds", BOOL), s.constant(True)
    with s.block() as block:
        s.check(holds, ValueError, "no")
        body = block.finish([true])
    s.emit(ops.Loop(), [true], [], [body])
    assert run(runner(s.graph(true)), [np.False_]) is None
