"""The reduced SVD of a tall, thin matrix, from matrix products over blocks that stay in cache.

LAPACK starts with Householder reflections, and their signs depend only on the first `n` rows and on the Gram
matrix of the others. So those others can be replaced by any square factor of their Gram matrix, and LAPACK's SVD
of the `2n` rows that remain has the singular values and right vectors of the whole, signs included.

A Gram matrix loses what is below the square root of the rounding error. If that matters, the columns are
rotated until they are nearly orthogonal and the Gram matrix is taken again, which restores it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from clearwing.support.frozen import frozen

Matrix = np.ndarray[Any, Any]

LEAST_ROWS = 2048
_LEAST_ASPECT = 16
_BLOCK_ELEMENTS = 1 << 14
_WELL_CONDITIONED = 1 / 64  # The least eigenvalue of a Gram matrix with a unit diagonal that costs no accuracy.
_NEGLIGIBLE = 1e-7


@frozen
class _Gram:
    """The Gram matrix of `rows @ rotation` is that of `sqrt(values)[:, None] * vectors.T * lengths`."""

    rotation: Matrix | None
    lengths: Matrix
    values: Matrix
    vectors: Matrix

    @property
    def factor(self) -> Matrix:
        factor: Matrix = np.sqrt(np.maximum(self.values, 0))[:, None] * self.vectors.T * self.lengths
        return factor if self.rotation is None else factor @ self.rotation.T


def tall_svd(a: Matrix, *, wants_left: bool, is_rounded: bool) -> tuple[Matrix, ...]:
    """`np.linalg.svd(a, full_matrices=False)` of a real matrix, without its first result unless `wants_left`.

    Where LAPACK's choice of vectors hangs on rounding errors, LAPACK is asked, unless the matrix `is_rounded`
    differently from NumPy's already.
    """
    rows, columns = a.shape
    found = None
    if rows >= max(LEAST_ROWS, _LEAST_ASPECT * columns) and columns:
        with np.errstate(all="ignore"):
            found = _by_products(a, wants_left, is_rounded)
    return found or np.linalg.svd(a, full_matrices=False)[not wants_left :]


def _by_products(a: Matrix, wants_left: bool, is_rounded: bool) -> tuple[Matrix, ...] | None:
    n = a.shape[1]
    gram = _gram(a[n:], None)
    if gram is not None and gram.values[0] < _WELL_CONDITIONED:
        gram = _gram(a[n:], np.linalg.svd(gram.factor).Vh.T)
    if gram is None:
        return None
    short = np.vstack([a[:n], gram.factor])
    left, values, right = np.linalg.svd(short, full_matrices=False)
    if not is_rounded and _hangs_on_rounding(short, values):
        return None
    results = values.astype(a.dtype), right.astype(a.dtype)
    if not wants_left:
        return results
    if gram.values[0] < _WELL_CONDITIONED or values[-1] < _NEGLIGIBLE * values[0]:
        return None
    return _left_vectors(a, gram, left), *results


def _blocks(rows: Matrix, rotation: Matrix | None) -> Iterator[tuple[slice, Matrix]]:
    step = max(_BLOCK_ELEMENTS // rows.shape[1], 4 * rows.shape[1])
    for start in range(0, len(rows), step):
        block = rows[start : start + step].astype(float, copy=False)
        yield slice(start, start + step), block if rotation is None else block @ rotation


def _gram(rows: Matrix, rotation: Matrix | None) -> _Gram | None:
    """None if a square would overflow or underflow, or a column is zero."""
    total: Any = sum(block.T @ block for _, block in _blocks(rows, rotation))
    lengths = np.sqrt(np.diag(total))
    if not np.all((lengths > 1e-130) & (lengths < 1e130)):
        return None
    return _Gram(rotation, lengths, *np.linalg.eigh(total / lengths / lengths[:, None]))


def _hangs_on_rounding(short: Matrix, values: Matrix) -> bool:
    """Whether a pivot or an entry of the triangular factor is as good as zero, or two singular values as equal."""
    packed, scales = np.linalg.qr(short, mode="raw")
    upper = np.triu_indices(len(values))
    entries = (packed.T / np.linalg.norm(short, axis=0))[upper]
    margins = np.concatenate([scales - 1, 2 - scales, abs(entries), -np.diff(values, append=0) / values[0]])
    return bool(margins.min() < _NEGLIGIBLE**1.5)


def _left_vectors(a: Matrix, gram: _Gram, short_left: Matrix) -> Matrix:
    n = a.shape[1]
    mixing = (gram.vectors / gram.lengths[:, None] / np.sqrt(gram.values)) @ short_left[n:]
    left = np.empty(a.shape, a.dtype)
    left[:n] = short_left[:n]
    for place, block in _blocks(a[n:], gram.rotation):
        np.matmul(block, mixing, out=left[n:][place])
    return left
