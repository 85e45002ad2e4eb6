"""Formulas get the order that an expert would choose, and keep the written one where they must."""

import numpy as np
import pytest

import clearwing as cw
from benchmarks import textbook
from benchmarks.workloads import WORKLOADS
from clearwing.ir import ops
from clearwing.ir.printer import format_graph
from tests.rewrite.work import compiled, largest_tensor, multiplications, optimized, rules_of

N, D = 48, 6
rng = np.random.default_rng(0)
A, B, C = rng.standard_normal((3, N, N))
X, Y = rng.standard_normal((2, N, D))
S = rng.standard_normal((D, D))
U, V, W = rng.random((3, N))
Q = rng.standard_normal((D, D, D, D))

# The arguments, and the multiplications of an expert's contractions.
EXPERT = {
    "matrix_chain": ((A, B, C, V), 3 * N * N),
    "trace_of_product": ((A, B), N * N),
    "predictive_variance": ((X, S), N * D * D + N * D),
    "weighted_least_squares": ((X, W, V), N * D * D + N * D),
    "householder_apply": ((A, V), N * N + N),
    "low_rank_margins": ((X, Y), 2 * N * D),
    "least_squares_residuals": ((X, V), N * D * D + 2 * N * D + D * D),
    "sandwich_covariance": ((X, V), 2 * N * D * D + 2 * D**3),
    "ridge_degrees_of_freedom": ((X, 0.5), 2 * N * D * D + D * D),
    "double_centring": ((A,), 0),
    "bfgs_update": ((A, U, V), 2 * N * N + 2 * N),
    "factor_model_variance": ((W, X, S, V), 2 * N * D + D * D + D + N),
    "heisenberg_expectation": ((A + 1j * B, B + 1j * C, V + 0j), 3 * N * N + N),
    "normal_mode_response": ((A, W, V, 0.1), 2 * N * N),
    "thermal_average": ((A, W, B), N**3 + N * N + N),
    "four_index_transform": ((S, Q), 4 * D**5),
}
PROGRAMS = {name: function for name, (function, _) in {**WORKLOADS, **textbook.WORKLOADS}.items()}


@pytest.mark.parametrize("name", EXPERT)
def test_expert_order(name):
    args, expected = EXPERT[name]
    graph = optimized(compiled(PROGRAMS[name], *args))
    assert multiplications(graph) <= expected
    assert largest_tensor(graph) <= max(np.size(argument) for argument in args)


@pytest.mark.parametrize("name", EXPERT)
def test_exact_keeps_the_written_order(name):
    compilation = compiled(PROGRAMS[name], *EXPERT[name][0], math="exact")
    assert optimized(compilation) is compilation.product("simplify")


@pytest.mark.parametrize("name", textbook.WORKLOADS)
def test_textbook_inputs_fit(name):
    function, make_args = textbook.WORKLOADS[name]
    assert compiled(function, *make_args(np.random.default_rng(0), 1e-6), checked=False).rewrites


def long_chain(a, v):
    product = a
    for factor in [a, a.T] * 9:
        product = product @ factor
    return product @ v


def diagonal_made_before_a_loop(a, w, v, steps):
    scale = np.diag(w)
    while steps > 0:
        v, steps = a @ scale @ v / 50, steps - 1.0
    return v


FORMULAS = [
    (lambda a, b: (a @ b)[3], (A, B), N * N),
    (lambda a, b: (a @ b)[:, ::12].T, (A, B), 4 * N * N),
    (lambda a, b: (a @ b)[2, 5], (A, B), N),
    (lambda a, b, c: np.diag(a @ b + c), (A, B, C), N * N),
    (lambda a, b: (a @ b).mean(), (A, B), N),
    (lambda u, v, a: np.outer(u, v) @ a, (U, V, A), N * N),
    (lambda u, v: np.outer(u, v).sum(), (U, V), 0),
    (lambda a: np.ones((N, N)) @ a, (A,), 0),
    (lambda a, w: np.diag(w.astype("f4")) @ a @ np.eye(N, dtype=int), (A, W), 0),
    (lambda a, b, v: -(2 * a @ b / 3) @ v, (A, B, V), 2 * N * N),
    (lambda a, b, v: np.linalg.multi_dot([a, b, v]), (A, B, V), 2 * N * N),
    (lambda a, v: np.linalg.matrix_power(a / 7, 4) @ v, (A, V), 4 * N * N),
    (lambda a, b, v: np.stack([a, b]) @ a @ v, (A, B, V), 3 * N * N),
    (lambda a, b: np.einsum("ij,jk->i", a, b), (A, B), N * N),
    (lambda x, y, v: (x @ y.T * v).sum(axis=1), (X, Y, V), 2 * N * D),
    (lambda a, b, v: (a @ b + 0.5 * np.eye(N)) @ v, (A, B, V), 2 * N * N),
    (long_chain, (A / 7, V), 19 * N * N),
    (diagonal_made_before_a_loop, (A, W, V, 3.0), N * N),
]


@pytest.mark.parametrize(("function", "args", "expected"), FORMULAS)
def test_general_rules(function, args, expected):
    assert multiplications(optimized(compiled(function, *args))) <= expected


