"""What the scheduler needs to know about where, and how, the code will run."""

from __future__ import annotations

from clearwing.loops.vectorise import Vectors
from clearwing.support.frozen import frozen


@frozen
class Machine:
    vectors: Vectors
    has_blas: bool
    has_sorts: bool = False  # Whether NumPy's can be called without Python.
    has_gufuncs: bool = False  # The same for its factorisations and Fourier transforms.
    is_work_item: bool = False  # Of a kernel, which has no lanes of its own and no heap.
    reorders_sums: bool = False  # Whether the user's own floating-point sums may change their order.
