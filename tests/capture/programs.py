"""Shared by the tests of capture: inputs, graphs as captured, and a way to list whole programs."""

import os

import numpy as np
import pytest

import clearwing as cw
from clearwing.capture import capture
from clearwing.capture.boundary import Boundary, History, Recapture
from clearwing.ir.verify import verify
from tests.oracle import check

BACKEND = os.getenv("ORACLE_BACKEND", "_evaluator")  # Capture is under test, and machine code takes far longer.

X = np.array([0.5, -1.25, 2.0, 3.5, -0.75, 1.0, 0.25, -2.0, 4.0, 0.125, -0.5])
LONG = np.sin(np.arange(90.0))
GRID = np.cos(np.arange(42.0)).reshape(6, 7)
WHOLE = np.array([3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5])
EMPTY = np.empty(0)


class Programs(list):
    """Decorates functions with the arguments to call them on. One that is not a tuple is the only argument."""

    def __call__(self, *calls, raises=None):
        def add(function):
            self.append(pytest.param(function, calls or (X,), raises, id=function.__name__))
            return function

        return add

    def test(self):
        @pytest.mark.parametrize(("function", "calls", "raises"), self)
        def test_agrees_with_python(function, calls, raises):
            for arguments in calls:
                arguments = arguments if isinstance(arguments, tuple) else (arguments,)
                function = check(function, *arguments, raises=raises, backend=BACKEND, exact=False)

        return test_agrees_with_python


def graph_of(function, *args):
    history = History()
    while True:
        try:
            graph = capture(Boundary(history), function, args, {}).graph
        except Recapture:
            continue
        verify(graph)
        return graph


def nodes_of(graph, kind):
    return [node for node in graph.body.walk() if isinstance(node.op, kind)]


def refusal_of(function, *args):
    """The reason for which a function is refused, and the text of the line that it names."""
    with pytest.raises(cw.Unsupported) as caught:
        cw.jit(function, strict=True, backend="_evaluator")(*args)
    span = caught.value.span
    with open(span.file, encoding="utf-8") as source:
        return caught.value.reason, source.readlines()[span.line - 1].strip()
