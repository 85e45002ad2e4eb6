"""The built-in and standard functions that capture has to understand itself, by identity."""

from __future__ import annotations

import collections
import contextlib
import copy
import dataclasses
import functools
import io
import itertools
import math
import operator
import warnings
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from clearwing.array.convert import as_array, as_dim, as_shape
from clearwing.array.scalars import python_int
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.capture import limits, operators, prelude
from clearwing.capture.boundary import Live
from clearwing.capture.branches import branch, each_option, negation
from clearwing.capture.callees import Invoke
from clearwing.capture.containers import CONTAINERS, is_known, items_of, to_list
from clearwing.capture.context import Context
from clearwing.capture.heap import fields_of
from clearwing.capture.host import HostCall, call_host
from clearwing.capture.iteration import Progress
from clearwing.capture.lists import GrowingList, made
from clearwing.capture.managers import Manager, error_state
from clearwing.capture.natives import apply, natively
from clearwing.capture.objects import Super, set_attribute, special_method, store_attribute
from clearwing.capture.sequences import (
    Counting,
    Generator,
    Items,
    Iterator,
    Range,
    Sequence,
    Window,
    Zipped,
    iterator,
    make_range,
    sequence_of,
)
from clearwing.capture.signals import Raised
from clearwing.capture.values import Closure, Method, Partial, Symbolic, Variant, is_plain_class, type_of
from clearwing.support.errors import Unsupported
from clearwing.symbolic import maximum

Handler = TypeVar("Handler", bound=Callable[..., Any])

HANDLERS: dict[Any, Callable[..., Any]] = {np.errstate: error_state}
"""Each takes the context and then the call's own arguments."""

PASSES_VARIANTS: set[Any] = set()
"""The functions whose handlers need no branch on a variant argument first."""


def handles(*originals: Any, variants: bool = False) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(originals, handler))
        PASSES_VARIANTS.update(originals if variants else ())
        return handler

    return register


def _interpreted(function: FunctionType) -> Callable[..., Any]:
    return lambda context, /, *arguments, **keywords: context.call(function, *arguments, **keywords)


HANDLERS |= {
    filter: _interpreted(prelude.filtered),
    functools.reduce: _interpreted(prelude.reduced),
    itertools.chain: _interpreted(prelude.chained),
    itertools.starmap: _interpreted(prelude.star_mapped),
    itertools.accumulate: _interpreted(prelude.accumulated),
    contextlib.nullcontext: lambda context, result=None: Manager(contextlib.nullcontext(result)),
    itertools.count: lambda context, start=0, step=1: iterator(context, Counting(*_integers(start, step))),
    SimpleNamespace: lambda context, /, **fields: SimpleNamespace(**fields),
}
handles(slice, variants=True)(lambda context, *bounds: natively(slice, *bounds))
handles(bool, operator.truth, variants=True)(lambda context, value=False: context.truth(value))
handles(operator.not_, variants=True)(lambda context, value: negation(context, context.truth(value)))
handles(abs, operator.abs, variants=True)(lambda context, value: operators.unary(context, "abs", value))
handles(functools.partial, variants=True)(lambda context, function, /, *given, **named: Partial(function, given, named))
handles(setattr, variants=True)(set_attribute)
handles(object.__setattr__, variants=True)(store_attribute)
handles(object.__init__)(lambda context, instance: None)
for _function, _handler in [
    (operator.getitem, operators.get_item),
    (operator.setitem, operators.set_item),
    (operator.contains, operators.contains),
    (operator.is_, operators.identical),
]:
    handles(_function, variants=True)(_handler)
for _name in operators.OPERATOR_NAMES.values():
    handles(operators.function_of(_name), variants=True)(
        lambda context, left, right, name=_name: operators.binary(context, name, left, right)
    )


def _integers(*values: Any) -> list[Any]:
    if not all(issubclass(type_of(value) or object, int | np.integer) for value in values):
        raise Unsupported("only integers are counted in compiled code")
    return [as_dim(value) for value in values]


def _is_host_object(value: Any) -> bool:
    """Whether a value lives on the host, or belongs to a library."""
    return isinstance(value, Live) or not (isinstance(value, (*CONTAINERS, Traced, Symbolic)) or is_known(value))


