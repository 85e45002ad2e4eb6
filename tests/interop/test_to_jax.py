"""`cw.to_jax`: NumPy code inside JAX's transformations."""

import numpy as np
import pytest

import clearwing as cw
from tests.backends.stablehlo.harness import jax, normal

jnp = jax.numpy


def smooth(state, rate, steps):
    u = state["u"].copy()
    for _ in range(steps):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
    return {"u": u, "peak": u.argmax()}


def test_merges_into_the_surrounding_module():
    u, inner = normal(8, dtype=np.float32), cw.to_jax(smooth)
    outer = jax.jit(lambda u, rate: inner({"u": jnp.tanh(u)}, rate, 30) | {"again": inner({"u": u}, 0.1, 30)["u"]})
    text = outer.lower(u, 0.25).as_text()
    assert "stablehlo.while" in text and "custom_call" not in text
    result, expected = outer(u, 0.25), smooth({"u": np.tanh(u)}, 0.25, 30)
    assert (result["u"].dtype, result["peak"].dtype, result["peak"]) == (np.float32, np.int32, expected["peak"])
    np.testing.assert_allclose(result["u"], expected["u"], atol=1e-5)
    np.testing.assert_allclose(result["again"], smooth({"u": u}, 0.1, 30)["u"], atol=1e-5)


def test_alone_and_with_64_bit_types():
    a, b = normal(3, 3), normal(3, seed=1)
    with jax.enable_x64(True):
        x = cw.to_jax(lambda a, b: np.linalg.solve(a, b))(a, jnp.asarray(b))
    assert isinstance(x, jax.Array)
    np.testing.assert_allclose(x, np.linalg.solve(a, b), rtol=1e-12)


def test_vmap_and_a_traced_count():
    def repeated(x, count):
        for _ in range(count):
            x = x * 2
        return x

    batched = jax.vmap(cw.to_jax(repeated), (None, 0))(jnp.ones(2), jnp.arange(3))
    assert batched.tolist() == [[1, 1], [2, 2], [4, 4]]


def test_a_derivative_is_a_clear_error():
    with pytest.raises(TypeError, match="cannot differentiate"):
        jax.grad(cw.to_jax(lambda x: (x * x).sum()))(jnp.ones(2))


def test_a_write_to_an_argument_is_a_clear_error():
    def clear(x):
        x[0] = 0
        return x

    with pytest.raises(cw.Unsupported, match=r"test_to_jax.py:\d+: .*writes to the argument `x`"):
        jax.jit(cw.to_jax(clear))(jnp.ones(2))


def test_a_value_that_capture_needs_is_never_taken_from_a_stand_in():
    for axis in (jnp.int32(1), jnp.ones(1, int)):
        with pytest.raises(cw.Unsupported, match="while compiling"):
            cw.to_jax(lambda x, axis: x.sum(axis=int(axis.sum())))(jnp.ones((2, 2)), axis)
