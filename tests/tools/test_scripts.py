import sys
import textwrap

import pytest

from clearwing.tools.scripts import Target, UsageError, intercept


@pytest.fixture
def call_in(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(source, name="f", argv=()):
        (tmp_path / "script.py").write_text(textwrap.dedent(source))
        return intercept(Target.parse(f"{tmp_path / 'script.py'}:{name}", argv))

    return run


def test_stops_the_script_at_the_first_call(call_in, capsys):
    source = """
        import sys
        def f(a, b=2, *rest, key, **more):
            print("entered")
        if __name__ == "__main__":
            print("before")
            try:
                f(sys.argv[1], key=3, other=4)
            except Exception:
                print("caught")
            print("after")
    """
    argv, main = sys.argv, sys.modules["__main__"]
    call = call_in(source, argv=["word"])
    assert (call.args, call.kwargs) == (("word", 2), {"key": 3, "other": 4})
    assert capsys.readouterr() == ("", "before\n")
    assert sys.argv is argv
    assert sys.modules["__main__"] is main


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("import clearwing as cw\n@cw.jit\ndef f(x): return x + 1\nf(2)", "f"),
        ("import clearwing as cw\ndef f(x): return x + 1\nfast = cw.jit(f)\nfast(2)", "fast"),
        ("import clearwing as cw\ndef f(x): return x + 1\n@cw.jit\ndef outer(x): return f(2 * x)\nouter(1)", "f"),
        ("class Model:\n  def step(self, x): return x + 1\nModel().step(2)", "Model.step"),
        ("def make(k):\n  def f(x): return x + k\n  return f\nall = [make(k) for k in range(3)]\nall[1](2)", "f"),
        ("from fractions import Fraction\nfrom statistics import fmean as f\nf([Fraction(2), 4])", "f"),
    ],
)
def test_finds_the_plain_function(call_in, source, name):
    call = call_in(source, name)
    assert not hasattr(call.function, "py_func")
    assert call.function(*call.args, **call.kwargs) == 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(): pass", "never calls `f`"),
        ("x = 1\nx / 0", "script.py:2: ZeroDivisionError"),
        ("def f(:", "SyntaxError"),
        ("raise SystemExit(3)", r"exited \(3\)"),
    ],
)
def test_explains_a_script_that_does_not_get_there(call_in, source, message):
    with pytest.raises(UsageError, match=message):
        call_in(source)