# Types and attributes


def _known_type(value: Any) -> type:
    kind = type_of(value)
    if kind is None:
        raise Unsupported("the type of this object is known only at run time")
    return kind


@handles(type)
def _type(context: Context, value: Any, *rest: Any) -> type:
    if rest:
        raise Unsupported("a class is made during the call")
    return type(context.boundary.real(value)) if isinstance(value, Tracer) else _known_type(value)


@handles(isinstance)
def _isinstance(context: Context, value: Any, kinds: Any) -> Any:
    if isinstance(value, Live) and value.kind is None:
        return call_host(context, isinstance, value, kinds, kind=bool)
    return natively(issubclass, _type(context, value), kinds)


@handles(np.isscalar)
def _isscalar(context: Context, value: Any) -> bool:
    return issubclass(_known_type(value), (np.generic, *np.ScalarType))


@handles(callable)
def _callable(context: Context, value: Any) -> bool:
    return isinstance(value, Closure | Method | Partial) or "__call__" in dir(_known_type(value))


@handles(getattr)
def _getattr(context: Context, owner: Any, name: Any, *default: Any) -> Any:
    if isinstance(owner, Live) or not isinstance(name, str):
        return call_host(context, getattr, owner, name, *default)
    try:
        return context.attribute(owner, name)
    except Raised as raised:
        if not default or not isinstance(raised.error, AttributeError):
            raise
        return default[0]


@handles(hasattr)
def _hasattr(context: Context, owner: Any, name: Any) -> Any:
    if isinstance(owner, Live):
        return call_host(context, hasattr, owner, name, kind=bool)
    if isinstance(owner, Traced | Symbolic):
        return hasattr(_known_type(owner), name)
    if is_plain_class(type(owner)) and isinstance(fields_of(owner).get(name), Variant):
        raise Unsupported(f"whether the attribute `{name}` exists may depend on the data")
    return _getattr(context, owner, name, prelude.ABSENT) is not prelude.ABSENT


@handles(super)
def _super(context: Context, *arguments: Any) -> Super:
    scope = context.scope
    free = scope.function.__code__.co_freevars
    if arguments:
        return Super(*arguments)
    if "__class__" not in free or scope.parent is not None:
        raise Unsupported("`super()` is used outside a method")
    return Super(context.boundary.read_cell(scope.function, free.index("__class__")), scope.first_argument)


HANDLERS[issubclass] = lambda context, kind, kinds: natively(issubclass, kind, kinds)
HANDLERS[operator.itemgetter] = lambda context, *keys: Partial(prelude.pick_items, (keys,), {})
HANDLERS[operator.attrgetter] = lambda context, *names: Partial(prelude.pick_attributes, (names,), {})


@handles(eval, exec, globals, locals, vars, id, compile, breakpoint, delattr, dir, __import__)
def _introspection(context: Context, *arguments: Any, **keywords: Any) -> None:
    raise Unsupported("a built-in function that looks into the running program is not compiled")


@handles(dataclasses.replace)
def _replace(context: Context, instance: Any, /, **changes: Any) -> Any:
    names = [field.name for field in natively(dataclasses.fields, instance) if field.init]
    kept = {name: context.attribute(instance, name) for name in names if name not in changes}
    return context.call(type(instance), **kept, **changes)


def _copy(context: Context, value: Any, deep: bool) -> Any:
    if isinstance(value, Tracer):
        return apply(context, Invoke("copy"), (value, "K"))
    if type(value) in (tuple, list, dict):
        parts = value.values() if isinstance(value, dict) else value
        if deep and len({id(part) for part in parts if not is_known(part)}) < sum(not is_known(part) for part in parts):
            raise Unsupported("`deepcopy` is given one object twice")
        items = [_copy(context, part, deep) if deep else part for part in parts]
        copied = dict(zip(value, items)) if isinstance(value, dict) else type(value)(items)
        return copied if isinstance(value, tuple) else made(context, copied)
    if isinstance(value, Traced) or is_known(value):
        return value
    return call_host(context, copy.deepcopy if deep else copy.copy, value, kind=type_of(value))


