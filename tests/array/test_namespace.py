"""The Array API namespace against `array-api-strict`, function by function."""

import inspect

import array_api_strict as strict
import numpy as np
import pytest

from clearwing.array import namespace
from clearwing.array.convert import as_array
from clearwing.array.namespace.protocol import StandardTrace
from clearwing.array.traced import Traced
from clearwing.ir.evaluate import Evaluator

rng = np.random.default_rng(0)
SQUARE = rng.standard_normal((3, 3)) + 3 * np.eye(3)
SAMPLES = {
    "m": rng.standard_normal((3, 4)),
    "p": rng.random((3, 4)).astype(np.float32),
    "v": rng.standard_normal(4),
    "i": rng.integers(0, 3, (3, 4)),
    "small": rng.integers(0, 3, 4).astype(np.uint8),
    "z": rng.standard_normal((3, 4)) + 1j * rng.standard_normal((3, 4)),
    "mask": rng.random((3, 4)) < 0.5,
    "square": SQUARE,
    "definite": SQUARE @ SQUARE.T,
}

CALLS = {
    "all": lambda f, i: f(i, axis=0),
    "any": lambda f, mask: f(mask, keepdims=True),
    "arange": lambda f, xp: f(1, 9, 2, dtype=xp.float32),
    "argmax": lambda f, m: f(m, axis=1, keepdims=True),
    "argmin": lambda f, m: f(m),
    "argsort": lambda f, i: (f(i), f(i, axis=0, descending=True)),
    "asarray": lambda f, xp, m: (f([[1, 2]]), f(m, dtype=xp.float32, device=m.device, copy=True)),
    "astype": lambda f, xp, m: f(m, xp.int32, copy=False),
    "broadcast_arrays": lambda f, m, v: f(m, v),
    "broadcast_shapes": lambda f: f((2, 1), (3,)),
    "broadcast_to": lambda f, v: f(v, (2, 4)),
    "can_cast": lambda f, xp, p: (f(p, xp.float64), f(xp.int64, xp.int8)),
    "clip": lambda f, m, v, small: (f(m, -0.5, v**2), f(m, max=0.0), f(small, -5, 1)),
    "concat": lambda f, m, p: (f([m, p], axis=1), f([m, p], axis=None)),
    "count_nonzero": lambda f, i: (f(i), f(i, axis=1)),
    "cumulative_prod": lambda f, v: f(v, include_initial=True),
    "cumulative_sum": lambda f, m, small: (f(m, axis=1), f(small)),
    "diff": lambda f, m: (f(m, n=2), f(m, axis=0, prepend=m, append=None)),
    "empty": lambda f, xp: xp.zeros_like(f((2, 3), dtype=xp.int8)),
    "empty_like": lambda f, xp, p: xp.zeros_like(f(p)),
    "expand_dims": lambda f, m: f(m, axis=-1),
    "eye": lambda f, xp, m: (f(2), f(2, 3, k=1, dtype=xp.int8, device=m.device)),
    "finfo": lambda f, xp, p: (float(f(p).eps), float(f(xp.complex128).max)),
    "flip": lambda f, m: f(m, axis=0),
    "from_dlpack": lambda f, m: f(m),
    "full": lambda f: (f((2,), 1), f(2, 0.5)),
    "full_like": lambda f, p: f(p, 2.0),
    "iinfo": lambda f, xp, small: (f(small).max, f(xp.int16).min),
    "imag": lambda f, z: f(z),
    "isdtype": lambda f, p: (f(p.dtype, "real floating"), f(p.dtype, ("bool", "integral"))),
    "isin": lambda f, i, small: f(i, small[:1]),
    "linspace": lambda f, m: f(0, 1, 5, endpoint=False, device=m.device),
    "matmul": lambda f, m, v: f(m, v),
    "matrix_transpose": lambda f, m: (f(m), m.mT),
    "max": lambda f, m: f(m, axis=(0, 1)),
    "mean": lambda f, p: f(p, axis=0),
    "meshgrid": lambda f, v: f(v, v[:2], indexing="ij"),
    "min": lambda f, i: f(i, axis=1),
    "moveaxis": lambda f, m: f(m, 0, -1),
    "nonzero": lambda f, i: f(i),
    "ones": lambda f: f((2, 1)),
    "ones_like": lambda f, i: f(i),
    "permute_dims": lambda f, m: f(m, (1, 0)),
    "prod": lambda f, small: f(small),
    "real": lambda f, z: f(z),
    "repeat": lambda f, m, small: (f(m, 2), f(m, small, axis=1)),
    "reshape": lambda f, m: f(m, (-1, 2), copy=True),
    "result_type": lambda f, xp, p: f(p, xp.float64, 1.0) == xp.float64,
    "roll": lambda f, m: f(m, (1, -1), axis=(0, 1)),
    "round": lambda f, m: f(m * 3),
    "searchsorted": lambda f, xp, v: f(xp.sort(v), v, side="right"),
    "sort": lambda f, m, i: (f(i), f(m, axis=0, descending=True)),
    "squeeze": lambda f, m: f(m[:1, :], axis=0),
    "stack": lambda f, m, p: f([m, p], axis=-1),
    "std": lambda f, m: f(m, axis=1, correction=1),
    "sum": lambda f, xp, p: f(p, dtype=xp.float64),
    "take": lambda f, m, small: f(m, small, axis=0),
    "take_along_axis": lambda f, m, i: f(m, i, axis=0),
    "tensordot": lambda f, m: f(m, m, axes=([0], [0])),
    "tile": lambda f, v: f(v, (2, 2)),
    "tril": lambda f, m: f(m, k=1),
    "triu": lambda f, m: f(m, k=-1),
    "unique_all": lambda f, i: f(i),
    "unique_counts": lambda f, i: f(i).counts,
    "unique_inverse": lambda f, i: f(i).inverse_indices,
    "unique_values": lambda f, xp, i: xp.sort(f(i)),
    "unstack": lambda f, m: f(m, axis=1),
    "var": lambda f, p: f(p, keepdims=True, correction=0.5),
    "vecdot": lambda f, z, m: f(z, m, axis=-2),
    "where": lambda f, mask, m: f(mask, m, 0.0),
    "zeros": lambda f, xp: f(3, dtype=xp.bool),
    "zeros_like": lambda f, z: f(z),
    "__array_namespace_info__": lambda f: (f().capabilities()["boolean indexing"], len(f().dtypes(kind="integral"))),
    "linalg.cholesky": lambda f, definite: f(definite, upper=True),
    "linalg.cross": lambda f, square, definite: f(square, definite),
    "linalg.det": lambda f, square: f(square),
    "linalg.diagonal": lambda f, m: f(m, offset=1),
    "linalg.eigh": lambda f, definite: f(definite),
    "linalg.eigvalsh": lambda f, definite: f(definite),
    "linalg.inv": lambda f, square: f(square),
    "linalg.matmul": lambda f, square, m: f(square, m),
    "linalg.matrix_norm": lambda f, m: f(m, ord=2, keepdims=True),
    "linalg.matrix_power": lambda f, square: f(square, 3),
    "linalg.matrix_rank": lambda f, m: (f(m), f(m, rtol=0.5)),
    "linalg.matrix_transpose": lambda f, m: f(m),
    "linalg.outer": lambda f, v: f(v, v),
    "linalg.pinv": lambda f, m: f(m),
    "linalg.qr": lambda f, m: f(m.T, mode="complete"),
    "linalg.slogdet": lambda f, square: f(square),
    "linalg.solve": lambda f, square, m: f(square, m),
    "linalg.svd": lambda f, m, v: (f(m), f(m.T[v > 0], full_matrices=False)),
    "linalg.svdvals": lambda f, p: f(p),
    "linalg.tensordot": lambda f, m: f(m, m),
    "linalg.trace": lambda f, i: f(i, offset=1),
    "linalg.vecdot": lambda f, m, v: f(m, v),
    "linalg.vector_norm": lambda f, m: f(m, axis=0, ord=1),
    **{f"fft.{name}": lambda f, z: f(z, n=5, axis=0, norm="ortho") for name in ("fft", "ifft", "irfft", "hfft")},
    **{f"fft.{name}": lambda f, p: f(p) for name in ("rfft", "ihfft", "rfftn", "fftshift", "ifftshift")},
    **{f"fft.{name}": lambda f, z: f(z, s=(2, 4), axes=(0, 1)) for name in ("fftn", "ifftn", "irfftn")},
    **{f"fft.{name}": lambda f, xp: f(5, d=0.5, dtype=xp.float32) for name in ("fftfreq", "rfftfreq")},
}

