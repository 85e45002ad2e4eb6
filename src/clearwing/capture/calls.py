"""Decides what a call does: trace it natively, interpret it, fold it, or leave it to the host."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable
from enum import Enum
from types import BuiltinMethodType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from clearwing.array.attributes import is_short_list
from clearwing.array.registry import lookup
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.capture import containers, prelude, sparse
from clearwing.capture.boundary import MISSING, Live
from clearwing.capture.boundary.inputs import is_constant
from clearwing.capture.branches import each_option
from clearwing.capture.builtins import HANDLERS, TAKES_VARIANTS
from clearwing.capture.builtins.operations import vectorize
from clearwing.capture.builtins.resources import progress_bar
from clearwing.capture.callees import Invoke, is_interpreted, is_record, is_worth_interpreting, qualified_name
from clearwing.capture.containers import CONTAINERS, is_known
from clearwing.capture.context import Arguments, Context, Keywords
from clearwing.capture.draws import staged_draw
from clearwing.capture.generated import generated_method
from clearwing.capture.heap import RESULT, Scope
from clearwing.capture.host import HostCall
from clearwing.capture.iteration import Advance
from clearwing.capture.lists import GrowingList, made
from clearwing.capture.managers import GeneratorManager, managing_generator
from clearwing.capture.natives import apply, natively
from clearwing.capture.objects import construct, special_method
from clearwing.capture.probes import call_untraced
from clearwing.capture.routines import Routine, routine_of
from clearwing.capture.sequences import Generator
from clearwing.capture.signals import Raised
from clearwing.capture.values import Closure, Failure, Method, Partial, Symbolic, Text, Variant, type_of
from clearwing.support.errors import Unsupported
from clearwing.support.instances import is_plain_class
from clearwing.support.wrappers import Compiled, Staged

_CACHED_FUNCTION = type(functools.cache(len))
_VECTORIZE_FIELDS = ("pyfunc", "otypes", "signature", "excluded")
_PROCEDURES = frozenset({"append", "extend", "insert", "remove", "sort", "reverse", "clear", "add", "update"})


def call(context: Context, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
    if isinstance(function, Symbolic | Live | Traced):
        return _call_stand_in(context, function, arguments, keywords)
    if isinstance(function, Hashable) and not is_record(type(function)):
        if function in HANDLERS:
            return _call_handler(context, function, arguments, keywords)
        if lookup(function) is not None:
            return _made_if_list(context, apply(context, function, arguments, keywords))
    if isinstance(function, FunctionType) and (method := generated_method(function, arguments)) is not None:
        return method(context, function, arguments, keywords)
    if is_interpreted(function):
        return _call_function(context, function, arguments, keywords)
    if isinstance(function, Staged):
        return function.stage(context, arguments, keywords)
    if isinstance(function, Compiled):
        return call(context, function.py_func, arguments, keywords)
    if (found := context.call_library(function, arguments, keywords)) is not NotImplemented:
        return found
    match function:
        case MethodType() if isinstance(function.__func__, Compiled) or is_interpreted(function.__func__):
            return call(context, function.__func__, (function.__self__, *arguments), keywords)
        case MethodType() if isinstance(function.__func__, FunctionType) and is_record(type(function.__self__)):
            return call(context, function.__func__, (function.__self__, *arguments), keywords)
        case MethodType() | BuiltinMethodType() if not isinstance(function.__self__, ModuleType | type | None):
            return _call_method(context, function.__self__, function.__name__, arguments, keywords)
        case MethodDescriptorType() if arguments:
            return _call_method(context, arguments[0], function.__name__, arguments[1:], keywords)
        case functools.partial():
            given, named = (context.boundary.attribute(function, name) for name in ("args", "keywords"))
            return call(
                context, context.boundary.attribute(function, "func"), (*given, *arguments), {**named, **keywords}
            )
        case FunctionType() if is_worth_interpreting(function):
            try:
                with context.attempt():
                    return _call_function(context, function, arguments, keywords)
            except Unsupported:
                pass
        case FunctionType() if (generator := managing_generator(function)) is not None:
            return GeneratorManager(call(context, generator, arguments, keywords))
        case type():
            return _call_class(context, function, arguments, keywords)
        case _ if (method := special_method(context, function, "__call__")) is not None:
            return call(context, method, arguments, keywords)
    return _call_foreign(context, function, arguments, keywords)


def _made_if_list(context: Context, result: Any) -> Any:
    return made(context, result) if type(result) is list else result


def _call_stand_in(context: Context, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
    match function:
        case Closure(routine, parent, defaults):
            bindings = _bind(context, routine, arguments, keywords, lambda name: defaults.get(name, MISSING))
            return run(context, routine, parent.function, parent, bindings)
        case Method(owner, name):
            return _call_method(context, owner, name, arguments, keywords)
        case Partial(inner, given, named):
            return call(context, inner, (*given, *arguments), {**named, **keywords})
        case Variant():
            return each_option(context, function, lambda option: call(context, option, arguments, keywords))
        case Advance():
            return function.called(context, *arguments)
        case Live():
            return call_untraced(context, Invoke("__call__"), (function, *arguments), keywords)
    raise Raised(TypeError(f"'{getattr(type_of(function), '__name__', 'iterator')}' object is not callable"))


def _call_handler(context: Context, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
    for position, argument in enumerate(() if function in TAKES_VARIANTS else arguments):
        if isinstance(argument, Variant):
            before, after = arguments[:position], arguments[position + 1 :]
            return each_option(context, argument, lambda o: call(context, function, (*before, o, *after), keywords))  # noqa: B023
    try:
        return HANDLERS[function](context, *arguments, **keywords)
    except TypeError as error:
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise
        raise Unsupported(f"`{function.__name__}` is not compiled with these arguments") from None


def _call_method(context: Context, owner: Any, name: str, arguments: Arguments, keywords: Keywords) -> Any:
    if isinstance(owner, str | bytes | Text):
        return containers.call_text_method(context, owner, name, arguments, keywords)
    if isinstance(owner, (*CONTAINERS, GrowingList)):
        return containers.call_method(context, owner, name, arguments, keywords)
    if isinstance(owner, Live) and owner.kind is list and name == "extend" and isinstance(arguments[0], Symbolic):
        return context.call(prelude.extend, owner, *arguments)
    if isinstance(owner, Live) and owner.kind in (list, set, dict) and name in _PROCEDURES:
        return HostCall(context, Invoke(name), (owner, *arguments), keywords, name == "extend").result(type(None))
    if name == "tolist" and not (arguments or keywords) and _suits_a_buffer(context, owner):
        context.restricted_lists.add(context.site)
        return containers.to_list(context, context.call(prelude.python_numbers, owner))
    is_dot = name == "dot" and len(arguments) == 1 and not keywords
    if is_dot and (found := sparse.product(context, name, owner, *arguments)) is not NotImplemented:
        return found
    if (drawn := staged_draw(context, owner, name, arguments, keywords)) is not NotImplemented:
        return drawn
    if not isinstance(owner, Symbolic | Live | Traced):
        method = natively(getattr, owner, name)
        if (found := context.call_library(method, arguments, keywords)) is not NotImplemented:
            return found
    return _made_if_list(context, apply(context, Invoke(name), (owner, *arguments), keywords))


def _suits_a_buffer(context: Context, vector: Any) -> bool:
    """Whether it is long, its numbers fit those of compiled code, and their list need not be a real one."""
    if not isinstance(vector, Tracer) or vector.ndim != 1 or is_short_list(vector) or vector.element == np.uint64:
        return False
    return context.is_for_cpu and context.site not in context.lessons.live_containers


def _call_class(context: Context, kind: type, arguments: Arguments, keywords: Keywords) -> Any:
    if issubclass(kind, BaseException):
        return Failure(kind, tuple(arguments), dict(keywords))
    is_named_tuple = issubclass(kind, tuple) and getattr(kind.__new__, "__module__", "").startswith("namedtuple_")
    if is_named_tuple or (issubclass(kind, Enum) and is_known(tuple(arguments))):
        return natively(kind, *arguments, **keywords)
    if is_plain_class(kind) and is_record(kind):
        return construct(context, kind, arguments, keywords)
    if is_record(kind):
        raise Unsupported(f"instances of `{kind.__name__}` are more than their attributes")
    return _call_foreign(context, kind, arguments, keywords)


def _call_foreign(context: Context, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
    if not callable(function):
        raise Raised(TypeError(f"'{type(function).__name__}' object is not callable"))
    if isinstance(function, _CACHED_FUNCTION) and is_interpreted(inspect.unwrap(function)):
        raise Unsupported("a cached function of yours keeps state between calls", advice="Pass in its result.")
    if qualified_name(function).startswith("tqdm.") and getattr(function, "__name__", "").startswith(
        ("tqdm", "trange")
    ):
        return progress_bar(context, function, *arguments, **keywords)
    if isinstance(function, np.vectorize):
        inner, otypes, signature, excluded = (context.boundary.attribute(function, name) for name in _VECTORIZE_FIELDS)
        if keywords or signature or excluded:
            raise Unsupported("`np.vectorize` is not compiled with keywords, a `signature` or `excluded`")
        return call(context, vectorize(context, inner, otypes), arguments, keywords)
    is_instance = not isinstance(function, type) and context.boundary.is_external(function)
    if is_instance and not context.boundary.inputs.is_shared(function):
        return apply(context, Invoke("__call__"), (function, *arguments), keywords)
    return _made_if_list(context, apply(context, function, arguments, keywords))


def _call_function(context: Context, function: FunctionType, arguments: Arguments, keywords: Keywords) -> Any:
    routine = routine_of(function)
    if routine.internal:
        parameters = inspect.signature(function).parameters if function.__defaults__ or function.__kwdefaults__ else {}
        defaults = {name: p.default for name, p in parameters.items() if p.default is not inspect.Parameter.empty}
        bindings = _bind(context, routine, arguments, keywords, lambda name: defaults.get(name, MISSING))
    else:
        context.boundary.code(function)
        bindings = _bind(context, routine, arguments, keywords, functools.partial(context.boundary.default, function))
    return run(context, routine, function, None, bindings)


def run(
    context: Context, routine: Routine, function: FunctionType, parent: Scope | None, bindings: dict[Hashable, Any]
) -> Any:
    """Runs a routine whose parameters have been bound, or makes its generator."""
    # A comprehension is part of the function around it, to a reader of its stack.
    caller = parent.caller if parent and routine.name == "<comprehension>" else context.span
    if routine.is_generator:
        return Generator(routine, function, parent, caller, bindings, context.new_store(fresh=True))
    key = _memo_key(context, routine, function, parent, bindings)
    if key in context.results:
        return context.results[key]
    scope = Scope(context.heap.clock, routine, function, parent, caller)
    scope.variables.update(bindings)
    scope.first_argument = next(iter(bindings.values()), None)
    with context.entered(scope):
        context.execute(routine.body)
    result = scope.variables[RESULT]
    if key is not None and is_constant(result) and key == _memo_key(context, routine, function, parent, bindings):
        context.results[key] = result
    return result


def _memo_key(
    context: Context, routine: Routine, function: FunctionType, parent: Scope | None, bindings: dict[Hashable, Any]
) -> Hashable:
    """All that a call on integers can depend on, so that a recursion such as Fibonacci's takes linear time."""
    reads_unseen = parent is not None and routine.name == "<lambda>"  # The heap's version may not count its variables.
    if reads_unseen or not all(type(value) is int for value in bindings.values()):
        return None
    block = context.builder.blocks[-1]
    return routine, function, parent, tuple(bindings.items()), context.heap.version, block, len(block.nodes)


