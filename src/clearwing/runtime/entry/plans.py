"""Writes a variant's guards, inputs and result as a plan for the native entry."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, assert_never

from clearwing.backends.llvm.abi import Signature
from clearwing.capture.boundary import Captured, guards, results, sources
from clearwing.capture.boundary.layouts import Layout, Size, split_size
from clearwing.ir.graph import Graph
from clearwing.ir.ops import Loop
from clearwing.ir.types import Ref, Tensor
from clearwing.runtime.entry.tables import LAYOUT, PLAN, STEP, STRIDE, Op
from clearwing.runtime.executable import Executable
from clearwing.runtime.native.arrays import ALIGNED, NO_SLOT, SIZE, WRITEABLE
from clearwing.runtime.records import Memory, record
from clearwing.symbolic import Symbol, interval

_TINY = 2**15  # Elements, in all the tensors of a graph.


class Plan(Memory):
    """How the entry handles the calls that have these arguments and pass these guards."""

    def __init__(self, positional: int, keywords: tuple[str, ...]) -> None:
        super().__init__()
        self.positional, self.keywords = positional, keywords

    @staticmethod
    def running(code: Executable, captured: Captured, positional: int, keywords: tuple[str, ...]) -> Plan:
        """A plan that runs compiled code."""
        plan = Plan(positional, keywords)
        writer = _CallWriter(plan, captured, code.signature)
        writer.test_all(captured.guards)
        writer.pass_inputs()
        before, result = len(writer.steps), writer.result()
        plan.keep(code)
        is_brief = not code.may_wait and _is_tiny(captured.graph)
        plan._finish(writer, code.handler, main=code.address, is_brief=is_brief, before=before, result=result)
        return plan

    @staticmethod
    def calling(
        function: Callable[..., Any], tests: Sequence[guards.Guard], positional: int, keywords: tuple[str, ...]
    ) -> Plan:
        """A plan that hands the call to a Python function."""
        plan = Plan(positional, keywords)
        writer = _GuardWriter(plan)
        writer.test_all(tests)
        plan._finish(writer, function, before=len(writer.steps))
        return plan

    @property
    def last_used(self) -> int:
        """The count of hits at the plan's latest one."""
        return int(self._header[list(PLAN.fields).index("last_used")])

    def _finish(self, writer: _GuardWriter, handler: object, **fields: int) -> None:
        header = record(
            PLAN,
            positional=self.positional,
            keywords=self.keep(self.keywords),
            registers=writer.registers + 1,
            slots=writer.slots + 1,
            handler=self.keep(handler),
            steps=self.table(writer.steps),
            length=len(writer.steps),
            **fields,
        )
        self.address = self.words(header)
        self._header = self.kept[-1]


class _GuardWriter:
    """Writes the steps that fetch sources and test them."""

    def __init__(self, plan: Plan) -> None:
        self.memory = plan
        self.steps: list[list[int]] = []
        self.registers = plan.positional + len(plan.keywords)
        self.held: dict[sources.Source | results.Recipe, int] = {}
        self.slots = 0
        self.symbol_slots: dict[Symbol, int] = {}
        self.defined: set[Symbol] = set()

    def step(self, op: Op, subject: int = 0, number: int = 0, pointer: int = 0) -> None:
        self.steps.append(record(STEP, op=op, subject=subject, number=number, pointer=pointer))

    def make(self, op: Op, subject: int = 0, number: int = 0, pointer: int = 0) -> int:
        """Adds a step that makes an object, and gives its register."""
        self.step(op, subject, number, pointer)
        self.registers += 1
        return self.registers - 1

    def listing(self, registers: Iterable[int]) -> dict[str, int]:
        listed = list(registers)
        return {"number": len(listed), "pointer": self.memory.words(listed)}

    def fetch(self, source: sources.Source) -> int:
        if source not in self.held:
            self.held[source] = self._fetch(source)
        return self.held[source]

    def _fetch(self, source: sources.Source) -> int:
        keep = self.memory.keep
        match source:
            case sources.Argument(position):
                return position
            case sources.Fixed(value):
                return self.make(Op.CONSTANT, pointer=keep(value))
            case sources.Item(base, int(key)) if abs(key) < 2**62:
                return self.make(Op.INDEX, self.fetch(base), key, keep(key))
            case sources.Item(base, key):
                return self.make(Op.ITEM, self.fetch(base), pointer=keep(key))
            case sources.Attribute(base, name, generic):
                return self.make(Op.ATTRIBUTE, self.fetch(base), generic, keep(sys.intern(name)))
            case sources.Computed(function):
                return self.make(Op.COMPUTE, pointer=keep(function))
            case sources.Converted(base, function):
                return self.make(Op.APPLY, self.fetch(base), pointer=keep(function))

    def test_all(self, tests: Iterable[guards.Guard]) -> None:
        for guard in tests:
            self._test(guard)

    def _test(self, guard: guards.Guard) -> None:
        keep = self.memory.keep
        if isinstance(guard, guards.Distinct):
            self.step(Op.DISTINCT, **self.listing(map(self.fetch, guard.sources)))
            return
        subject = self.fetch(guard.source)
        match guard:
            case guards.Is(_, value):
                self.step(Op.IS, subject, pointer=keep(value))
            case guards.HasType(_, kind):
                self.step(Op.HAS_TYPE, subject, pointer=keep(kind))
            case guards.Equals(_, value) if type(value) is float:
                self.step(Op.HAS_BITS, subject, *struct.unpack("q", struct.pack("d", value)))
            case guards.Equals(_, value) if guards.equality_suffices(value):
                self.step(Op.EQUALS, subject, pointer=keep(value))
            case guards.Equals(_, value):
                self.step(Op.SATISFIES, subject, pointer=keep(partial(guards.indistinguishable, value)))
            case guards.HasLength(_, length):
                self.step(Op.HAS_LENGTH, subject, length)
            case guards.HasKeys(_, keys):
                self.step(Op.HAS_KEYS, subject, keep(partial(guards.has_keys, keys)), keep(keys))
            case guards.Same(_, other):
                self.step(Op.SAME, subject, self.fetch(other))
            case guards.IsSymbol(_, symbol):
                self.step(Op.INTEGER, subject, pointer=self.memory.words(self._size(symbol)))
            case guards.IsArray(_, kind, layout):
                self.step(Op.ARRAY, subject, pointer=self._layout(kind, layout))
            case guards.Apart(_, others):
                self.step(Op.APART, subject, **self.listing(map(self.fetch, others)))
            case _:
                assert_never(guard)

    def _size(self, size: Size) -> list[int]:
        low, high = interval(size)
        if isinstance(size, int):
            return record(SIZE, low=low, high=high, slot=NO_SLOT)
        symbol, offset = split_size(size)
        if symbol not in self.symbol_slots:
            self.symbol_slots[symbol], self.slots = self.slots, self.slots + 1
        defines = symbol not in self.defined
        self.defined.add(symbol)
        return record(SIZE, low=low, high=high, slot=self.symbol_slots[symbol], defines=defines, offset=offset)

    def _layout(self, kind: type, layout: Layout) -> int:
        words = self.memory.words
        extents = [self._size(size) for size in layout.shape]
        strides = [
            record(STRIDE, axis=axis, packed=size is None, size=0 if size is None else words(self._size(size)))
            for axis, size in layout.steps
        ]
        fields = record(
            LAYOUT,
            kind=self.memory.keep(kind),
            dtype=self.memory.keep(layout.dtype),
            itemsize=layout.dtype.itemsize,
            flags=ALIGNED | WRITEABLE * layout.writeable,
            nested=layout.nested,
            rank=len(layout.shape),
            extents=self.memory.table(extents),
            steps=len(strides),
            strides=self.memory.table(strides),
        )
        return words(fields)


