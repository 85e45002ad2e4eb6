"""The tracer, which owns all array semantics. Importing the package fills the registry."""

from clearwing.array import (
    attributes,
    creation,
    error_function,
    functions,
    indexing,
    moments,
    namespace,
    operators,
    products,
    python_builtins,
    python_math,
    reductions,
    reshaping,
    selection,
    ufuncs,
    views,
)

__all__ = [
    "attributes",
    "creation",
    "error_function",
    "functions",
    "indexing",
    "moments",
    "namespace",
    "operators",
    "products",
    "python_builtins",
    "python_math",
    "reductions",
    "reshaping",
    "selection",
    "ufuncs",
    "views",
]
