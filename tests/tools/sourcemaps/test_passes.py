"""Chosen expressions map to their own line and column, in every stage."""

import linecache

import numpy as np
import pytest
from sklearn import config_context
from sklearn.metrics.pairwise import rbf_kernel

import clearwing as cw
from clearwing.ir.printer import format_graph
from clearwing.loops.printer import format_program
from tests.tools.mapping import load, mappings

X = np.linspace(1, 2, 256)

OPERATIONS = {
    "ir:traced": ("= sqrt(", "= divide("),
    "ir:optimized": ("= sqrt(", "= divide("),
    "ir:loops": ("= sqrt(", " / "),
    "llvm:original": ("call <", "fdiv"),
    "llvm:optimized": ("call <", "fdiv"),
    "asm": ("sqrt", "div"),
    "hlo:stable-hlo": ("stablehlo.sqrt", "stablehlo.divide"),
    "hlo:original": (" sqrt(", " divide("),
    "hlo:optimized": (" sqrt(", " divide("),
}


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    folder = tmp_path_factory.mktemp('odd "na\\me" é')
    helpers = load(folder / "helpers.py", "import numpy as np\n\ndef root(x):\n    return 2 + np.sqrt(x)\n")
    main = load(folder / "main.py", "def f(a, b, root):\n    π = '😀' and 1 - a / b\n    return π * root(b)\n")
    return {dump.pass_name: dump for dump in cw.source_maps(main["f"])(X, X + 1, helpers["root"])}


def places(dump, operation):
    lines = {line for line in dump.generated_code.split("\n") if operation in line}
    return {(m.file.rpartition("/")[2], m.line, m.column, m.name) for m in mappings(dump) if m.code in lines}


@pytest.mark.parametrize("name", OPERATIONS)
def test_lines_and_columns_across_files(dumps, name):
    root, quotient = OPERATIONS[name]
    assert places(dumps[name], root) == {("helpers.py", 4, 15, "root")}
    assert places(dumps[name], quotient) == {("main.py", 2, 21, "f")}


def test_numpy_source_is_mapped_within_its_lines(dumps):
    starts = {(m.code[:7], m.text) for m in mappings(dumps["numpy"])}
    assert ("np.sqrt", "np.sqrt(x)") in starts
    assert any(code.startswith("a / b") and text == "a / b" for code, text in starts)


def test_expressions_that_start_together_stay_apart_in_assembly():
    (dump,) = cw.source_maps(lambda a, b: a / b + a, "asm")(X, X + 1)
    for mnemonic, length in (("div", 5), ("addp", 9)):
        spans = {span for text, spans in dump.lines if mnemonic in text for span in spans}
        assert {span.end_column - span.column for span in spans} == {length}


def weighted(x, w):
    weights = np.diag(w)
    left = x.T @ weights
    return left @ x


def chain(a, b, v):
    square = a @ b
    return square @ v


@pytest.mark.parametrize("name", ["ir:optimized", "numpy", "ir:loops"])
def test_a_rewritten_product_maps_to_what_it_replaced(name):
    (dump,) = cw.source_maps(chain, name)(np.ones((256, 256)), np.ones((256, 256)), X)
    assert "[256, 256] = contract" not in dump.generated_code and "a @ b\n" not in dump.generated_code
    assert {m.text for m in mappings(dump)} == {"a @ b", "square @ v"}
    (dump,) = cw.source_maps(weighted, name)(np.ones((256, 30)), X)
    assert {m.text for m in mappings(dump)} >= {"np.diag(w)", "x.T @ weights"}


def test_library_code_has_its_own_lines_and_the_users_call():
    with config_context(array_api_dispatch=True):
        (dump,) = cw.source_maps(lambda x: rbf_kernel(x, gamma=0.5), "ir:optimized")(np.ones((20, 3)))
    (found,) = (m for m in mappings(dump) if "= exp(" in m.code)
    assert ("sklearn" in found.file and "exp" in found.text) or "func(" in found.text
    (span,) = next(spans for text, spans in dump.lines if "= exp(" in text)
    assert [at.function for at in span.stack()][-1] == "<lambda>"
    assert "rbf_kernel" in [at.function for at in span.stack()]


def test_a_notebook_cell(monkeypatch):
    cell, namespace = "import numpy as np\ndef f(x):\n    return 1 + np.cos(x)\n", {}
    name = "<ipython-input-3-0123456789ab>"
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(keepends=True), name))
    exec(compile(cell, name, "exec"), namespace)
    (dump,) = cw.source_maps(namespace["f"], "ir:traced")(X)
    assert [m[1:5] for m in mappings(dump) if "cos" in m.code] == [("np.cos(x)", name, 3, 15)]


def test_a_jitted_function_shows_the_variant_that_runs():
    jitted = cw.jit(lambda x: (x * x).sum(), strict=True)
    jitted(X)
    (foreseen,) = cw.source_maps(jitted, "ir:loops")(np.ones(5000))
    assert jitted.cache_info()[:3] == (0, 1, 1)
    jitted(np.ones(5000))
    compilation = jitted.dispatcher.variants[0].compilation
    assert foreseen.generated_code.strip() == format_program(compilation.product("schedule"))
    graph, loops = cw.source_maps(jitted, "ir:(traced|loops)")(np.ones(70))
    assert graph.generated_code.strip() == format_graph(compilation.captured.graph)
    assert loops.generated_code == foreseen.generated_code and "5000" not in loops.generated_code


def test_the_call_is_not_run(capsys):
    def step(x):
        x += 1
        print("stepped")

    x = np.zeros(3)
    assert "host print" in cw.source_maps(step, "ir:loops")(x)[0].generated_code
    assert not x.any() and not capsys.readouterr().out
