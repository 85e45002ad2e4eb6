"""Functions of Python and NumPy that need no host call, though the compiler has no formula for them."""

import numpy as np
import pytest
from numpy.polynomial import chebyshev, hermite, laguerre, legendre, polynomial

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


@pytest.mark.parametrize("count", [1, 2, 6, 25])
@pytest.mark.parametrize(
    "series", [polynomial.polyval, chebyshev.chebval, legendre.legval, hermite.hermval, laguerre.lagval]
)
def test_a_series_is_compiled_as_numpy_writes_it(series, count):
    assert not Scheduled(lambda x, c: series(x, c) + x, random(300) / 10, random(count), exact=True).all(st.HostCall)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, c: chebyshev.chebval2d(x, x[::-1], c),
        lambda x, c: polynomial.polygrid2d(x, x[:9], c),
        lambda x, c: legendre.legvander(x, 20),
        lambda x, c: polynomial.polyval(x[0], c),
        lambda x, c: polynomial.polyval([1, 2], [1, 2, 3]),
        lambda x, c: chebyshev.chebval(x[:5], c, tensor=False),
        lambda x, c: legendre.legvander(x, -1),
        lambda x, c: chebyshev.chebval2d(x, x[1:], c),
    ],
)
def test_the_other_forms_of_a_series(function):
    check(function, random(30) / 10, random(4, 5), raises=...)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i8", "u8"])
def test_the_ones_of_a_binary_numeral_are_counted_natively(dtype):
    numbers = np.random.default_rng(0).integers(-(2**63), 2**63, 100).astype(dtype)
    numbers[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    made = Scheduled(lambda a: np.array([bin(n).count("1") - f"{n:08b}".count("1") * 300 for n in a]), numbers)
    assert not made.all(st.HostCall)
    check(lambda a: (bin(a[2]), bin(int(a[3] % 100)).count("0"), bin(a[4])[2:]), numbers)
