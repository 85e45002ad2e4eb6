"""The few ufuncs of `scipy.special` that are short formulas, which can then fuse with the code around them."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.convert import as_array
from clearwing.array.error_function import complement, error_function
from clearwing.array.traced import Traced
from clearwing.capture.context import Arguments, Keywords

_FORMULAS: dict[str, Callable[[Any], Any]] = {
    "erf": error_function,
    "erfc": complement,
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "logit": lambda p: np.where(abs(p - 0.5) < 0.2, 2 * np.arctanh(2 * p - 1), np.log(p / (1 - p))),
    "ndtr": lambda x: 0.5 * complement(x * -np.sqrt(0.5)),
}


def formula_of(function: Any, arguments: Arguments, keywords: Keywords) -> Callable[[], Any] | None:
    """What traces this call, if it gives one traced real argument to one of these functions."""
    special = sys.modules.get("scipy.special")
    name = getattr(function, "__name__", None)
    if name not in _FORMULAS or function is not getattr(special, name, None) or len(arguments) != 1 or keywords:
        return None
    (x,) = arguments
    if not isinstance(x, Traced) or x.element not in (np.float32, np.float64):
        return None
    return functools.partial(_in_double_precision, _FORMULAS[name], x)


def _in_double_precision(formula: Callable[[Any], Any], x: Traced) -> Any:
    result = formula(as_array(x, float)).astype(x.element)
    return result if result.ndim else result[()]
