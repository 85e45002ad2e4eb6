"""What a module needs above its function: imports, helpers, and names for Python objects."""

from __future__ import annotations

import builtins
import itertools
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from clearwing.backends.numpy_source.naming import identifier
from clearwing.ir.types import DType

_USED_BUILTINS = ("bool", "complex", "float", "int", "max", "min", "range", "slice", "abs", "TypeError")
_NUMPY_MODULES = ("numpy", "numpy.linalg", "numpy.fft", "numpy.random")


def dtype_name(dtype: DType) -> str:
    return f"np.{dtype.type.__name__ if dtype.kind == 'b' else dtype.name}" if dtype.isnative else repr(dtype.str)


def number_text(number: Any) -> str:
    """A Python literal that a NumPy scalar's dtype turns back into that very scalar."""
    if isinstance(number, complex | np.complexfloating):
        return f"complex({number_text(number.real)}, {number_text(number.imag)})"
    if not isinstance(number, float | np.floating):
        return repr(number.item() if isinstance(number, np.generic) else number)
    if not math.isfinite(number):
        return "-" * bool(np.signbit(number)) + ("np.nan" if math.isnan(number) else "np.inf")
    shortest = float(str(number))
    return repr(shortest if type(number)(shortest) == number else float(number))


class Preamble:
    """`helpers` has the text of each function that the module may ask for."""

    def __init__(self, helpers: Mapping[str, str]) -> None:
        self.helpers = helpers
        self.imports = {"import numpy as np"}
        self.definitions: dict[str, str] = {}
        self.objects: dict[str, Any] = {}
        self.reserved = {"np", "numba", *_USED_BUILTINS, *helpers}

    def helper(self, name: str) -> str:
        self.definitions[name] = self.helpers[name]
        return name

    def unique(self, wish: str) -> str:
        stem = identifier(wish)
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        name = next(name for name in names if name not in self.reserved and not hasattr(builtins, name))
        self.reserved.add(name)
        return name

    def spell(self, item: Any) -> str:
        """An expression for an object: a literal, a path to import, or failing those a global."""
        if item is None or item is ... or type(item) in (bool, int, str, bytes):
            return "..." if item is ... else repr(item)
        if type(item) in (float, complex):
            return number_text(item)
        if isinstance(item, np.dtype) and item.kind in "biufc" and item.itemsize <= 8 * (1 + (item.kind == "c")):
            return f"np.dtype({dtype_name(item)})"
        return self._path(item) or self._global(item)

    def lines(self) -> Iterator[str]:
        yield from sorted(self.imports)
        if supplied := [name for name in self.objects if name not in self.definitions]:
            yield from ("", f"# These globals must be supplied: {', '.join(supplied)}.")
        for definition in self.definitions.values():
            yield from ("", "", *definition.strip().splitlines())

    def _path(self, item: Any) -> str | None:
        name, home = getattr(item, "__name__", None), getattr(item, "__module__", None)
        if not isinstance(name, str) or not name.isidentifier():
            return None
        for module in ("builtins", *_NUMPY_MODULES, home, "scipy.special"):
            if not isinstance(module, str) or getattr(sys.modules.get(module), "__dict__", {}).get(name) is not item:
                continue
            package = module.partition(".")[0]
            if module == "builtins":
                self.reserved.add(name)
                return name
            if module in _NUMPY_MODULES:
                return f"np{module.removeprefix('numpy')}.{name}"
            if package in sys.stdlib_module_names or package == "scipy":
                self.imports.add(f"import {module}")
                self.reserved.add(package)
                return f"{module}.{name}"
        return None

    def _global(self, item: Any) -> str:
        for name, known in self.objects.items():
            if known is item:
                return name
        name = self.unique(str(getattr(item, "__name__", type(item).__name__.lower())))
        self.objects[name] = item
        if isinstance(item, type) and issubclass(item, BaseException):
            base = next(base for base in item.__mro__ if base.__module__ == "builtins")
            self.definitions[name] = f"class {name}({base.__name__}):\n    pass"
        return name
