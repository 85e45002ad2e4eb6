"""Runs tables of one-line programs against NumPy. A program's parameters name the samples that it takes."""

import inspect
import linecache
import os

import numpy as np
import pytest

from clearwing.ir import ops
from tests.oracle import check

BACKEND = os.getenv("ORACLE_BACKEND", "_evaluator")


def samples(n, order):
    rng = np.random.default_rng(n)
    square = rng.standard_normal((n, n)) + n * np.eye(n)
    gaps = rng.standard_normal((n, n + 1))
    gaps[0, 1:] = gaps[:, 2] = np.nan
    made = {
        "u": rng.standard_normal(n),
        "v": rng.standard_normal(n + 1),
        "w": rng.random(n + 1),
        "rising": np.cumsum(rng.random(n + 1)) - 1,
        "special": np.resize([0.5, np.nan, np.inf, -0.0, -np.inf, 0.0, np.nan, 0.5], n + 4),
        "m": rng.standard_normal((n, n + 1)),
        "p": rng.random((n, n + 1)),
        "gaps": gaps,
        "square": square,
        "definite": square @ square.T,
        "stack": rng.standard_normal((n + 2, n, n)) + n * np.eye(n),
        "cube": rng.standard_normal((n + 2, n, n + 1)),
        "triples": rng.standard_normal((n, 3)),
        "single": rng.standard_normal((n, n + 1)).astype(np.float32),
        "half": rng.standard_normal(n).astype(np.float16),
        "z": rng.standard_normal((n, n + 1)) + 1j * rng.standard_normal((n, n + 1)),
        "i": rng.integers(0, n, n + 1),
        "ints": rng.integers(-5, 6, (n, n + 1)).astype(np.int32),
        "pixels": rng.integers(0, 256, (n, n + 1)).astype(np.uint8),
        "mask": rng.random((n, n + 1)) < 0.5,
        "none": np.zeros(0),
    }
    return {name: np.asarray(array, order=order) for name, array in made.items()} | {"n": n, "k": n - 3, "x": n / 7}


def table(*programs):
    """Parametrises a test by programs, each named by its line."""
    lines = [linecache.getline(p.__code__.co_filename, p.__code__.co_firstlineno) for p in programs]
    return pytest.mark.parametrize("program", programs, ids=[line.partition(":")[2].strip(" ,\n") for line in lines])


def arguments_of(program, n=4, order="C"):
    available = samples(n, order)
    return [available[name] for name in inspect.signature(program).parameters]


def host_calls(jitted):
    """The calls that capture had to make on its own, since no implementation took them."""
    graphs = [variant.compilation.captured.graph for variant in jitted.dispatcher.variants]
    calls = [node for graph in graphs for node in graph.body.walk() if isinstance(node.op, ops.Call)]
    return [call for call in calls if call.op.effects or not is_routine(call)]


def is_routine(call):
    return all(hasattr(value.type, "dtype") and not hasattr(value.type, "strides") for value in call.outputs)


def check_native(program):
    """At fixed sizes in both orders without a host call, and then at sizes that change."""
    jitted = check(program, *arguments_of(program), backend=BACKEND)
    assert not host_calls(jitted)
    if any(np.ndim(argument) > 1 for argument in arguments_of(program)):
        check(program, *arguments_of(program, order="F"), backend=BACKEND)
    check(jitted, *arguments_of(program, 7))


def check_host_call(program):
    assert host_calls(check(program, *arguments_of(program), backend=BACKEND))


def check_raises(program):
    jitted = check(program, *arguments_of(program), raises=Exception, backend=BACKEND)
    check(jitted, *arguments_of(program, 5), raises=Exception)
