"""Views, joins, padding and grids."""

import numpy as np
import pytest

import clearwing as cw
from tests.array.functions.cases import check_host_call, check_native, check_raises, table


@table(
    lambda cube: cube.swapaxes(0, -1),
    lambda cube: cube.mT,
    lambda cube: np.moveaxis(cube, [0, 1], [-1, 0]),
    lambda cube: np.rollaxis(cube, 2),
    lambda cube: np.rollaxis(cube, 0, 3),
    lambda cube: np.flip(cube),
    lambda cube: np.flip(cube, (0, -1)),
    lambda m, p: (np.flipud(m), np.fliplr(p)),
    lambda cube: [np.rot90(cube, turns, (2, 0)) for turns in range(-1, 3)],
    lambda v, x: np.atleast_1d(x, v),
    lambda v: np.atleast_2d(v),
    lambda v, m, x: np.atleast_3d(x, v, m),
    lambda u, v, x: [a + 0 for a in np.broadcast_arrays(u[:, None], v, x)],
    lambda m: np.broadcast_shapes(m.shape, (3, 1, 1)),
    lambda m: np.lib.stride_tricks.sliding_window_view(m, (2, 3)),
    lambda cube, k: np.lib.stride_tricks.sliding_window_view(cube, k + 1, axis=-1),
    lambda v: np.array_split(v, 3),
    lambda m, k: np.split(m, [1, k + 2], axis=1),
    lambda triples: np.split(triples, 3, -1),
    lambda v: np.hsplit(v, [2]),
    lambda m: np.vsplit(m, [1]),
    lambda cube: np.dsplit(cube, [2, 9]),
    lambda triples: np.unstack(triples, axis=1),
)
def test_views(program):
    check_native(program)


@table(
    lambda u, i, x: np.hstack([u, x, i]),
    lambda m, square: np.hstack((m, square), dtype=np.float32),
    lambda v, m: np.vstack([m, v]),
    lambda m, p: np.dstack([m, p]),
    lambda u, m: np.column_stack([u, m]),
    lambda m, square, n: np.block([[square, m], [m.T, np.eye(n + 1)]]),
    lambda u, x: np.block([u, x]),
    lambda m, x: np.append(m, x),
    lambda v, m: np.append(m, [v], axis=0),
    lambda v, k: np.insert(v, k, 7),
    lambda u, m: np.insert(m, -1, u, axis=1),
    lambda ints: np.insert(ints, 0, [[1.5]], axis=0),
    lambda v, k: np.delete(v, k),
    lambda m: np.delete(m, -2, 1),
    lambda m: np.delete(m, [0, 2], 0),
    lambda m: np.delete(m, slice(None, None, 2), 1),
    lambda v: np.delete(v, v > 0),
    lambda m: np.delete(m, [1], 0),
    lambda v, k: np.tile(v, k),
    lambda m: np.tile(m, (2, 1, 3)),
    lambda m: np.tile(m, 1),
    lambda x: np.tile(x, 2),
    lambda m: np.repeat(m, 2),
    lambda m, k: m.repeat(k, axis=0),
    lambda m, i: np.repeat(m, i, axis=1),
    lambda x: np.repeat(x, 3),
    lambda m: np.resize(m, (3, 11)),
    lambda none: np.resize(none, 3),
    lambda m: np.roll(m, 1),
    lambda m: np.roll(m, -1, 0),
    lambda cube, k: np.roll(cube, (k, -13), axis=(0, 2)),
    lambda m: np.roll(m, (1, 2), 1),
    lambda m, i: np.roll(m, i[:2], (0, 1)),
    lambda none: np.roll(none, 2),
)
def test_joins(program):
    check_native(program)


