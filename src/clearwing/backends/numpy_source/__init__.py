"""Prints a graph as Python source: on whole arrays for NumPy, or as loops over elements for Numba."""

from clearwing.backends.numpy_source.formulas import format_formula
from clearwing.backends.numpy_source.numba_program import print_numba
from clearwing.backends.numpy_source.numpy_program import print_numpy
from clearwing.backends.numpy_source.source import Mapped, Source

__all__ = ["Mapped", "Source", "format_formula", "print_numba", "print_numpy"]
