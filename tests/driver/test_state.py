"""Nothing that a function reads from outside itself is ever stale."""

import collections
import dataclasses
import functools
import gc
import pathlib
import sys
import types
import weakref

import numpy as np
import pytest

import clearwing as cw
from tests.oracle import check

X = np.arange(5.0)
GAIN = 2.0
TABLE = np.ones(5)
CONFIG = {"shift": 1.0, "axes": [0]}
MODULE = sys.modules[__name__]


def helper(x):
    return x + 1


def reads_globals(x):
    return helper(x) * GAIN + TABLE + CONFIG["shift"] + abs(x)


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setattr(MODULE, "GAIN", 3.5),
        lambda patch: patch.setattr(MODULE, "GAIN", 3),
        lambda patch: patch.setattr(MODULE, "GAIN", np.full(5, 2j)),
        lambda patch: patch.setattr(MODULE, "TABLE", np.arange(5, dtype=np.float32)),
        lambda patch: patch.setattr(MODULE, "helper", lambda x: x - 7),
        lambda patch: patch.setattr(helper, "__code__", (lambda x: x * 9).__code__),
        lambda patch: patch.setitem(CONFIG, "shift", -4.0),
        lambda patch: patch.setattr(MODULE, "abs", np.negative, raising=False),
    ],
)
def test_a_changed_global_is_seen(monkeypatch, change):
    jitted = check(reads_globals, X)
    change(monkeypatch)
    check(jitted, X)


def test_a_deleted_global_is_a_name_error(monkeypatch):
    jitted = check(reads_globals, X)
    monkeypatch.delattr(MODULE, "GAIN")
    check(jitted, X, raises=NameError)


def test_new_floats_and_new_contents_do_not_compile(monkeypatch):
    jitted = check(reads_globals, X)
    monkeypatch.setattr(MODULE, "GAIN", -0.5)
    monkeypatch.setattr(MODULE, "TABLE", X * 3)
    check(jitted, X)
    TABLE[2] = 40
    assert check(jitted, X).cache_info().compiles == 1


def test_a_changed_cell_is_seen():
    power, offset = 2, X.copy()
    jitted = check(lambda x: x**power + offset, X, exact=False)
    power, offset = 3, X[::-1]
    check(jitted, X, exact=False)


def test_changed_defaults_are_seen():
    def function(x, gain=2.0, *, shift=1):
        return x * gain + shift

    jitted = check(function, X)
    function.__defaults__ = (5.0,)
    check(jitted, X)
    function.__kwdefaults__["shift"] = 8
    check(jitted, X)
    for kwargs in ({"shift": 2, "gain": 3.0}, {"gain": 3.0, "shift": 2}, {"gain": 4}):
        check(jitted, X, kwargs=kwargs)


class Model:
    bias = 1.0

    def __init__(self, weights):
        self.weights = weights

    @property
    def total(self):
        return self.weights.max()

    def activation(self, x):
        return -x

    @cw.jit(strict=True)
    def predict(self, x):
        return self.activation(x * self.weights + self.bias) + self.total


@pytest.mark.parametrize(
    "change",
    [
        lambda patch, model: patch.setattr(model, "weights", X[::-1] * 2),
        lambda patch, model: patch.setattr(model, "bias", 7),
        lambda patch, model: patch.setattr(Model, "bias", 9.0),
        lambda patch, model: patch.setattr(Model, "total", property(lambda self: 100)),
        lambda patch, model: patch.setattr(Model, "activation", lambda self, x: x * x),
        lambda patch, model: patch.setattr(model, "activation", np.abs),
    ],
)
def test_a_changed_attribute_is_seen(monkeypatch, change):
    model = Model(X + 1)
    check(Model.predict, model, X)
    change(monkeypatch, model)
    check(Model.predict, model, X)


def test_instances_share_a_compile_and_are_not_kept_alive():
    Model.predict.cache_clear()
    models = [Model(X * k) for k in range(3)]
    for model in models:
        np.testing.assert_array_equal(model.predict(X), Model.predict.py_func(model, X))
    watched = [weakref.ref(item) for model in models for item in (model, model.weights)]
    del models, model
    gc.collect()
    assert Model.predict.cache_info().compiles == 1
    assert [ref() for ref in watched] == [None] * 6