@table(
    lambda m: np.pad(m, 1),
    lambda mask, k: np.pad(mask, (k, 0)),
    lambda ints: np.pad(ints, ((1, 2), (0, 3)), constant_values=((1, 2.5), (3, 4))),
    lambda v, x: np.pad(v, 2, constant_values=x),
    lambda none: np.pad(none, 2),
    lambda m: np.pad(m, 0),
    lambda m: [np.pad(m, (2, 1), mode) for mode in ("edge", "wrap", "reflect", "symmetric")],
    lambda u, k: [np.pad(u, (13, 9 + k), mode) for mode in ("edge", "wrap", "reflect", "symmetric")],
    lambda u: np.pad(u[:1], 3, "reflect"),
    lambda m: [np.pad(m, (2, 1), mode) for mode in ("maximum", "minimum", "mean", "median", "linear_ramp")],
    lambda ints: [np.pad(ints, 2, mode, stat_length=((2, 3), (9, 1))) for mode in ("maximum", "mean", "median")],
    lambda ints, x: np.pad(ints, (3, 2), "linear_ramp", end_values=(x, -9)),
    lambda single: np.pad(single, 3, "linear_ramp", end_values=((1, 2), (3, 0.1))),
    lambda pixels: [np.pad(pixels, (1, 3), mode, reflect_type="odd") for mode in ("reflect", "symmetric")],
    lambda v: np.pad(v, 2, "empty")[2:-2] + 0,
)
def test_padding(program):
    check_native(program)


@table(
    lambda n: np.zeros_like(np.ndarray((n, 2), np.int8, order="F")),
    lambda: np.linspace(0, 1),
    lambda n, x: np.linspace(x, 3, n, endpoint=False),
    lambda x: np.linspace(0, x, 9, retstep=True),
    lambda n: np.linspace(-3, n, 7, dtype=int),
    lambda k, x: np.linspace(x, 2, k),
    lambda: np.linspace(0, 5e-324, 4),
    lambda: np.linspace(0, 1j, 0),
    lambda single: np.linspace(single[0], 2, 3, axis=1),
    lambda n, x: np.logspace(0, x, n),
    lambda: np.logspace(1, 3, 3, base=2),
    lambda n, x: np.geomspace(-x, -100, n),
    lambda n, w: np.geomspace(w, 5, n, dtype=np.float32, axis=-1),
    lambda u, v: np.meshgrid(u, v),
    lambda u, v, i: np.meshgrid(u, i, v, indexing="ij"),
    lambda u, v: np.meshgrid(u, v, sparse=True),
    lambda v, m: m[np.ix_([0, 2], v > 0)],
    lambda n: np.indices((n, 3)),
    lambda m: np.indices(m.shape, float, sparse=True),
    lambda n, x: np.fromfunction(lambda row, column: row * x + column, (n, 3)),
    lambda n: np.mgrid[:n, 1:7:2],
    lambda x: np.mgrid[-1:x:5j, 0:1:0.25],
    lambda x: np.mgrid[0:x:4j],
    lambda n: np.mgrid[2:n],
    lambda n: np.ogrid[:n, 0:1:3j],
    lambda n: np.ogrid[n:2, :2],
    lambda u, x: np.r_[u, 0, x, 1:4],
    lambda single: np.r_[single[0], 1.5],
    lambda i: np.r_[0:1:3j, i],
    lambda u, m: np.c_[u, m],
    lambda x: np.c_[x, 2],
    lambda n, k: (np.hanning(n), np.hamming(k), np.blackman(n), np.bartlett(n), np.hanning(0)),
)
def test_grids(program):
    check_native(program)


@table(
    lambda m: np.pad(m, 9, "reflect", reflect_type="odd"),
    lambda m: np.insert(m, [1, 3], 0, 1),
    lambda x: np.geomspace(x, 500, 3, dtype=int),
)
def test_other_arguments_go_to_numpy(program):
    check_host_call(program)


@table(
    lambda m: np.moveaxis(m, 0, 2),
    lambda triples: np.split(triples, 2, 1),
    lambda u, n: np.lib.stride_tricks.sliding_window_view(u, n + 1),
    lambda u, v: np.vstack([u, v]),
    lambda u, n: np.delete(u, n),
    lambda u, n: np.insert(u, -n - 1, 0),
    lambda v, i, n: np.repeat(v, i - n),
    lambda m, k: np.pad(m, -k),
    lambda m: np.pad(m, 1.0),
    lambda none: np.pad(none, 1, "edge"),
    lambda m: np.pad(m, (1, 2, 3)),
    lambda n: np.linspace(0, 1, -n),
    lambda m: np.roll(m, (1, 2, 3), (0, 1)),
)
def test_errors(program):
    check_raises(program)


def test_a_callback_that_only_numpy_could_call_is_refused():
    with pytest.raises(cw.Unsupported, match="a function of yours"):
        cw.jit(lambda v: np.pad(v, 1, lambda line, *rest: line.fill(1)), strict=True)(np.zeros(3))
