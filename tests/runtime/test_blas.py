import ctypes
import itertools

import numpy as np
import pytest

from clearwing.backends.llvm import abi
from clearwing.backends.llvm.target import host_target
from clearwing.ir.ops import Call
from clearwing.runtime import blas, loader
from clearwing.runtime.dsl import I32, I64, count, function
from clearwing.runtime.native import blocks, host, openblas, pool, products
from clearwing.runtime.native.state import CALL
from tests.runtime.bodies import INTEGER, SLOTS, executable, or_fail

pytestmark = pytest.mark.skipif(not blas.available(), reason="NumPy was built with another BLAS")

DTYPES = list(abi.BLAS_KINDS)
LAYOUTS = {
    "rows": lambda x: x.copy(),
    "columns": np.asfortranarray,
    "padded": lambda x: np.pad(x, 2)[2:-2, 2:-2],
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
}


def random(shape, dtype=np.float64):
    real, imaginary = np.random.default_rng(shape).integers(-4, 5, (2, *shape))  # Small integers make sums exact.
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def forward(routine, call, slots):
    """Calls a routine with the slots as its arguments."""
    return routine(call, *(slots[position].to(type_) for position, type_ in enumerate(routine.parameters[1:])))


def gemm_arguments(a, b, c, blocked=0):
    matrices = [[x.ctypes.data, *(stride // x.itemsize for stride in x.strides)] for x in (a, b, c)]
    return [blocked, abi.BLAS_KINDS[a.dtype], *c.shape, a.shape[1], *matrices[0], *matrices[1], *matrices[2]]


def blocked_product(dtype):
    routine = next(export for export in blocks.EXPORTS if export.name == abi.blocked_product(dtype))
    return ctypes.cast(loader.bind(routine, None), ctypes.c_void_p).value


@pytest.fixture(scope="module", params=["BLAS", "blocks"])
def check(request):
    if request.param == "blocks" and not host_target().has("avx512f"):
        pytest.skip("needs AVX-512")

    @executable(symbols=14)
    def gemm(call, frame):
        or_fail(forward(products.cw_gemm, call, frame))

    def check(a, b, layout=LAYOUTS["rows"], threads=1):
        c = layout(random((len(a), b.shape[1]), a.dtype))
        c[...] = np.nan
        gemm([], gemm_arguments(a, b, c, blocked_product(a.dtype) if request.param == "blocks" else 0), threads)
        assert (c == a @ b).all()
        if layout is LAYOUTS["padded"]:
            assert np.count_nonzero(c.base) == np.count_nonzero(c), "it wrote outside the result"

    return check


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("m", "n", "k"), [(5, 4, 3), (1, 4, 3), (5, 1, 3), (1, 1, 6), (5, 4, 1), (1, 1, 1), (5, 1, 1)])
def test_any_strides(check, m, n, k, dtype):
    a, b = random((m, k), dtype), random((k, n), dtype)
    for left, right, result in itertools.product(LAYOUTS.values(), repeat=3):
        check(left(a), right(b), result)
    check(np.broadcast_to(a[:1], a.shape), np.broadcast_to(b[:, :1], b.shape))


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_edges_of_tiles_and_blocks(check, dtype):
    for m, n, k in itertools.product([7, 8, 17], [2, 15, 16, 31, 48, 65, 193, 385, 400], [1, 15, 16, 256, 257, 530]):
        a, b = random((m, k), dtype), random((k, n), dtype)
        check(a, b, LAYOUTS["padded"])
        check(np.asfortranarray(a), np.asfortranarray(b))


@pytest.mark.parametrize(("m", "n", "k"), [(9, 4, 0), (3, 4, 0), (3, 1, 0), (1, 3, 0), (0, 4, 3), (3, 0, 3)])
def test_empty_products(check, m, n, k):
    check(random((m, k)), random((k, n)))
    check(random((m, k)), random((k, n)), LAYOUTS["columns"])


@pytest.mark.parametrize("threads", [2, 7, 8])
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize(
    ("m", "n", "k"), [(150, 141, 133), (9000, 5, 9), (3, 9000, 9), (9, 11, 9000), (700, 1, 301), (1, 9, 30000)]
)
def test_products_that_are_split(check, m, n, k, dtype, threads):
    a, b = random((m, k), dtype), random((k, n), dtype)
    check(a, b, threads=threads)
    check(np.asfortranarray(a), b, LAYOUTS["columns"], threads=threads)


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(131, 100), (420, 300), (10, 9000), (2, 100)])
def test_a_matrix_times_its_transpose(check, shape, dtype, threads):
    for a in (random(shape, dtype), np.asfortranarray(random(shape, dtype))):
        check(a, a.T, threads=threads)
        check(a, a.T, LAYOUTS["columns"], threads=threads)


