"""The built-in and standard functions that capture has to understand itself, by identity."""

from clearwing.capture.builtins import aggregates, introspection, iterators, operations, records, resources
from clearwing.capture.builtins.table import HANDLERS, TAKES_VARIANTS

__all__ = [
    "HANDLERS",
    "TAKES_VARIANTS",
    "aggregates",
    "introspection",
    "iterators",
    "operations",
    "records",
    "resources",
]
