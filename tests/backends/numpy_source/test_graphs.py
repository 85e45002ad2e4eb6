"""Printed graphs do what the evaluator does: random programs, random index maps, and every primitive."""

import itertools
import random

import numpy as np
import pytest

from clearwing.backends.numpy_source import print_numba, print_numpy
from clearwing.driver.backends.numpy import SourceRunner
from clearwing.ir import ops
from clearwing.ir.elementwise import COMBINERS, PRIMITIVES
from clearwing.ir.evaluate import evaluate
from clearwing.ir.types import BOOL, INT64
from clearwing.simplify import simplify
from clearwing.symbolic import IndexMap, axis, modulo, wrap
from tests.ir.sketch import Sketch
from tests.simplify.programs import RandomProgram


def interpreted_numba(graph, inputs, symbols):
    """Runs the loops as Python, which tests all but Numba's typing without waiting for it."""
    pytest.importorskip("numba")
    runner = SourceRunner(print_numba(graph), graph)
    runner.function = runner.function.py_func
    names = runner.function.__globals__
    names.update({name: getattr(item, "py_func", item) for name, item in names.items()})
    with np.errstate(all="ignore"):
        return runner(inputs, symbols, 0)


def run_numpy(graph, inputs, symbols):
    return SourceRunner(print_numpy(graph), graph)(inputs, symbols, 0)


def run_numba(graph, inputs, symbols):
    return SourceRunner(print_numba(graph), graph)(inputs, symbols, 0)


def outcome(run, graph, inputs, symbols):
    try:
        results = run(graph, inputs, symbols)
    except (ValueError, IndexError) as error:
        return type(error), [array.tobytes() for array in inputs]
    seen = [np.asarray(each) for each in (*inputs, *results)]
    return [(x.shape, (x + 0.0).tobytes()) for x in seen], [np.shares_memory(a, b) for a in seen for b in seen]


def compare_program(run, seed):
    program = RandomProgram(seed)
    for graph, trips in itertools.product((program.graph, simplify(program.graph)), (0, 2)):
        expected = outcome(evaluate, graph, program.inputs(), [trips])
        assert outcome(run, graph, program.inputs(), [trips]) == expected, seed


@pytest.mark.parametrize("run", [run_numpy, interpreted_numba])
def test_random_programs(run):
    for seed in range(20):
        compare_program(run, seed)


def random_map(rng, size, strided):
    """A map into an array of shape `(size + 6, 6, size + 6)`."""
    extents = [rng.choice([1, 2, 3, size]) for _ in range(rng.randrange(4))]
    targets = []
    for along, extent in enumerate([size + 6, 6, size + 6]):
        fitting = [position for position, count in enumerate(extents) if along != 1 or count != size]
        if not fitting or rng.random() < 0.2:
            targets.append(rng.choice([0, 2, extent - 1]))
            continue
        position = rng.choice(fitting)
        index, last = axis(position), extents[position] - 1
        choices = [index, index + 1, last - index, extent - 1 - index, extent - 2 - last + index]
        choices += [2 * index, 2 * (last - index) + 1] * (extents[position] != size)
        choices += [] if strided else [wrap(index - 2, extent), modulo(3 * index, extent)]
        targets.append(rng.choice(choices))
    return IndexMap(tuple(extents), tuple(targets))


def compare_views(run, seed):
    rng, sketch = random.Random(seed), Sketch()
    size = sketch.size("n") if seed % 2 else 4
    array = sketch.array("a", size + 6, 6, size + 6)
    tensor = sketch.reindex(sketch.read(array), random_map(rng, size, strided=False))
    results = [sketch.allocate(tensor), sketch.allocate(sketch("negative", tensor))]
    view = sketch.reindex(array, random_map(rng, size, strided=True))
    sketch.write(view, sketch("add", view, 0.5))
    graph = sketch.graph(*results, view)
    for n in (0, 1, 4) if seed % 2 else (4,):
        given = np.arange(6.0 * (n + 6) ** 2).reshape(n + 6, 6, n + 6)
        if not any(stride == 0 and extent != 1 for extent, stride in zip(view.shape, view.strides)):
            symbols = [n] * (seed % 2)
            assert outcome(run, graph, [given.copy()], symbols) == outcome(evaluate, graph, [given], symbols), seed


