"""The compiler settings and the small routines that the ports share."""

import numpy as np
from numba import njit

SAFE = {"reassoc", "contract", "nsz", "arcp"}
FINITE = SAFE | {"nnan", "ninf"}  # Only for programs that never meet NaN or inf.
serial = njit(fastmath=SAFE, error_model="numpy")
threaded = njit(fastmath=SAFE, error_model="numpy", parallel=True)
inlined = njit(fastmath=SAFE, error_model="numpy", inline="always")
finite = njit(fastmath=FINITE, error_model="numpy")
f32 = np.float32
CHUNKS = 16  # Partial sums, where threads reduce into an array.


@inlined
def chunk(c, n):
    return np.int64(c) * n // CHUNKS, (np.int64(c) + 1) * n // CHUNKS


@serial
def dot(a, b):
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@finite
def largest(row):
    top = row[0]
    for j in range(len(row)):
        top = row[j] if row[j] > top else top
    return top


@serial
def mean_and_variance(values):
    total = squares = 0.0
    for i in range(len(values)):
        total += values[i]
    mean = total / len(values)
    for i in range(len(values)):
        squares += (values[i] - mean) ** 2
    return mean, squares / len(values)
