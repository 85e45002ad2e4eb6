"""What is known about code that capture does not trace: where it is from, and what effects it can have."""

from __future__ import annotations

import operator
import os
import re
import sys
from collections import deque
from enum import Enum, auto
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from clearwing.capture.routines import INTERPRETED_MODULES, LIBRARIES, is_installed, is_user_function
from clearwing.capture.values import type_of
from clearwing.support.frozen import frozen


@frozen
class Invoke:
    """Calls a method of its first argument, be that traced, a dummy or real."""

    name: str

    def __call__(self, owner: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return getattr(owner, self.name)(*arguments, **keywords)

    @property
    def __name__(self) -> str:
        return self.name


class Conduct(Enum):
    PURE = auto()  # Changes nothing but perhaps an array that it is given, so it may be tried on dummies.
    DRAWS = auto()  # Advances a random generator, so it may be tried on another one.
    READS = auto()  # Has effects, but neither changes nor keeps a container that it is given.
    UNKNOWN = auto()


def _table(conduct: Conduct, names: str, prefix: str = "") -> dict[str, Conduct]:
    return {prefix + name: conduct for name in names.split()}


# By dotted name. The longest prefix decides.
_CONDUCT = {
    **_table(Conduct.PURE, "numpy math cmath statistics colorsys _operator posixpath.join posixpath.basename"),
    **_table(Conduct.PURE, "scipy.special scipy.linalg scipy.signal scipy.ndimage scipy.fft scipy.fftpack"),
    **_table(Conduct.PURE, "scipy.spatial.distance scipy.integrate scipy.interpolate scipy.stats._stats_py"),
    **_table(Conduct.PURE, "scipy._lib._uarray bisect.bisect_left bisect.bisect_right"),
    **_table(Conduct.PURE, "_bisect.bisect_left _bisect.bisect_right"),
    **_table(Conduct.PURE, "abs ascii bin bool bytes chr complex divmod float format frozenset getattr", "builtins."),
    **_table(Conduct.PURE, "hex int len max min oct ord pow repr round sorted str sum", "builtins."),
    **_table(Conduct.READS, "builtins.print builtins.open _io io logging warnings _warnings json time datetime sys"),
    **_table(Conduct.READS, "matplotlib tqdm rich PIL imageio h5py pickle _pickle csv _csv os posix pathlib scipy"),
    **_table(
        Conduct.READS, "numpy.random numpy.testing numpy.ctypeslib numpy.f2py numpy.matlib numpy.lib.format random"
    ),
    **_table(Conduct.UNKNOWN, "call setitem delitem iadd iand iconcat ifloordiv ilshift imatmul imod", "_operator."),
    **_table(Conduct.UNKNOWN, "imul ior ipow irshift isub itruediv ixor", "_operator."),
}
_NUMPY_EFFECTS = re.compile(
    r"(save|load|set_?(err|print|buf)|get_?(err|print|buf)|show_).*|genfromtxt|from(file|regex)|tofile|dumps?"
    r"|datetime64|memmap|open_memmap|printoptions|errstate|info|test|nditer|nested_iters|setflags"
)
_IMMUTABLE = (str, bytes, int, float, complex, tuple, range, frozenset, slice, np.dtype, np.generic, np.ufunc)
_NUMERICAL = ("scipy.stats.", "scipy.interpolate.", "scipy.sparse._", "scipy.spatial.", "numpy.polynomial.")
_QUERIES = frozenset(
    {"pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf", "__call__", "ev", "query"}
    | {"dot", "toarray", "diagonal"}
)
_UFUNC_METHODS = ("reduce", "reduceat", "accumulate", "outer")
_GENERATORS = ("numpy.random.mtrand.RandomState", "numpy.random._generator.Generator", "random.Random")

CONTAINER_METHODS = {name for kind in (list, dict, set, deque, str) for name in dir(kind)} - {"update"}
"""Names that most likely mean a quick method of a container or a string."""

_HOST_PACKAGES = LIBRARIES | sys.stdlib_module_names

# Libraries' functions that are no more than loops of array arithmetic or tests of a type, as a user's would be.
_PLAIN_CODE = re.compile(
    r"numpy\.polynomial\.\w+\.([a-z]+(val|grid|vander)([23]d)?|_(val|grid)nd|_as_int)"
    r"|scipy\.[\w.]+\.is(sparse|spmatrix\w*)|numpy\.ma[\w.]*\.isMaskedArray"
)


def conduct_of(function: Any, owner: Any = None) -> Conduct:
    """How a callable behaves. `owner` is the first argument of an `Invoke`."""
    kind = type_of(owner) if isinstance(function, Invoke) else None
    name = qualified_name(function) if kind is None else f"{qualified_name(kind)}.{function.name}"
    last = name.rpartition(".")[2]
    if kind is not None and qualified_name(kind) in _GENERATORS:
        return Conduct.UNKNOWN if last == "shuffle" else Conduct.DRAWS
    ufunc = getattr(function, "__self__", owner) if last in _UFUNC_METHODS else function
    if isinstance(ufunc, np.ufunc) and all("O" in loop for loop in ufunc.types):
        return Conduct.UNKNOWN  # It comes from `np.frompyfunc`.
    if kind is not None and is_queried(function, owner):
        return Conduct.PURE
    if isinstance(ufunc, np.ufunc) or (kind is not None and issubclass(kind, _IMMUTABLE)):
        return Conduct.PURE
    if name.startswith(("numpy.", "scipy.")) and _NUMPY_EFFECTS.fullmatch(last):
        return Conduct.READS
    while name and name not in _CONDUCT:
        name = name.rpartition(".")[0]
    conduct = _CONDUCT.get(name, Conduct.UNKNOWN)
    is_stateful = kind is not None and kind is not np.ndarray
    return Conduct.READS if conduct is Conduct.PURE and is_stateful else conduct


def is_numerical(value: Any) -> bool:
    """Whether an object is a distribution, a spline, a sparse matrix or the like, which is safe to ask for numbers."""
    return type(value).__module__.startswith(_NUMERICAL)


def is_queried(method: Invoke, owner: Any) -> bool:
    """Whether a method only asks such an object for numbers."""
    return is_numerical(owner) and method.name in _QUERIES


def qualified_name(thing: Any) -> str:
    owner = getattr(thing, "__self__", None)
    module = owner.__name__ if isinstance(owner, ModuleType) else getattr(thing, "__module__", None)
    return f"{module or type(thing).__module__}.{getattr(thing, '__name__', type(thing).__name__)}"


def is_operator(function: Any) -> bool:
    return getattr(operator, getattr(function, "__name__", ""), None) is function


def is_interpreted(function: Any) -> bool:
    """Whether a function is the user's, or one of the compiler's own that are written to be interpreted."""
    is_internal = isinstance(function, FunctionType) and function.__globals__.get("__name__") in INTERPRETED_MODULES
    return is_internal or is_user_function(function)


def is_worth_interpreting(thing: Any) -> bool:
    """Whether a function or a class is the user's, or from an installed package that may well be."""
    module = (thing.__globals__.get("__name__") if isinstance(thing, FunctionType) else thing.__module__) or ""
    if module.partition(".")[0] not in _HOST_PACKAGES or _PLAIN_CODE.fullmatch(f"{module}.{thing.__name__}"):
        return True
    file = getattr(sys.modules.get(module), "__file__", None)  # The user's module may have a library's name.
    is_library = file is None or is_installed(file) or module.startswith("clearwing") or os.sep not in file
    return not is_library and module.partition(".")[0] in sys.stdlib_module_names


def is_record(kind: type) -> bool:
    """Whether capture sees all the code that reads and writes the attributes of a class's instances."""
    return kind is SimpleNamespace or qualified_name(kind) == "argparse.Namespace" or is_worth_interpreting(kind)


def is_bare_record(kind: type) -> bool:
    """Whether the host can hold instances of a class without ever running the user's code."""
    members = (member for base in kind.__mro__[:-1] for member in vars(base).values())
    functions = (getattr(member, "fget", getattr(member, "__func__", member)) for member in members)
    return not any(is_user_function(function) and function.__code__.co_filename != "<string>" for function in functions)
