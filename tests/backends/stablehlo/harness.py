"""Runs graphs and functions on XLA. A compile costs much more than a run, so each holds many cases."""

import numpy as np
import pytest

import clearwing as cw
from clearwing.driver.pipeline import Compilation
from clearwing.driver.settings import Settings
from tests.oracle import check

jax = pytest.importorskip("jax")

from jax.extend.backend import get_backend, get_compile_options  # noqa: E402
from jax.extend.mlir import ir  # noqa: E402
from jax.interpreters import mlir  # noqa: E402
from jaxlib.mlir.dialects import stablehlo  # noqa: E402

from clearwing.driver.backends import xla, xla_memory  # noqa: E402

QUICK = {"xla_backend_optimization_level": 0}


def runner(graph, options=QUICK):
    settings = Settings(backend="xla", xla_options=options)
    return xla.XlaRunner(Compilation(settings, settings.options()), graph)


def run(compiled, inputs, symbols=()):
    """The results as XLA alone gives them, or None if a check fails."""
    results = compiled.run(inputs, symbols, xla.default_device())
    return results and xla_memory.on_host(results, (), inputs)


def agrees(function, *args, raises=None, exact=False, **options):
    """The oracle's check, which also makes sure that a call that does not raise never needs NumPy to finish it."""
    if not hasattr(function, "py_func"):
        function = cw.jit(function, backend="xla", strict=True, xla_options=QUICK)
    with pytest.MonkeyPatch.context() as patch:
        if raises is None:
            patch.setattr(xla.evaluator, "runner", lambda graph: pytest.fail("a check failed in XLA"))
        return check(function, *args, raises=raises, exact=exact, **options)


def module_of(jitted):
    return jitted.dispatcher.variants[0].compilation.product("stablehlo").module


def normal(*shape, seed=0, dtype=float):
    values = np.random.default_rng(seed).normal(size=(2, *shape))
    return (values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]).astype(dtype)


def execute(text, operands):
    """Compiles a module's text with XLA's own client, as a program that has never heard of Clearwing would."""
    client = get_backend()
    options = get_compile_options(1, 1, env_options_overrides=QUICK)
    with jax.enable_x64(True):
        executable = client.compile_and_load(text, client.local_devices()[:1], options)
        return [np.asarray(result) for result in executable.execute([jax.device_put(np.asarray(x)) for x in operands])]


def parse_in_mlir(text):
    with mlir.make_ir_context():
        return ir.Module.parse(text)


def interpret(text, operands):
    """Runs a module on StableHLO's reference interpreter."""
    module = parse_in_mlir(text)
    with module.context, ir.Location.unknown():
        given = [mlir.ir_attribute(np.asarray(x)) for x in operands]
        return [np.array(result) for result in stablehlo.eval_module(module, given)]
