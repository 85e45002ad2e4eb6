"""Strings whose value depends on the data: among a few, or built up in a loop."""

import numpy as np

from clearwing.ir import ops
from tests.capture.programs import EMPTY, GRID, LONG, Programs, X, graph_of, nodes_of

program = Programs()

PROTEIN = "ACDEFGHIKLMNPQRSTVWY" * 5
WEATHER, CODES = ["rain", "sun", "fog"] * 30, {"rain": 0, "sun": 1, "fog": 2}


@program(LONG, X, EMPTY)
def traced_back(x):
    top, bottom = "", ""
    for i, value in enumerate(x):
        if value > 0.5:
            top, bottom = top + PROTEIN[i], PROTEIN[-i] + bottom
        elif value > 0:
            top += "-"
    return top[::-1], bottom, len(top)


@program(LONG, EMPTY)
def joined(x):
    letters = []
    for i, value in enumerate(x):
        letters.append(PROTEIN[i] if value > 0 else "-")
    return "".join(letters)


@program(LONG, -LONG, LONG * 0)
def a_label_or_nothing(x):
    label = None
    for value in x:
        if value > 0.9:
            label = f"{value:.1f}"
        elif value < -0.99:
            label = "low" if label is None else "lower"
    return label, label == "low"


@program(GRID)
def subscripts_built_while_compiling(x):
    names = ""
    for k in range(12):
        names += "ij"[k % 2]
    return np.einsum(f"{names[:2]}->{names[-1]}", x)


@program(LONG)
def words_by_index(x):
    return sum(x[i] * CODES[WEATHER[-i]] for i in range(len(x)))


test_agrees_with_python = program.test()


def test_a_list_of_a_few_words_needs_no_host():
    assert not nodes_of(graph_of(words_by_index, LONG), ops.Call)