class _CallWriter(_GuardWriter):
    """Also writes the steps that fill the frame of compiled code, and those that make a result of it."""

    def __init__(self, plan: Plan, captured: Captured, signature: Signature) -> None:
        super().__init__(plan)
        self.captured, self.signature = captured, signature
        self.slots = signature.layout.size
        self.symbol_slots = dict(zip(captured.graph.body.symbols, signature.layout.symbols, strict=True))
        self.existing = results.existing_arrays(captured.graph.body.results)
        self.bases: dict[int, int] = {}

    def pass_inputs(self) -> None:
        for source, type_, slot in zip(self.captured.sources, self.signature.inputs, self.signature.layout.inputs):
            if isinstance(type_, Tensor):
                self.step(Op.PASS_SCALAR, self.fetch(source), slot, type_.dtype.itemsize)
            else:
                self.step(Op.PASS_ARRAY if isinstance(type_, Ref) else Op.PASS_OBJECT, self.fetch(source), slot)

    def result(self) -> int:
        recipe = self.captured.recipe
        for position in sorted(self.existing):  # First, so that each owns its buffer and no view passes for it.
            if isinstance(self.signature.outputs[position], Ref):
                self.bases[position] = self._box(position)
        if _is_direct(recipe):
            return self._follow(recipe)
        inputs = self.make(Op.TUPLE, **self.listing(map(self.fetch, self.captured.sources)))
        outputs = self.make(Op.TUPLE, **self.listing(map(self._box, range(len(self.signature.outputs)))))
        both = self.make(Op.TUPLE, **self.listing([inputs, outputs]))
        return self.make(Op.APPLY, both, pointer=self.memory.keep(partial(_rebuild, recipe)))

    def _follow(self, recipe: results.Recipe) -> int:
        if recipe not in self.held:
            match recipe:
                case results.Output(position, form):
                    self.held[recipe] = self._box(position, form == "python")
                case results.Input(position):
                    self.held[recipe] = self.fetch(self.captured.sources[position])
                case results.Constant(value):
                    self.held[recipe] = self.fetch(sources.Fixed(value))
                case results.Built(kind, make, parts):
                    made = self.make(Op.TUPLE, **self.listing(map(self._follow, parts)))
                    self.held[recipe] = made if kind is tuple else self.make(Op.APPLY, made, 0, self.memory.keep(make))
        return self.held[recipe]

    def _box(self, position: int, as_python: bool = False) -> int:
        if position in self.bases:
            return self.bases[position]
        type_, slot = self.signature.outputs[position], self.signature.layout.outputs[position]
        box = self.memory.box(type_, slot, python=as_python, same=position in self.existing)
        return self.make(Op.BOX, pointer=self.memory.words(box))


def _is_tiny(graph: Graph) -> bool:
    """Whether the work is too little to release the GIL for, which can take milliseconds to get back."""
    if any(isinstance(node.op, Loop) for node in graph.body.walk()):
        return False
    types = [value.type for node in graph.body.walk() for value in node.outputs]
    return sum(interval(type_.size)[1] for type_ in types if isinstance(type_, Tensor)) <= _TINY


def _is_direct(recipe: results.Recipe) -> bool:
    """Whether steps alone can follow the recipe."""
    if isinstance(recipe, results.Built):
        return all(map(_is_direct, recipe.parts))
    if isinstance(recipe, results.Output):
        return recipe.writeable and not recipe.may_be_another
    return not isinstance(recipe, results.Choice)


def _rebuild(recipe: results.Recipe, inputs_and_outputs: tuple[Sequence[Any], Sequence[Any]]) -> Any:
    return results.rebuild(recipe, *inputs_and_outputs, {})
