"""Device functions: signatures, templates and their cache, and each kind of caller."""

import numpy as np
import pytest

import clearwing as cw
from tests.kernels.harness import assert_like_the_simulator, compiled, launch, ptx_of

SCALE = 2
TABLE = np.arange(4.0)


@pytest.fixture(autouse=True)
def caching(monkeypatch, tmp_path):
    monkeypatch.setenv("CLEARWING_CACHE", "1")
    monkeypatch.setenv("CLEARWING_CACHE_DIR", str(tmp_path))


def counts(function):
    info = function.cache_info()
    return info.hits, info.misses, info.size


def add(a, b):
    return a + b


def test_signatures_are_compiled_at_once_and_matched_exactly():
    typed = cw.func(["float32(float32, float32)", "int64(int64, int64)"])(add)
    assert counts(typed) == (0, 2, 2)
    assert repr(typed(np.float32(1), b=np.float32(2))) == "np.float32(3.0)"
    assert repr(typed(1, np.int64(2))) == "np.int64(3)"
    assert counts(typed) == (2, 2, 2)
    with pytest.raises(
        TypeError, match=r"given \(float64, int32\).*float32\(float32, float32\) and int64\(int64, int64\)"
    ):
        typed(1.0, np.int32(2))


def test_signatures_with_arrays():
    @cw.func("void(float32[:, :], float32[:], int64)")
    def put(rows, source, i):
        rows[1, i] = source[i]

    rows, source = np.zeros((3, 2), np.float32), np.arange(6, dtype=np.float32)
    assert put(rows.T, source[::-2], 2) is None
    assert rows.tolist() == [[0, 0], [0, 0], [0, 1]]
    with pytest.raises(IndexError):
        put(rows, source, 2)
    with pytest.raises(TypeError, match=r"given \(float32\[:\], float32\[:\], int64\)"):
        put(source, source, 0)
    with pytest.raises(ValueError, match="read-only"):
        put(np.broadcast_to(source, (2, 6)), source, 0)


@pytest.mark.parametrize(
    ("signature", "function", "error", "message"),
    [
        ("float32(float32", add, ValueError, "is not a signature"),
        ("real(float32, float32)", add, ValueError, "'real'"),
        ("float32(float32)", add, TypeError, "missing a required argument"),
        ("int64(float32, float32)", add, TypeError, "returns float32"),
        ("float64(float64)", lambda x: x if x > 0 else misspelt, NameError, "misspelt"),  # noqa: F821
        ("float64(float64)", lambda x: x[0], IndexError, "index|indices"),
        ("float64(int64)", lambda n: np.ones(n).sum(), cw.Unsupported, "allocates"),
        ("void(int64)", lambda n: print(n), cw.Unsupported, "`print` needs a host call"),
    ],
)
def test_mistakes_show_at_the_definition(signature, function, error, message):
    with pytest.raises(error, match=message):
        cw.func(signature)(function)


def test_a_template_is_compiled_once_for_each_set_of_types():
    @cw.func
    def ends(x, scale=1):
        return x[0] * scale, len(x), (0 if x[-1] < 0 else x[-1])

    assert counts(ends) == (0, 0, 0)
    assert repr(ends(np.arange(3.0))) == "(np.float64(0.0), 3, np.float64(2.0))"
    assert ends(-np.arange(9.0)[::-2], 3) == (-24, 5, 0)
    assert ends(np.ones(2, np.float32), 0.5)[0].dtype == np.float32
    assert counts(ends) == (1, 2, 2)


def test_the_cache_drops_the_least_recently_used(monkeypatch):
    monkeypatch.setenv("CLEARWING_CACHE_SIZE", "2")
    template = cw.func(add)
    for number in (1, 1.0, 1, np.float32(1), 1, 1.0):
        template(number, number)
    assert counts(template) == (2, 4, 2)


def test_the_cache_can_be_switched_off(monkeypatch):
    never, usual = cw.func(cache=False)(add), cw.func(add)
    assert never(1, 2) == never(1, 2) == 3
    monkeypatch.setenv("CLEARWING_CACHE", "0")
    assert usual(1, 2) == usual(1, 2) == 3
    assert counts(never) == counts(usual) == (0, 2, 0)


def test_callees_and_globals_are_never_stale(monkeypatch):
    inner = cw.func(lambda x: x * SCALE + TABLE[1])
    outer = cw.func(lambda x: inner(x) + 100)

    @cw.kernel
    def fill(item, out):
        out[0] = outer(1.0)

    def results():
        out = np.zeros(1)
        cw.call_kernel(fill, cw.Range(1), out)
        return {out[0], outer(1.0), jitted(1.0)}

    jitted = cw.jit(lambda x: outer(x), strict=True)
    assert results() == {103}
    assert counts(outer) == (2, 1, 1)
    monkeypatch.setitem(globals(), "SCALE", 5)
    assert results() == {106}
    monkeypatch.setitem(globals(), "TABLE", np.arange(7.0) * 2)
    assert results() == {107}
    inner = cw.func(lambda x: -x)
    assert results() == {99}
    inner.py_func.__code__ = (lambda x: x + 7).__code__
    assert results() == {108}


