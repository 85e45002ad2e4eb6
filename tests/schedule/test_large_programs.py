"""The compiler's work grows no faster than the program. The tests count that work, and never time it."""

import numpy as np

from clearwing.driver.backends import native
from clearwing.loops.dependence import Dependences
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def network(x, layers):
    for gain, bias in layers:
        x = (x - x.mean(axis=0)) * gain
        x = np.tanh(x / np.sqrt((x * x).mean(axis=1, keepdims=True)) + bias)
    return x


def test_equal_layers_share_their_tasks(monkeypatch):
    texts, compile_object, rng = [], native.compile_object, np.random.default_rng(0)
    monkeypatch.setattr(native, "compile_object", lambda text, *rest: texts.append(text) or compile_object(text, *rest))
    for depth in (3, 6):
        check(network, rng.random((600, 512)), [tuple(rng.random((2, 512))) for _ in range(depth)], checked=False)
    shallow, deep = (text.count("define internal i32 @task") for text in texts)
    assert 0 < shallow == deep


def smooth(x, weights):
    for axis, weight in weights:
        x[1:-1] = weight * (x[2:] + x[:-2])
        x -= x.mean(axis=axis)


def test_a_loop_asks_few_questions_about_each_earlier_one(monkeypatch):
    questions, must_follow = [], Dependences.must_follow
    monkeypatch.setattr(Dependences, "must_follow", lambda *pair: questions.append(1) or must_follow(*pair))
    check(smooth, np.random.default_rng(0).random((20, 20)), ((0, 0.3), (1, 0.4)) * 8, checked=False)
    assert 0 < len(questions) < 10_000


def test_an_array_that_doubles_again_and_again_does_not_double_the_code():
    def hadamard(x):
        for _ in (0, 1, 2, 3, 4, 5, 6, 7):
            x = np.block([[x, x], [x, -x]])
        return x

    assert len(Scheduled(hadamard, random(4, 4)).assembly.splitlines()) < 20_000