HANDLERS |= {copy.copy: functools.partial(_copy, deep=False), copy.deepcopy: functools.partial(_copy, deep=True)}


def _conversion(kind: Callable[..., Any], *method_names: str) -> Callable[..., Any]:
    """A function that asks an instance's special method first."""

    def convert(context: Context, *arguments: Any, **keywords: Any) -> Any:
        for name in method_names if arguments else ():
            if (method := special_method(context, arguments[0], name)) is not None:
                return context.call(method, *arguments[1:])
        if kind in (str, repr) and not is_known(arguments):
            return HostCall(context, kind, arguments, keywords, True).result(str, effects=False)
        return apply(context, kind, arguments, keywords)

    return convert


for _kind, _names in {float: ["__float__"], int: ["__int__"], str: ["__str__", "__repr__"], repr: ["__repr__"]}.items():
    handles(_kind, variants=True)(_conversion(_kind, *_names))


# Containers


@handles(len)
def _len(context: Context, value: Any) -> Any:
    if isinstance(value, GrowingList):
        return value.size
    if isinstance(value, Range):
        return python_int(maximum(value.length, 0))
    if (method := special_method(context, value, "__len__")) is not None:
        return context.call(method)
    return len(value) if isinstance(value, CONTAINERS) else apply(context, len, (value,))


handles(list)(lambda context, items=(): to_list(context, items))


@handles(tuple)
def _tuple(context: Context, items: Any = ()) -> Any:
    if isinstance(items, Live):
        return call_host(context, tuple, items, kind=tuple)
    return items if type(items) is tuple else tuple(items_of(context, items))


@handles(set)
def _set(context: Context, items: Any = ()) -> Any:
    target = made(context, set())
    context.call(prelude.add_all, target, items)
    return target


@handles(dict)
def _dict(context: Context, items: Any = (), /, **named: Any) -> Any:
    if _is_host_object(items):
        return HostCall(context, dict, (items,), named, True).result(dict)
    if isinstance(items, dict):
        return made(context, {**items, **named})
    target = made(context, {})
    for pairs in (items, tuple(named.items())):
        context.call(prelude.put_all, target, pairs)
    return target


@handles(collections.deque)
def _deque(context: Context, iterable: Any = (), maxlen: Any = None) -> Any:
    return made(context, collections.deque(items_of(context, iterable), None if maxlen is None else int(maxlen)))


@handles(collections.defaultdict)
def _defaultdict(context: Context, factory: Any = None) -> Any:
    if not isinstance(factory, type | None):
        raise Unsupported("a `defaultdict` is compiled only with a class as its factory")
    return made(context, collections.defaultdict(factory))


