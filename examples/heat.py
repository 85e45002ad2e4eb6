"""Heat spreading through a plate from one hot edge: a time loop with slices and in-place writes."""

import numpy as np

import clearwing as cw


@cw.jit(strict=True)
def diffuse(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u.mean()


if __name__ == "__main__":
    plate = np.zeros((400, 400))
    plate[0] = 100.0
    expected = plate.copy()

    mean = diffuse(plate, 200)
    diffuse.py_func(expected, 200)

    np.testing.assert_array_equal(plate, expected)
    print(f"The mean temperature is {mean:.3f}, and every cell agrees with NumPy.")
