"""Programs in the styles of published scientific code, written without regard to what the compiler supports.

`WORKLOADS` is as in `benchmarks.workloads`. The programs keep their authors' habits, and are never edited to suit the
compiler.
"""

from . import (
    advection,
    bits,
    dense,
    discrete,
    fields,
    imaging,
    inference,
    models,
    networks,
    particles,
    physics,
    signals,
    sparse,
    vision,
    weather,
)
from .registry import WORKLOADS

__all__ = [
    "WORKLOADS",
    "advection",
    "bits",
    "dense",
    "discrete",
    "fields",
    "imaging",
    "inference",
    "models",
    "networks",
    "particles",
    "physics",
    "signals",
    "sparse",
    "vision",
    "weather",
]
