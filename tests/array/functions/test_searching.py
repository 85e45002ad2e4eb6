"""Searching, sorting and picking."""

import numpy as np

from tests.array.functions.cases import BACKEND, arguments_of, check_host_call, check_native, check_raises, table
from tests.oracle import check


@table(
    lambda mask: np.nonzero(mask),
    lambda special: special.nonzero(),
    lambda ints: np.where(ints),
    lambda ints: np.flatnonzero(ints),
    lambda cube: np.argwhere(cube > 0),
    lambda x: np.argwhere(x),
    lambda v: (np.trim_zeros(v), np.trim_zeros(v * 0, "f"), np.trim_zeros(v * 0, "b")),
    lambda special: [np.trim_zeros(special[3:6], trim) for trim in ("f", "b", "fb")],
    lambda rising, m: np.searchsorted(rising, m),
    lambda rising, x: rising.searchsorted(x),
    lambda special: np.searchsorted(np.sort(special), special),
    lambda special: np.searchsorted(np.sort(special), special, "right"),
    lambda v, none: np.searchsorted(none, v),
    lambda i, ints: np.searchsorted(np.sort(i), ints, "right"),
    lambda rising, m: np.digitize(m, rising),
    lambda ints: np.digitize(ints, [3, 0, 0, -2], right=True),
    lambda rising, x: np.digitize(x, rising),
    lambda v, rising, m: np.interp(m, rising, v),
    lambda w, rising, special, x: np.interp(special, rising, w, -1, x),
    lambda v, w, rising, x: np.interp(v, rising, w, period=-x),
    lambda x: np.interp(x, [0, 1], [2, 5]),
    lambda rising, special, n: np.interp(rising, rising, special[: n + 1]),
    lambda special: np.interp(special, [0.5], [3]),
    lambda p: np.interp(p * 3, [0, 1, 2, 3], [np.inf, np.inf, 1, -np.inf]),
    lambda m: np.unravel_index(m.argmax(), m.shape),
    lambda i, n: np.unravel_index(i, (2, n), "F"),
    lambda m, i: np.ravel_multi_index((i, 1), m.shape),
    lambda m, ints: np.ravel_multi_index((ints[0], ints[1]), m.shape, ("wrap", "clip"), "F"),
)
def test_searching(program):
    check_native(program)


@table(
    lambda gaps: np.sort(gaps),
    lambda m: np.sort(m, None),
    lambda m: m.argsort(0),
    lambda ints: np.argsort(ints, kind="stable"),
    lambda m: m.sort(axis=0),
    lambda m, k: np.partition(m, k),
    lambda v: np.argpartition(v, [0, -1]),
    lambda v: v.partition(2),
    lambda w, i: np.lexsort((w, i)),
    lambda ints: np.unique(ints),
    lambda ints: np.unique(ints, True, True, True),
    lambda special: np.unique(special + 0, return_inverse=True, return_counts=True),
    lambda special: np.unique(special + 0, equal_nan=False),
    lambda mask: np.unique(mask, return_counts=True),
    lambda none: np.unique(none),
    lambda ints: np.unique_inverse(ints),
    lambda i: np.unique_counts(i),
    lambda special: np.unique_all(special + 0),
    lambda ints: np.isin(ints, [1, 2]),
    lambda i, pixels: np.isin(i, pixels % 7, invert=True),
    lambda special, gaps: np.isin(special, gaps),
    lambda i, ints: np.union1d(i, ints),
    lambda i, ints: (np.setdiff1d(ints, i), np.intersect1d(ints, i), np.setxor1d(ints, i)),
    lambda special, gaps: [f(special + 0, gaps) for f in (np.setdiff1d, np.intersect1d, np.setxor1d)],
    lambda i, none: [f(none, i * 1.0) for f in (np.setdiff1d, np.intersect1d, np.setxor1d)],
    lambda i, ints: (np.intersect1d(i, ints[0], True), np.setxor1d(i, ints[0], True)),
    lambda v, w, i: (np.insert(v, i - 2, w), np.insert(i, i[:1], 7), np.insert(v, [0, 0, -1], [1, 2, 3])),
)
def test_sorting(program):
    check_native(program)


