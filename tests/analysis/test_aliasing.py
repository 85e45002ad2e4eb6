"""What is proved distinct is distinct whenever a graph runs, and the usual idioms are proved."""

import itertools

import numpy as np
import pytest

import clearwing as cw
from clearwing.analysis.aliasing import Aliasing
from clearwing.ir.evaluate import Evaluator
from clearwing.ir.types import BOOL, Ref
from clearwing.symbolic import IndexMap, axis
from tests.ir.sketch import Sketch
from tests.simplify.programs import RandomProgram

K = axis(0)


def test_views_by_their_ranges():
    s = Sketch()
    n = s.size("n")
    x, found = s.array("x", n, n), []

    def body(j):
        found.extend([s.view(x, (), 0, j), s.view(x, (j,), 0, K), s.view(x, (j + 1,), 0, K)])

    s.loop(n, body)
    even, odd = s.view(x, (2,), 2 * K, 0), s.view(x, (2,), 2 * K + 1, 0)
    flat = s.reshape_ref(x, (n * n,), (1,))
    aliasing = Aliasing(s.graph())
    element, before, up_to = found
    assert not aliasing.may_overlap(element, before) and aliasing.may_overlap(element, up_to)
    assert not aliasing.may_overlap(even, odd) and aliasing.may_overlap(even, flat)
    assert aliasing.root(odd) == (x, IndexMap((2,), (2 * K + 1, 0))) and aliasing.root(flat) == (x, None)


def test_arguments_share_only_as_declared():
    s = Sketch()
    a, b, c = (s.array(name, 4) for name in "abc")
    s.write(b, s.read(c))
    aliasing = Aliasing(s.graph(overlaps=[(0, 1)]))
    assert aliasing.may_overlap(b, a) and not aliasing.may_overlap(a, c)
    assert not aliasing.is_constant(a) and aliasing.is_constant(c)


@pytest.mark.parametrize(("order", "distinct"), [((1, 2, 0), True), ((1, 2, 2), False)])
def test_a_rotation_stays_distinct(order, distinct):
    s, inside = Sketch(), []
    arrays = [s.array(name, 4) for name in "abc"]
    after = s.loop(5, lambda i, *carried: inside.extend(carried) or [carried[k] for k in order], *arrays)
    aliasing = Aliasing(s.graph())
    for first, second, _ in (inside, after):
        assert aliasing.may_share(first, second) != distinct
        assert aliasing.may_ever_share(first, second)


def test_a_loop_writes_only_what_it_was_given():
    s, inside = Sketch(), []
    x, y = s.array("x", 4), s.array("y", 4)

    def body(i, carried):
        inside.extend([carried, s.allocate(s.read(y))])
        s.write(carried, s.read(y))
        return inside[1:]

    (after,) = s.loop(5, body, x)
    aliasing = Aliasing(s.graph(after))
    assert aliasing.written(after.node) == (x,)
    assert not aliasing.may_share(*inside) and aliasing.may_share(after, inside[1])
    assert aliasing.escapes(inside[1]) and not aliasing.is_exposed(inside[1])


def test_a_swap_in_a_branch_stays_distinct():
    s = Sketch()
    x, y = s.array("x", 4), s.array("y", 4)
    first, second = s.branch(s.scalar("c", BOOL), lambda: [x, y], lambda: [y, x])
    aliasing = Aliasing(s.graph())
    assert not aliasing.may_share(first, second) and aliasing.may_share(first, y)


def test_a_call_reaches_arguments_and_whatever_any_call_was_given():
    s = Sketch()
    x = s.array("x", 4)
    given, private = s.allocate(s.read(x)), s.allocate(s.read(x))
    s.call(print, given)
    (anything,) = s.call(input, types=[x.type])
    (fresh,) = s.call(np.sort, private, types=[x.type], effects=False)
    aliasing = Aliasing(s.graph())
    assert [aliasing.may_write(anything.node, ref) for ref in (x, given, private)] == [True, True, False]
    assert [aliasing.may_share(anything, ref) for ref in (x, given, private, fresh)] == [True, True, False, False]
    assert aliasing.written(fresh.node) == ()


class Auditor(Evaluator):
    """Compares the analysis with real memory, for every pair of refs in scope."""

    def __init__(self, graph):
        super().__init__()
        self.aliasing, self.scope = Aliasing(graph), []

    def run_region(self, region):
        depth = len(self.scope)
        self.scope += region.parameters
        results = super().run_region(region)
        for a, b in itertools.combinations(self.scope, 2):
            assert self.aliasing.may_overlap(a, b) or not np.shares_memory(self.values[a], self.values[b])
        del self.scope[depth:]
        return results

    def run(self, node):
        before = {} if node.op.pure else {ref: self.values[ref].copy() for ref in self.scope}
        super().run(node)
        for ref, contents in before.items():
            assert self.aliasing.may_write(node, ref) or (self.values[ref] == contents).all()
        self.scope += [output for output in node.outputs if isinstance(output.type, Ref)]


@pytest.mark.parametrize("seed", range(25))
def test_sound_on_random_graphs(seed):
    program = RandomProgram(seed)
    auditor = Auditor(program.graph)
    auditor.symbols[program.trips] = 3
    for parameter, given in zip(program.graph.body.parameters, program.inputs(), strict=True):
        auditor.define(parameter, given)
    try:
        auditor.run_region(program.graph.body)
    except (ValueError, IndexError) as error:
        assert str(error) == "no"


@pytest.mark.parametrize("writes_again", [False, True])
@pytest.mark.parametrize("is_made_first", [False, True])
def test_a_buffer_that_python_has_seen_shows_how_far_its_writes_got(is_made_first, writes_again):
    def fill(table, codes):
        row = np.zeros(codes.shape[1])
        for line in codes:
            row = row if is_made_first else np.zeros(len(line))
            for k in range(len(line) * (not writes_again)):
                row[k] = table[line[k]]
            kept.append(row)
            for k in range(len(line) * writes_again):
                row[k] = table[line[k]]

    codes, outcomes = np.random.default_rng(0).integers(0, 50, (3, 50_000)), []
    codes[2, 30_000] = 50
    for function in (fill, cw.jit(fill, strict=True)):
        kept = []
        with pytest.raises(IndexError):
            function(np.arange(50.0), codes)
        outcomes.append(np.array(kept))
    np.testing.assert_array_equal(*outcomes, strict=True)
