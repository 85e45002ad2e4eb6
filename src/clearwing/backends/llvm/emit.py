"""A program of loops as an LLVM module: `cw_main`, and a function for the tasks of each parallel loop."""

from __future__ import annotations

from clearwing.backends.llvm import abi
from clearwing.backends.llvm.alias_tags import AliasTags
from clearwing.backends.llvm.assembler import POINTER, Module, constant
from clearwing.backends.llvm.boundary import Slots
from clearwing.backends.llvm.scope import Locator, Probe, Scope, Unit
from clearwing.backends.llvm.statements import Emitter
from clearwing.ir.types import INT32, INT64
from clearwing.loops.arrays import Kind
from clearwing.loops.statements import Program
from clearwing.support.frozen import frozen


@frozen
class Emitted:
    """The module's text, and the checks and host calls that it refers to by number."""

    text: str
    sites: tuple[abi.Site, ...]


def emit_module(
    program: Program,
    module: Module,
    *,
    fast: bool = False,
    check: bool = False,
    locate: Locator | None = None,
    probe: Probe | None = None,
) -> Emitted:
    """Fills an empty module. `fast` relaxes floating point, and `check` tests every memory access."""
    unit, signature = Unit(module, fast, check, locate, probe), abi.Signature.of(program.graph)
    function = module.define(abi.MAIN, INT32, [POINTER, POINTER])
    scope = Scope(unit, function, function.parameters[0], AliasTags(module, program, program.body))
    frame = Slots(scope, function.parameters[1])
    emitter = Emitter(scope, frame, signature)
    scope.locate(())
    for slot, array in zip(signature.layout.inputs, program.parameters, strict=True):
        if array.kind is Kind.OWNED:
            emitter.declare(array)
        frame.take(slot, array)
    for slot, symbol in zip(signature.layout.symbols, program.graph.body.symbols, strict=True):
        scope.symbols[symbol] = function.load(frame.at(slot), INT64)
    emitter.block(program.body)
    function.ret(constant(0, INT32))
    return Emitted(str(module), tuple(unit.sites))
