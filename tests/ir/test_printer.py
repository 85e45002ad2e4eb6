"""The text of a graph, and the key made from it."""

import numpy as np

from clearwing.ir.printer import format_graph, graph_key, graph_lines
from clearwing.support.spans import Span
from clearwing.symbolic import axis
from tests.ir.sketch import Sketch


def weighted_rows(name="x", low=0, last_weight=1.0, line=1):
    s = Sketch()
    s.spans = (Span("model.py", line, 0, line, 5, "f"),)
    n = s.size("n", low)
    x, weights = s.array(name, n, 20), s.constant(np.r_[np.arange(19.0), last_weight])

    def body(i, total):
        return [s("add", total, s.sum(s("multiply", s.view(x, (20,), i, 19 - axis(0)), weights)))]

    return s.graph(*s.loop(n, body, s.constant(0.0)))


def test_text():
    assert format_graph(weighted_rows()).splitlines() == [
        "graph f[n](%x: &f64[n, 20]):",
        "  %0: f64[20] = constant(0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, ...)",
        "  %1: f64 = loop i < n while True (%2: f64 = 0.0):",
        "    %3: &f64[20]@(-1) = %x[i, 19 - #0]",
        "    %4: f64[20] = read(%3)",
        "    %5: f64[20] = multiply(%4, %0)",
        "    %6: f64 = reduce(%5, combiner='add', axes=(0))",
        "    %7: f64 = add(%2, %6)",
        "    next True, %7",
        "  return %1",
    ]


def test_lines_know_their_nodes():
    (line,) = (line for line in graph_lines(weighted_rows(line=7)) if "multiply" in line.text)
    assert line.node.op.name == "multiply" and line.node.spans[0].line == 7


def test_key_ignores_names_and_spans():
    assert graph_key(weighted_rows()) == graph_key(weighted_rows(name="y", line=9))


def test_key_sees_what_the_text_leaves_out():
    keys = [graph_key(weighted_rows(**change)) for change in ({}, {"last_weight": 2.0}, {"low": 2})]
    assert len(set(keys)) == 3