def test_attributes_of_modules_slots_and_getattr():
    @dataclasses.dataclass(slots=True)
    class Slotted:
        gain: float

    class Forwarding:
        def __getattr__(self, name):
            return getattr(slotted, name)

    slotted, forwarding, module = Slotted(2.0), Forwarding(), types.ModuleType("settings")
    module.shift = 1
    jitted = check(lambda x: x * slotted.gain + forwarding.gain + module.shift, X)
    slotted.gain, module.shift = 3.0, 5
    check(jitted, X)
    forwarding.gain = 10.0
    check(jitted, X)


def test_fresh_closures_share_a_compile():
    jitted = cw.jit(lambda function, x: function(x), strict=True)
    for gain in (1.0, 2.0, 3.0):
        check(jitted, (lambda gain: lambda x: x * gain)(gain), X)
    assert jitted.cache_info().compiles == 1
    check(jitted, lambda x: x - 1, X)
    check(jitted, functools.partial(np.add, 4), X)
    check(jitted, functools.partial(np.multiply, 4), X)


Pair = collections.namedtuple("Pair", "first second")


def test_containers_are_guarded_by_type_length_and_keys():
    jitted = cw.jit(lambda items: [item * 2 for item in items], strict=True)
    for items in ([X, X + 1], [X], (X, 1.5), Pair(X, 2), {1: 0, 2: 0}, {2: 0, 1: 0}, {1.0: 0, 2: 0}, range(3), []):
        check(jitted, items)


def test_values_that_compare_equal_are_told_apart():
    def function(x, fill=0.0):
        return x * 0 * fill, fill

    jitted = check(function, X)
    for fill in (-0.0, 0, False, np.float32(0), np.int8(0), np.False_, 0j, float("nan")):
        function.__defaults__ = (fill,)
        check(jitted, X)
        check(jitted, X, fill)


def test_identity_of_arguments_is_guarded():
    jitted = cw.jit(lambda a, b: a + (a is b), strict=True)
    for second in (X[:], X, X.copy()):
        check(jitted, X, second)


class Number(float):
    pass


class Items(list):
    def __getitem__(self, index):
        return 2 * super().__getitem__(index)


class Settings(dict):
    __getattr__ = dict.get


@pytest.mark.parametrize(
    ("function", "first", "second"),
    [
        (lambda x, gain: x * gain, Number(2), Number(3)),
        (lambda x, items: x * items[0], Items([1]), Items([2, 3])),
        (lambda x, settings: x * settings["gain"], Settings(gain=1), Settings(gain=2)),
        (lambda x, counts: x * counts["a"], collections.Counter("aa"), collections.Counter("b")),
        (lambda x, table: x + table["z"], collections.defaultdict(int), collections.defaultdict(lambda: 5)),
        (lambda x, queue: x + queue[-1], collections.deque([1, 2]), collections.deque([1, 3.5])),
        (lambda x, members: x + (1 in members), {1}, {2}),
        (lambda x, part: x[part], slice(1, 3), slice(2, 5)),
        (lambda x, path: x + len(path.name), pathlib.Path("a"), pathlib.Path("ab")),
        (lambda x, limits: x + limits.max, np.iinfo("i1"), np.iinfo("i2")),
        (lambda x, method: method(x), X.dot, (X + 1).dot),
        (lambda x, method: method(x), np.add.reduce, np.multiply.reduce),
    ],
)
def test_other_kinds_of_argument_are_never_stale(function, first, second):
    check(check(function, X, first), X, second)


def test_a_string_that_keeps_changing_stops_costing_compiles(capsys):
    def report(x, label):
        print(label)
        return x + 1

    jitted = cw.jit(report, strict=True)
    for step in range(40):
        jitted(X, f"step {step}")
    assert capsys.readouterr().out.splitlines() == [f"step {step}" for step in range(40)]
    assert jitted.cache_info().compiles == 9


def test_a_stored_array_is_the_one_that_is_returned():
    def step(model):
        model.weights = model.weights * 2
        return model.weights

    check(step, Model(X))
