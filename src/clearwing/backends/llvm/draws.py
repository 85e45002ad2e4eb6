"""Recognises the host calls that draw random numbers, and offers them to the runtime's `cw_draw`."""

from __future__ import annotations

from dataclasses import field
from typing import Any

from clearwing.backends.llvm import abi
from clearwing.backends.llvm.assembler import Value, constant
from clearwing.backends.llvm.dims import emit_dim
from clearwing.backends.llvm.scope import Scope
from clearwing.backends.llvm.values import Values
from clearwing.capture.callees import Invoke
from clearwing.ir import ops
from clearwing.ir.types import FLOAT64, INT64, DType, Opaque, Ref, Tensor
from clearwing.loops.arrays import View
from clearwing.loops.statements import HostCall
from clearwing.loops.terms import Term
from clearwing.support.frozen import frozen


@frozen
class _Method:
    """A method's parameters with their defaults, before any `size`. `fixed` are those that it does not take."""

    distribution: str
    defaults: dict[str, Any] = field(default_factory=dict)
    fixed: tuple[float, ...] = ()
    has_size: bool = True


_METHODS = {
    **dict.fromkeys(["random", "random_sample", "rand"], _Method("uniform", fixed=(0.0, 1.0))),
    **dict.fromkeys(["standard_normal", "randn"], _Method("normal", fixed=(-0.0, 1.0))),  # Adding -0.0 changes nothing.
    **dict.fromkeys(["integers", "randint"], _Method("integers", {"low": None, "high": None})),
    "standard_exponential": _Method("exponential", fixed=(1.0,)),
    "uniform": _Method("uniform", {"low": 0.0, "high": 1.0}),
    "normal": _Method("normal", {"loc": 0.0, "scale": 1.0}),
    "lognormal": _Method("lognormal", {"mean": 0.0, "sigma": 1.0}),
    "exponential": _Method("exponential", {"scale": 1.0}),
    "gamma": _Method("gamma", {"shape": None, "scale": 1.0}),
    "beta": _Method("beta", {"a": None, "b": None}),
    "poisson": _Method("poisson", {"lam": 1.0}),
    "permutation": _Method("permutation", {"x": None}, has_size=False),
    "getrandbits": _Method("getrandbits", {"k": None}, has_size=False),
    "randrange": _Method("randrange", {"start": None, "stop": None}, has_size=False),
    **{name: _Method(name, {"mu": 0.0, "sigma": 1.0}, has_size=False) for name in ("gauss", "normalvariate")},
    "expovariate": _Method("expovariate", {"lambd": 1.0}, has_size=False),
}
_RANGES = ("integers", "randrange")


def draw_arguments(scope: Scope, values: Values, call: HostCall) -> tuple[Value, Value, list[Value], Value] | None:
    """The distribution, generator, parameters and length that `cw_draw` takes, if this call may be a draw."""
    op, node = call.node.op, call.node
    assert isinstance(op, ops.Call)
    method = _METHODS.get(op.function.name) if isinstance(op.function, Invoke) else None
    if method is None or len(node.outputs) != 1 or node.symbols or not isinstance(op.arguments[0], ops.Operand):
        return None
    receiver, result = op.arguments[0].position, node.outputs[0].type
    is_whole = method.distribution in (*_RANGES, "permutation", "getrandbits")
    dtype = INT64 if is_whole or method.distribution == "poisson" else FLOAT64
    if node.inputs[receiver].type != Opaque() or isinstance(result, Opaque) or result.dtype != dtype:
        return None
    given = _bound(method, op)
    parameters = [_number(scope, values, call, item, INT64 if is_whole else FLOAT64) for item in given or ()]
    numbers = [number for number in parameters if number is not None]
    if not given or len(numbers) < len(given):
        return None
    generator = call.inputs[receiver]
    assert isinstance(generator, View)
    distribution = constant(abi.DISTRIBUTIONS.index(method.distribution))
    return distribution, scope.owner(generator.array), numbers, _length(scope, result)


def _bound(method: _Method, op: ops.Call) -> list[Any] | None:
    """The distribution's parameters. The size is not among them, since the type of the result tells it."""
    positional, names = op.arguments[1:], [*method.defaults, *["size"] * method.has_size]
    takes_extents = op.function.__name__ in ("rand", "randn")
    if (len(positional) > len(names) and not takes_extents) or op.keywords.keys() - names:
        return None
    arguments = method.defaults | dict(zip(names, positional)) | op.keywords
    given = [*method.fixed, *(arguments[name] for name in method.defaults)]
    return [0, given[0]] if method.distribution in _RANGES and given[1] is None else given


def _number(scope: Scope, values: Values, call: HostCall, item: Any, dtype: DType) -> Value | None:
    if isinstance(item, ops.Operand):
        term = call.inputs[item.position]
        if not isinstance(term, Term) or term.dtype not in (dtype, INT64):
            return None
        number = values.real(term)
        return number if term.dtype == dtype else scope.function.convert("sitofp", number, dtype)
    is_integer = type(item) is int and abs(item) < 2**63
    return constant(item, dtype) if is_integer or (isinstance(item, float) and dtype == FLOAT64) else None


def _length(scope: Scope, result: Tensor | Ref) -> Value:
    """The number of elements, which stops growing once it is too many, or -1 for a scalar."""
    if result == Tensor(result.dtype):
        return constant(-1)
    f, length, too_many = scope.function, constant(1), constant(abi.MOST_DRAWS + 1)
    for extent in result.shape:
        product = f.binary("mul", length, f.intrinsic("smin", emit_dim(scope, extent), too_many))
        length = f.intrinsic("smin", product, too_many)
    return length
