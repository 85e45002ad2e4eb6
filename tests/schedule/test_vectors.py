"""Vector loops: that they are there, and that each way of reaching memory gives NumPy's answer."""

import platform
import re

import numpy as np
import pytest

import clearwing as cw
from benchmarks.workloads import WORKLOADS
from clearwing.backends.llvm.target import host_target, optimized_ir
from clearwing.loops import statements as st
from tests.fuzz.tuning import tuned
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

PACKED_ARITHMETIC = {
    "x86_64": r"\bv?(p(add|sub)[bwdq]|(add|mul|sub|div)p[sd]|fn?m(add|sub)\d+p[sd])\b",
    "aarch64": r"\b(f?add|f?mul|fmla)\s+v\d+\.",
}


@pytest.mark.parametrize(
    "name", ["black_scholes", "alpha_blend", "layernorm_gelu", "pairwise_distances", "wave_2d", "game_of_life"]
)
def test_the_hot_loops_hold_vector_instructions(name):
    function, make_args = WORKLOADS[name]
    made = Scheduled(function, *make_args(np.random.default_rng(0), 0.002), checked=False)
    loops = re.findall(r"Inner Loop Header.*?\n((?:.*\n)+?)(?=.*Loop Header|\Z)", made.assembly) or [made.assembly]
    assert any(isinstance(part, st.Lanes) for loop in made.all(st.For) for part in loop.body.statements)
    assert max(len(re.findall(PACKED_ARITHMETIC[platform.machine()], loop)) for loop in loops) >= 4


def mixed(a, b):
    a[::2] += b[::-2][: len(a[::2])]
    return a[::-1] * b, (a + b).sum(), np.roll(a, 3) - np.pad(b, 2)[4:], np.argmax(a - b), a.max()


@pytest.mark.parametrize("dtype", ["u1", "i4", "f4", ">f8", "c16"])
def test_tails_of_every_length_at_run_time_sizes(dtype):
    jitted = mixed
    for size in [70, 71, *range(2, 40), 259]:
        jitted = check(jitted, random(size, dtype=dtype), random(size, dtype=dtype)[::-1].copy())


@pytest.mark.parametrize("channels", [2, 3, 4, 5])
def test_a_short_last_axis_vectorises_the_one_before(channels):
    def shade(image, light):
        return (image * light[..., None] / image.sum(axis=-1, keepdims=True)).astype(np.uint8)

    made = Scheduled(shade, random(9, 37, channels, dtype="u1"), random(9, 37, dtype="f4"))
    assert max(lanes.width for lanes in made.all(st.Lanes)) > channels


@pytest.mark.parametrize("axis", [0, 1, 2, (0, 1), (0, 2), (1, 2), None])
@pytest.mark.parametrize("shape", [(3, 70, 33), (130, 3, 5)])
def test_reductions_along_any_axis(axis, shape):
    Scheduled(lambda x: (x.sum(axis), x.T.max(axis), (x > 5).any(axis)), random(*shape))


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize(("size", "term"), [(5_000_003, 0.1), (3_000_000, 0.3), (7_000_001, 0.7), (900_000, 0.1 + 0j)])
def test_a_long_float32_sum_is_as_accurate_as_numpys(size, term, vector_bytes):
    """The exact sum is the reference, since older versions of NumPy drift further than this."""
    x = np.full(size, np.float32(1) * term)
    with tuned((), vector_bytes):
        total = cw.jit(lambda x: x.sum(), strict=True, cache=False)(x)
    assert abs(total - x.sum(dtype=np.complex128)) <= 8 * np.spacing(total.real)


def test_a_transposed_sum_is_tiled():
    made = Scheduled(lambda a, b: a + b.T, random(301, 263), random(263, 301))
    assert any(loop.index.name == "tile" for loop in made.all(st.For))


def test_lanes_of_the_users_loop_may_diverge():
    def escape(c, limit):
        out = np.zeros(len(c))
        for i in range(len(c)):
            x, n = c[i], 0.0
            while x < limit:
                x = x * x / 3 + 1.5
                n += 1.0
                if n > 3.0:
                    out[i] = np.sqrt(x)
        return out

    assert Scheduled(escape, random(103) / 5, 1e6).all(st.Lanes)


