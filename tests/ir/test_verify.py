"""The verifier names each kind of malformed graph."""

import pytest

from clearwing.ir import ops
from clearwing.ir.types import BOOL, FLOAT64, Tensor
from clearwing.ir.verify import verify
from clearwing.support.errors import InvalidIR
from clearwing.symbolic import Symbol
from tests.ir.sketch import Sketch


def leaks_a_value(s, x):
    leaked = []
    s.loop(3, lambda i: leaked.append(s.sum(x)))
    return leaked


def branches_differ(s, x):
    return s.branch(s.scalar("c", BOOL), lambda: [s.constant(1.0)], lambda: [s.constant(1)])


@pytest.mark.parametrize(
    ("build", "fault"),
    [
        (leaks_a_value, "out of its scope"),
        (lambda s, x: [s.view(x, (), Symbol("k"))], "k is used out of its scope"),
        (branches_differ, "arrives at"),
        (lambda s, x: [s.read(x)], "cannot cross"),
        (lambda s, x: [s.sum(s("add", x, 1))], "cannot take these dtypes"),
        (lambda s, x: [s.sum(s("add", x, s.array("y", 5)))], "differ in shape"),
        (lambda s, x: s.write(x, s.constant(1.0)) or [], "does not fit"),
        (lambda s, x: s.check(s.sum(x), ValueError, "") or [], "takes a bool"),
        (lambda s, x: s.emit(ops.Read(), [x], [Tensor(FLOAT64)]).outputs, "should be"),
        (lambda s, x: [s.sum(s.apply(ops.Reshape((3,)), s.read(x)))], "changes the size"),
    ],
)
def test_fault(build, fault):
    sketch = Sketch()
    results = build(sketch, sketch.array("x", 4))
    with pytest.raises(InvalidIR, match=fault):
        verify(sketch.graph(*results))