@pytest.mark.parametrize(
    ("function", "written", "factored"),
    [
        (lambda a, b, c: a @ b + a @ c, 2, 1),
        (lambda a, b, c: b @ a.T - 2 * (c @ a.T), 2, 1),
        (lambda a, b, c: a @ b - a @ c + a @ c.T, 3, 1),
        (lambda a, b, c: a @ b + c @ a, 2, 2),
    ],
)
def test_a_common_factor_is_taken_out_only_where_sums_may_be_regrouped(function, written, factored):
    whole = [(9 * x).astype(np.int16) for x in (A, B, C)]
    assert multiplications(optimized(compiled(function, A, B, C))) == written * N**3
    assert multiplications(optimized(compiled(function, A, B, C, math="fast"))) == factored * N**3
    assert multiplications(optimized(compiled(function, *whole))) == factored * N**3


def test_a_scalar_moves_to_the_small_side():
    graph = optimized(compiled(lambda rate, x, r: rate * x.T @ r, 0.1, X, V))
    assert [node.output.shape for node in graph.body.walk() if node.op == ops.Elementwise("multiply")] == [(D,)]


def test_a_product_that_is_needed_anyway_is_used():
    def both(a, b, v):
        product = a @ b
        return np.exp(product / 9), product @ v

    assert not compiled(both, A, B, V).rewrites


def test_a_product_is_shared_when_its_users_together_pay_for_it():
    def many(a, b, x):
        product = a @ b
        return [product @ (x + k) for k in (1, 2, 3, 4)]

    assert multiplications(optimized(compiled(many, A, B, A[:, :32]))) == N**3 + 4 * 32 * N * N


@pytest.mark.parametrize(("steps", "in_loop"), [(10, 2), (40, 1)])
def test_a_product_of_invariants_is_formed_only_for_a_long_loop(steps, in_loop):
    def iterate(a, b, v):
        for _ in range(steps):
            v = np.tanh(a @ b @ v)
        return v

    big = np.kron(np.eye(6), A) / 50
    graph = optimized(compiled(iterate, big, big.T.copy(), np.tile(V, 6)))
    (loop,) = (node for node in graph.body.nodes if node.regions)
    assert sum(isinstance(node.op, ops.Contract) for node in loop.regions[0].nodes) == in_loop


def centred_by_a_matrix(x):
    centred = (np.eye(len(x)) - np.ones((len(x), len(x))) / len(x)) @ x
    return centred.T @ centred


@pytest.mark.parametrize("function", [lambda x: (x - x.mean(0)).T @ (x - x.mean(0)), centred_by_a_matrix])
def test_a_covariance_with_a_large_mean_stays_accurate(function):
    result = cw.jit(function, backend="_evaluator", strict=True)(X + 1e9)
    np.testing.assert_allclose(result, (X - X.mean(0)).T @ (X - X.mean(0)), atol=1e-3)


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (lambda a, b, v: (a @ b - a) @ v, (A, B, V)),
        (lambda a, b, c: (a @ b + c).sum(), (A, B, C)),
        (lambda x: ((x @ x.T - np.eye(N)) ** 2).sum(), (X,)),
        (lambda x, y: ((x @ y.T) ** 2).sum(), (X, Y)),
        (lambda u, v: 3 * np.outer(u, v) / 7, (U, V)),
        (lambda x, y, v: x @ y.T * v, (X, Y, V)),
        (lambda a, b, v: (a @ b).astype("f4") @ v.astype("f4"), (A, B, V)),
        (lambda a, b, v: a.astype("f4") @ b.astype("f4") @ v, (np.round(A), np.round(B), V)),
        (lambda a, b: (a @ b).sum(), ((A * 40).astype("i1"), (B * 40).astype("i1"))),
        (lambda a, b: (a @ b).sum(), (A > 1, B > 1)),
    ],
)
def test_what_the_default_mode_leaves_alone(function, args):
    assert not compiled(function, *args).rewrites


def test_fast_math_distributes():
    compilation = compiled(lambda a, b, v: (a @ b - a) @ v, A, B, V, math="fast")
    assert "distribute" in rules_of(compilation)
    assert multiplications(optimized(compilation)) <= 3 * N * N


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "?"])
def test_integers_wrap_and_booleans_stay_logical(dtype):
    a, b, v = ((x * 1e18 if dtype == "i8" else x * 40).astype("i8") for x in (A, B, V))
    a, b, v = (x > 70 if dtype == "?" and x.ndim > 1 else x.astype(dtype) for x in (a, b, v))
    compilation = compiled(lambda a, b, v: (a @ b + a) @ np.diag(v) @ v, a, b, v)
    assert multiplications(optimized(compilation)) <= 3 * N * N


def test_checks_survive():
    compilation = compiled(lambda a, b, at: (a @ b)[at[0]] @ a, A, B, np.array([N]), raises=IndexError)
    assert any(isinstance(node.op, ops.Check) for node in optimized(compilation).body.walk())


def test_a_write_between_products_is_respected():
    def function(a, b, v):
        product = a @ b
        a[0] = 0
        return product @ v

    assert compiled(function, A, B, V).rewrites


def test_new_nodes_point_at_what_they_replace():
    def function(a, b, v):
        product = a @ b
        return product @ v

    compilation = compiled(function, A, B, V)
    first, last = (node for node in optimized(compilation).body.walk() if isinstance(node.op, ops.Contract))
    start = function.__code__.co_firstlineno
    assert [(span.line - start, span.column) for span in first.spans] == [(2, 15)]
    assert [(span.line - start, span.column) for span in last.spans] == [(2, 15), (1, 18)]
    (record,) = compilation.rewrites
    assert record.rules == ("reorder-products",)
    assert 0.3 < record.saving < 1


def test_the_same_program_every_time():
    texts = {format_graph(optimized(compiled(textbook.bfgs_update, A, U, V))) for _ in range(3)}
    assert len(texts) == 1
