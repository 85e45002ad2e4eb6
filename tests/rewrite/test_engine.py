"""egglog is loaded only when it is needed, and works from any thread and after a fork."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from clearwing.rewrite.saturate import MOST_ROWS, Problem, saturate
from clearwing.rewrite.terms import Term, product
from clearwing.support.options import Math

SCRIPT = """
import os, signal, sys
import numpy as np
import clearwing as cw

def plain(x, w):
    return np.tanh(np.maximum(x @ w + 1, 0) @ w).sum() * 2

def chain(a, b, v):
    return a @ b @ v

def is_rewritten():
    jitted = cw.jit(chain, backend="_evaluator", strict=True)
    jitted(a, a + 1, a[0] + 2)
    return bool(jitted.dispatcher.variants[0].compilation.rewrites)

a = np.ones((40, 40))
cw.jit(plain, backend="_evaluator", strict=True)(a, a + 1)
assert not any(name.startswith("egglog") for name in sys.modules)
assert is_rewritten()
assert [name for name in sys.modules if name.startswith("egglog")] == ["egglog.bindings"]
if os.fork() == 0:
    signal.alarm(60)
    os._exit(0 if is_rewritten() else 1)
assert os.wait()[1] == 0
import egglog
egglog.EGraph()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_loading_and_forking(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    subprocess.run([sys.executable, tmp_path / "script.py"], check=True, timeout=120)


FORK_BEFORE_REWRITING = """
import os, threading, time
import numpy as np
import clearwing as cw
import clearwing.rewrite.engine

def linger(program):
    traced.set()
    time.sleep(0.3)

traced, a = threading.Event(), np.ones((40, 40))
chain = cw.jit(lambda a, b, v: a @ b @ v, backend="_evaluator", strict=True, on_traced=linger)
threading.Thread(target=chain, args=(a, a + 1, a[0] + 2)).start()
traced.wait()
if os.fork() == 0:
    os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_lets_another_threads_compile_go_on_to_rewrite(tmp_path):
    (tmp_path / "script.py").write_text(FORK_BEFORE_REWRITING)
    subprocess.run([sys.executable, tmp_path / "script.py"], check=True, timeout=60)


def chain(length):
    term = Term("Leaf", 0b11, 0)
    for position in range(1, length):
        term = product(term, Term("Leaf", 0b11 << position, position), 1 << position)
    return Problem(term, (), Math.DEFAULT)


def test_any_thread_can_saturate():
    with ThreadPoolExecutor(2) as pool:
        egraphs = [solved[chain(4)] for solved in pool.map(saturate, [[chain(4)]] * 3)]
    assert {len({node.owner for node in egraph.nodes}) for egraph in egraphs} == {4 + 3 + 2 + 1}


def test_the_budget_stops_a_large_search():
    egraph = saturate([chain(40)])[chain(40)]
    assert egraph.is_cut_short
    assert len(egraph.nodes) < 2 * MOST_ROWS
