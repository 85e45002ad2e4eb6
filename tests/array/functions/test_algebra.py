"""Products, diagonals and `np.linalg`."""

import numpy as np

from tests.array.functions.cases import check_host_call, check_native, check_raises, table
from tests.oracle import check


@table(
    lambda v, m: np.dot(m, v),
    lambda u, m: u.dot(m),
    lambda v, w: np.dot(v, w),
    lambda square, cube: np.dot(square, cube),
    lambda ints: np.dot(ints, ints.T),
    lambda mask: np.dot(mask, mask.T),
    lambda half: np.dot(half, half),
    lambda ints: np.dot(2, ints),
    lambda m, p, n: np.dot(m, p.T, out=np.empty((n, n))),
    lambda m, z: np.vdot(z, m),
    lambda m, cube: np.inner(cube, m),
    lambda m: np.outer(m, [1, 2]),
    lambda u, v: np.linalg.outer(u, v),
    lambda m, cube: np.tensordot(cube, m),
    lambda m, cube: np.tensordot(m, cube, ([1], [-1])),
    lambda m, p: np.tensordot(m, p),
    lambda u, v: np.tensordot(u, v, 0),
    lambda cube, z: np.vecdot(z, cube),
    lambda m, p: np.linalg.vecdot(m, p, axis=0),
    lambda u, v, m, square: np.linalg.multi_dot([u, square, m, v]),
    lambda v, m: np.linalg.matmul(m, v),
    lambda square: np.linalg.matrix_power(square, 5),
    lambda stack: np.linalg.matrix_power(stack, 0),
    lambda square: np.linalg.matrix_power(square, -2),
    lambda square: np.linalg.matrix_power(square, 1),
    lambda m, square: np.kron(m, square),
    lambda u, ints: np.kron(u, ints),
    lambda m, x: np.kron(x, m),
    lambda triples: np.cross(triples, [0, 1, 2]),
    lambda triples: np.cross(triples.T, triples.T**2, axis=0),
    lambda u, v: np.linalg.cross(u[:3], v[:3]),
)
def test_products(program):
    check_native(program)


@table(
    lambda m, p: np.einsum("ij,kj", m, p),
    lambda m, single: np.einsum("ij, kj -> ki", m, single),
    lambda square: np.einsum("ii", square),
    lambda square: np.einsum("ii->i", square),
    lambda m: np.einsum("ji", m),
    lambda pixels: np.einsum("ij->", pixels),
    lambda stack, cube: np.einsum("...ij,...jk", stack, cube),
    lambda v, cube: np.einsum("i...,...->...i", cube, v),
    lambda u, stack: np.einsum("bii,i->b", stack, u),
    lambda m, p: np.einsum("ij,ij->ij", m[:1], p),
    lambda v, z: np.einsum("aB,B->Ba", z, v),
    lambda v, m, square: np.einsum("ij,jk,k->i", square, m, v, optimize=True),
    lambda v, w: np.einsum("i,i", v, w, optimize=True),
    lambda v, m: np.einsum(m, [0, 1], v, [1], [0]),
    lambda v, cube: np.einsum(cube, [..., 30], v, [30]),
    lambda v, x: np.einsum(",i", x, v),
)
def test_einsum(program):
    check_native(program)


@table(
    lambda n: np.eye(n),
    lambda n, k: np.eye(n, 3, k, dtype=int, order="F"),
    lambda n: np.identity(n, np.float32),
    lambda n: np.tri(n, k=-1),
    lambda cube, k: np.tril(cube, k),
    lambda mask: np.triu(mask, 1),
    lambda v: np.triu(v),
    lambda special: np.diag(special),
    lambda u: np.diag(u, -2),
    lambda i: np.diag(i, 1),
    lambda m, k: np.diag(m, k),
    lambda ints: np.diagflat(ints),
    lambda cube: cube.diagonal(-1, 2, 0),
    lambda m: np.diagonal(m, 9),
    lambda cube: np.linalg.diagonal(cube),
    lambda pixels: np.trace(pixels),
    lambda cube: cube.trace(1, 1, 2),
    lambda stack: np.linalg.trace(stack, dtype=np.float32),
    lambda m: np.fill_diagonal(m, np.inf),
    lambda m: np.fill_diagonal(m.T, [1, 2, 3]),
    lambda u, square: np.fill_diagonal(square, u),
    lambda n: np.diag_indices(n),
    lambda square: np.diag_indices_from(square),
    lambda n: np.triu_indices(n, 1),
    lambda n: np.tril_indices(n, -1, 3),
    lambda m: np.triu_indices_from(m),
    lambda m, k: np.tril_indices_from(m, k),
    lambda u: np.vander(u),
    lambda i: np.vander(i, 3, True),
)
def test_matrices(program):
    check_native(program)


