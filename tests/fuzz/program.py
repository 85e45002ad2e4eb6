"""A generated program: its source, the sizes to call it at, and the arrays that it is given."""

import hashlib
import linecache
from dataclasses import dataclass

import numpy as np

ROUNDING_SCALE = 7.31  # No short binary fraction, so that a result seldom lands on a tie.


@dataclass(frozen=True)
class Program:
    """`source` defines `program`, and `arguments(n, m, k)` to make its arguments for each of `sizes`."""

    source: str
    sizes: tuple[tuple[int, int, int], ...]
    checked: bool = True
    vector_bytes: int | None = None  # None stands for this machine's.
    eager: tuple[str, ...] = ()  # Keys of `tuning.THRESHOLDS`.
    most_compiles: int = 9  # A call that would need one more is left out.
    math: str = "default"
    backend: str = "native"

    def __repr__(self):
        settings = ", ".join(f"{name}={value!r}" for name, value in vars(self).items() if name != "source")
        return f'Program("""\n{self.source.strip()}\n""", {settings})'

    def load(self):
        """The program's globals. Its source is where a traceback, and so the compiler, looks for it."""
        name = f"<program {hashlib.sha1(self.source.encode()).hexdigest()[:12]}>"
        linecache.cache[name] = len(self.source), None, self.source.splitlines(keepends=True), name
        return define(compile(self.source, name, "exec"))


def define(code, **extra):
    namespace = {"__name__": "generated", "np": np, "data": data, "rounded": rounded, **extra}
    exec(code, namespace)
    return namespace


def rounded(value):
    """Hides the last bits of a result that need not be NumPy's. The referee sees to it that they cannot show."""
    return np.rint(value * ROUNDING_SCALE) + 0.0


def data(seed, shape, dtype, layout="C", special=False):
    """Small whole numbers, whose sums are exact in any order. `special` adds NaNs, infinities or extreme integers."""
    rng, dtype = np.random.default_rng([seed, *shape]), np.dtype(dtype)
    values = rng.integers(*{"b": (0, 2), "u": (0, 8)}.get(dtype.kind, (-3, 6)), shape).astype(dtype)
    if dtype.kind == "c":
        values += 1j * rng.integers(-2, 3, shape)
    if special and dtype.kind in "iuf":
        odd = [np.nan, np.inf, -np.inf, -0.0] if dtype.kind == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
        where = rng.random(shape) < 3 / (values.size + 9)
        values[where] = rng.choice(np.array(odd, dtype), shape)[where]
    return LAYOUTS[layout](values)


def _spaced(values, step, margin=0):
    """The same values, as a slice of a larger array."""
    larger = np.ones([abs(step) * extent + 2 * margin for extent in values.shape], values.dtype)
    view = larger[(slice(margin, -margin or None),) * values.ndim][(slice(None, None, step),) * values.ndim]
    view[...] = values
    return view


def _read_only(values):
    values.flags.writeable = False
    return values


LAYOUTS = {
    "C": lambda values: values,
    "F": np.asfortranarray,
    "rolled": lambda values: np.moveaxis(np.moveaxis(values, 0, -1).copy(), -1, 0),
    "strided": lambda values: _spaced(values, 2),
    "reversed": lambda values: _spaced(values, -1),
    "inner": lambda values: _spaced(values, 1, margin=1),
    "swapped": lambda values: values.astype(values.dtype.newbyteorder()),
    "read-only": _read_only,
}