# What `eig` returns is real or complex as the data decide, so a library that calls it runs on the host.
NOT_COMPILED = {"linalg.eig", "linalg.eigvals"}

STANDARD = [
    f"{prefix}{name}"
    for prefix, module in (("", strict), ("linalg.", strict.linalg), ("fft.", strict.fft))
    for name in module.__all__
    if inspect.isfunction(getattr(module, name)) and "strict_flags" not in name
]


class EagerTrace(StandardTrace):
    """Evaluates the graph so far whenever a value is demanded."""

    def __init__(self):
        super().__init__()
        self.evaluator, self.done = Evaluator(), 0

    def demand(self, value):
        nodes = self.builder.blocks[0].nodes
        for node in nodes[self.done :]:
            self.evaluator.run(node)
        self.done = len(nodes)
        return self.evaluator.values[value]


def function_of(xp, name):
    extension, _, last = name.rpartition(".")
    return getattr(getattr(xp, extension) if extension else xp, last)


def flattened(result):
    if isinstance(result, tuple | list):
        return [leaf for part in result for leaf in flattened(part)]
    if hasattr(result, "__dlpack__") and not isinstance(result, Traced):
        return [np.from_dlpack(result)]
    return [np.asarray(result.concrete() if isinstance(result, Traced) else result)]


