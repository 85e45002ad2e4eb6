"""Compiles a graph with XLA, through StableHLO and JAX, and runs it with NumPy's contract.

The stage `stablehlo` makes a `Hosted` module, and the stage `xla` an `Executable`, which has the HLO.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from clearwing.backends.stablehlo import Hosted, Module, Rounding, Slot, hosted_module, sizing_symbols
from clearwing.capture.boundary.results import existing_arrays
from clearwing.driver.backends import evaluator
from clearwing.driver.backends.xla_bridge import Embedded, abstract, default_device, library_for
from clearwing.driver.backends.xla_devices import front
from clearwing.driver.backends.xla_memory import View, addresses, on_host
from clearwing.driver.pipeline import Compilation, CompilerBug, optimize
from clearwing.ir import ops
from clearwing.ir.graph import Graph
from clearwing.ir.types import DType, Opaque, Ref
from clearwing.support.errors import GuardFailed, Rerun
from clearwing.support.options import Math

__all__ = ["Executable", "XlaRunner", "build", "front", "sizing_symbols"]

_DEFAULT_OPTIONS = {"xla_allow_excess_precision": False}  # It would drop the rounding between two `float16` ops.


class Executable:
    """A module, compiled for one device."""

    def __init__(self, module: Module, device: Any, options: Mapping[str, Any]) -> None:
        self.module, self.device = module, device
        program = Embedded(module)

        def main(*operands: Any) -> list[Any]:
            return program(*operands)

        main.__name__ = module.graph.name
        with jax.enable_x64(True), jax.default_device(device), jax.disable_jit(False):
            self._lowered = jax.jit(main, keep_unused=True).lower(*abstract(module.parameters))
            self._compiled = self._lowered.compile({**_DEFAULT_OPTIONS, **options})

    def original_hlo(self) -> str:
        """What XLA is given. `module.node_named` finds the node of each `op_name`."""
        text: str = self._lowered.as_text(dialect="hlo", debug_info=True)
        return text

    def optimized_hlo(self) -> str:
        """What XLA runs, with the same names."""
        text: str = self._compiled.as_text()
        return text

    def __call__(self, operands: Sequence[Any]) -> list[Any]:
        with jax.enable_x64(True):
            outputs: list[Any] = self._compiled(*operands)
        return outputs


class XlaRunner:
    """Runs on the device that was JAX's default when it was made, or on one that is named."""

    def __init__(self, compilation: Compilation, graph: Graph, existing: Collection[int] = ()) -> None:
        self.compilation, self.graph, self.existing = compilation, graph, existing
        self._programs: dict[Any, tuple[Hosted, Executable]] = {}
        self.program(default_device())

    def program(self, device: Any) -> tuple[Hosted, Executable]:
        if device not in self._programs:
            compilation, options = self.compilation, self.compilation.settings.xla_options or {}
            library, rounding = library_for(device.platform), _rounding(compilation.options.math, device.platform)
            hosted = compilation.run("stablehlo", partial(hosted_module, self.graph, library, rounding))
            self._programs[device] = hosted, compilation.run("xla", partial(Executable, hosted.module, device, options))
        return self._programs[device]

    def __call__(self, inputs: Sequence[Any], symbols: Sequence[int], threads: int, /) -> Sequence[Any]:
        results = self.run(inputs, symbols, default_device())
        if results is None:
            return evaluator.runner(self.graph)(inputs, symbols, threads)
        return on_host(results, self.existing, inputs)

    def run(self, inputs: Sequence[Any], symbols: Sequence[int], device: Any) -> list[Any] | None:
        """Writes the arguments and gives the results, with each array as a `View`.

        After a failed check it writes nothing and gives None. A run in NumPy then makes the right writes and error.
        """
        hosted, executable = self.program(device)
        pairs = zip(self.graph.body.parameters, inputs, strict=True)
        given = [value for parameter, value in pairs if not isinstance(parameter.type, Opaque)]
        places = addresses(inputs, hosted.overlapping)
        if any(place % inputs[k].itemsize for k, place in zip(hosted.overlapping, places, strict=True)):
            return None
        typed = zip([*given, *symbols, *places], hosted.module.parameters, strict=True)
        outputs = executable([_operand(x, kind.dtype) for x, kind in typed])
        jax.block_until_ready(outputs)  # XLA may be reading the arguments' own memory.
        status = np.asarray(outputs[-1]).tolist() if hosted.has_status else []
        if failure := status[hosted.failure.position] if isinstance(hosted.failure, Slot) else hosted.failure:
            _raise_if_effectless(hosted, failure)
            return None
        for position, output in hosted.written.items():
            if isinstance(inputs[position], np.ndarray) and inputs[position].flags.writeable:
                inputs[position][...] = np.asarray(outputs[output])
        return [
            View.of(place, value.dtype, outputs, status)
            if isinstance(value.type, Ref)
            else np.asarray(outputs[place.output])[()]
            for value, place in zip(self.graph.body.results, hosted.placements, strict=True)
        ]


def _rounding(math: Math, platform: str) -> Rounding:
    if math is Math.FAST:
        return Rounding.FREE
    return Rounding.WIDENED if platform == "gpu" else Rounding.LITERAL


def _operand(value: Any, dtype: DType) -> Any:
    if isinstance(value, jax.Array):
        return value
    array = np.asarray(value, dtype)
    return array.view(np.uint8) != 0 if dtype.kind == "b" else array  # XLA looks only at a boolean's lowest bit.


def _raise_if_effectless(hosted: Hosted, failure: int) -> None:
    """The dispatcher's own signals come before any write, and it does not show them."""
    node = hosted.checks[failure - 1]
    if node is not None and isinstance(node.op, ops.Check) and issubclass(node.op.error, GuardFailed | Rerun):
        raise node.op.error(node.op.message)


def build(compilation: Compilation) -> XlaRunner:
    graph = optimize(compilation)
    try:
        return XlaRunner(compilation, graph, existing_arrays(compilation.captured.graph.body.results))
    except CompilerBug as bug:
        if any(name in str(bug.__cause__) for name in compilation.settings.xla_options or ()):
            raise ValueError(f"XLA does not take these `xla_options`: {bug.__cause__}") from None
        raise