def _bind(
    context: Context, routine: Routine, arguments: Arguments, keywords: Keywords, default: Callable[[str], Any]
) -> dict[Hashable, Any]:
    signature = routine.arguments
    positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    by_name = [parameter.arg for parameter in (*signature.args, *signature.kwonlyargs)]
    bindings: dict[Hashable, Any] = dict(zip(positional, arguments))

    def wrong(complaint: str) -> Raised:
        return Raised(TypeError(f"{routine.name}() {complaint}"))

    if len(arguments) > len(positional) and not signature.vararg:
        raise wrong(f"takes {len(positional)} positional arguments but {len(arguments)} were given")
    for name, value in keywords.items():
        if name in by_name and name in bindings:
            raise wrong(f"got multiple values for argument '{name}'")
        if name in by_name:
            bindings[name] = value
        elif not signature.kwarg:
            raise wrong(f"got an unexpected keyword argument '{name}'")
    for name in (*positional, *by_name):
        if name not in bindings and bindings.setdefault(name, default(name)) is MISSING:
            raise wrong(f"is missing the argument '{name}'")
    if signature.vararg:
        bindings[signature.vararg.arg] = tuple(arguments[len(positional) :])
    if signature.kwarg:
        bindings[signature.kwarg.arg] = {name: value for name, value in keywords.items() if name not in by_name}
    return bindings
