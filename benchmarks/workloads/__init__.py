"""Plain NumPy programs, written as their users write them, with inputs.

`WORKLOADS` maps a name to `(function, make_args)`. `make_args(rng, scale=1.0)` returns fresh
positional arguments for about `scale` times the usual work. Plain NumPy gives the right answer. The programs are the
yardstick, so they are never edited to suit the compiler.
"""

from . import algebra, elementwise, reductions, scalar_loops, solvers, stencils
from .registry import WORKLOADS

__all__ = ["WORKLOADS", "algebra", "elementwise", "reductions", "scalar_loops", "solvers", "stencils"]
