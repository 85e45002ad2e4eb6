"""A small language, embedded in Python, in which the runtime is written, so that it needs no C compiler.

    @function(I64, Pointer(I64), I64)
    def total(items: Value, length: Value) -> Value:
        result = Variable(0)
        for index in count(length):
            with when(items[index] > 0):
                result.set(result + items[index])
        return result

A body runs once, when `assemble` needs it, and writes LLVM text. Integers are signed. `&`, `|` and `~`
combine conditions, and evaluate both sides. Through a pointer to a `Struct`, attributes are its fields.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeAlias

from clearwing.support.frozen import frozen

# Types


@frozen
class Primitive:
    text: str
    size: int


@frozen
class Pointer:
    target: Type
    text = "ptr"
    size = 8


@frozen
class Array:
    element: Type
    length: int

    @property
    def size(self) -> int:
        return self.element.size * self.length


class Struct:
    """Fields laid out as in C. One that points to itself is made empty, and then given `define`."""

    def __init__(self, **fields: Type) -> None:
        self.fields: dict[str, tuple[int, Type]] = {}
        self.size = 0
        self.define(**fields)

    def define(self, **fields: Type) -> None:
        for name, type_ in fields.items():
            self.size += -self.size % min(type_.size, 8)
            self.fields[name] = self.size, type_
            self.size += type_.size
        self.size += -self.size % 8

    def offset(self, name: str) -> int:
        return self.fields[name][0]


Scalar: TypeAlias = Primitive | Pointer
Type: TypeAlias = Scalar | Array | Struct
Operand: TypeAlias = "Value | Function | int | float | None"

VOID, BOOL = Primitive("void", 0), Primitive("i1", 1)
I8, I32, I64 = (Primitive(f"i{8 * size}", size) for size in (1, 4, 8))
F32, F64 = Primitive("float", 4), Primitive("double", 8)
PTR = Pointer(I8)


# Writing text


@dataclass
class _Writer:
    """A module in the making, and the function of it that is being written."""

    needed: dict[str, Function | Global]
    result: Scalar = VOID
    allocas: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    exits: list[str] = field(default_factory=list)
    last_else: tuple[int, str] | None = None
    names: int = 0

    def name(self) -> str:
        self.names += 1
        return f"t{self.names}"

    def jump(self, label: str, then: str) -> None:
        self.lines += [f"br label %{label}", f"{then}:"]


_writer: ContextVar[_Writer] = ContextVar("writer")


def emit(type_: Scalar, instruction: str) -> Value:
    """Writes one LLVM instruction, and gives its result."""
    writer = _writer.get()
    name = "%" + writer.name()
    writer.lines.append(instruction if type_ is VOID else f"{name} = {instruction}")
    return Value(type_, name)


def as_value(operand: Operand, type_: Scalar | None = None) -> Value:
    """A Python constant takes the type that is wanted. A value must have it already."""
    if isinstance(operand, Function):
        _writer.get().needed.setdefault(operand.name, operand)
        operand = Value(PTR, "@" + operand.name)
    if isinstance(operand, Value):
        if type_ is not None and operand.type.text != type_.text:
            raise TypeError(f"expected {type_.text}, not {operand.type.text}")
        return Value(type_ or operand.type, operand.text)
    if operand is None:
        return Value(type_ or PTR, "null")
    type_ = type_ or {bool: BOOL, int: I64, float: F64}[type(operand)]
    if isinstance(type_, Pointer):
        return Value(type_, f"inttoptr (i64 {operand} to ptr)")
    return Value(type_, "0x" + struct.pack(">d", operand).hex() if type_ in (F32, F64) else str(int(operand)))


def _typed(operand: Operand, type_: Scalar | None = None) -> str:
    value = as_value(operand, type_)
    return f"{value.type.text} {value.text}"


def _operator(integer: str, real: str = "", *, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        left, right = (other, self) if reflected else (self, other)
        opcode = real if self.type in (F32, F64) else integer
        operands = f"{_typed(left, self.type)}, {as_value(right, self.type).text}"
        return emit(BOOL if "cmp" in opcode else self.type, f"{opcode} {operands}")

    return apply


# Values


class Value:
    """A number or a pointer at run time. Indexing a pointer loads, or gives the address of an aggregate."""

    type: Scalar

    def __init__(self, type_: Scalar, text: str) -> None:
        vars(self).update(type=type_, _text=text)

    @property
    def text(self) -> str:
        return str(vars(self)["_text"])

    __add__, __radd__ = _operator("add", "fadd"), _operator("add", "fadd")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", reflected=True)
    __mul__, __rmul__ = _operator("mul", "fmul"), _operator("mul", "fmul")
    __truediv__ = _operator("", "fdiv")
    __floordiv__, __mod__ = _operator("sdiv"), _operator("srem")  # Both round towards zero.
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rlshift__, __rshift__ = _operator("shl"), _operator("shl", reflected=True), _operator("ashr")
    __lt__, __le__ = _operator("icmp slt", "fcmp olt"), _operator("icmp sle", "fcmp ole")
    __gt__, __ge__ = _operator("icmp sgt", "fcmp ogt"), _operator("icmp sge", "fcmp oge")
    __eq__, __ne__ = _operator("icmp eq", "fcmp oeq"), _operator("icmp ne", "fcmp une")  # type: ignore[assignment]

    def __neg__(self) -> Value:
        return 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a run-time value has no truth yet: use `when`")

    @property
    def is_null(self) -> Value:
        return emit(BOOL, f"icmp eq {_typed(self, PTR)}, null")

    def to(self, type_: Scalar) -> Value:
        """Converts as a cast in C does."""
        source = self.type
        if source.text == type_.text:
            return Value(type_, self.text)
        if isinstance(source, Pointer) or isinstance(type_, Pointer):
            opcode = "ptrtoint" if isinstance(source, Pointer) else "inttoptr"
        elif source in (F32, F64):
            opcode = {F32: "fptrunc", F64: "fpext"}.get(type_, "fptosi")
        elif type_ in (F32, F64):
            opcode = "uitofp" if source is BOOL else "sitofp"
        else:
            opcode = "zext" if source is BOOL else "sext" if source.size < type_.size else "trunc"
        return emit(type_, f"{opcode} {_typed(self)} to {type_.text}")

    def advance(self, elements: Operand) -> Value:
        """The pointer that many elements further on."""
        return emit(self.type, f"getelementptr [{self._target().size} x i8], {_typed(self)}, {_typed(elements)}")

    def address(self, name: str) -> Value:
        """The pointer to a field."""
        target = self._target()
        assert isinstance(target, Struct)
        offset, type_ = target.fields[name]
        return (self.to(PTR).advance(offset) if offset else self).to(Pointer(type_))

    def load(self) -> Value:
        match target := self._target():
            case Struct():
                return self
            case Array():
                return self.to(Pointer(target.element))
            case _:
                return emit(target, f"load {target.text}, {_typed(self)}")

    def store(self, operand: Operand) -> None:
        emit(VOID, f"store {_typed(operand, _pointee(self))}, {_typed(self)}")

    def __getitem__(self, index: Operand) -> Value:
        return self.advance(index).load()

    def __setitem__(self, index: Operand, operand: Operand) -> None:
        self.advance(index).store(operand)

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.address(name).load()

    def __setattr__(self, name: str, operand: Operand) -> None:
        self.address(name).store(operand)

    def _target(self) -> Type:
        assert isinstance(self.type, Pointer)
        return self.type.target


def _pointee(pointer: Value) -> Scalar:
    target = pointer._target()
    assert isinstance(target, Primitive | Pointer)
    return target


def stack(type_: Type, length: Value | int = 1) -> Value:
    """A pointer to unset memory that lasts until the function returns."""
    if isinstance(length, Value):
        return emit(Pointer(type_), f"alloca [{type_.size} x i8], {_typed(length, I64)}, align 16")
    writer = _writer.get()
    name = "%" + writer.name()
    writer.allocas.append(f"{name} = alloca [{type_.size * length} x i8], align 16")
    return Value(Pointer(type_), name)


class Variable(Value):
    """A local that can be `set`. Each use reads it anew, so take `get` to keep what it holds now."""

    def __init__(self, initial: Operand, type_: Scalar | None = None) -> None:
        initial = as_value(initial, type_)
        vars(self).update(type=initial.type, _cell=stack(initial.type))
        self.set(initial)

    @property
    def text(self) -> str:
        return self.get().text

    def get(self) -> Value:
        return self._cell.load()

    def set(self, operand: Operand) -> None:
        self._cell.store(operand)


class Global(Value):
    """A pointer to zeroed memory of the module, or with `external`, to a variable of the process."""

    def __init__(self, name: str, type_: Type, *, external: bool = False, contents: bytes = b"") -> None:
        initial = 'c"' + "".join(f"\\{byte:02x}" for byte in contents) + '"' if contents else "zeroinitializer"
        body = "external global i8" if external else f"internal global [{type_.size} x i8] {initial}, align 64"
        vars(self).update(type=Pointer(type_), _name=name, _definition=f"@{name} = {body}")

    @property
    def text(self) -> str:
        name: str = vars(self)["_name"]
        _writer.get().needed.setdefault(name, self)
        return "@" + name


def string(text: str) -> Value:
    """A pointer to a C string."""
    data = text.encode() + b"\0"
    return Global("string." + data.hex(), Array(I8, len(data)), contents=data).to(PTR)


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    type_ = as_value(if_false if isinstance(if_false, Value) else if_true).type
    return emit(type_, f"select {_typed(condition, BOOL)}, {_typed(if_true, type_)}, {_typed(if_false, type_)}")


def minimum(left: Value, right: Operand) -> Value:
    return select(left < right, left, right)


def maximum(left: Value, right: Operand) -> Value:
    return select(left > right, left, right)


def divide_up(amount: Value, size: Value | int) -> Value:
    return (amount + size - 1) // size


# Atomics


def atomic_load(pointer: Value) -> Value:
    type_ = _pointee(pointer)
    return emit(type_, f"load atomic {type_.text}, {_typed(pointer)} seq_cst, align {type_.size}")


def atomic_store(pointer: Value, operand: Operand) -> None:
    """Stores after everything before it. Where a later load must not overtake it, use `xchg` instead."""
    type_ = _pointee(pointer)
    emit(VOID, f"store atomic {_typed(operand, type_)}, {_typed(pointer)} release, align {type_.size}")


def atomic(operation: str, pointer: Value, operand: Operand) -> Value:
    """Applies `add`, `sub`, `min`, `xchg`... in place, and gives the old value."""
    type_ = _pointee(pointer)
    return emit(type_, f"atomicrmw {operation} {_typed(pointer)}, {_typed(operand, type_)} seq_cst")


def compare_and_swap(pointer: Value, expected: Operand, desired: Operand) -> Value:
    """Whether the pointer held `expected`, and so now holds `desired`."""
    type_ = _pointee(pointer)
    pair = Primitive(f"{{{type_.text}, i1}}", 16)
    operands = f"{_typed(pointer)}, {_typed(expected, type_)}, {_typed(desired, type_)}"
    return emit(BOOL, f"extractvalue {_typed(emit(pair, f'cmpxchg {operands} seq_cst seq_cst'))}, 1")


# Control flow


@contextmanager
def when(condition: Value) -> Iterator[None]:
    writer = _writer.get()
    taken, skipped = writer.name(), writer.name()
    test = _typed(condition, BOOL)
    writer.lines += [f"br {test}, label %{taken}, label %{skipped}", f"{taken}:"]
    yield
    writer.jump(skipped, skipped)
    writer.last_else = len(writer.lines), skipped


@contextmanager
def otherwise() -> Iterator[None]:
    """The other branch of the `when` that has just ended."""
    writer = _writer.get()
    assert writer.last_else is not None and writer.last_else[0] == len(writer.lines)
    merged = writer.name()
    del writer.lines[-2:]
    writer.jump(merged, writer.last_else[1])
    yield
    writer.jump(merged, merged)


@contextmanager
def loop(test: Callable[[], Value] | None = None) -> Iterator[None]:
    """Repeats while `test()` holds, or until `break_`."""
    writer = _writer.get()
    start, end = writer.name(), writer.name()
    writer.jump(start, start)
    writer.exits.append(end)
    if test is not None:
        with when(~test()):
            break_()
    yield
    writer.jump(start, writer.exits.pop())


def count(stop: Operand, start: Operand = 0) -> Iterator[Value]:
    """`for index in count(n)` is a loop at run time."""
    index = Variable(start, I64)
    with loop(lambda: index < stop):
        yield index.get()
        index.set(index + 1)


def break_() -> None:
    writer = _writer.get()
    writer.jump(writer.exits[-1], writer.name())


def return_(operand: Operand = None) -> None:
    writer = _writer.get()
    instruction = "ret void" if writer.result is VOID else f"ret {_typed(operand, writer.result)}"
    writer.lines += [instruction, f"{writer.name()}:"]


def require(condition: Value) -> None:
    """Returns False unless the condition holds."""
    with when(~condition):
        return_(False)


# Functions


@frozen
class Function:
    """A native function. One with no body is found in the process when the module is loaded."""

    name: str
    result: Scalar
    parameters: tuple[Scalar, ...]
    body: Callable[..., Operand] | None = None

    def __call__(self, *arguments: Operand) -> Value:
        typed = (as_value(argument, type_) for argument, type_ in zip(arguments, self.parameters, strict=True))
        return call_pointer(as_value(self), self.result, *typed)


def external(name: str, result: Scalar, *parameters: Scalar) -> Function:
    return Function(name, result, parameters)


def function(result: Scalar, *parameters: Scalar) -> Callable[[Callable[..., Operand]], Function]:
    """Makes a native function of a body, which takes the parameters and returns the result."""
    return lambda body: Function(body.__name__, result, parameters, body)


def call_pointer(pointer: Value, result: Scalar, *arguments: Operand) -> Value:
    return emit(result, f"call {result.text} {pointer.text}({', '.join(map(_typed, arguments))})")


def assemble(*exports: Function, hot: Collection[Function] | None = None) -> str:
    """The text of a module that exports these functions, with all that they use.

    A function whose name starts with `cw_` belongs to the one module that exports it, and others only declare it.
    If `hot` is given, all other functions are left unoptimised, and so compile five times as fast.
    """
    exported = {export.name for export in exports}
    needed: dict[str, Function | Global] = {export.name: export for export in exports}
    parts: list[str] = []
    while len(parts) < len(needed):
        item = list(needed.values())[len(parts)]
        if isinstance(item, Global):
            parts.append(vars(item)["_definition"])
        elif item.body is None or (item.name.startswith("cw_") and item.name not in exported):
            parameters = ", ".join(type_.text for type_ in item.parameters)
            parts.append(f"declare {item.result.text} @{item.name}({parameters}) nounwind")
        else:
            attributes = "nounwind" if hot is None or item in hot else "nounwind noinline optnone"
            parts.append(_define(item, "" if item.name in exported else "internal ", attributes, needed))
    return "\n\n".join(parts) + "\n"


def _define(item: Function, linkage: str, attributes: str, needed: dict[str, Function | Global]) -> str:
    assert item.body is not None
    writer = _Writer(needed, item.result)
    parameters = [Value(type_, f"%p{position}") for position, type_ in enumerate(item.parameters)]
    token = _writer.set(writer)
    try:
        result = item.body(*parameters)
        if result is not None or item.result is VOID or isinstance(item.result, Pointer):
            return_(result)
        head = f"define {linkage}{item.result.text} @{item.name}({', '.join(map(_typed, parameters))}) {attributes} {{"
    finally:
        _writer.reset(token)
    return "\n  ".join([head, *writer.allocas, *writer.lines, "unreachable"]) + "\n}"