def compare(name, run):
    """`run(xp, arrays)` in both namespaces."""
    with np.errstate(all="ignore"):
        expected = flattened(run(strict, {key: strict.asarray(array) for key, array in SAMPLES.items()}))
        with EagerTrace().active():
            actual = flattened(run(namespace, {key: as_array(array) for key, array in SAMPLES.items()}))
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-12, strict=True, err_msg=name)


@pytest.mark.parametrize("name", sorted(set(STANDARD) & set(CALLS)))
def test_function(name):
    def run(xp, arrays):
        available = {"f": function_of(xp, name), "xp": xp, **arrays}
        return CALLS[name](*(available[parameter] for parameter in inspect.signature(CALLS[name]).parameters))

    compare(name, run)


@pytest.mark.parametrize("name", sorted(set(STANDARD) - set(CALLS) - NOT_COMPILED))
def test_elementwise_function_on_each_dtype_that_it_takes(name):
    arity = getattr(np, name).nin
    taken = 0
    for key in ("m", "p", "i", "z", "mask"):
        try:
            with np.errstate(all="ignore"):
                getattr(strict, name)(*[strict.asarray(SAMPLES[key])] * arity)
        except (TypeError, ValueError):
            continue
        compare(name, lambda xp, arrays: getattr(xp, name)(*[arrays[key], xp.flip(arrays[key])][:arity]))
        taken += 1
    assert taken


def test_arrays_and_scalars_lead_to_the_namespace():
    assert namespace.__array_api_version__ == strict.__array_api_version__
    with EagerTrace().active():
        array = as_array(SAMPLES["m"])
        for value in (array, array.sum()):
            assert value.__array_namespace__() is namespace
            assert value.to_device(value.device) is value
        with pytest.raises(ValueError, match="not supported"):
            array.__array_namespace__(api_version="1999.12")
