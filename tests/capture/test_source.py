"""The interpreter runs the source that the function was compiled from, however that was saved, or refuses."""

import ast
import importlib.util
import linecache
import os
import subprocess
import sys

import numpy as np
import pytest

import clearwing as cw
from tests.capture.programs import X
from tests.oracle import check

SCALE = "import numpy as np\n\ndef f(x):\n    return np.abs(x) * 2\n"


def load(folder, data):
    path = folder / "saved.py"
    path.write_bytes(data)
    specification = importlib.util.spec_from_file_location("saved", path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def rewrite(folder, text):
    (folder / "saved.py").write_text(text)
    os.utime(folder / "saved.py", (1, 1))


def agrees(function):
    check(function, X, backend="_evaluator")


@pytest.mark.parametrize(
    "data",
    [
        SCALE.replace("\n", "\r\n").encode(),
        b"\xef\xbb\xbf" + SCALE.encode(),
        SCALE.replace("    ", "\t").rstrip().encode(),
        "# coding: latin-1\ndef f(x):\n    größe = 2\n    return x * größe, 'é'\n".encode("latin-1"),
        "def f(x):\n    σ, µ = 2, 1\n    return σ * x + μ\n".encode(),  # noqa: RUF001
        b"\x0c\nif True:\n  class A:\n    @staticmethod\n    def g(x): y = x; return \\\n -y\nf = A.g\n",
        b"from __future__ import annotations\ndef f(x: Unknown) -> Unknown:\n    y: Unknown = x\n    return y\n",
        b"def f(x):\n    return x\nold = f\ndef f(x):\n    return old(x) + 1\n",
        b"def keep(g):\n    return g\n@keep\n@(\n  keep\n)\ndef f(x):\n    '''Text.'''\n    return x + 1\n",
    ],
    ids=["crlf", "bom", "tabs", "latin-1", "names", "layout", "annotations", "redefined", "decorators"],
)
def test_files_as_people_save_them(tmp_path, data):
    agrees(load(tmp_path, data).f)


def test_lambdas_on_one_line():
    for function in (lambda x: x + 1, lambda x: x + 1.0, lambda x: x - 1, (lambda k: lambda x: x * k)(3)):
        agrees(function)


def test_a_notebook_cell_is_compiled_statement_by_statement(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(SCALE), None, SCALE.splitlines(True), "<cell 1>"))
    namespace = {"__name__": "__main__"}
    for statement in ast.parse(SCALE).body:
        exec(compile(ast.Module([statement], []), "<cell 1>", "exec"), namespace)
    agrees(namespace["f"])


def test_an_assertion_that_pytest_has_rewritten():
    def positive_start(x):
        assert x[0] > 0
        return x + 1

    agrees(positive_start)


def test_an_edit_that_only_moves_the_function_is_harmless(tmp_path):
    function = load(tmp_path, SCALE.encode()).f
    rewrite(tmp_path, "# A new first line.\n" + SCALE)
    agrees(function)


@pytest.mark.parametrize("text", [SCALE.replace("2", "3"), SCALE.replace("2", "2.0"), "def f(:"])
def test_an_edited_function_is_refused(tmp_path, text):
    function = load(tmp_path, SCALE.encode()).f
    rewrite(tmp_path, text)
    with pytest.warns(cw.FallbackWarning, match="has changed since it was imported"):
        np.testing.assert_array_equal(cw.jit(function)(X), np.abs(X) * 2)


def test_a_function_without_source_is_refused():
    with pytest.raises(cw.Unsupported, match="cannot be found"):
        cw.jit(eval("lambda x: x + 1"), strict=True)(X)


def test_the_interactive_prompt_compiles_or_says_that_it_has_no_source():
    lines = "import numpy as np, clearwing as cw\ndef f(x):\n    return x + 1\n\n"
    lines += "g = cw.jit(f, backend='_evaluator')\nprint(g(np.ones(2)), g.cache_info().compiles)\n"
    session = subprocess.run([sys.executable, "-i"], input=lines, capture_output=True, text=True, check=True)
    has_no_source = "the source of `f` cannot be found" in session.stderr
    assert f"[2. 2.] {0 if has_no_source else 1}" in session.stdout
