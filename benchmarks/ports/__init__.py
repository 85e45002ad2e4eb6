"""Programs rewritten for Numba as an expert would: fused loops, threads and safe fastmath.

A port is the function of the program's name in its suite's module here. It has the original's arguments, results and
in-place effects.
"""
