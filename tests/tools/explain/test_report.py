import random
import re

import numpy as np
import pytest

import clearwing as cw
from clearwing.loops.statements import Store
from clearwing.tools.explain.copies import copied
from clearwing.tools.explain.loops import runnings_of
from clearwing.tools.explain.work import work_of

X = np.linspace(1, 2, 200_000)
STATE = np.zeros(4)
GENERATOR = np.random.default_rng(1)
draw = np.random.default_rng(2).normal
GAIN = 2


def remarks(report, source):
    """The text under the line that has some source."""
    (found,) = re.findall(rf"\| .*{re.escape(source)}.*\n((?: +\| +\^ .*\n)*)", str(report))
    return found


def facts(report, function, offset):
    return report.findings.lines.facts[__file__, function.__code__.co_firstlineno + offset]


def bump(x):
    return np.exp(-x * x)


def mixed(x):
    y = bump(x) + 1
    z = np.partition(np.sort(y * 2), 5)
    level = 0.0
    for value in z:
        level = 0.5 * level + value
    return level


def test_each_line_has_its_loop_and_how_that_runs():
    report = cw.explain(mixed)(X)
    assert re.search(r"loop 1; \d+ lanes; threaded; 3 temporaries removed \(4.8 MB\)", remarks(report, "np.exp(-x"))
    assert "loop 1;" in remarks(report, "y = bump(x)") and "4 temporaries removed" in remarks(report, "y = bump(x)")
    assert "host call: partition" in remarks(report, "np.sort(y") and "NumPy's sort" in remarks(report, "np.sort(y")
    assert "loop 2; scalar, on one thread: each trip depends on the one before" in remarks(report, "0.5 * level")
    assert re.search(r"Compile time by stage\n  capture .*schedule .*llvm ", str(report), re.DOTALL)
    assert sum(line.own_share for line in report.findings.lines.facts.values()) == pytest.approx(1, abs=0.02)
    assert facts(report, mixed, 1).share > facts(report, bump, 1).share > 0


def test_shares_are_measured_and_not_estimated():
    def twins(x, first, second):
        total = 0.0
        for k in range(int(first)):
            total = total * 0.5 + x[0]
        for k in range(int(second)):
            total = total * 0.5 + x[1]
        return total

    for counts, busy in (((3e6, 0.0), (2, 3)), ((0.0, 3e6), (4, 5))):
        report = cw.explain(twins)(X, *counts)
        assert sum(facts(report, twins, offset).share for offset in busy) > 0.9
        assert "What to change" in str(report)


def scatter(out, positions):
    for k in range(len(positions)):
        out[positions[k]] = k


def chatty(x):
    for value in x:
        print(value)


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (bump, (X[:500],), r"lanes; one thread: it has too little work to share"),
        (scatter, (np.zeros(99), np.arange(99)), r"scalar, on one thread: it can raise an error"),
        (chatty, (X[:99],), r"scalar, on one thread: it calls Python"),
        (lambda a: a @ a, (np.ones((300, 300)),), r"BLAS gemm"),
    ],
)
def test_reasons(function, arguments, expected):
    assert re.search(expected, str(cw.explain(function)(*arguments)))


def test_borders_count_as_their_vector_loop():
    report = cw.explain(lambda grid: np.roll(grid, 1, 1) + np.roll(grid, -1, 1))(np.ones((4, 20_000), np.uint8))
    program = report._stages.program
    items = [item for item in work_of(program, 32) if isinstance(item.path[-1], Store)]
    assert min(item.lanes for item in items) == 1 < min(running.lanes for running in runnings_of(items, program))


def test_rewrites_are_shown_in_numpy():
    a = np.ones((200, 200))
    text = str(cw.explain(lambda a, b, v: a @ b @ v)(a, a + 1, X[:200]))
    assert re.search(r"test_report\.py:\d+: [\w, -]+: about [\d.]+ times less work", text)
    assert "before: a @ b @ v\n" in text and "after:  a @ (b @ v)\n" in text
    assert not cw.explain(lambda a, b, v: a @ b @ v, math="exact")(a, a + 1, X[:200]).findings.rewrites


def test_explaining_leaves_no_trace(capsys):
    def step(x, log, rng):
        x += rng.normal(size=4) + GENERATOR.random() + draw() + np.random.rand() + random.random()
        STATE[:] = x
        log.append(x.sum())
        print("stepped")

    def streams():
        own = [generator.bit_generator.state for generator in (rng, GENERATOR, draw.__self__)]
        return repr([own, np.random.get_state()[1].tolist(), np.random.get_state()[2:], random.getstate()])

    x, log, rng = np.zeros(4), [], np.random.default_rng(0)
    before = streams()
    report = cw.explain(step, strict=True)(x, log, rng)
    assert report.findings.seconds > 0 and "host call: normal" in str(report)
    assert streams() == before
    assert not x.any() and not STATE.any() and not log and not capsys.readouterr().out


def test_copies_keep_strides_and_overlaps():
    base = np.arange(24.0).reshape(4, 6)
    originals = [base[::-1, 1::2], base[1], np.broadcast_to(np.arange(3), (2, 3)), np.zeros((0, 2))]
    twins = copied(originals)
    for twin, original in zip(twins[:3], originals):
        assert (twin == original).all() and twin.strides == original.strides and not np.shares_memory(twin, original)
    twins[1][1] = -1
    assert twins[0][2, 0] == -1 and not twins[2].flags.writeable and twins[3].shape == (0, 2)


def test_a_call_that_raises_is_explained_but_not_timed():
    text = str(cw.explain(scatter)(np.zeros(3), np.arange(99)))
    assert "not measured: the call raises IndexError" in text and "loop 1" in text and "%" not in text


def test_a_fallback_shows_its_line():
    def counting(x):
        global GAIN
        del GAIN
        return x

    text = str(cw.explain(counting)(X))
    assert "runs as plain NumPy" in text and f"test_report.py:{counting.__code__.co_firstlineno + 2}:" in text
    assert re.search(r"del GAIN\n +\^+", text) and GAIN == 2
    with pytest.raises(cw.Unsupported):
        cw.explain(counting, strict=True)(X)


def test_a_jitted_method_keeps_its_settings_and_its_object():
    class Body:
        @cw.jit(math="exact", strict=True)
        def move(self, step):
            self.position += step

    body = Body()
    body.position = np.zeros(99)
    assert 'math="exact"' in str(cw.explain(body.move)(0.5)) and not body.position.any()


def test_a_kernel_is_turned_away():
    with pytest.raises(TypeError, match="not a kernel"):
        cw.explain(cw.kernel(lambda item: None))(cw.Range(3))


def test_a_recompile_shows_its_guard():
    jitted = cw.jit(lambda x: x * GAIN, strict=True)
    jitted(X[:9])
    assert "Recompiles" not in str(cw.explain(jitted)(X[:9]))
    assert re.search(r"This call is compiled again, since .*`x`.*float64", str(cw.explain(jitted)(np.ones(9, "f4"))))
    jitted(np.ones(9, "f4"))
    assert re.search(r"It was compiled again, since .*`x`.*float64", str(cw.explain(jitted)(X[:9])))
    assert jitted.cache_info()[:3] == (0, 2, 2)


@pytest.mark.parametrize("backend", ["numpy", "xla"])
def test_other_back_ends_are_timed_whole(backend):
    report = cw.explain(bump, backend=backend)(X[:99])
    assert report.findings.seconds > 0 and f'backend="{backend}"' in str(report) and "loop" not in str(report)