def test_products_inside_tasks():
    @function(I32, CALL, SLOTS, I64, I64)
    def batch(call, frame, first, last):
        for index in count(last, start=first):
            or_fail(forward(products.cw_gemm, call, frame[0].to(SLOTS).advance(14 * index)))
        return 0

    @executable(symbols=1)
    def batched(call, frame):
        or_fail(pool.cw_parallel(call, batch, frame, 12))

    a, c = random((12, 90, 90)), np.empty((12, 90, 90))
    arguments = np.array([gemm_arguments(a[index], a[0], c[index]) for index in range(12)])
    batched([], [arguments.ctypes.data], threads=4)
    assert (c == a @ a[0]).all()


def test_python_always_sees_the_users_thread_count():
    get = ctypes.CFUNCTYPE(ctypes.c_int)(blas.routines()["openblas_get_num_threads"])
    set_ = ctypes.CFUNCTYPE(None, ctypes.c_int)(blas.routines()["openblas_set_num_threads"])
    seen = []

    @executable(symbols=14, sites=[abi.HostSite(Call(lambda: seen.append(get()), ()), (), (), ())])
    def around_a_host_call(call, frame):
        or_fail(forward(products.cw_gemm, call, frame))
        or_fail(host.cw_host(call, 0, frame))
        or_fail(forward(products.cw_gemm, call, frame))

    original, a, c = get(), random((3, 3)), np.empty((3, 3))
    try:
        set_(2)
        around_a_host_call([], gemm_arguments(a, a, c))
        assert [*seen, get()] == [2, 2]
    finally:
        set_(original)


def lapack(routine):
    symbols = len(routine.parameters) - 1

    @executable(symbols=symbols, outputs=[INTEGER])
    def run(call, frame):
        frame[symbols] = forward(routine, call, frame).to(I64)

    return lambda *arguments: run([], arguments)[0]


def test_solve_and_cholesky():
    solve, factor = lapack(openblas.cw_gesv), lapack(openblas.cw_potrf)
    for dtype, kind in abi.BLAS_KINDS.items():
        x, b = random((6, 6), dtype), random((6, 2), dtype)
        a = x @ x.conj().T + 9 * np.eye(6, dtype=dtype)
        work, solution, lower = np.array(a, order="F"), np.array(b, order="F"), np.array(a, order="F")
        assert solve(kind, 6, 2, work.ctypes.data, solution.ctypes.data) == 0 == factor(kind, 6, lower.ctypes.data)
        np.testing.assert_allclose(solution, np.linalg.solve(a, b), atol=100 * np.finfo(dtype).eps)
        np.testing.assert_allclose(np.tril(lower), np.linalg.cholesky(a), atol=100 * np.finfo(dtype).eps)
        zero = np.zeros((6, 6), dtype)
        assert solve(kind, 6, 2, zero.ctypes.data, solution.ctypes.data) == abi.SINGULAR
        assert factor(kind, 6, zero.ctypes.data) == abi.SINGULAR
