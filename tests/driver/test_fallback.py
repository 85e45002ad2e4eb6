"""What happens to a call that cannot be compiled."""

import linecache
import warnings

import numpy as np
import pytest

import clearwing as cw
from clearwing.driver import pipeline
from tests.oracle import check

X = np.arange(6.0)
CALLS = 0


def awkward(x):
    print("once")
    x += 1
    exec("pass")
    return x * 2


def test_one_warning_gives_the_place_and_effects_happen_once():
    jitted = cw.jit(awkward)
    with pytest.warns(cw.FallbackWarning) as caught:
        for x in (X, X[:3], X.astype("f4")):
            check(jitted, x)
    (warning,) = caught
    head, line, carets, outcome = str(warning.message).splitlines()
    assert head.startswith(f"{__file__}:") and "cannot compile `awkward`: " in head
    assert line == linecache.getline(__file__, int(head.split(":")[1])).rstrip() == '    exec("pass")'
    assert carets == "    ^^^^^^^^^^^^" and outcome.startswith("Running it as plain NumPy.")
    assert jitted.cache_info().fallbacks == 6


def test_the_warning_points_at_the_call():
    with pytest.warns(cw.FallbackWarning) as caught:
        cw.jit(awkward)(X.copy())
    assert caught[0].filename == __file__


def test_strict_raises_before_any_effect(capsys):
    x = X.copy()
    for _ in range(2):
        with pytest.raises(cw.Unsupported, match=r"test_fallback.py:\d+: cannot compile `awkward`"):
            cw.jit(awkward, strict=True)(x)
    assert (x.tolist(), capsys.readouterr().out) == (X.tolist(), "")


def test_numpys_own_error_comes_with_no_warning_and_after_the_writes():
    def function(a, b):
        a += 1
        return a + b

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for strict in (False, True):
            jitted = check(function, X, X[:4].copy(), raises=ValueError, strict=strict)
            assert check(jitted, X, X.copy()).cache_info().fallbacks == 0


@pytest.fixture
def broken_pass(monkeypatch):
    monkeypatch.setattr(pipeline, "GRAPH_PASSES", (("faulty", lambda graph, compilation: {}["key"]),))


def test_a_compiler_bug_falls_back_and_names_the_stage(broken_pass):
    with pytest.warns(cw.FallbackWarning, match="stage `faulty`.*KeyError"):
        check(lambda x: x + 1, X, strict=False)


def test_a_compiler_bug_carries_the_ir_when_strict(broken_pass):
    with pytest.raises(cw.Unsupported, match="stage `faulty`") as caught:
        cw.jit(lambda x: x + 1, strict=True)(X)
    assert "add(" in caught.value.__notes__[0]
    assert isinstance(caught.value.__cause__, KeyError)


def smooth(x):
    return x[1:] + x[:-1]


def also_awkward(x):
    exec("pass")
    return smooth(x)


class Base:
    def step(self, x):
        return x + 1


class Solver(Base):
    __hidden = 2.0

    def step(self, x):
        return x * self.__hidden

    def solve(self, x):
        global CALLS
        CALLS += 1
        exec("pass")
        shift = 0.0
        for shift in (1.0, 2.0):
            x = (lambda y: y - shift)(self.step(super().step(also_awkward(x))))
        return x * self.__hidden, sorted(locals()), smooth is globals()["smooth"]


def test_helpers_of_a_function_that_fell_back_are_compiled():
    programs, before = [], CALLS
    jitted = cw.jit(Solver.solve, on_traced=programs.append)
    with pytest.warns(cw.FallbackWarning) as caught:
        check(jitted, Solver(), X)
    assert (len(caught), CALLS - before) == (1, 3)
    assert {program.graph.name for program in programs} >= {"smooth", "step"}


def test_a_function_without_source_falls_back():
    with pytest.warns(cw.FallbackWarning, match="source"):
        check(eval("lambda x: x + 1"), X, strict=False)


def test_frequent_fallbacks_still_leave_other_calls_to_be_compiled():
    jitted, masked = cw.jit(lambda x, gain=1: x * gain), np.ma.masked_less(X, 2)
    with pytest.warns(cw.FallbackWarning):
        for gain in range(40):
            assert jitted(masked, gain=gain).sum() == 14 * gain
    check(jitted, X, kwargs={"gain": 2}, checked=False)
    assert jitted(masked, gain=1).sum() == 14
    assert (jitted.cache_info().fallbacks, jitted.cache_info().compiles) == (41, 1)
