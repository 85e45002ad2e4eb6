"""What launches on OpenCL and on CUDA have in common."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from clearwing.analysis.outputs import written_parameters
from clearwing.backends.llvm.device.emit import DeviceModule, emit_kernel
from clearwing.backends.llvm.device.statements import Dialect
from clearwing.driver.pipeline import Compilation
from clearwing.driver.reporting import reporting
from clearwing.ir.graph import Graph
from clearwing.kernels.devices.compiled import CompilingLauncher, optimized
from clearwing.kernels.launch import Kernel
from clearwing.kernels.spaces import NdRange, Space, require_group_fits
from clearwing.runtime.devices import Device
from clearwing.runtime.devices.arrays import DeviceArray
from clearwing.runtime.devices.transfers import Loaded
from clearwing.schedule.kernels import lower_kernel
from clearwing.support.options import Math


def emit_for(dialect: Dialect, compilation: Compilation) -> DeviceModule:
    """Takes a kernel that has been captured down to LLVM IR."""
    graph, options = optimized(compilation), compilation.options
    kernel = compilation.run("schedule", lambda: lower_kernel(graph))
    fast = options.math is Math.FAST
    return compilation.run("emit", lambda: emit_kernel(kernel, dialect, fast=fast, debug=options.debug))


@dataclass(eq=False)
class Binary:
    """A kernel as SPIR-V or PTX, which each device that runs it compiles further."""

    code: bytes
    module: DeviceModule
    graph: Graph
    loaded: dict[Device, Loaded] = field(default_factory=dict)

    def on(self, device: Device, space: Space) -> Loaded:
        if device not in self.loaded:
            if (size := sum(self.module.local_bytes)) > device.local_bytes:
                raise ValueError(f"{size} bytes of local memory exceed the {device.local_bytes} of {device.name}")
            kernel = device.load(self.code, self.module.name)
            require_group_fits(space, device.largest_group_of(kernel), f"{device.name}, for this kernel,")
            self.loaded[device] = Loaded(device, kernel, self.module, self.graph, written_parameters(self.graph))
        return self.loaded[device]


class OffloadLauncher(CompilingLauncher):
    dialect: Dialect

    def __init__(self, kernel: Kernel, device: str, number: int | None) -> None:
        super().__init__(kernel, device, number)
        self.number = number

    @abstractmethod
    def translate(self, text: str) -> bytes: ...

    @abstractmethod
    def device_array(self, value: Any) -> DeviceArray | None: ...

    @abstractmethod
    def device_for(self, arrays: Sequence[DeviceArray]) -> Device: ...

    def build(self, compilation: Compilation) -> Binary:
        module = emit_for(self.dialect, compilation)
        code = compilation.run("llvm", lambda: self.translate(module.text))
        return Binary(code, module, compilation.product("simplify"))

    def prepare(self, space: Space, args: Sequence[Any]) -> Callable[[], None]:
        resident: dict[int, DeviceArray] = {}
        shown = [self._shown(argument, resident) for argument in args]
        device = self.device_for(list(resident.values()))
        require_group_fits(space, device.largest_group, device.name)
        variant, call = self.variant_for(space, shown)
        captured, binary = variant.compilation.captured, variant.runner
        assert isinstance(binary, Binary)
        with reporting(self.kernel.py_func):
            loaded = binary.on(device, space)
        inputs = [resident.get(id(value), value) for value in map(call.fetch, captured.sources)]
        symbols = [call.symbols[symbol] for symbol in captured.graph.body.symbols]
        shape = space.global_shape if isinstance(space, NdRange) else space.shape
        return functools.partial(loaded.run, shape, inputs, symbols)

    def _shown(self, argument: Any, resident: dict[int, DeviceArray]) -> Any:
        """An argument as capture is to see it. `resident` receives the device array of each stand-in."""
        if type(argument) is tuple:
            return tuple(self._shown(part, resident) for part in argument)
        if (array := self.device_array(argument)) is None:
            return argument
        stand_in = array.stand_in()
        resident[id(stand_in)] = array
        return stand_in
