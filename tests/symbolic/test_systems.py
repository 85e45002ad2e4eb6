import itertools
import random

from clearwing.symbolic import Symbol, evaluate, floor_divide, maximum, minimum, wrap
from clearwing.symbolic.systems import is_impossible


def test_mirrored_triangles_never_meet():
    n = Symbol("n", 0)
    i, j = Symbol("i", 0, n - 1), Symbol("j", 0, n - 1)
    k, m = Symbol("k", 0, maximum(n - i - 1, 0) - 1), Symbol("m", 0, n - j - 2)
    rows, columns = i + 1 + k - j, i - (j + 1 + m)
    assert is_impossible([rows, -rows, columns, -columns])
    assert not is_impossible([rows, -rows])


def test_what_is_called_impossible_has_no_solution():
    rng, proved = random.Random(0), 0
    for _ in range(400):
        x = Symbol("x", -3, 4)
        y, z = Symbol("y", 0, x + 2), Symbol("z", x - 2, 3)
        atoms = [x, y, z, x * y, minimum(x, z + 1), maximum(y, 2), floor_divide(x + z, 3), wrap(z, 5)]
        margins = [sum(rng.randint(-3, 3) * a for a in rng.sample(atoms, 2)) + rng.randint(-4, 3) for _ in range(3)]
        if is_impossible(margins):
            proved += 1
            for a, b, c in itertools.product(range(-3, 5), range(7), range(-5, 4)):
                if b <= a + 2 and c >= a - 2:
                    assert any(evaluate(margin, {x: a, y: b, z: c}.get) < 0 for margin in margins), margins
    assert proved > 100
