"""Puts a printed module inside JAX's own, as a primitive. All uses of JAX's less public modules are in this file."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import ad, batching, mlir
from jax.lax import linalg
from jaxlib.mlir.dialects import func

from clearwing.backends.stablehlo import Function, Kind, Library, Module


@dataclass(frozen=True)
class Embedded:
    """A module as JAX sees it. `for_library` makes it anew with a platform's own routines, if it needs any."""

    module: Module = field(compare=False)
    for_library: Callable[[Library], Module] | None = field(default=None, compare=False)
    text: str = field(init=False)  # Equal texts share JAX's compilations.

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", self.module.text)

    def __repr__(self) -> str:
        return self.module.graph.name

    def __call__(self, *operands: Any) -> list[Any]:
        results: list[Any] = _PRIMITIVE.bind(*operands, program=self)
        return results


def is_tracer(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def _result_types(*operands: Any, program: Embedded) -> list[Any]:
    return [jax.core.ShapedArray(shape, dtype) for dtype, shape in program.module.results]


def _lower(context: Any, *operands: Any, program: Embedded) -> Any:
    outer, module = context.module_context, program.module
    if program.for_library is not None and len(outer.platforms) == 1:
        module = program.for_library(library_for(outer.platforms[0]))
    name = mlir.merge_mlir_modules(
        outer.module, module.graph.name, ir.Module.parse(module.text), dst_symtab=outer.symbol_table
    )
    return func.CallOp(outer.symbol_table[name].type.results, ir.FlatSymbolRefAttr.get(name), list(operands)).results


@functools.lru_cache(maxsize=64)
def _alone(program: Embedded) -> Any:
    return jax.jit(lambda *operands: program(*operands))  # noqa: PLW0108


def _map_over_batch(operands: Sequence[Any], axes: Sequence[int | None], program: Embedded) -> tuple[Any, list[int]]:
    mapped = {k: jnp.moveaxis(x, axis, 0) for k, (x, axis) in enumerate(zip(operands, axes)) if axis is not None}
    results = jax.lax.map(lambda one: program(*(one.get(k, x) for k, x in enumerate(operands))), mapped)
    return results, [0] * len(results)


def _refuse_derivative(*arguments: Any, program: Embedded, **options: Any) -> Any:
    raise TypeError(
        f"cannot differentiate `{program}`: `clearwing.to_jax` gives JAX a compiled module, which has no derivative. "
        "Define one with `jax.custom_jvp` or `jax.custom_vjp`, or use `jax.lax.stop_gradient` on its arguments."
    )


_PRIMITIVE = Primitive("clearwing")
_PRIMITIVE.multiple_results = True
_PRIMITIVE.def_abstract_eval(_result_types)
_PRIMITIVE.def_impl(lambda *operands, program: _run_now(program, operands))
mlir.register_lowering(_PRIMITIVE, _lower)
batching.fancy_primitive_batchers[_PRIMITIVE] = lambda _, *arguments, **options: _map_over_batch(*arguments, **options)
ad.primitive_jvps[_PRIMITIVE] = _refuse_derivative


def _run_now(program: Embedded, operands: Sequence[Any]) -> Any:
    with jax.disable_jit(False):
        return _alone(program)(*operands)


_FACTORISATIONS: dict[str, Callable[..., Sequence[Any]]] = {
    "solve": lambda a, b: [jnp.linalg.solve(a, b)],
    "slogdet": jnp.linalg.slogdet,
    "cholesky": lambda a: [linalg.cholesky(a, symmetrize_input=False)],
    "qr": lambda a, complete: linalg.qr(a, full_matrices=complete),
    "eigh": lambda a, lower: linalg.eigh(a, lower=lower, symmetrize_input=False)[::-1],
    "svd": lambda a, full: linalg.svd(a, full_matrices=full),
    "singular_values": lambda a: [linalg.svd(a, compute_uv=False)],
}


def library_for(platform: str) -> Library:
    """JAX's lowerings of the factorisations, which call LAPACK or cuSOLVER, and register those as they go."""

    def define(symbol: str, name: str, kinds: Sequence[Kind], options: Mapping[str, bool]) -> Function:
        with jax.enable_x64(True), jax.default_matmul_precision("highest"):
            function = jax.jit(lambda *operands: list(_FACTORISATIONS[name](*operands, **options)))
            lowered = function.trace(*abstract(kinds)).lower(lowering_platforms=(platform,))
        results = [Kind(np.dtype(result.dtype), result.shape) for result in lowered.out_info]
        return Function(_as_private_functions(lowered.as_text(), symbol), results)

    return define


def _as_private_functions(module: str, symbol: str) -> str:
    """A module's functions, with `symbol` for `main` and before each other name."""
    lines = module.strip().splitlines()[1:-1]
    text = "\n".join(lines).replace("func.func public", "func.func private")
    names = {name: f"{symbol}_{name}" for name in re.findall(r"func\.func private @([\w.$]+)", text)} | {"main": symbol}
    return re.sub(r"@([\w.$]+)", lambda found: f"@{names.get(found[1], found[1])}", text)


def abstract(kinds: Sequence[Kind]) -> list[Any]:
    return [jax.ShapeDtypeStruct(shape, dtype) for dtype, shape in kinds]


def default_device() -> Any:
    chosen = jax.config.jax_default_device
    return jax.local_devices(backend=chosen)[0] if chosen is None or isinstance(chosen, str) else chosen
