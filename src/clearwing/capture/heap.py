"""Everything that interpreted code can change, and a journal with which a region takes its changes back."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from enum import Enum, auto
from types import FunctionType
from typing import Any

from clearwing.capture.routines import Routine
from clearwing.support.frozen import frozen
from clearwing.support.instances import fields_of, is_slot, set_field
from clearwing.support.spans import Span


class Absent(Enum):
    UNBOUND = auto()  # Python has no value here, so reading it raises.
    DEAD = auto()  # Nothing will read it, so it merges with anything.


UNBOUND, DEAD = Absent.UNBOUND, Absent.DEAD

# A function's control flow is four more of its variables, which merge and are carried like any other.
LEFT = "<left>"  # By `continue`, `break` or `return`: the rest of the block is skipped.
BROKE = "<broke>"  # By `break` or `return`: the loop stops.
RETURNED = "<returned>"
RESULT = "<result>"
RUNNING: dict[Hashable, Any] = {LEFT: False, BROKE: False, RETURNED: False, RESULT: DEAD}


class Store:
    """Variables, and the time on the heap's clock at which they came to be."""

    def __init__(self, born: int, variables: dict[Hashable, Any]) -> None:
        self.born = born
        self.variables = variables


class Scope(Store):
    """One activation of a routine. Free names are those of `parent`, and at last those of the real `function`."""

    def __init__(
        self, born: int, routine: Routine, function: FunctionType, parent: Scope | None, caller: Span | None
    ) -> None:
        super().__init__(born, dict(RUNNING))
        self.routine = routine
        self.function = function
        self.parent = parent
        self.caller = caller
        self.loops: list[ast.stmt] = []
        self.consumer: Any = None  # In a generator, what `yield` calls.
        self.handling: Any = None  # The exception that a bare `raise` raises.
        self.first_argument: Any = None  # What `super()` takes as the instance.


class Location:
    """A place that holds one value. Two locations are equal if they are the same part of the same object."""

    __slots__ = ("holder", "name")

    def __init__(self, holder: Any, name: Hashable = None) -> None:
        self.holder = holder
        self.name = name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Location) and self.holder is other.holder and self.name == other.name

    def __hash__(self) -> int:
        return hash((id(self.holder), self.name))

    def get(self) -> Any:
        raise NotImplementedError

    def put(self, value: Any) -> None:
        raise NotImplementedError


class Variable(Location):
    __slots__ = ()

    def get(self) -> Any:
        return self.holder.variables.get(self.name, UNBOUND)

    def put(self, value: Any) -> None:
        self.holder.variables[self.name] = value


class Field(Location):
    """An attribute of an instance that was made during the call."""

    __slots__ = ()

    def get(self) -> Any:
        return fields_of(self.holder).get(str(self.name), UNBOUND)

    def put(self, value: Any) -> None:
        name = str(self.name)
        if value is not UNBOUND:
            set_field(self.holder, name, value)
        elif not is_slot(type(self.holder), name):
            vars(self.holder).pop(name, None)
        elif self.get() is not UNBOUND:
            object.__delattr__(self.holder, name)


class Contents(Location):
    """All the items of a list, a deque, a set or a dict, as a tuple. A dict's are pairs."""

    __slots__ = ()

    def get(self) -> tuple[Any, ...]:
        return tuple(self.holder.items() if isinstance(self.holder, dict) else self.holder)

    def put(self, value: Any) -> None:
        self.holder.clear()
        if isinstance(self.holder, dict):
            for key, item in value:
                self.holder[key] = item
        else:
            (self.holder.update if isinstance(self.holder, set) else self.holder.extend)(value)


@frozen(slots=True)
class _Level:
    start: int
    earlier: dict[Location, Any]


class Heap:
    """Each open level remembers what the locations that have changed under it held before."""

    def __init__(self) -> None:
        self.clock = 0
        self.version = 0  # Counts the changes that a function other than the running one could see.
        self._levels: list[_Level] = []

    def store(self, location: Location, value: Any, is_private: bool = False) -> None:
        self.announce(location, is_private)
        location.put(value)

    def announce(self, location: Location, is_private: bool = False) -> None:
        """Says that a location is about to change."""
        self.version += not is_private
        if self._levels and self._is_news(location):
            self._levels[-1].earlier[location] = location.get()

    def open(self) -> None:
        self.clock += 1
        self._levels.append(_Level(self.clock, {}))

    def undo(self) -> dict[Location, Any]:
        """Closes a level, restores what it changed, and gives the values that it had stored."""
        self.version += 1
        earlier = self._levels.pop().earlier
        changes = {location: location.get() for location in earlier}
        for location, value in earlier.items():
            location.put(value)
        return changes

    def keep(self) -> None:
        """Closes a level, and hands its changes to the one around it."""
        for location, value in self._levels.pop().earlier.items():
            if self._levels and self._is_news(location):
                self._levels[-1].earlier[location] = value

    def _is_news(self, location: Location) -> bool:
        level = self._levels[-1]
        is_young = isinstance(location, Variable) and location.holder.born >= level.start
        return not is_young and location not in level.earlier
