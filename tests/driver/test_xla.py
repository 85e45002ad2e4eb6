"""`backend="xla"`: NumPy's contract around a module, JAX arrays, refusals, and the workloads."""

import re
import subprocess
import sys
import traceback

import numpy as np
import pytest

import clearwing as cw
from benchmarks.workloads import WORKLOADS
from tests.backends.stablehlo.harness import QUICK, agrees, jax, module_of, normal


def on_xla(function, **options):
    return cw.jit(function, backend="xla", strict=True, **{"xla_options": QUICK, **options})


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads(name):
    function, make_args = WORKLOADS[name]
    module = module_of(agrees(function, *make_args(np.random.default_rng(0), scale=1e-5), checked=False))
    assert all(line.node.spans for line in module.lines if '"stablehlo.' in line.text)


def test_results_are_writable_and_wide_and_leave_the_settings_alone():
    double = on_xla(lambda x: x * 2)
    first, second = double(np.array([2**40])), double(np.array([3]))
    first += 1
    assert (first.tolist(), second.tolist(), double(np.array([3])).tolist()) == ([2**41 + 1], [6], [6])
    assert jax.numpy.asarray(np.ones(1)).dtype == np.float32


def fill(out, source, indices):
    for k in range(len(out)):
        out[k] = source[indices[k]]


def test_an_index_out_of_range_raises_at_its_line_after_the_earlier_writes():
    jitted = agrees(fill, np.zeros(40), normal(5), np.arange(40) % 5 - 3)
    agrees(jitted, np.zeros(40), normal(5), np.arange(40) - 3, raises=IndexError)
    with pytest.raises(IndexError, match="index 5 is out of bounds") as caught:
        jitted(np.zeros(40), normal(5), np.arange(40))
    assert "source[indices[k]]" in traceback.extract_tb(caught.tb)[-1].line


def test_a_python_integer_that_overflows_runs_in_python():
    def grow(x):
        n = 1
        for _ in x:
            n *= 1000
        return n

    assert on_xla(grow)(np.zeros(40)) == 1000**40


def test_sizes_compile_again_and_other_integers_do_not():
    def shifted(x, start, size):
        return x[start : start + 2].sum() + np.ones(size)

    jitted, x = on_xla(shifted), normal(9)
    for start in (2, 3, 4, 8):
        agrees(jitted, x, start, 3)
    assert jitted.cache_info().compiles == 2
    agrees(jitted, x, 5, 4)
    agrees(jitted, normal(7), 5, 4)


def test_extents_that_depend_on_the_data():
    def gather_up(x):
        kept = x[x > 0]
        grown = kept[:1]
        for value in x:
            grown = np.append(grown, value + grown.max())
        labels = np.clip((x * 3).astype(int), 0, 9)
        return kept, kept.argmin(), grown, np.bincount(labels, x), np.ones((x > 1).sum() * 2)

    agrees(gather_up, normal(40))


def test_short_rows_of_a_long_array_are_padded_only_a_little():
    def row_sums(values, starts, picks):
        sums = np.empty(len(starts) - 1)
        for row in range(len(sums)):
            sums[row] = values[picks[starts[row] : starts[row + 1]]].sum()
        return sums

    starts, picks = np.cumsum([0, 0, 32, 33, 512, 513, *[3] * 40]), np.arange(3000) % 7
    jitted = agrees(row_sums, normal(7), starts, picks)
    assert "tensor<32xf64>" in module_of(jitted).text
    agrees(jitted, normal(7), starts, np.where(np.arange(3000) == 40, 7, picks), raises=IndexError)


def unbounded(x):
    return np.zeros(int(x[0])).cumsum()


def printing(x):
    print(f"{x.sum():.1f}")


def transform_of_a_part(x):
    return np.fft.fft(x[x > 0])


@pytest.mark.parametrize(
    ("function", "reason"),
    [(unbounded, "no useful bound"), (printing, "`print` has to run in Python"), (transform_of_a_part, "fixed shapes")],
)
def test_a_refusal_gives_the_line_and_the_reason(function, reason):
    with pytest.raises(cw.Unsupported, match=reason) as caught:
        on_xla(function)(np.array([3.0]))
    assert f"test_xla.py:{function.__code__.co_firstlineno + 1}:" in str(caught.value)


def test_options_reach_the_compiler(tmp_path):
    on_xla(lambda x: x - 1, xla_options={"xla_dump_to": str(tmp_path)})(np.ones(3))
    assert list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="no_such_option"):
        on_xla(lambda x: x - 1, xla_options={"no_such_option": 1})(np.ones(3))


def test_each_stage_leads_back_to_the_expression():
    def wave(x):
        return x + np.sin(x)

    jitted = agrees(wave, normal(4))
    executable, line = jitted.dispatcher.variants[0].compilation.product("xla"), wave.__code__.co_firstlineno + 1
    (printed,) = (line for line in executable.module.lines if "stablehlo.sine" in line.text)
    assert printed.text.endswith(f'test_xla.py":{line}:20 to {line}:29))')
    for text in (executable.original_hlo(), executable.optimized_hlo()):
        (name,) = re.findall(r' sine\(.*op_name="([^"]*)"', text)
        assert executable.module.node_named(name) is printed.node


def test_jax_arrays_stay_on_their_device():
    def update(state, log, rate):
        log[0] += 1
        return {"x": state["x"] * rate, "same": state["x"], "kept": state["x"][state["x"] > 0], "count": len(log)}

    jitted, x, log = on_xla(update), jax.numpy.arange(-1.0, 3.0), np.zeros(2)
    for _ in range(2):
        result = jitted({"x": x}, log, 0.5)
        assert result["same"] is x
        assert result["x"].devices() == result["kept"].devices() == x.devices()
        assert (result["x"].tolist(), result["kept"].tolist(), result["count"]) == ([-0.5, 0, 0.5, 1], [1, 2], 2)
    assert (log[0], jitted.cache_info().hits) == (2, 1)


def test_jax_arrays_raise_as_read_only_arrays_do():
    pick, x = on_xla(lambda x, k: x[k]), jax.numpy.arange(3.0)
    assert pick(x, np.int64(2)) == 2
    with pytest.raises(IndexError):
        pick(x, np.int64(3))
    with pytest.raises(ValueError, match="read-only"):
        on_xla(fill)(x, x, np.arange(3))
    with pytest.raises(TypeError, match="container"), pytest.warns(cw.FallbackWarning):
        cw.jit(lambda arrays: arrays.append(1), backend="xla")([x])
    with pytest.raises(TypeError, match="to_jax"):
        jax.jit(pick)(x, 0)


def test_a_missing_extra_gives_the_install_command():
    program = """if True:
        import sys, clearwing as cw
        sys.modules["jax"] = sys.modules["xdsl"] = None
        for use in (cw.trace, cw.to_jax, lambda f: cw.jit(f, backend="xla")(1)):
            try:
                use(abs)
            except ImportError as error:
                print(error)
    """
    lines = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert [line.endswith("`pip install 'clearwing[xla]'`") for line in lines.splitlines()] == [True] * 3