def test_the_users_matrix_product_vectorises_without_reordering_its_sums():
    def product(a, b, c):
        for i in range(a.shape[0]):
            for j in range(b.shape[1]):
                for k in range(a.shape[1]):
                    c[i, j] += a[i, k] * b[k, j]

    made = Scheduled(product, random(45, 37), random(37, 53), random(45, 53), exact=True)
    assert made.all(st.Lanes)


def test_a_temporary_that_is_read_by_columns_is_stored_by_columns():
    def sweep(x, r):
        x = np.sqrt(x)
        for _ in range(9):
            for j in range(x.shape[1]):
                r -= x[:, j] * (x[:, j] @ r) / 1e4

    made = Scheduled(sweep, random(203, 31), random(203))
    assert [statement.array.strides for statement in made.all(st.Allocate)] == [(1, 203)]


@pytest.mark.parametrize("dtype", ["f8", "f2", "i1", "?", "c8"])
@pytest.mark.parametrize("search", [np.argmin, np.argmax])
def test_a_long_search_finds_the_first_extreme_or_nan(search, dtype):
    rows = (random(5, 1500) // 2).astype(dtype)
    rows[0], rows[1, :-1], rows[2, 256:] = 1, 2, 0
    if rows.dtype.kind in "fc":
        rows[3, [700, 1400]], rows[4] = np.nan, np.inf
    jitted = check(lambda a, start: (search(a[:, start:], axis=1), search(a[3, start:])), rows, 0)
    for start in (1, 255, 1499):
        check(jitted, rows, start)
    check(jitted, rows, 1500, raises=ValueError)


def test_whole_numbers_that_a_loop_gathers_in_one_element_are_a_vector():
    def longest(a, b):
        best = np.zeros((len(a), 2), a.dtype)
        for i in range(len(a)):
            for j in range(len(b)):
                best[i, 1] = max(best[i, 1], a[i] * b[j] - j * a[i])
        return best

    made = Scheduled(longest, random(3, dtype=int), random(3000, dtype=int))
    steps = (part for lanes in made.all(st.Lanes) for part in lanes.body.walk() if isinstance(part, st.Store))
    assert any(step.combiner == "maximum" for step in steps)


def relax_towards(x, y):
    x[y > x] = 0.5


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_a_masked_assignment_stores_whole_vectors(dtype):
    made = Scheduled(relax_towards, random(4096, dtype=dtype), random(4097, dtype=dtype)[1:], checked=False)
    assert "maskmov" not in made.assembly


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_the_square_of_a_modulus_takes_no_root(dtype):
    parts = np.array([0, -0.0, 1.5, -3, 1e-30, 1e30, np.inf, -np.inf, np.nan])
    z = np.empty((9, 9), dtype)
    z.real, z.imag = parts[:, None], parts
    assert "sqrt" not in Scheduled(lambda z: np.abs(z) ** 2, z).assembly


@pytest.mark.parametrize("kept", [1, 90])
def test_operands_whose_lengths_the_data_decide_may_broadcast(kept):
    check(lambda a, first, second: a[first] + a[second], random(100), np.arange(100) < kept, np.arange(100) >= 10)


@pytest.mark.parametrize("search", [np.argmin, np.argmax])
@pytest.mark.parametrize("odd", [None, np.nan, np.inf])
def test_a_search_of_a_whole_grid_stores_only_the_best_of_each_row(search, odd):
    grid = random(300, 200).round()
    if odd is not None:
        grid[[250, 70, 70], [3, 150, 190]] = odd
    made = Scheduled(lambda grid: search(abs(grid - 4)), grid)
    assert max(made.heap_sizes, default=0) <= 300


def test_an_inner_product_of_grids_fuses_with_their_making():
    assert Scheduled(lambda a, b: np.vdot(a * 2 + b, b), random(300, 200), random(300, 200)).heap_sizes in ([], [1])


def test_lanes_with_large_temporaries_of_their_own_fit_the_stack():
    def there_and_back(x):
        out = np.empty_like(x)
        for i in range(len(x)):
            trail, s = np.zeros(500, complex), x[i]
            for k in range(500):
                trail[k] = s = s * np.float32(0.5) + np.float32(1)
            for k in range(500):
                s = s * np.float32(0.5) + np.float32(trail[499 - k].real)
            out[i] = s
        return out

    assert Scheduled(there_and_back, random(130, dtype="f4")).all(st.Lanes)


def test_a_loop_is_not_cut_at_each_turn_of_a_small_remainder():
    def odd_rows(a):
        out = np.zeros(len(a))
        for i in range(len(a)):
            if i % 2:
                out[i] = a[i] * 2
        return out

    assert 1 <= len(Scheduled(odd_rows, random(1000)).all(st.Lanes)) <= 5


def test_a_branch_may_be_taken_only_by_lanes_past_the_64th():
    def bit_lengths(a):
        out = np.zeros((len(a), 4), np.uint8)
        for i in range(len(a)):
            for j in range(4):
                rest, length = a[i], 0
                while rest:
                    length += 1
                    rest = rest // 2
                out[i, j] = length
        return out

    with tuned((), 64):
        check(bit_lengths, np.arange(188, dtype=np.uint8), cache=False)


@pytest.mark.parametrize(("columns", "most"), [(512, 4), (256, 8)])
def test_rows_that_compete_for_the_cache_go_few_at_a_time(columns, most):
    made = Scheduled(lambda a: np.cumsum(a * a + a, axis=1), random(200, columns))
    walks = [lanes for lanes in made.all(st.Lanes) if any(isinstance(part, st.For) for part in lanes.body.statements)]
    assert max((lanes.width for lanes in walks), default=1) <= most


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@pytest.mark.parametrize("divisor", [3, 49, 1021, 2**31 - 1, 2**49 - 1, 2**60 + 1])
def test_wide_integers_over_a_constant(dtype, divisor):
    multiples = np.array([0, 1, 2, 1000, 2**49 // divisor, 2**50 // divisor, 2**51 // divisor, 2**62 // divisor])
    near = (multiples[:, None] * divisor + np.arange(-32, 32)).ravel()
    check(lambda a: (a // divisor, a % divisor, np.fmod(a, divisor)), np.r_[near, -near].astype(dtype))


def test_a_running_sum_keeps_the_sign_of_a_first_zero():
    check(lambda a: np.signbit(np.cumsum(a)), np.array([-0.0, -0.0, 0.0, -1.0]))


@pytest.mark.parametrize("ufunc", [np.subtract, np.divide, np.multiply, np.maximum, np.fmin, np.logaddexp])
def test_a_scan_starts_from_its_first_element(ufunc):
    check(lambda a: ufunc.accumulate(a), random(50), backend="native")


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_private_complex_array_lies_in_planes(dtype):
    def rotate(z, angles):
        phases = np.exp(1j * angles).astype(z.dtype)
        for k in range(20):
            z = z * phases + phases[k, k] * z[::-1]
        return z

    made = Scheduled(rotate, random(70, 61).astype(dtype) / 9, random(70, 61))
    assert any(statement.array.in_planes for statement in made.all(st.Allocate))
    check(made.jitted, random(21, 23).astype(dtype) / 9, random(21, 23))


def test_a_chain_of_functions_takes_more_lanes_than_as_many_side_by_side():
    chained = Scheduled(lambda x: np.tanh(np.sin(np.log(x))), random(5000))
    apart = Scheduled(lambda x: np.tanh(x) + np.sin(x) + np.log(x) + np.arctan(x), random(5000))
    assert max(lanes.width for lanes in chained.all(st.Lanes)) > max(lanes.width for lanes in apart.all(st.Lanes))


@pytest.mark.parametrize("starts", [(0, 1, 2), (2, 0, 1), (1, 2, 3), (0, 2), (0, 1, 1)])
@pytest.mark.parametrize("dtype", ["f8", "u1", "c8"])
def test_strided_stores_may_fill_memory_between_them(starts, dtype):
    def interleave(out, x):
        for k, start in enumerate(starts):
            out[start : start + 3 * len(x) : 3] = x + k

    check(interleave, random(610, dtype=dtype), random(203, dtype=dtype))


def test_rows_of_a_large_array_are_lanes_only_through_transposes():
    made = Scheduled(lambda x, y: np.cumsum(x[:, ::-1], axis=1)[:, ::-1] * y, random(9000, 30), random(9000, 30))
    kinds = [{type(part) for part in lanes.body.walk()} for lanes in made.all(st.Lanes)]
    assert kinds
    assert all(st.Transpose in parts for parts in kinds if st.For in parts)


def test_a_store_does_not_make_others_be_loaded_again():
    def both(a, b):
        return a * b + 1, a * b - 1

    emitted = Scheduled(both, random(4096), random(4096)).compilation.product("emit")
    assert optimized_ir(emitted.text, host_target()).count("fmul") * 2 == emitted.text.count("fmul")