@pytest.mark.parametrize("run", [run_numpy, interpreted_numba])
def test_random_views(run):
    for seed in range(150):
        compare_views(run, seed)


def samples(dtype):
    if dtype.kind in "biu":
        limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.concatenate([np.array([0, 1, -1, 3, -7, 70]).astype(dtype), np.array(limits, dtype)])
    if dtype.kind == "c":
        return np.array([0.5 + 0.25j, -1.5 + 2j, 3 - 1j, -0.25 - 0.5j], dtype)
    return np.array([0.0, -0.0, 0.3, -1.5, 2.5, np.inf, -np.inf, np.nan], dtype)


def primitives_on(dtype, scalars):
    """A graph that applies each primitive to all pairs of samples, or to constants and a scalar."""
    sketch, values = Sketch(), samples(dtype)
    first, second = np.repeat(values, len(values)), np.tile(values, len(values))
    inputs = [first, second, first != second, np.arange(len(first)) - 9]
    operands = [sketch.read(sketch.array("x", len(first), dtype=each)) for each in (dtype, dtype, BOOL, INT64)]
    if scalars:
        operands = [sketch.reindex(operand, IndexMap((), (11,))) for operand in operands]
        operands[0] = sketch.constant(values[2])
    x, y, mask, exponent = operands
    results = {}
    for name, row in PRIMITIVES.items():
        if dtype.kind in row.kinds and (dtype == INT64 or not name.endswith("_overflows")):
            special = {"where": [mask, x, y], "ldexp": [x, exponent], "complex": [x, y] * (dtype.itemsize > 2)}
            if arguments := special.get(name, [x, y][-row.arity :]):
                results[name] = sketch.elementwise(name, *arguments)
    for name in COMBINERS:
        if dtype.kind in PRIMITIVES[name].kinds and not scalars:
            square = sketch.apply(ops.Reshape((len(values),) * 2), y)
            results[f"reduce {name}"] = sketch.apply(ops.Reduce(name, (1,)), square)
            results[f"scan {name}"] = sketch.apply(ops.Scan(name, 1), square)
            if name in ("maximum", "minimum"):
                results[f"find {name}"] = sketch.apply(ops.ArgReduce(name, 1), square)
    return list(results), sketch.graph(*(sketch.allocate(x) if x.shape else x for x in results.values())), inputs


def compare_primitives(run, dtype, scalars, tolerance):
    names, graph, inputs = primitives_on(np.dtype(dtype), scalars)
    wrong = []
    for name, actual, expected in zip(names, run(graph, inputs, []), evaluate(graph, inputs), strict=True):
        is_alike = actual.dtype == expected.dtype and type(actual) is type(expected)
        if expected.dtype.kind in "fc":
            is_equal = np.allclose(actual, expected, tolerance * np.finfo(expected.dtype).eps, 0, equal_nan=True)
        else:
            is_equal = np.array_equal(actual, expected)
        wrong += [] if is_alike and is_equal else [name]
    assert not wrong


@pytest.mark.parametrize("scalars", [False, True])
@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "u1", "u8", "f2", "f4", "f8", "c8", "c16"])
def test_primitives_in_numpy(dtype, scalars):
    compare_primitives(run_numpy, dtype, scalars, tolerance=4)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "u1", "u8", "f4", "f8", "c8", "c16"])
def test_primitives_in_numba(dtype):
    pytest.importorskip("numba")
    compare_primitives(run_numba, dtype, scalars=False, tolerance=8)