@table(
    lambda m, i: np.take(m, i),
    lambda m, i: m.take(i, axis=0),
    lambda m, k: np.take(m, k, 1),
    lambda v, k: np.take(v, k),
    lambda v, ints: np.take(v, ints * 3, mode="wrap"),
    lambda m, ints: np.take(m, ints, 1, mode="clip"),
    lambda v, w, i: np.take(v, i, out=w),
    lambda m, k, x: np.put(m, k, x),
    lambda w, m, i: np.put(m, i, w),
    lambda m, i: m.put(i * 9, [1, 2], "wrap"),
    lambda m: np.take_along_axis(m, m.argsort(1), 1),
    lambda m, i: np.take_along_axis(m, i, None),
    lambda m, x: np.put_along_axis(m, m.argmax(0)[None], x, 0),
    lambda v, m: np.compress(v > 0, m, 1),
    lambda m: m.compress([0, 1, 1]),
    lambda m, mask: np.extract(mask, m),
    lambda v, m: np.copyto(m, v),
    lambda single, mask, x: np.copyto(single, x, where=mask),
    lambda m, ints: np.copyto(ints, m * 3, "unsafe"),
    lambda v: np.copyto(v[1:], v[:-1]),
    lambda m, p, mask: np.putmask(m, mask, p),
    lambda ints, mask: np.putmask(ints, mask, 7),
    lambda m, mask: np.place(m, mask, [1, 2, 3]),
    lambda v, w, i, x: np.choose(i % 3, [v, x, w]),
    lambda ints: np.choose(ints, [1, 2], mode="clip"),
    lambda m, single, x: np.select([m > 1, m > 0], [single, 2], x),
    lambda v: np.select([v > 0], [1]),
    lambda m, x: np.piecewise(m, [m < -1, m > 1], [lambda low: low * x, 5, np.abs]),
    lambda triples: np.apply_along_axis(lambda line: np.outer(line, line), 0, triples),
    lambda cube: np.apply_along_axis(np.ptp, -2, cube),
    lambda v, x: np.apply_along_axis(lambda line, shift: line.sum() + shift, 0, v, shift=x),
)
def test_picking(program):
    check_native(program)


@table(
    lambda z, w: np.searchsorted(z[0], w),
    lambda mask: np.unique(mask, axis=0),
)
def test_other_arguments_go_to_numpy(program):
    check_host_call(program)


@table(
    lambda v, i, n: np.take(v, i + n + 1),
    lambda v: v.put([1, -1, 99, 0], [5, 6]),
    lambda v: np.digitize(v, [0, 2, 1]),
    lambda u, v, rising: np.interp(v, rising, u),
    lambda n: np.unravel_index(n * n, (n, n)),
    lambda v: np.partition(v, 9),
    lambda v, w, i: np.choose(i + 2, [v, w]),
    lambda ints, x: np.copyto(ints, x),
    lambda v, w: np.select([v], [w]),
)
def test_errors(program):
    check_raises(program)


@table(
    lambda v: np.sort(v),
    lambda v: np.roll(v, 1),
    lambda v: np.linalg.norm(v),
)
def test_byte_swapped_arrays(program):
    check(program, np.arange(5, 0, -1, dtype=">f8"), backend=BACKEND)


@table(
    lambda ints, pixels: np.isin(ints, pixels.astype(np.int32) - 9),
    lambda ints, i: np.isin(ints * 2**20, np.tile(i, 5) * 2**20, invert=True),
    lambda i, n: np.isin(np.r_[i, -(2**63), 2**63 - 1], np.r_[np.arange(20) - n, -(2**63), 2**63 - 1]),
    lambda i, n: np.isin(np.r_[i, -(2**63), 2**63 - 1], np.arange(20) + n - 5),
    lambda i, ints: np.isin(i, ints[ints > 99]),
    lambda mask: np.isin(mask, np.tile(mask[:1, :1], 20)),
    lambda ints: (ints.byteswap(), ints.astype(np.int16).T.byteswap(), (ints * np.int64(3**30))[::2].byteswap()),
    lambda pixels: pixels.byteswap(),
    lambda m, i: (np.repeat(m, i * 900, 1), np.repeat(m.T, i * 900, 0), np.repeat(m[:1, :1], i[:1] + 2000)),
)
def test_integers(program):
    check_native(program)
    check(program, *arguments_of(program), backend="native")
