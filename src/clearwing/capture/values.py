"""What the interpreter holds besides real objects and traced arrays and numbers."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from clearwing.array.scalars import Scalar
from clearwing.array.traced import Traced
from clearwing.capture.boundary import Live
from clearwing.capture.heap import Scope, Store
from clearwing.capture.routines import Routine
from clearwing.capture.signals import NeedsUnrolling
from clearwing.ir.graph import Value
from clearwing.support.errors import Unsupported
from clearwing.support.instances import fields_of, is_plain_class
from clearwing.support.wrappers import Native

if TYPE_CHECKING:
    from clearwing.capture.context import Context

PYTHON_NUMBERS = (bool, int, float, complex)
MUTABLE_CONTAINERS = (list, dict, set, deque)
DICT_VIEWS = {type(getattr({}, name)()): name for name in ("keys", "values", "items")}


class Symbolic:
    """Stands for a Python object that does not exist yet. Code that mistakes it for that object is refused."""

    @property
    def python_type(self) -> type | None:
        """What `type` gives for the real thing, if that is known."""
        return None

    @property
    def description(self) -> str:
        return f"a {self.python_type.__name__}" if self.python_type else "an iterator"

    def parts(self) -> Iterable[Any]:
        """All that it refers to."""
        return vars(self).values()

    def pieces(self) -> tuple[tuple[Any, ...], Sequence[Any]] | None:
        """What is fixed about it and what is not, if `assemble` can make a copy of those."""
        return None

    @classmethod
    def assemble(cls, fixed: tuple[Any, ...], parts: Sequence[Any]) -> Symbolic:
        raise NotImplementedError

    def as_operand(self, context: Context) -> Any:
        """What NumPy makes of it."""
        self.refuse(context, "is given to NumPy")

    def check_fit(self, context: Context, dtype: np.dtype[Any]) -> None:
        """Raises what NumPy does if it is a sequence of numbers, and the dtype cannot hold them."""

    def as_object(self, context: Context) -> Any:
        """The real thing at run time, or a copy of it, for a host call."""
        self.refuse(context, "leaves the compiled code")

    def refuse(self, context: Context, what_happens: str) -> NoReturn:
        raise NeedsUnrolling(f"{self.description} that was made during the call {what_happens}")

    def _mistaken(self, *arguments: Any) -> NoReturn:
        raise Unsupported(f"{self.description} is used in a way that cannot be compiled")

    __bool__ = __eq__ = __ne__ = __hash__ = __iter__ = __index__ = __format__ = __array__ = _mistaken


@dataclass(eq=False, repr=False)
class Variant(Symbolic):
    """`options[tag]`, for options of different types. If there is a `payload`, it equals whichever number that is."""

    tag: Value
    options: tuple[Any, ...]
    payload: Scalar | None = None

    description = "a value whose type depends on the data"

    @property
    def number(self) -> Scalar | None:
        """The payload, if every option is a number."""
        return self.payload if all(map(is_number, self.options)) else None

    @property
    def is_string(self) -> bool:
        return all(type(option) is str for option in self.options)


@dataclass(eq=False, repr=False)
class Closure(Symbolic):
    """A `def` or a `lambda` that the interpreter has run."""

    routine: Routine
    parent: Scope
    defaults: dict[str, Any]

    python_type = FunctionType

    def parts(self) -> Iterable[Any]:
        return self.parent, self.defaults


@dataclass(eq=False, repr=False)
class Method(Symbolic):
    """A method of a traced value, a container or a library's object, which is looked up when it is called."""

    owner: Any
    name: str

    description = "a method"


@dataclass(eq=False, repr=False)
class Partial(Symbolic):
    function: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    python_type = functools.partial


@dataclass(eq=False, repr=False)
class Text(Symbolic):
    """`template.format(*numbers)` for traced numbers, which costs nothing until the string is needed."""

    template: str
    numbers: tuple[Scalar, ...]

    python_type = str


@dataclass(eq=False, repr=False)
class Failure(Symbolic):
    """An exception whose arguments are known only at run time."""

    kind: type[BaseException]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    description = "an exception"


class Unread(Symbolic):
    """In a copy of an instance, an attribute that was not expected to be needed."""

    description = "an attribute"


def is_number(value: Any) -> bool:
    return type(value) in PYTHON_NUMBERS or isinstance(value, Scalar | np.number | np.bool_)


def fits_a_word(number: Any) -> bool:
    """Whether compiled code can hold a number, which it cannot if that is a huge `int`."""
    return type(number) is not int or number.bit_length() <= 63


def type_of(value: Any) -> type | None:
    """What `type` gives for the real thing, if that is known."""
    if isinstance(value, Traced | Symbolic):
        return value.python_type
    return value.kind if isinstance(value, Live) else type(value)


def is_array_helper(value: Any) -> bool:
    """Whether the tracer made this object, as it does for `.flat` and `.flags`."""
    return isinstance(value, Native) or type(value).__module__.startswith("clearwing.array.")


def reachable(roots: Iterable[Any], is_external: Callable[[Any], bool]) -> Iterator[Any]:
    """The roots, and all that they refer to by way of objects that were made during the call."""
    pending = list(roots)
    seen: dict[int, Any] = {}
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen[id(value)] = value
            yield value
            if not isinstance(value, Traced | int | float | str) and not is_external(value):
                pending += _parts_of(value)


def _parts_of(value: Any) -> Iterable[Any]:
    match value:
        case dict():
            return [*value, *value.values()]
        case tuple() | list() | set() | frozenset() | deque():
            return value
        case slice():
            return value.start, value.stop, value.step
        case Symbolic():
            return value.parts()
        case Store():
            return [*value.variables.values(), getattr(value, "parent", None)]
        case MethodType():
            return value.__func__, value.__self__
    return fields_of(value).values() if is_plain_class(type(value)) or is_array_helper(value) else ()
