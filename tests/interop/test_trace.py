"""`cw.trace`: the op verifies in xDSL and in MLIR, and XLA computes the function's result from its text."""

import io
from collections import namedtuple

import numpy as np
import optree
import pytest

import clearwing as cw
from tests.backends.stablehlo.harness import execute, normal, parse_in_mlir

func = pytest.importorskip("xdsl.dialects.func")
printer = pytest.importorskip("xdsl.printer")

TABLE = np.append(np.linspace(0, 1, 30), [np.inf, -0.0])
Pair = namedtuple("Pair", "low high")


def operands_of(*args, **kwargs):
    return [leaf for leaf in optree.tree_leaves((args, kwargs)) if not isinstance(leaf, int | str)]


def round_trip(function, *args, **kwargs):
    op, structure = cw.trace(function)(*args, **kwargs)
    assert isinstance(op, func.FuncOp)
    op.verify()
    assert parse_in_mlir(str(op)).operation.verify()
    actual = structure.unflatten(execute(str(op), operands_of(*args, **kwargs)))
    expected = function(*args, **kwargs)
    assert structure == optree.tree_structure(expected)
    for ours, theirs in zip(optree.tree_leaves(actual), optree.tree_leaves(expected)):
        assert ours.dtype == np.asarray(theirs).dtype
        np.testing.assert_allclose(ours, theirs, rtol=1e-6 if ours.dtype == np.float32 else 1e-12)
    return op


def test_nested_arguments_and_results():
    def model(params, x, *, scale, rounds):
        for _ in range(rounds):
            x = np.tanh(x @ params["w"] + params["b"][0]) * scale
        return {"y": [x, None, params["b"][1]], "range": Pair(x.min(), float(x.max())), "rounds": rounds}

    params = {"w": normal(3, 3, dtype=np.float32), "b": (normal(3, dtype=np.float32), np.int8(3))}
    round_trip(model, params, normal(3, 2, dtype=np.float32).T, scale=0.5, rounds=40)


def test_control_flow_stays_control_flow():
    def settle(x):
        x = x.copy()
        while abs(x).max() > 0.1:
            if x[0] > 0:
                x[1:] *= 0.5
            x[0] *= -0.5
        halved = cw.while_loop(lambda v: v.sum() > -1, lambda v: v - 1, x)
        return cw.cond(x.sum() > 0, np.sin, np.cos, cw.fori_loop(0, 50, lambda k, v: v * 0.5 + k, halved))

    text = str(round_trip(settle, normal(100)))
    assert text.count('"stablehlo.while"') == 3
    assert '"stablehlo.if"' in text


def test_constants_and_attributes_survive_the_parser():
    def everything(x, z, k):
        picked = np.sort(TABLE)[k] + np.maximum(x, -np.inf).cumsum() * 1e-300 * 1e30
        marks = np.zeros(5, np.uint8)
        marks[k] = 255
        flags = np.array([True, False] * 10)[k]
        return picked, marks, flags, np.fft.fft(z * (1 + 2j)), np.where(x > 0, z, np.nan), x.astype("f2") * 0.5, TABLE

    round_trip(everything, normal(3), normal(3, dtype=complex), np.array([0, -1, 2]))


def test_a_number_whose_type_depends_on_the_path():
    def positive_part(x):
        total = 0
        for value in x:
            if value > 0:
                total += value
        return total, max(0.0, x[0])

    x = normal(50, dtype=np.float32)
    op = round_trip(positive_part, abs(x))
    assert [result.tolist() for result in execute(str(op), [-abs(x)])] == [0, 0]


def test_equal_arguments_get_parameters_of_their_own():
    x = np.ones(2)
    op, _ = cw.trace(cw.jit(lambda a, b, c, d: a - b + c * d))(x, x, 2.0, 2.0)
    assert execute(str(op), [x, 5 * x, 3.0, 7.0])[0].tolist() == [17, 17]


def test_ops_have_locations():
    op, _ = cw.trace(lambda x: np.exp(x))(np.ones(2))
    stream = io.StringIO()
    printer.Printer(stream, print_debuginfo=True).print_op(op)
    assert "test_trace.py" in stream.getvalue()


def test_a_failed_check_spoils_the_results():
    op, _ = cw.trace(lambda x, k: (x[k], k + 1))(np.ones(3), np.int32(0))
    value, following = execute(str(op), [np.ones(3), np.int32(3)])
    assert np.isnan(value) and following == np.iinfo(np.int32).min


def bump(x):
    x += 1
    return x


def test_a_written_argument_that_is_returned():
    x = np.zeros(2)
    op, _ = cw.trace(bump)(x)
    assert (execute(str(op), [x])[0].tolist(), x.tolist()) == ([1, 1], [0, 0])


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: bump(x).sum(), "writes to the argument `x`"),
        (lambda x: bump(TABLE), "writes to `TABLE`"),
        (lambda x: x[x > 0], "size of this result depends on the data"),
        (lambda x: (x, "label"), "holds a str"),
        (lambda x: x if x[0] > 0 else None, "depends on the path"),
    ],
)
def test_refusals(function, reason):
    with pytest.raises(cw.Unsupported, match=rf"test_trace.py:\d+: .*{reason}"):
        cw.trace(function)(np.ones(3))


def test_the_functions_own_error_is_raised():
    with pytest.raises(ValueError, match="broadcast"):
        cw.trace(lambda a, b: a + b)(np.ones(2), np.ones(3))