def test_jitted_code_calls_one_in_its_loops():
    hypot = cw.func("float64(float64, float64)")(lambda a, b: np.sqrt(a * a + b * b))
    bump = cw.func(lambda counts, k: cw.AtomicRef(counts, k).fetch_add(1))

    @cw.jit(strict=True)
    def lengths(x, counts):
        out = np.empty_like(x)
        for i in range(len(x)):
            out[i] = hypot(x[i], 4.0) + bump(counts, i % 2)
        return out

    assert lengths(np.full(12, 3.0), np.zeros(2, np.int64)).tolist() == (5 + np.arange(12) // 2).tolist()
    with pytest.raises(TypeError, match="offers only"):
        lengths(np.ones(3, np.float32), np.zeros(2, np.int64))


def test_a_jitted_caller_that_assigns_globals(monkeypatch):
    monkeypatch.setitem(globals(), "SCALE", 2)
    reads, ignores = cw.func(lambda x: x * SCALE), cw.func(lambda x: x + 1)

    def step(function, x):
        global SCALE
        SCALE = 3
        return function(x)

    assert cw.jit(step, strict=True)(ignores, 1.0) == 2
    globals()["SCALE"] = 2
    with pytest.warns(cw.FallbackWarning, match="may read `SCALE`"):
        assert cw.jit(step)(reads, 1.0) == 3


@cw.func
def swap(x, i, j):
    x[i], x[j] = x[j], x[i]


@cw.func
def bounds(x):
    low = high = x[0]
    for value in x:
        low, high = min(low, value), max(high, value)
    return low, high, low < 3


@cw.func
def width(x):
    swap(x, 0, 1)
    low, high, _ = bounds(x)
    return high - low


@cw.func
def from_neighbour(item, tile, value):
    tile[item.get_local_id(0)] = value
    cw.group_barrier(item.get_group())
    return tile[item.get_local_id(0) - 1]


@cw.func
def through_scratch(value, size):
    scratch = cw.PrivateArray(size, np.float32, fill_zeros=True)
    scratch[1] = value
    return scratch.sum()


@cw.kernel
def calling(item, out, rows, tile):
    i, own = item.get_global_id(0), cw.PrivateArray(2, np.float32)
    own[0], own[1] = i, 2 * i
    out[i] = from_neighbour(item, tile, width(rows[i]) + width(own)) + bounds(tile)[1] + bounds(rows[i])[2]
    out[i] += through_scratch(own[0], 3)


def arguments(columns=5):
    rows = np.random.default_rng(0).integers(0, 50, (16, columns)).astype(np.float32)
    return cw.NdRange(16, 8), np.zeros(16, np.float32), rows, cw.LocalAccessor(8, np.float32)


@compiled
def test_kernels_pass_them_any_kind_of_memory(device):
    assert_like_the_simulator(calling, *arguments(), device=device)
    with pytest.raises(IndexError, match="index 1 is out of bounds"):
        launch(calling, *arguments(columns=1), device=device)


def test_they_are_real_functions_with_line_tables_on_request():
    typed = cw.func("float32(float32, float32)", debug=True)(add)

    @cw.kernel
    def double(item, x):
        x[item.get_id(0)] = typed(x[item.get_id(0)], np.float32(1))

    x = np.ones(4, np.float32)
    ptx = ptx_of(double, cw.Range(4), x)
    assert ".func" in ptx and "cw_add" in ptx and f" {add.__code__.co_firstlineno + 1} " in ptx.partition(".loc")[2]
    launch(double, cw.Range(4), x, device="opencl")
    (variant,) = double.launcher("opencl").variants
    assert x.tolist() == [2] * 4 and "call spir_func float @cw_add" in variant.runner.module.text
    assert b"cw_add" in variant.runner.code
    assert counts(typed) == (0, 3, 3)  # The CPU, PTX and SPIR-V.


@pytest.mark.parametrize("device", ["cpu", "simulator"])
def test_a_kernel_gets_no_silent_cast_either(device):
    typed = cw.func("float32(float32, float32)")(add)

    @cw.kernel
    def wrong(item, x):
        if item.get_id(0) > 0:
            x[1] = typed(x[1], x[1])

    with pytest.raises(TypeError, match=r"given \(float64, float64\)"):
        cw.call_kernel(wrong, cw.Range(2), np.ones(2), device=device)


def test_recursion_is_refused():
    @cw.func
    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)

    with pytest.raises(cw.Unsupported, match="calls itself"):
        factorial(4)
