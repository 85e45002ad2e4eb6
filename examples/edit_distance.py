"""Dynamic programming, as plain loops over elements."""

import numpy as np

import clearwing as cw


@cw.jit
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int32)
    table[:, 0], table[0, :] = np.arange(len(a) + 1), np.arange(len(b) + 1)
    for i, x in enumerate(a, start=1):
        for j, y in enumerate(b, start=1):
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + (x != y))
    return table[-1, -1]


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print(edit_distance(*rng.integers(0, 4, (2, 500))), "edits between two random strands of DNA")
