"""The elements at a few ranks of long lines. NumPy selects one rank in vectors, but several at once without."""

from __future__ import annotations

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

_MOST_RANKS = 12  # They come in neighbouring pairs, and a sort costs about as much as six selections.


def order_statistics(lines: Array, places: Array) -> Array:
    """For each place, what each line would have there if it were sorted, or NaN if it holds one."""
    work = lines.astype(np.int32 if lines.itemsize < 4 else lines.dtype, order="C")  # Narrower ones get no vectors.
    ranks, inverse = np.unique(np.clip(places, 0, lines.shape[-1] - 1), return_inverse=True)
    if len(ranks) > _MOST_RANKS:
        work.sort()
        found = np.moveaxis(work[..., ranks], -1, 0)
    else:
        found = _selected(work, ranks.tolist())
    return np.where(np.isnan(top := work.max(axis=-1)), top, found)[inverse.reshape(places.shape)].astype(lines.dtype)


def _selected(work: Array, ranks: list[int]) -> Array:
    """Each selection leaves the greater elements to the next."""
    found, settled = np.empty((len(ranks), *work.shape[:-1]), work.dtype), 0
    for position, rank in enumerate(ranks):
        if rank == settled:
            found[position] = work[..., settled:].min(axis=-1)
        else:
            work[..., settled:].partition(rank - settled)
            found[position], settled = work[..., rank], rank + 1
    return found
