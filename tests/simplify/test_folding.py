"""Each identity keeps every bit of the result, and leaves the ops that it should."""

import numpy as np
import pytest

from clearwing.ir import ops
from clearwing.ir.evaluate import evaluate
from clearwing.ir.types import FLOAT64, INT64
from clearwing.ir.verify import verify
from clearwing.loops.statements import Assign
from clearwing.simplify import simplify
from clearwing.symbolic import IndexMap, axis
from tests.ir.sketch import Sketch
from tests.schedule.shapes import Scheduled

K = axis(0)
VALUES = np.array([0.0, -0.0, 1.5, -3.0, 5e-324, 1.7e308, np.inf, np.nan])
FLOAT32 = np.dtype(np.float32)


def iota(s, target, size=8):
    return s.apply(ops.Iota(IndexMap((size,), (target,))))


def patched(s, x):
    return s.apply(ops.Update(IndexMap((3,), (4 - K,))), s("sin", x), s("cos", s.view(x, (3,), K)))


def reshaped(s, x, *shapes):
    for shape in shapes:
        x = s.apply(ops.Reshape(shape), x)
    return x


CASES = {
    "times one": (lambda s, x: s("multiply", 1.0, x), ""),
    "times zero": (lambda s, x: s("multiply", 0.0, x), "multiply"),
    "plus zero": (lambda s, x: s("add", x, 0.0), "add"),
    "plus negative zero": (lambda s, x: s("add", x, -0.0), ""),
    "minus zero": (lambda s, x: s("subtract", x, 0.0), ""),
    "minus negative zero": (lambda s, x: s("subtract", x, -0.0), "subtract"),
    "over a power of two": (lambda s, x: s("divide", x, -8.0), "multiply"),
    "over a subnormal power of two": (lambda s, x: s("divide", x, 2.0**-1070), "divide"),
    "over three": (lambda s, x: s("divide", x, 3.0), "divide"),
    "negated twice": (lambda s, x: s("negative", s("negative", x)), ""),
    "part of a complex": (lambda s, x: s("imag", s("complex", s("exp", x), x)), ""),
    "narrowed and widened": (lambda s, x: s.cast(s.cast(x, FLOAT32), FLOAT64), "cast cast"),
    "widened and narrowed": (lambda s, x: s.cast(s.cast(s.cast(x, FLOAT32), FLOAT64), FLOAT32), "cast"),
    "where not": (lambda s, x: s("where", s("invert", s("isnan", x)), x, 2.0), "isnan where"),
    "where true or false": (lambda s, x: s("where", s("isnan", x), True, False), "isnan"),
    "before broadcasting": (lambda s, x: s("sqrt", s.broadcast(x, (5, 8))), "sqrt reindex"),
    "broadcast scalar": (lambda s, x: s("add", x, s.constant(np.full(8, 2.0))), "add"),
    "small constants": (lambda s, x: s("add", x, s("sqrt", s.constant(np.arange(8.0)))), "add"),
    "roll by gather": (lambda s, x: s.apply(ops.Gather(), x, s("remainder", s("add", iota(s, K), 1), 8)), "reindex"),
    "gather from the end": (lambda s, x: s.apply(ops.Gather(), x, iota(s, K - 3)), "reindex"),
    "index in range": (lambda s, x: s.apply(ops.Reduce("bitwise_and", (0,)), s("less", iota(s, K), 8)), ""),
    "index out of range": (lambda s, x: s("less", iota(s, K), 7), "iota less"),
    "index that wraps": (lambda s, x: s("multiply", iota(s, K), 2**62), "iota multiply"),
    "index that fits": (lambda s, x: s("multiply_overflows", iota(s, K), 2**60), "reindex"),
    "inside a patch": (lambda s, x: s.view(patched(s, x), (2,), K + 2), "reindex cos reindex"),
    "beside a patch": (lambda s, x: s.view(patched(s, x), (), 5), "reindex sin"),
    "across a patch": (lambda s, x: s.view(patched(s, x), (2,), K + 1), "sin reindex cos update reindex"),
    "one of two parts": (lambda s, x: s.view(s.apply(ops.Concatenate(0), s("sin", x), x), (3,), K + 9), "reindex"),
    "reshaped and back": (lambda s, x: reshaped(s, x, (2, 4), (4, 2), (8,)), ""),
    "unit axes": (lambda s, x: reshaped(s, x, (1, 8, 1)), "reindex"),
    "sum of a reshape": (lambda s, x: s.sum(reshaped(s, s.cast(s("isnan", x), INT64), (2, 4))), "isnan cast reduce"),
    "greatest of repeats": (lambda s, x: s.apply(ops.Reduce("maximum", (0,)), s.broadcast(x, (5, 8))), ""),
}


@pytest.mark.parametrize("name", CASES)
def test_identity(name):
    build, remaining = CASES[name]
    s = Sketch()
    before = s.graph(s.allocate(build(s, s.read(s.array("x", 8)))))
    after = simplify(before)
    verify(after)
    assert evaluate(after, [VALUES])[0].tobytes() == evaluate(before, [VALUES])[0].tobytes()
    names = [getattr(node.op, "name", type(node.op).__name__.lower()) for node in after.body.nodes]
    assert [name for name in names if name not in ("read", "allocate", "constant")] == remaining.split()


def test_a_size_that_follows_from_a_small_table_is_fixed():
    def smoothed(x):
        for sigma in 1.5 * np.sqrt(np.diff(4 ** (np.arange(3) / 2))):
            taps = np.exp(-0.5 * (np.arange(-int(3 * sigma), int(3 * sigma) + 1) / sigma) ** 2)
            x = np.convolve(x, taps / taps.sum(), "valid")
        return x

    assert not Scheduled(smoothed, np.linspace(1, 2, 90)).all(Assign)
