"""Puts a call of a device function into the graph that is being captured.

For the CPU the callee's nodes are copied in, so that they join the caller's vectors. Other devices get a real call.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from clearwing.array.convert import as_tensor
from clearwing.array.scalars import NumpyScalar, python_scalar
from clearwing.array.tracer import Tracer
from clearwing.capture.boundary import Boundary, ProgramRaises
from clearwing.capture.boundary.sources import describe
from clearwing.capture.branches import each_option
from clearwing.capture.context import Arguments, Context, Keywords
from clearwing.capture.natives import natively
from clearwing.capture.signals import Raised
from clearwing.capture.values import Variant, type_of
from clearwing.ir.graph import Graph, Node, Value, arriving_dims
from clearwing.ir.rebuild import Rebuilder
from clearwing.ir.types import dims_of
from clearwing.kernels import signatures
from clearwing.kernels.functions import DeviceFunction
from clearwing.kernels.signatures import Signature
from clearwing.kernels.specialise import Specialisation, assemble
from clearwing.kernels.tracing import TARGET, TracedWorker, device_code
from clearwing.support.errors import Unsupported
from clearwing.support.spans import Span
from clearwing.symbolic import Dim, Symbol, hint

_CALLERS: ContextVar[tuple[DeviceFunction, ...]] = ContextVar("clearwing_callers", default=())

# Capture may pass over one call many times, but that is one use of the callee's cache.
_LINKED: WeakKeyDictionary[Boundary, dict[object, Specialisation | None]] = WeakKeyDictionary()


def stage_call(context: Context, function: DeviceFunction, arguments: Arguments, keywords: Keywords) -> Any:
    given = natively(function.positional, arguments, keywords)
    for position, argument in enumerate(given):
        if isinstance(argument, Variant):
            before, after = given[:position], given[position + 1 :]
            return each_option(context, argument, lambda o: stage_call(context, function, (*before, o, *after), {}))  # noqa: B023
    kinds = list(map(type_of, given))
    types = tuple(map(signatures.type_of, given, kinds))
    signature = natively(function.choose, types, kinds)
    with _calling(function):
        callee = None if None in types else _linked(context, function, signature, types)
        if callee is None:
            with device_code(context):
                return context.call(context.boundary.attribute(function, "py_func"), *arguments, **keywords)
    return _call(context, callee, given)


@contextmanager
def _calling(function: DeviceFunction) -> Iterator[None]:
    if function in _CALLERS.get():
        raise Unsupported(f"`{function.name}` calls itself, which device code cannot do", advice="Write a loop.")
    token = _CALLERS.set((*_CALLERS.get(), function))
    try:
        yield
    finally:
        _CALLERS.reset(token)


def _linked(
    context: Context, function: DeviceFunction, signature: Signature | None, types: Any
) -> Specialisation | None:
    """None for a template that needs more than the types of its arguments, and so is traced where it is called."""
    known, key = _LINKED.setdefault(context.boundary, {}), (function, signature or types)
    if key not in known:
        try:
            known[key] = function.specialisations.get(signature, types, TARGET.get())
        except (Unsupported, ProgramRaises):
            if signature is not None:
                raise
            known[key] = None
        except (TypeError, NameError, AttributeError) as mistake:
            raise Raised(mistake) from None
        if (callee := known[key]) is not None:
            for guard in callee.compilation.captured.guards:
                context.boundary.inputs.require(guard)
    if (callee := known[key]) is not None and (stored := _names_read(callee) & _names_stored(context)):
        raise Unsupported(f"`{function.name}` may read `{min(stored)}`, which this call has changed")
    return callee


def _names_stored(context: Context) -> set[str]:
    """Of the globals, cells and attributes that the jitted caller has assigned so far."""
    return {key[1] for key in context.outside.variables if isinstance(key, tuple)}


def _names_read(callee: Specialisation) -> set[str]:
    sources = (getattr(guard, "source", None) for guard in callee.compilation.captured.guards)
    return {describe(source).rpartition(".")[2] for source in sources if source is not None}


def _call(context: Context, callee: Specialisation, arguments: Sequence[Any]) -> Any:
    boundary, body = context.boundary, callee.graph.body
    outside = [boundary.inputs.read(source) for source in callee.compilation.captured.sources]
    for dim in (dim for held in outside if isinstance(held, Tracer) for dim in dims_of(held.ref.type)):
        boundary.concrete(dim)  # The callee has it as a constant.
    held = [*outside, *arguments]
    for position in callee.written:
        natively(held[position].require_writeable)
    pairs = zip(held, body.parameters, strict=True)
    inputs = [value.ref if isinstance(value, Tracer) else natively(as_tensor, value, to.dtype) for value, to in pairs]
    layouts = arriving_dims(inputs, body.parameters, body.symbols)
    if TARGET.get() == "cpu":
        outputs: Sequence[Value] = _Inliner(callee.graph, context, inputs, layouts).inline(body)
    else:
        sizes = [context.builder.index(layouts[symbol]) for symbol in body.symbols]
        types = [result.type for result in body.results]
        outputs = TracedWorker(context).call(callee.subroutine, [*inputs, *sizes], types)
    return assemble(callee.form, iter(outputs), python_scalar, NumpyScalar)


class _Inliner(Rebuilder):
    def __init__(self, graph: Graph, context: Context, inputs: Sequence[Value], layouts: dict[Symbol, Dim]) -> None:
        super().__init__(graph, context.builder)
        self.values.update(zip(graph.body.parameters, inputs, strict=True))
        self.substitution.update(layouts)
        self.caller = context.span

    def visit(self, node: Node) -> None:
        self.builder.spans = tuple(map(self._called, node.spans))
        self.copy(node)

    def declare(self, old: Iterable[Symbol]) -> list[Symbol]:
        """Each copy of the callee has symbols of its own."""
        declared = []
        for symbol in sorted(old, key=lambda symbol: symbol.key):
            low, high = self.dims((symbol.low, symbol.high))
            declared.append(Symbol(symbol.name, low, high, hint(symbol)))
            self.substitution[symbol] = declared[-1]
        return declared

    def _called(self, span: Span) -> Span:
        return replace(span, caller=self.caller if span.caller is None else self._called(span.caller))