@table(
    lambda v: np.linalg.norm(v),
    lambda z: np.linalg.norm(z),
    lambda ints: np.linalg.norm(ints, keepdims=True),
    lambda single: np.linalg.norm(single, axis=1),
    lambda cube: np.linalg.norm(cube, axis=(2, 0), keepdims=True),
    lambda single: [np.linalg.norm(single, order, 0) for order in (0, 1, 2, 3, -1.5, np.inf, -np.inf)],
    lambda m: [np.linalg.norm(m, order) for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)],
    lambda cube: np.linalg.vector_norm(cube, axis=(0, 2), ord=1),
    lambda z: np.linalg.vector_norm(z, keepdims=True),
    lambda stack: np.linalg.matrix_norm(stack, ord=1),
)
def test_norms(program):
    check_native(program)


@table(
    lambda u, square: np.linalg.solve(square, u),
    lambda m, stack: np.linalg.solve(stack, m),
    lambda square, z: np.linalg.solve(square, z),
    lambda u, stack: np.linalg.solve(stack, u),
    lambda stack: np.linalg.inv(stack),
    lambda square: np.linalg.inv(square.astype(np.float32)),
    lambda square: np.linalg.det(square),
    lambda stack: np.linalg.slogdet(stack),
    lambda definite: np.linalg.cholesky(definite),
    lambda definite: np.linalg.cholesky(definite, upper=True),
    lambda definite: np.linalg.eigh(definite),
    lambda definite: np.linalg.eigvalsh(definite, "U"),
    lambda m: np.linalg.svd(m),
    lambda cube: np.linalg.svd(cube, False),
    lambda z: np.linalg.svdvals(z),
    lambda m: np.linalg.qr(m.T),
    lambda m: np.linalg.qr(m.T, "complete"),
    lambda m: np.linalg.qr(m, "r"),
    lambda m: np.linalg.pinv(m),
    lambda m, x: np.linalg.pinv(m, rtol=x / 9),
    lambda ints: np.linalg.matrix_rank(ints),
    lambda square: np.linalg.cond(square),
    lambda v, m: np.linalg.lstsq(m.T, v),
    lambda m, square: np.linalg.lstsq(m, square, rcond=None),
)
def test_factorisations(program):
    check_native(program)


@table(
    lambda special: np.dot(0.0, special),
    lambda m: np.einsum("ij->i", m, dtype=complex),
    lambda definite: np.linalg.svd(definite, hermitian=True),
)
def test_other_arguments_go_to_numpy(program):
    check_host_call(program)


@table(
    lambda u, m: np.dot(m, u),
    lambda v, m: np.dot(m[:, :1], v),
    lambda v, m, n: np.dot(m, v, out=np.empty(n, int)),
    lambda u, m: np.einsum("ij,j", m, u),
    lambda m: np.einsum("ii", m),
    lambda m: np.einsum("ij->k", m),
    lambda m: np.tensordot(m, m.T),
    lambda v, m: np.vecdot(m, v[:1]),
    lambda cube: np.diag(cube),
    lambda n: np.eye(-n),
    lambda u: np.trace(u),
    lambda cube: np.linalg.norm(cube, 1),
    lambda m: np.linalg.inv(m),
    lambda square: np.linalg.inv(square * 0),
    lambda v, square: np.linalg.solve(square, v),
    lambda definite: np.linalg.cholesky(-definite),
)
def test_errors(program):
    check_raises(program)


def test_a_broadcast_axis_has_no_say_in_the_layout_of_an_einsum():
    check(lambda a, b: np.einsum("ij,kj->ik", a, b), np.broadcast_to(np.arange(48.0), (16, 48)), np.ones((50, 48)))