@handles(sorted)
def _sorted(context: Context, items: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    listed = to_list(context, items)
    keys = listed if key is None else to_list(context, context.call(prelude.mapped, key, listed))
    if isinstance(listed, list) and isinstance(keys, list) and is_known([keys, reverse]):
        order = natively(sorted, range(len(listed)), key=keys.__getitem__, reverse=reverse)
        return made(context, [listed[position] for position in order])
    return call_host(context, _sorted_by, listed, keys, reverse, kind=list)


def _sorted_by(items: list[Any], keys: list[Any], reverse: bool) -> list[Any]:
    return [items[position] for position in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]


def _aggregate(original: Any, loop: FunctionType) -> Callable[..., Any]:
    """A function that arrays have natively, and other iterables by a loop."""

    def aggregate(context: Context, items: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(items, Live | Tracer) or (isinstance(items, CONTAINERS) and is_known(items)):
            return apply(context, original, (items, *arguments), keywords)
        return context.call(loop, items, *arguments, **keywords)

    return aggregate


for _original, _loop in {
    sum: prelude.total,
    any: prelude.any_of,
    all: prelude.all_of,
    math.prod: prelude.multiplied,
}.items():
    HANDLERS[_original] = _aggregate(_original, _loop)  # type: ignore[arg-type]


def _extreme(original: Any, context: Context, /, *arguments: Any, **keywords: Any) -> Any:
    items = arguments[0] if len(arguments) == 1 else arguments
    if isinstance(items, Variant):
        return each_option(context, items, lambda option: _extreme(original, context, option, **keywords))
    if not keywords and isinstance(items, tuple | list) and items and all(map(operators.is_numeric, items)):
        return functools.reduce(lambda best, item: apply(context, original, (best, item)), items)
    if not keywords and isinstance(items, Tracer | Live):
        return apply(context, original, arguments)
    return context.call(prelude.extreme, operator.lt if original is min else operator.gt, items, **keywords)


for _original in (min, max):
    handles(_original, variants=True)(functools.partial(_extreme, _original))


def _from_list(original: Any) -> Callable[..., Any]:
    """A function of NumPy's that stacks a list of arrays along a new first axis."""

    def convert(context: Context, /, *arguments: Any, **keywords: Any) -> Any:
        items = arguments[0] if arguments else None
        if isinstance(items, GrowingList) and items.is_hosted and (original is not np.stack or len(arguments) == 1):
            stacks = original is np.stack and not keywords
            array = items.stacked(context) if stacks else None if original is np.stack else items.as_operand(context)
            if array is not None:
                return array if stacks else apply(context, original, (array, *arguments[1:]), keywords)
        return apply(context, original, arguments, keywords)

    return convert


for _original in (np.array, np.asarray, np.stack, np.mean, np.sum, np.std, np.var, np.max, np.min):
    handles(_original, variants=True)(_from_list(_original))


HANDLERS[math.fsum] = lambda context, items: call_host(context, math.fsum, to_list(context, items), kind=float)


@handles(np.fromiter)
def _fromiter(context: Context, items: Any, dtype: Any, count: Any = -1) -> Any:
    array = apply(context, np.array, (to_list(context, items), dtype))
    return array if type(count) is int and count < 0 else apply(context, Invoke("reshape"), (array, count))


# Iterators


@handles(range, variants=True)
def _range(context: Context, *bounds: Any) -> Any:
    integers = [context.call(operator.index, b) if isinstance(b, Variant) else b for b in bounds]
    return make_range(
        context, *(call_host(context, operator.index, b, kind=int) if isinstance(b, Live) else b for b in integers)
    )


def _indexable(context: Context, iterable: Any) -> Sequence:
    """The items of an iterable, by index. A generator expression is run to its end for that."""
    if isinstance(iterable, Generator) and iterable.routine.name == "<comprehension>":
        iterable = to_list(context, iterable)
    sequence = sequence_of(context, iterable)
    if sequence is None:
        raise Unsupported("this iterable cannot be walked in step with another", advice="Make a list of it first.")
    return sequence


@handles(enumerate)
def _enumerate(context: Context, iterable: Any, start: Any = 0) -> Any:
    sequence = sequence_of(context, iterable)
    if sequence is None:
        return context.call(prelude.numbered, iterable, context.call(operator.index, start))
    return iterator(context, Zipped((Counting(natively(as_dim, start)), sequence)))


@handles(zip)
def _zip(context: Context, *iterables: Any, strict: bool = False) -> Any:
    if any(isinstance(iterable, Live) for iterable in iterables):
        return HostCall(context, zip, iterables, {"strict": strict}, True).result(zip)
    return iterator(context, Zipped(tuple(_indexable(context, iterable) for iterable in iterables), None, bool(strict)))


@handles(map)
def _map(context: Context, function: Any, *iterables: Any) -> Any:
    if len(iterables) == 1 and not isinstance(iterables[0], (*CONTAINERS, Traced, Sequence, Iterator)):
        return context.call(prelude.mapped, function, *iterables)
    return iterator(context, Zipped(tuple(_indexable(context, iterable) for iterable in iterables), function))


@handles(reversed)
def _reversed(context: Context, items: Any) -> Any:
    if isinstance(items, Iterator | Generator | set | frozenset):
        raise Raised(TypeError("this object is not reversible"))
    sequence = sequence_of(context, items)
    if sequence is None:
        return call_host(context, reversed, items)
    length = sequence.length
    return iterator(context, Window(sequence, length - 1, -1, length))


@handles(iter)
def _iter(context: Context, iterable: Any) -> Any:
    if isinstance(iterable, Iterator | Generator):
        return iterable
    sequence = sequence_of(context, iterable)
    if sequence is None:
        return (
            call_host(context, iter, iterable) if isinstance(iterable, Live) else context.call(prelude.each, iterable)
        )
    return iterator(context, sequence)


@handles(next)
def _next(context: Context, source: Any, *default: Any) -> Any:
    if isinstance(source, Generator):
        return context.call(prelude.first, source, *default)
    if (method := special_method(context, source, "__next__")) is not None and not default:
        return context.call(method)
    if not isinstance(source, Iterator):
        return call_host(context, next, source, *default, borrows=False)
    position = source.position()

    def advance() -> Any:
        context.assign("position", position + 1, source.state)
        return source.source.item(context, as_dim(position))

    has_more = position < python_int(source.source.length)
    return branch(context, has_more, advance, lambda: context.call(prelude.first, (), *default))


def _reusable(context: Context, iterable: Any) -> Any:
    return to_list(context, iterable) if isinstance(iterable, Iterator | Generator | Live) else iterable


@handles(itertools.product)
def _product(context: Context, *iterables: Any, repeat: Any = 1) -> Any:
    factors = [_reusable(context, iterable) for iterable in iterables] * int(repeat)
    return context.call(prelude.product, *factors) if factors else iterator(context, Items([()]))


@handles(np.ndindex)
def _ndindex(context: Context, *shape: Any) -> Any:
    extents = natively(as_shape, shape[0] if len(shape) == 1 else shape)
    return _product(context, *(Range(0, 1, extent) for extent in extents))


@handles(np.ndenumerate)
def _ndenumerate(context: Context, values: Any) -> Any:
    array = as_array(values)
    return context.call(prelude.indexed, array, _ndindex(context, array.shape))


def _combinatoric(original: Any, context: Context, iterable: Any, *arguments: Any, **keywords: Any) -> Any:
    is_indexable = isinstance(iterable, range | Range | Tracer)
    if original is itertools.combinations and is_indexable and is_known(arguments) and arguments == (2,):
        return context.call(prelude.pairs, iterable)
    items = natively(original, items_of(context, iterable), *arguments, **keywords)
    listed = list(itertools.islice(items, limits.FOLDED_ITEMS + 1))
    if len(listed) > limits.FOLDED_ITEMS:
        raise Unsupported(f"`{original.__name__}` gives too many items to unroll")
    return iterator(context, Items(listed))


for _original in (itertools.combinations, itertools.combinations_with_replacement, itertools.permutations):
    HANDLERS[_original] = functools.partial(_combinatoric, _original)


@handles(itertools.pairwise)
def _pairwise(context: Context, iterable: Any) -> Any:
    sequence = _indexable(context, iterable)
    return iterator(context, Zipped((sequence, Window(sequence, 1, 1, sequence.length - 1))))


# Objects on the host


def _host_object(original: Any, kind: type) -> Callable[..., Any]:
    return lambda context, /, *given, **named: HostCall(context, original, given, named, True).result(kind)


HANDLERS |= {
    open: _host_object(open, io.IOBase),
    warnings.catch_warnings: _host_object(warnings.catch_warnings, warnings.catch_warnings),
}


def progress_bar(context: Context, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """A call of `tqdm` or `trange`. The bar counts on the host, and the loop gets its items from here."""
    if function.__name__ == "trange":
        items = _range(context, *arguments)
    elif arguments and isinstance(arguments[0], (*CONTAINERS, Tracer, Sequence, Iterator, Generator)):
        items, stand_in = arguments[0], itertools.repeat
        is_sized = not isinstance(items, Iterator | Generator)
        counted = make_range(context, _len(context, items)) if is_sized else call_host(context, stand_in, None)
        arguments = (counted, *arguments[1:])
    else:
        bar = HostCall(context, function, arguments, keywords, True).result(None)
        return bar if arguments or "iterable" in keywords else Progress(bar, None)
    return Progress(HostCall(context, function, arguments, keywords, True).result(None), items)
