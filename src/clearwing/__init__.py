"""Clearwing: a JIT compiler for NumPy and Array API programs."""
