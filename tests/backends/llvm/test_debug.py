import os
import re
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

import clearwing as cw
from benchmarks.workloads import WORKLOADS
from clearwing.backends.llvm.target import compile_object, host_target
from clearwing.runtime import disk_cache
from tests import outside
from tests.tools.mapping import load


def machine_code(function, arguments, **options):
    jitted = cw.jit(function, strict=True, **options)
    jitted(*arguments)
    text = jitted.dispatcher.variants[0].compilation.product("emit").text
    file = llvm.ObjectFileRef.from_data(compile_object(text, host_target()))
    return {section.name(): section.data() for section in file.sections() if section.name()}


QUICK = ("black_scholes", "collatz", "wave_2d")


@pytest.mark.parametrize("name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in WORKLOADS])
def test_line_tables_leave_the_machine_code_as_it_is(name):
    function, make_args = WORKLOADS[name]
    plain, located = (machine_code(function, make_args(np.random.default_rng(0), 1e-3), debug=d) for d in (False, True))
    assert b".debug_line" in located.keys() - plain.keys()
    assert located[b".text"] == plain[b".text"]


def test_it_skips_the_disk_cache(tmp_path):
    with cw.options(cache=True, cache_dir=tmp_path):
        cw.jit(lambda x: x + 2, strict=True)(np.ones(3))
        stored = {entry.path for entry in disk_cache.entries()}
        jitted = cw.jit(lambda x: x + 2, strict=True, debug=True)
        jitted(np.ones(3)), jitted(np.ones(3, "f4"))
        assert jitted.cache_info().compiles == 2 and {entry.path for entry in disk_cache.entries()} == stored


def test_a_column_that_llvm_cannot_hold(tmp_path):
    module = load(tmp_path / "wide.py", f"def f(x):\n    return ({' ' * 70_000}x / 3)\n")
    (dump,) = cw.source_maps(module["f"], "asm")(np.ones(9))
    assert {span.column for text, spans in dump.lines if "div" in text for span in spans} == {70_012}


SCRIPT = """\
import numpy as np, clearwing as cw
def helper(z):
    return np.sqrt(z)
@cw.jit(debug=True, strict=True)
def model(a):
    return helper(a + 1).sum()
model(np.ones(1000))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="gdb reads ELF")
def test_gdb_stops_at_a_python_line_and_shows_the_calls(tmp_path):
    (tmp_path / "model.py").write_text(SCRIPT)
    steps = ["set debuginfod enabled off", "set auto-load off", "set breakpoint pending on", "break model.py:3", "run"]
    words = [word for step in [*steps, "backtrace 2"] for word in ("-ex", step)]
    command = [outside.program("gdb"), "-nx", "-batch", *words, "--args", sys.executable, str(tmp_path / "model.py")]
    shown = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "DEBUGINFOD_URLS": ""}).stdout
    assert re.search(r"3\s+return np\.sqrt\(z\)", shown), shown
    assert re.findall(r"#\d .*?(\w+) \(\) at .*model\.py:(\d)", shown) == [("helper", "3"), ("model", "6")]
