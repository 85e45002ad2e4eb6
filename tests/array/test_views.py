import itertools

import numpy as np
import pytest

from clearwing.ir import ops
from tests.array.harness import Traces, agree, layouts, numbers, via

SHAPES = [(24,), (-1,), (6, 4), (2, 12), (4, -1), (2, 3, 2, 2), (1, 2, 1, 12), (4, 3, 2), (5, -1), (-1, -1), (0, -1)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_reshape_is_a_view_when_numpy_gives_one(shape):
    for array, order in itertools.product([*layouts(2, 3, 4)[:4], numbers(2, 5, 4)[:, :3]], "CF"):
        agree(lambda a: a.reshape(shape, order=order), array, may_refuse=not array.flags[order])
        agree(lambda a: np.reshape(a, shape, order=order, copy=False), array)


def test_reshape_with_run_time_extents():
    def write_through(a, rows, columns):
        flat = a[:rows, :columns].reshape(-1)
        before = flat[::2] + 0
        flat += 100
        a[0] *= 2
        return before, flat, a[:rows, :columns].ravel(), a[:rows, 0].ravel()

    for rows, columns in itertools.product((0, 1, 2), (1, 2, 4)):
        agree(write_through, numbers(3, 4), rows, columns)
        agree(lambda a, r, c: a.reshape(r, c), numbers(4), rows, columns)


def test_dense_reshapes_are_decided_while_tracing():
    traced = Traces(lambda a: (a.reshape(-1), a.reshape(a.shape[0], -1), (a + 1).ravel()), [numbers(2, 3, 4)], True)
    assert ops.If() not in traced.ops()


@pytest.mark.parametrize(
    "function",
    [
        lambda a: (a.T, a.transpose(1, 0, 2), np.transpose(a, (-1, 0, 1)), a.transpose(), a.T + 0),
        lambda a: a.transpose(0, 1),
        lambda a: a.transpose(0, 0, 1),
        lambda a: (a.ravel(), a.ravel("F"), a.flatten(), a.flatten("F"), a[0].ravel(), a[0, 0, 0].ravel()),
        lambda a: (a.ravel("K"), a.ravel("A"), a.reshape(6, 4, order="A"), a.reshape(24, copy=True)),
        lambda a: (np.broadcast_to(a, (5, 2, 3, 4)), np.broadcast_to(a[:, :1], (2, 7, 4)) + 1),
        lambda a: np.broadcast_to(a, (3, 4)),
        lambda a: (np.expand_dims(a, (0, -1)), np.expand_dims(a, 2), a[:1, :, None].squeeze((0, 2))),
        lambda a: a.squeeze(0),
        lambda a: (np.concatenate([a, a]), np.concatenate((a, a[..., :1] > 2), -1), np.concatenate([a, a.T], None)),
        lambda a: (np.concatenate([a, a.copy()], 1), np.concatenate([a[0, 0], [1, 2]], dtype="f4")),
        lambda a: np.concatenate([a, a[:, :1]]),
        lambda a: np.concatenate([a, a[0]]),
        lambda a: np.concatenate([a[1], a[0]], dtype=int),
        lambda a: np.concatenate([a[1, 0, :2], a[0, 0, :2]], out=a.copy()[0, 0]),
        lambda a: (np.stack([a, a]), np.stack([a, -a], -1), np.stack([a[0, 0, 0], 2]), np.stack(a)),
        lambda a: np.stack([a, a[:1]]),
        lambda a: (a.view(), a.view(np.int64), a.copy().view(np.uint8), a.copy().view(complex), a[0, 0, 0].view("i8")),
        lambda a: (a.real, a.imag + 0, a.conj(), np.real(a[0, 0, 0]), a[0, 0, 0].imag),
        lambda a: (a.copy(), np.copy(a), a.copy("F"), a.copy("K"), a.astype("f4"), a.astype(float, copy=False)),
        lambda a: (via(np.array)(a), via(np.asarray)(a), via(np.asarray)(a, "f4"), via(np.array)(a, ndmin=5)),
        lambda a: (via(np.ascontiguousarray)(a), via(np.asfortranarray)(a), via(np.asarray)(a, order="C")),
        lambda a: via(np.array)(a, copy=False, order="C"),
        lambda a: a.astype(int, casting="safe"),
        lambda a: (np.zeros_like(a), np.ones_like(a, int, "C"), np.full_like(a, 2.5), np.zeros_like(a, shape=(2, 2))),
        lambda a: (a.shape, a.size, a.ndim, a.nbytes, a.strides, np.size(a, 1), a.flags.c_contiguous, a.flags["F"]),
        lambda a: (a.item(5), a.item(1, 2, 3), a[:1, :1, :1].item(), a[0, 0, 0].item(), a[0, 0, 0].astype(int)),
        lambda a: a.item(),
        lambda a: a.fill(3),
    ],
)
def test_functions_on_every_layout(function):
    for array in layouts(2, 3, 4)[:4]:
        agree(function, array, modes=(False,))
    for array in layouts(2, 3, 4)[:2]:
        if "stack" not in function.__code__.co_names:
            agree(function, array, modes=(True,), may_refuse=True)


def test_copies_of_broadcast_arrays():
    array = layouts(2, 3, 4)[-1]
    agree(lambda a: (np.copy(a), a.astype(int), np.zeros_like(a), np.concatenate([a, a]), a.ravel()), array)
    agree(lambda a: (a.reshape(2, 12), a.reshape(6, 4)), array, modes=(False,))


def test_parts_of_complex_arrays():
    def parts(z):
        z.real = z.imag
        z.imag[0] = 5
        return z.real, z.imag, z.conj(), z[0, 0].imag, (z * 2).real + 0, np.imag(z.T)

    for array in layouts(2, 3, dtype=np.complex64)[:4]:
        agree(parts, array * (1 + 2j))
    agree(lambda a: a.imag.fill(1), numbers(2, 3))
    agree(lambda a: setattr(a, "imag", 1), numbers(2, 3))


def test_assigning_a_shape():
    def fold(a, shape):
        local = a + 1
        local.shape = shape
        return local

    for array, shape in itertools.product(layouts(2, 6)[:2], [(3, 4), (2, 2, 3), (5,)]):
        agree(fold, array, shape)


def test_squeeze_and_tolist():
    agree(lambda a: (a.squeeze(), a.tolist(), a[0, 0, 0].squeeze()), numbers(2, 1, 3), modes=(False,))


@pytest.mark.parametrize(
    "function",
    [
        lambda n, x: (via(np.zeros)(n), via(np.ones)((2, n), "i1", "F"), via(np.zeros)(()), via(np.full)([n], x)),
        lambda n, x: (via(np.full)((2, 2), [n, 1]), via(np.full)(2, x, np.int8), via(np.full)(2, n, np.uint8)),
        lambda n, x: via(np.zeros)(x),
        lambda n, x: via(np.zeros)((n + 2**40, 2**40)),
        lambda n, x: (
            via(np.array)([n, x]),
            via(np.array)([[n, 1], (2, 3)], "f4"),
            via(np.array)(n),
            via(np.array)([]),
        ),
        lambda n, x: via(np.array)([n, x], np.uint8),
        lambda n, x: via(np.array)([[n], [x, x]]),
        lambda n, x: via(np.array)([np.float32(1), n > 0, via(np.int8)(n)]),
        lambda n, x: (via(np.float32)(x), via(np.int32)(x), via(np.bool_)(n), via(np.float64)([n, n])),
        lambda n, x: via(np.uint8)(n),
        lambda n, x: (
            via(np.arange)(n),
            via(np.arange)(1, n, 2),
            via(np.arange)(n, -4, -3),
            via(np.arange)(9, 0, n - 1),
        ),
        lambda n, x: via(np.arange)(0, 5, n),
        lambda n, x: (via(np.arange)(-0.0, n, 0.5), via(np.arange)(0, n, np.inf)),
        lambda n, x: (via(np.arange)(x), via(np.arange)(-1, n, 0.3), via(np.arange)(x, 9, 0.7, "f4")),
        lambda n, x: (via(np.arange)(n, dtype=float), via(np.arange)(n, dtype="i1"), via(np.arange)(0, 9, x, int)),
        lambda n, x: (via(np.arange)(np.int32(2), n), via(np.arange)(np.float32(0.1), n), via(np.arange)(stop=n)),
    ],
)
def test_creation(function):
    for n in (3, 0, -2):
        agree(function, n, 2.5, exact=True)
