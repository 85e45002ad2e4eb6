"""A loop assigns numbers to attributes, items and globals without the host, which catches up before it could look."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import clearwing as cw
from clearwing.capture.late_stores import LateStores
from clearwing.ir import ops
from tests.oracle import check

X = np.sin(np.arange(60.0))
steps = 0


def state():
    return SimpleNamespace(total=0, peak=-1.0, flags={"rose": False}, last=[0.0, 0.0])


def follow(seen, x):
    for value in x:
        seen.total += float(value)
        if value > seen.peak:
            seen.peak, seen.flags["rose"] = value, True
            seen.last[-1] = 1
        elif value < 0:
            seen.last[1] = np.float32(value)
    return seen.total


def calls_in_loops(jitted):
    nodes = jitted.dispatcher.variants[0].compilation.captured.graph.body.walk()
    inside = (inner for node in nodes if isinstance(node.op, ops.Loop) for inner in node.regions[0].walk())
    return [node.op.function for node in inside if isinstance(node.op, ops.Call)]


def test_the_last_store_counts_with_its_type():
    jitted = check(follow, state(), X, backend="native")
    assert not calls_in_loops(jitted)
    for x in (X[:20], X[:23], X[:0], X - 3):
        check(jitted, state(), x)


def test_stores_before_an_error_are_made():
    def fails(seen, x):
        for i in range(100):
            seen.total = i
            seen.peak += x[i]

    assert not calls_in_loops(check(fails, state(), X, raises=IndexError, backend="native"))


def test_a_host_call_sees_the_stores_before_it():
    def shows(seen, x):
        for i, value in enumerate(x):
            seen.total += value
            if i % 7 == 0:
                print(seen)
            if i % 11 == 0:
                seen.peak = x[:i]
            if i % 13 == 0:
                seen.peak = value

    assert LateStores.make in calls_in_loops(check(shows, state(), X, backend="native"))


def test_a_finally_block_sees_them_too(capsys):
    def tidies(seen, x):
        try:
            for i in range(100):
                seen.total = i
                seen.peak += x[i]
        finally:
            print(seen.total)

    with pytest.raises(IndexError):
        cw.jit(tidies, strict=True)(state(), X)
    assert capsys.readouterr().out == "60\n"


def test_globals_and_cells(monkeypatch):
    total = 0.0

    def count(x):
        global steps
        nonlocal total
        for value in x:
            steps += 1
            total += value

    monkeypatch.setattr(sys.modules[__name__], "steps", 0)
    jitted = cw.jit(count, strict=True, backend="native")
    for _ in range(3):
        jitted(np.arange(40.0))
    assert (steps, total) == (120, 2340)
    assert not calls_in_loops(jitted)


def test_new_attributes_come_in_their_order():
    def note(seen, x):
        for value in x:
            if value > 0.5:
                seen.high = value
            else:
                seen.low = value

    cw.jit(note, strict=True)(seen := SimpleNamespace(), X)
    assert list(vars(seen).items()) == [("low", X[57]), ("high", X[59])]


class Walker:
    position = 0.0

    def __float__(self):
        return self.position


def test_a_draw_that_is_given_the_object_sees_its_stores():
    def walk(walker):
        for _ in range(20):
            walker.position += 100
            drawn = np.random.normal(walker, 0)
        return drawn

    assert cw.jit(walk, strict=True)(Walker()) == 2000
