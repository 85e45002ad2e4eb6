"""A copy keeps spans and names, and follows symbols that turn out to be known."""

from clearwing.ir import ops
from clearwing.ir.printer import format_graph
from clearwing.ir.rebuild import Rebuilder
from clearwing.ir.types import INT64
from clearwing.ir.verify import verify
from clearwing.support.spans import Span
from clearwing.symbolic import Symbol
from tests.ir.sketch import Sketch
from tests.simplify.programs import RandomProgram


class DropAbsolute(Rebuilder):
    def visit(self, node):
        if node.op == ops.Elementwise("absolute"):
            self.define(node.output, *self.operands(node))
        else:
            self.copy(node)


def test_a_plain_copy_prints_alike():
    for seed in range(10):
        graph = RandomProgram(seed).graph
        assert format_graph(Rebuilder(graph).run()) == format_graph(graph)


def test_names_and_spans_follow():
    s = Sketch()
    s.spans = (Span("model.py", 3, 0, 3, 5, "f"),)
    result = s("absolute", s("exp", s.scalar("x")))
    result.name = "y"
    (copied,) = DropAbsolute(s.graph(result)).run().body.results
    assert (copied.op.name, copied.name, copied.node.spans) == ("exp", "y", s.spans)


def test_equal_binds_merge_and_bounds_follow():
    s = Sketch()
    k = s.scalar("k", INT64)
    first, second = s.bind(k, Symbol("a", 0, 9)), s.bind(s("absolute", k), Symbol("b", 0, 9))
    graph = DropAbsolute(s.graph(*s.loop(second, lambda i, last: [s.index(i)], s.index(0)))).run()
    verify(graph)
    loop = graph.body.nodes[-1].op
    assert (loop.count, loop.index.high) == (first, first - 1)
