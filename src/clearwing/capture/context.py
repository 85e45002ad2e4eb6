"""The state of one run of the interpreter, which every part of capture works on."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

from clearwing.array.trace import Trace
from clearwing.capture import limits
from clearwing.capture.boundary import Boundary
from clearwing.capture.effects import Effects
from clearwing.capture.heap import Contents, Heap, Location, Scope, Store, Variable
from clearwing.capture.signals import NeedsUnrolling, Raised, Restart, Unreachable
from clearwing.capture.values import reachable
from clearwing.ir import ops
from clearwing.ir.builder import Block
from clearwing.ir.graph import Value, walk
from clearwing.support.errors import Unsupported
from clearwing.support.spans import Span

Site: TypeAlias = tuple[Span | None, ast.AST | None]
"""A piece of syntax, and the calls that led to it."""

Arguments: TypeAlias = Sequence[Any]
Keywords: TypeAlias = Mapping[str, Any]


@dataclass
class Lessons:
    """What earlier runs over the same call found out too late to act on."""

    lists: dict[Site, Any] = field(default_factory=dict)  # The layout of the items of lists that grow at run time.
    impatient_lists: dict[Site, bool] = field(default_factory=dict)  # Those that spared an unrolling, and if they grow.
    live_containers: set[Site] = field(default_factory=set)
    live_objects: set[int] = field(default_factory=set)
    host_calls: set[Site] = field(default_factory=set)
    worklists: set[Site] = field(default_factory=set)  # Loops over a list whose length they change.
    rolled: set[Hashable] = field(default_factory=set)  # Short loops that were too large to unroll.
    unrolled: set[Site] = field(default_factory=set)  # Loops over containers that could not be staged.
    regrouping: set[Site] = field(default_factory=set)  # Loops that are staged only if they are too large to unroll.
    wrapping: dict[Site, bool] = field(default_factory=dict)  # Whether an operator on integers may drop high bits.
    unsteady: set[Site] = field(default_factory=set)  # Calls in a loop whose operands that loop writes.
    cleanups: set[Site] = field(default_factory=set)  # `finally` blocks that the host has to be ready to run.
    carried: dict[Hashable, Any] = field(default_factory=dict)  # Where a loop's search for its types last ended.
    hosts_strings: bool = False  # Whether a string has had too many values to follow each.


@dataclass(eq=False)
class Path:
    """What running some code in a region did: its nodes, its changes to older locations, and its result."""

    block: Block
    changes: dict[Location, Any]
    result: Any
    fails: bool


class Context(Trace, ABC):
    """The abstract methods are how the parts of the interpreter call each other."""

    def __init__(self, boundary: Boundary, lessons: Lessons) -> None:
        super().__init__()
        self.boundary = boundary
        self.is_for_cpu = boundary.is_for_cpu
        self.lessons = lessons
        self.heap = Heap()
        self.frames: list[Scope] = []
        self.outside = Store(-1, {})  # What this call has stored into globals, cells and older objects.
        self.syntax: ast.AST | None = None
        self.regions = 0
        self.forks = 0  # How many branches on a value's type have been traced.
        self.statements = 0
        self.copies = 0  # How many innermost bodies unrolling has made.
        self.has_learnt = False  # Whether a lesson calls for another run, once this one is over.
        self.has_picked_on_host = False  # Whether a host call may have returned an older object of the user's.
        self.facts: dict[Block, dict[Value, bool]] = {}
        self.trip = object()  # Stands for the pass over the innermost staged loop's body.
        self.exits: list[Any] = []  # What the host has to do at the end of each open block.
        self.results: dict[Hashable, Any] = {}  # Of calls on constants that did nothing but return one.
        self.restricted_lists: set[Site] = set()  # Where a native buffer stands for a list that could be real.
        self.listed_arrays: list[tuple[Any, Value, bool]] = []  # From real lists, with their refs and flags then.
        self.borrowed: dict[Location, Any] = {}  # What the boundary's copies held before a store went through them.
        self.number_stores: dict[ops.Op, Hashable] = {}  # The place to which each of these host calls assigns.
        self.draws: set[ops.Op] = set()  # The host calls that only advance a random generator.

        # What is known of objects, by their identity.
        self.sites: dict[int, tuple[Any, Site]] = {}  # Where containers were made.
        self.births: dict[int, tuple[Any, object]] = {}  # The trip in which an instance was made.
        self.overflows: dict[int, tuple[Any, frozenset[Site]]] = {}  # Where an integer could have overflowed.
        self.frozen: dict[int, tuple[Any, Sequence[Any]]] = {}  # Objects with a copy, and all those like them.
        self.picked: set[int] = set()  # Copies that stand for whichever item a staged loop has reached.
        self.seen_whole: set[int] = set()  # Older objects whose `__dict__` has been read, and its copies.
        self.given_away: set[int] = set()  # Instances of which the host has the only true copy.
        self.library_objects: dict[int, tuple[Any, Site]] = {}  # Where a traced library made them.
        self.inspected: set[int] = set()  # Libraries' objects whose attributes were read as the call began.
        self.exposed: set[int] = set()  # Libraries' objects that a host call may have changed.

    @abstractmethod
    def evaluate(self, expression: ast.expr) -> Any: ...

    @abstractmethod
    def execute(self, block: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any: ...

    @abstractmethod
    def call_library(self, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
        """The result of a callee that runs natively on tracers, or `NotImplemented` for any other."""

    @abstractmethod
    def attribute(self, owner: Any, name: str) -> Any: ...

    @abstractmethod
    def truth(self, value: Any) -> Any:
        """A `bool`, or a traced one."""

    @abstractmethod
    def fail(self, error: Any) -> None:
        """Emits what raises an exception at run time."""

    @abstractmethod
    def refuse_growth(self, container: Any, items: Sequence[Any]) -> NoReturn:
        """Asks for another plan for a container whose length is known only at run time."""

    @property
    def scope(self) -> Scope:
        return self.frames[-1]

    @property
    def span(self) -> Span | None:
        return self.builder.spans[0] if self.builder.spans else None

    @property
    def site(self) -> Site:
        return self.span, self.syntax

    @property
    def may_have_had_effects(self) -> bool:
        """Whether it may be too late for Python to run the call again. Within a loop or a branch, that is not known."""
        return bool(self.regions) or Effects(self.boundary.values, self.builder.blocks[0].nodes).any()

    def at(self, node: Any) -> None:
        """Attributes the nodes that follow to a piece of syntax."""
        scope = self.frames[-1]
        routine = scope.routine
        self.syntax = node
        if not routine.internal:
            place = node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
            self.builder.spans = (Span(routine.file, *place, routine.name, scope.caller),)
        elif scope.caller is not None:
            self.builder.spans = (scope.caller,)

    @contextmanager
    def entered(self, scope: Scope) -> Iterator[None]:
        """Makes a scope the running one. An error keeps the span at which it arose."""
        if len(self.frames) > limits.CALL_DEPTH:
            raise Unsupported(
                f"calls nest more than {limits.CALL_DEPTH} deep",
                advice="Write a recursion on run-time values as a loop.",
            )
        spans, syntax = self.builder.spans, self.syntax
        self.frames.append(scope)
        try:
            yield
        finally:
            self.frames.pop()
        self.builder.spans, self.syntax = spans, syntax

    def assign(self, name: Hashable, value: Any, store: Store | None = None) -> None:
        """Assigns a variable, by default one of the running function."""
        scope = self.frames[-1]
        is_private = store in (None, scope) and name not in scope.routine.liveness.always
        self.heap.store(Variable(store or scope, name), value, is_private)

    def new_store(self, **variables: Any) -> Store:
        return Store(self.heap.clock, dict(variables.items()))

    def spend(self) -> None:
        """Counts one statement against the budgets."""
        self.statements += 1
        if self.statements > limits.STATEMENTS or len(self.builder.blocks[-1].nodes) > limits.NODES:
            refuse_size()

    def require_modest_size(self) -> None:
        """Counts the whole graph against the budgets, where `spend` can afford to count only its current block."""
        nodes = list(walk(self.builder.blocks[0].nodes))
        if len(nodes) > limits.NODES or sum(isinstance(node.op, ops.Loop) for node in nodes) > limits.LOOPS:
            refuse_size()

    def trace_path(self, run: Callable[[], Any]) -> Path:
        """Runs code in a new region, and leaves the heap as it was. An error there becomes a failing check."""
        if self.regions >= limits.REGION_DEPTH:
            raise Unsupported(
                f"its branches and loops nest more than {limits.REGION_DEPTH} deep",
                advice="Look values up in an array.",
            )
        result, fails = None, True
        spans, syntax = self.builder.spans, self.syntax
        self.regions += 1
        self.heap.open()
        try:
            with self.builder.block() as block:
                try:
                    result, fails = run(), False
                except Raised as raised:
                    self.fail(raised.error)
                except Unreachable:
                    pass
        finally:
            self.regions -= 1
            changes = self.heap.undo()
        self.builder.spans, self.syntax = spans, syntax
        return Path(block, self._without_young_objects(changes), result, fails)

    def _without_young_objects(self, changes: dict[Location, Any]) -> dict[Location, Any]:
        """An object that could not be reached before a region was made in it, and keeps what the region stored."""
        if all(isinstance(location, Variable) for location in changes):
            return changes
        old = set(map(id, reachable([*self.frames, self.outside], self.boundary.is_external)))
        for location in list(changes):
            is_old = isinstance(location, Variable) or location in self.borrowed or id(location.holder) in old
            if not is_old:
                location.put(changes.pop(location))
        return changes

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Takes back the nodes and the changes of code that ends in a refusal or a request to unroll."""
        block = self.builder.blocks[-1]
        nodes, shared, facts = len(block.nodes), len(block.shared), dict(self.facts.get(block, ()))
        self.heap.open()
        close: Callable[[], Any] = self.heap.keep
        try:
            yield
        except (NeedsUnrolling, Exception):
            close = self.heap.undo
            del block.nodes[nodes:]
            while len(block.shared) > shared:
                block.shared.popitem()
            self.facts[block] = facts
            raise
        finally:
            close()

    def before_change(self, location: Location) -> None:
        """Says that a container or an instance is about to change in place, which may call for another plan."""
        holder = location.holder
        if isinstance(location, Contents) and self.boundary.is_external(holder):
            self.boundary.make_live(holder)
        if id(holder) in self.frozen:
            self.refuse_container(holder, "is changed after a branch, a loop or a host call has copied it")
        self.heap.announce(location)

    def require_held(self, instance: Any) -> None:
        if id(instance) in self.given_away:
            raise Unsupported(f"a `{type(instance).__name__}` is used after code that may change it was given it")

    def refuse_container(self, container: Any, what_happens: str, patience: int = limits.CHEAP_TRIPS) -> NoReturn:
        """Unrolls a short loop, or else starts again with the container as a real object at run time."""
        copies = self.frozen.get(id(container), (None, [container]))[1]
        sites = {self.sites[id(copy)][1] for copy in copies if id(copy) in self.sites} - self.lessons.live_containers

        def keep_it_live() -> NoReturn:
            self.lessons.live_containers |= sites
            raise Restart

        reason = f"a {type(container).__name__} {what_happens}"
        raise NeedsUnrolling(reason, None, keep_it_live, patience) if sites else NeedsUnrolling(reason)

    def remedy_by_host_call(self) -> Callable[[], NoReturn]:
        """A remedy that leaves the operation at this site to run time."""
        site = self.site

        def remedy() -> NoReturn:
            self.lessons.host_calls.add(site)
            raise Restart

        return remedy


def refuse_size() -> NoReturn:
    budgets = f"{limits.STATEMENTS:,} statements, {limits.NODES:,} nodes or {limits.LOOPS:,} loops"
    raise Unsupported(
        f"the program is too large: it would unroll to over {budgets}",
        advice="Loop over arrays or ranges rather than over long lists.",
    )
