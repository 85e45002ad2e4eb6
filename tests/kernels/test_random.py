"""Random kernels, free of races by construction, against the simulator."""

import random
import runpy

import numpy as np
import pytest

import clearwing as cw
from tests.kernels.harness import assert_like_the_simulator

START = """\
import numpy as np
import clearwing as cw

@cw.func
def fold(row, n):
    total = row[0]
    for k in range(n % 4):
        total += row[k]
    return total

@cw.kernel
def kernel(item, out, x, sums, tile):
    group, i, own = item.get_group(), item.get_global_linear_id(), item.get_local_linear_id()
    g, size, private = group.get_group_linear_id(), len(tile), cw.PrivateArray(4, np.int64, fill_zeros=True)
    a, b, c, u, v = x[i], x[g], np.int64(1), x[0], x[g + 1]
"""
SAME = ["u", "v", "x[g]", "x[u % 5]", "np.int64(g)", "np.int64(3)"]
OWN = ["a", "b", "c", "x[i]", "np.int64(own)", "private[a % 4]", "private[1]", "out[i, 0]", "fold(private, b)"]


class Writer:
    """`together` says that all items of a group are at the same place, so that they can exchange values."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def number(self, same=False):
        left, right = self.random.choices(SAME if same else SAME + 2 * OWN, k=2)
        return f"(({left} {self.random.choice('+-*^')} {right}) % {self.random.choice([3, 5, 11])})"

    def block(self, depth, together, leaves=False):
        count = self.random.randint(1, 3) if depth else 5
        return ["    " + line for _ in range(count) for line in self.statement(depth, together, leaves)]

    def statement(self, depth, together, leaves):
        pick, number = self.random.choice, self.number
        if depth < 3 and self.random.random() < 0.45:
            same = together and self.random.random() < 0.6
            head = pick(["if {} < 2:", "if {} < 2:", f"for k{depth} in range({{}} % 4):"]).format(number(same))
            if head.startswith("for"):
                return [head, *self.block(depth + 1, same, leaves=not same)]
            return [head, *self.block(depth + 1, same, leaves), "else:", *self.block(depth + 1, same, leaves)]
        wait = "cw.group_barrier(group)"
        exchange = [f"tile[own] = {number()}", wait, f"{pick('abc')} += tile[(own + {number()}) % size]", wait]
        choices = [
            [f"{pick('abc')} = {number()}"],
            [f"private[{number()} % 4] += {number()}"],
            [f"out[i, {pick('012')}] += {number()}"],
            [f"cw.AtomicRef(sums, {number()}).fetch_add({number()})"],
            *([[f"if {number()} == 1:", f"    {pick(['break', 'continue'])}"]] if leaves else []),
            *([exchange, exchange, [f"{pick('uv')} = {number(same=True)}"]] if together else []),
        ]
        return pick(choices)


def check(seed, device, folder):
    lines = [*Writer(seed).block(0, together=True), "    out[i, 3] = a + 13 * b + 169 * c + u + v + private.sum()"]
    (path := folder / f"kernel{seed}.py").write_text(START + "\n".join(lines))
    space = [cw.NdRange(39, 13), cw.NdRange((4, 8), (2, 4)), cw.NdRange(32, 16)][seed % 3]
    n, tile = np.prod(space.global_shape), cw.LocalAccessor(np.prod(space.local_shape), np.int64)
    args = np.zeros((n, 4), np.int64), np.random.default_rng(seed).integers(0, 50, n), np.zeros(11, np.int64), tile
    assert_like_the_simulator(runpy.run_path(str(path))["kernel"], space, *args, device=device)


@pytest.mark.parametrize("seed", range(3))
def test_a_few(seed, tmp_path):
    check(seed, "cpu", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "opencl", "cuda"])
@pytest.mark.parametrize("seed", range(3, 60))
def test_many(seed, device, tmp_path):
    check(seed, device, tmp_path)
