"""The decorator: its options, counters, caches and errors."""

import functools
import gc
import inspect
import sys
import traceback
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import clearwing as cw
from clearwing.driver.dispatch import MOST_VARIANTS

X = np.arange(6.0)


def scale(x: np.ndarray, gain: float = 2.0, *, shift=0) -> np.ndarray:
    """Scales and shifts."""
    return x * gain + shift


def test_it_keeps_the_name_docstring_and_signature():
    jitted = cw.jit(scale)
    assert (jitted.__name__, jitted.__doc__, jitted.__module__) == ("scale", "Scales and shifts.", __name__)
    assert inspect.signature(jitted) == inspect.signature(scale)
    assert inspect.getfullargspec(jitted) == inspect.getfullargspec(scale)
    assert cw.jit(jitted).py_func is scale


def test_the_counters():
    jitted = cw.jit(strict=True)(scale)
    for x in (X, X, X.astype("f4"), X, X.astype("f4")):
        jitted(x)
    assert jitted.cache_info() == (3, 2, 2, 0, 0, 2)
    jitted.cache_clear()
    assert jitted.cache_info() == (0,) * 6
    jitted(X)
    assert jitted.cache_info().compiles == 1


def test_the_least_recently_used_variant_is_evicted_and_freed():
    jitted = cw.jit(scale, strict=True)
    with cw.options(cache_size=2):
        jitted(X.astype("f4"))
        jitted(X.astype("i4"))
        evicted = weakref.ref(jitted.dispatcher.variants[0].runner)
        for dtype in ("f4", "f8", "f4"):
            jitted(X.astype(dtype))
    gc.collect()
    assert (jitted.cache_info().compiles, jitted.cache_info().size, evicted()) == (3, 2, None)


def test_variants_are_capped_and_the_warning_names_the_guard():
    jitted = cw.jit(lambda x, label: x + len(label), backend="_evaluator")
    with pytest.warns(cw.FallbackWarning, match="no longer true that `label` has") as caught:
        for length in range(MOST_VARIANTS + 3):
            np.testing.assert_array_equal(jitted(X, [None] * length), X + length)
    assert (len(caught), jitted.cache_info().compiles, jitted.cache_info().fallbacks) == (1, MOST_VARIANTS, 3)


def test_options_choose_the_variant_on_warm_calls():
    jitted = cw.jit(scale, strict=True)
    for _ in range(2):
        for options in ({}, {"check": True}, {"math": "fast"}, {"threads": 1}, {"disable": True}):
            with cw.options(**options):
                jitted(X)
    assert jitted.cache_info()[:3] == (5, 3, 3)


@pytest.mark.parametrize("options", [{"backend": "gpu"}, {"math": "quick"}, {"strict": 1}, {"xla_options": {}}])
def test_a_bad_option_names_itself(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}=.*must be"):
        cw.jit(**options)


def test_disabling_gives_the_plain_function(monkeypatch):
    def function(x):
        return x

    monkeypatch.setenv("CLEARWING_DISABLE", "1")
    assert cw.jit(function) is function is function.py_func
    assert function.cache_info().compiles == 0


def test_observers_see_each_compile_once():
    traced, optimized = [], []
    jitted = cw.jit(scale, on_traced=traced.append, on_optimized=optimized.append)
    jitted(X), jitted(X)
    assert ["multiply" in str(program) for program in traced + optimized] == [True, True]


def test_an_error_in_an_observer_is_the_users():
    with pytest.raises(ZeroDivisionError):
        cw.jit(scale, on_traced=lambda program: 1 / 0)(X)


class Shapes:
    gain = 3.0

    @cw.jit(strict=True)
    def method(self, x):
        return x * self.gain

    @staticmethod
    @cw.jit(strict=True)
    def static_outside(x):
        return x * 3.0

    @cw.jit(strict=True)
    @staticmethod
    def static_inside(x):
        return x * 3.0

    @classmethod
    @cw.jit(strict=True)
    def class_outside(cls, x):
        return x * cls.gain

    @cw.jit(strict=True)
    @classmethod
    def class_inside(cls, x):
        return x * cls.gain

    def __call__(self, x):
        return self.method(x)


@pytest.mark.parametrize("name", ["method", "static_outside", "static_inside", "class_outside", "class_inside"])
def test_methods(name):
    for _ in range(2):
        np.testing.assert_array_equal(getattr(Shapes(), name)(X), X * 3)
    assert getattr(Shapes(), name).cache_info().compiles == 1


