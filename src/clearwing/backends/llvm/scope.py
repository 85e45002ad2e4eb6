"""What the code of one LLVM function can see: symbols, arrays, the active lanes, and the runtime."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from clearwing.backends.llvm import abi
from clearwing.backends.llvm.alias_tags import AliasTags
from clearwing.backends.llvm.assembler import NULL, POINTER, Function, Module, Value, constant
from clearwing.backends.llvm.division import Relief
from clearwing.ir.types import INT32, INT64, DType
from clearwing.loops.arrays import Array
from clearwing.loops.statements import Statement
from clearwing.loops.terms import Term
from clearwing.support.frozen import frozen
from clearwing.support.spans import Spans
from clearwing.symbolic import Compound, Dim, Symbol


class Locator(Protocol):
    """Makes debug locations."""

    def __call__(self, function: Function, spans: Spans) -> str | None: ...


class Probe(Protocol):
    """Adds code of its own, such as a timer, before a statement."""

    def __call__(self, function: Function, statement: Statement) -> None: ...


@dataclass
class Unit:
    """What the functions of one module share."""

    module: Module
    fast: bool = False
    check: bool = False
    locate: Locator | None = None
    probe: Probe | None = None
    sites: list[abi.Site] = field(default_factory=list)
    tasks: dict[str, str] = field(default_factory=dict)  # Their names, by their text.

    def shared_task(self, task: Function) -> Value:
        """The first task with the same code. The layers of a network repeat theirs, and LLVM need see only one."""
        name = self.tasks.setdefault(str(task).replace(f"@{task.name}(", "@(", 1), task.name)
        if name != task.name:
            del self.module.functions[task.name]
        return Value(f"@{name}", POINTER)

    def site_number(self, site: abi.Site) -> Value:
        self.sites.append(site)
        return constant(len(self.sites) - 1)


@frozen
class Mask:
    """The lanes that are running. In the tail of a loop they are a prefix, so the first is among them."""

    active: Value
    is_prefix: bool = False
    count: int | None = None  # The length of a prefix, if that is a constant.


class Scope:
    """A variable lives in a cell on the stack, and LLVM turns the cells into registers."""

    def __init__(self, unit: Unit, function: Function, call: Value, tags: AliasTags | None = None) -> None:
        self.unit, self.function, self.call, self.tags = unit, function, call, tags
        self.symbols: dict[Symbol, Value] = {}
        self.positions: dict[Compound, Value] = {}  # Where the indices point that have been checked on the way here.
        self.margins: list[Dim] = []  # What a test on the way here has found not to be negative.
        self.stack: dict[Array, Value] = {}
        self.lane: Symbol | None = None
        self.lanes = 1
        self.truth_registers = 1  # How many pieces a vector of truths is computed in.
        self.blended: set[Array] = set()  # The arrays to which those lanes may store what they loaded.
        self.lanes_own: set[Array] = set()  # What the vector at hand declares. Its idle lanes may hold anything.
        self.counting: set[Dim] = set()  # The indices that mostly count up from lane to lane.
        self.relief: dict[Term, Relief] = {}  # The divisions and roots that those lanes do without the divider.
        self.mask: Mask | None = None
        self.spans: Spans = ()
        self._pointers: dict[tuple[Array, str], Value] = {}
        self._cells: dict[object, Value] = {}

    def cell(self, key: object, dtype: DType = INT64) -> Value:
        if key not in self._cells:
            self._cells[key] = self.function.alloca(dtype)
        return self._cells[key]

    def symbol(self, symbol: Symbol) -> Value:
        return self.symbols.get(symbol) or self.function.load(self._cells[symbol], INT64)

    def point(self, array: Array, data: Value, owner: Value) -> None:
        """Gives an array memory for the rest of its scope."""
        self._pointers[array, "data"], self._pointers[array, "owner"] = data, owner

    def repoint(self, handle: Array, data: Value, owner: Value) -> None:
        """Like `point`, for a handle that each path sets in its own way."""
        self.function.store(self.cell((handle, "data"), POINTER), data)
        self.function.store(self.cell((handle, "owner"), POINTER), owner)

    def data(self, array: Array) -> Value:
        """The address of an array that is no alias."""
        if array.data or array in self.stack:
            return self.stack.get(array) or self.function.module.data(array.data, abi.ALIGNMENT)
        return self._pointer((array, "data"))

    def owner(self, array: Array) -> Value:
        return self._pointer((array.root, "owner"))

    def _pointer(self, key: tuple[Array, str]) -> Value:
        return self.function.load(self._cells[key], POINTER) if key in self._cells else self._pointers.get(key, NULL)

    def locate(self, spans: Spans) -> None:
        """Attributes the next instructions to these spans, if there are any."""
        self.spans = spans or self.spans
        if self.unit.locate:
            self.function.location = self.unit.locate(self.function, self.spans)

    @contextmanager
    def masked(self, condition: Value) -> Iterator[Value]:
        """Runs only those of the active lanes where a vector condition holds, and gives them."""
        outer = self.mask
        if outer is not None:
            condition = self.function.select(outer.active, condition, constant(False, condition.dtype, self.lanes))
        self.mask = Mask(condition)
        yield condition
        self.mask = outer

    def one_lane(self, value: Value) -> Value:
        """What the first of the active lanes holds."""
        f = self.function
        if value.lanes == 1 or self.mask is None or self.mask.is_prefix:
            return f.extract(value, 0)
        return f.extract(value, f.first_lane(self.mask.active))

    def runtime(self, name: str, result: DType, *arguments: Value) -> Value:
        return self.function.call(name, result, [self.call, *arguments])

    def attempt(self, name: str, *arguments: Value) -> None:
        """Calls a function of the runtime, and returns at once if it fails."""
        self.leave_if(self.function.compare("ne", self.runtime(name, INT32, *arguments), constant(0, INT32)))

    def leave_if(self, failed: Value) -> None:
        with self.function.if_then(failed, likely=False):
            self.leave()

    def leave(self) -> None:
        self.function.ret(constant(1, INT32))

    def fail(self, site: abi.CheckSite, details: Value = NULL) -> None:
        self.function.module.declare("cw_fail", "void", ["ptr", "i64", "i64", "ptr"], "cold")
        self.function.call_void(
            "cw_fail", [self.call, self.unit.site_number(site), constant(len(site.details)), details]
        )
        self.leave()

    def spread(self, values: Sequence[Value]) -> list[Value]:
        """The values with equal lanes."""
        lanes = max(value.lanes for value in values)
        return [self.function.splat(value, lanes) for value in values]