@pytest.mark.parametrize("function", [Shapes(), Shapes().__call__, functools.partial(scale, gain=3.0)])
def test_other_callables(function):
    np.testing.assert_array_equal(cw.jit(function, strict=True)(X), X * 3)


def test_wrong_arguments_give_pythons_own_error():
    with pytest.raises(TypeError, match=r"scale.. got an unexpected keyword argument 'self'"):
        cw.jit(scale, strict=True)(X, self=1)


def pick(x, positions):
    return x[positions]


def pick_twice(x, positions):
    return 2 * pick(x, positions)


def test_a_traceback_ends_at_the_users_line():
    jitted = cw.jit(pick_twice, strict=True)
    for _ in range(2):
        with pytest.raises(IndexError, match=r"9.*6") as caught:
            jitted(X, np.array([1, 9]))
        outer, inner = traceback.extract_tb(caught.tb)[-2:]
        assert (outer.name, outer.line) == ("pick_twice", "return 2 * pick(x, positions)")
        assert (inner.name, inner.filename, inner.line, inner.colno) == ("pick", __file__, "return x[positions]", 11)


def test_errstate_raise_runs_in_numpy():
    jitted = cw.jit(lambda x: 1 / x, strict=True)
    jitted(X), jitted(X)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        jitted(X)
    with np.errstate(divide="ignore"):
        assert jitted(X)[0] == np.inf
    assert (jitted.cache_info().hits, jitted.cache_info().fallbacks) == (2, 1)


def test_threads_compile_each_variant_once():
    jitted = cw.jit(scale, strict=True)
    inputs = [X.astype(dtype) for dtype in ("f4", "f8", "i4")] * 100
    with ThreadPoolExecutor(8) as pool:
        for x, result in zip(inputs, pool.map(jitted, inputs, [1.5] * len(inputs))):
            np.testing.assert_array_equal(result, x * 1.5)
    assert jitted.cache_info()[:3] == (297, 3, 3)


def python_calls_during(action):
    names = []
    sys.setprofile(lambda frame, event, argument: event == "call" and names.append(frame.f_code.co_name))
    try:
        action()
    finally:
        sys.setprofile(None)
    return names[1:]


def test_a_warm_call_runs_no_python():
    jitted = cw.jit(lambda model, x, items, n: (scale(x, model.gain), np.abs(items["a"][0]).sum() + n), strict=True)
    for n in (2, 3):
        jitted(Shapes(), X[:n], {"a": [X]}, n=n)
    assert python_calls_during(lambda: jitted(Shapes(), X[:4], {"a": [X]}, n=4)) == []


def test_nothing_leaks_over_many_calls_even_if_they_raise():
    jitted = cw.jit(lambda x, at, tag: ({"new": x[at] * 2}, x, x[1:], x.sum(), tag), strict=True)
    good, bad, tag = np.array([1]), np.array([9]), Shapes()

    def calls(count):
        for index in range(count):
            try:
                jitted(X, good if index % 10 else bad, tag)
            except IndexError:
                assert index % 10 == 0
        gc.collect()
        return tracemalloc.get_traced_memory()[0], [sys.getrefcount(item) for item in (X, good, bad, tag, X.dtype)]

    calls(20)
    tracemalloc.start()
    try:
        (before, counts_before), (after, counts_after) = calls(1000), calls(100_000)
    finally:
        tracemalloc.stop()
    assert after - before < 20_000
    assert counts_after == counts_before


def test_stages_are_reported_as_telemetry_spans(monkeypatch, tmp_path):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    jitted = cw.jit(scale, strict=True)
    jitted(X), jitted(X)
    *stages, whole = exporter.get_finished_spans()
    assert (whole.name, whole.attributes["clearwing.function"]) == ("clearwing.compile", "scale")
    assert stages[0].name == "clearwing.capture" and stages[0].attributes["clearwing.nodes"] > 0
    assert {stage.parent.span_id for stage in stages} == {whole.context.span_id}
    with cw.options(cache=True, cache_dir=tmp_path):
        jitted(X[:2]), cw.jit(scale)(X), cw.jit(scale)(X)
    with pytest.warns(cw.FallbackWarning):
        cw.jit(eval("lambda x: x"))(X)
    _, again, missed, found, refused = (s for s in exporter.get_finished_spans() if s.name == "clearwing.compile")
    assert "`x`" in again.attributes["clearwing.cause"] and not refused.status.is_ok
    assert [span.attributes["clearwing.cache"] for span in (missed, found)] == ["miss", "disk hit"]
