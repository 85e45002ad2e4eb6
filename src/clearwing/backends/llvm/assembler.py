"""A small, fast writer of LLVM IR as text, whose values know their NumPy dtype and their lanes."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import field
from typing import Any, TypeAlias

import numpy as np

from clearwing.backends.llvm.target import LLVM_VERSION, Target
from clearwing.ir.types import BOOL, INT64, DType, real_dtype
from clearwing.support.frozen import frozen

POINTER: DType = np.dtype(object)
INT8: DType = np.dtype(np.int8)

_TYPES: dict[DType, str] = {
    BOOL: "i1",
    POINTER: "ptr",
    **{np.dtype(f"{kind}{size}"): f"i{size * 8}" for kind in "iu" for size in (1, 2, 4, 8)},
    np.dtype("f2"): "half",
    np.dtype("f4"): "float",
    np.dtype("f8"): "double",
}


def llvm_type(dtype: DType, lanes: int = 1) -> str:
    return _TYPES[dtype] if lanes == 1 else f"<{lanes} x {_TYPES[dtype]}>"


def type_suffix(dtype: DType, lanes: int = 1) -> str:
    """A type as the names of intrinsics spell it: `v4f64`."""
    element = "p0" if dtype == POINTER else f"f{dtype.itemsize * 8}" if dtype.kind == "f" else _TYPES[dtype]
    return element if lanes == 1 else f"v{lanes}{element}"


@frozen(slots=True)
class Value:
    """A register or a constant. `str` gives it as an argument, with its type: `<4 x double> %v7`."""

    text: str
    dtype: DType
    lanes: int = 1
    constant: Any = field(default=None, compare=False)  # The Python number in every lane, if that is known.

    @property
    def type(self) -> str:
        return llvm_type(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


@frozen(slots=True)
class Complex:
    real: Value
    imag: Value

    @property
    def dtype(self) -> DType:
        return np.dtype(f"c{self.real.dtype.itemsize * 2}")

    @property
    def lanes(self) -> int:
        return self.real.lanes


Operand: TypeAlias = Value | Complex

NULL = Value("null", POINTER)


def constant(number: Any, dtype: DType = INT64, lanes: int = 1) -> Value:
    """A real `number` in every lane. Integers wrap around and floats are rounded."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            number = float(dtype.type(number))
        text = "0x" + struct.pack(">d", number).hex().upper()
    elif dtype.kind == "b":
        number = bool(number)
        text = "true" if number else "false"
    else:
        size = 1 << dtype.itemsize * 8
        signed = (int(number) + size // 2) % size - size // 2
        number, text = signed % size if dtype.kind == "u" else signed, str(signed)
    return Value(text if lanes == 1 else f"splat ({_TYPES[dtype]} {text})", dtype, lanes, number)


def constant_operand(number: Any, dtype: DType, lanes: int = 1) -> Operand:
    """Like `constant`, for complex dtypes too."""
    if dtype.kind != "c":
        return constant(number, dtype, lanes)
    return Complex(constant(number.real, real_dtype(dtype), lanes), constant(number.imag, real_dtype(dtype), lanes))


def constant_vector(numbers: Sequence[Any], dtype: DType = INT64) -> Value:
    """One number for each lane."""
    if len(numbers) == 1:
        return constant(numbers[0], dtype)
    return Value(f"<{', '.join(str(constant(number, dtype)) for number in numbers)}>", dtype, len(numbers))


class Module:
    """Functions, data and metadata. `str` gives the text."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.functions: dict[str, Function] = {}
        self._declarations: dict[str, str] = {}
        self._data: dict[bytes, Value] = {}
        self._metadata: dict[str, str] = {}
        self._lines: list[str] = []

    def define(
        self,
        name: str,
        result: DType | str | None,
        parameters: Sequence[DType | Value] = (),
        *,
        lanes: int = 1,
        linkage: str = "",
        attributes: str = "nounwind",
    ) -> Function:
        """A new function. A parameter is a dtype, or a value whose dtype and lanes it takes.

        `lanes` is the result's, which may also be the text of a type. `linkage` is what follows `define`.
        """
        if name in self.functions:
            raise ValueError(f"{name} is defined twice")
        values = [
            Value(f"%p{n}", like.dtype, like.lanes) if isinstance(like, Value) else Value(f"%p{n}", like)
            for n, like in enumerate(parameters)
        ]
        returns = result if isinstance(result, str) else "void" if result is None else llvm_type(result, lanes)
        function = self.functions[name] = Function(self, name, f"{linkage} {returns}".strip(), values, attributes)
        return function

    def declare(self, name: str, result: str, parameters: Sequence[str], attributes: str = "") -> None:
        """Declare a function by the text of its types. The first declaration holds, unless it is defined here."""
        if name not in self._declarations:
            self._declarations[name] = f"declare {result} @{name}({', '.join(parameters)}) {attributes}"

    def data(self, contents: bytes, align: int = 16) -> Value:
        """A pointer to read-only bytes."""
        if contents not in self._data:
            name = f"@data.{len(self._data)}"
            array = f'[{len(contents)} x i8] c"' + ("\\" + contents.hex("\\") if contents else "") + '"'
            self.add(f"{name} = private unnamed_addr constant {array}, align {align}")
            self._data[contents] = Value(name, POINTER)
        return self._data[contents]

    def metadata(self, node: str) -> str:
        """The name, such as `!3`, of the node with this text."""
        return self._metadata.setdefault(node, f"!{len(self._metadata)}")

    def add(self, line: str) -> None:
        """Add any top-level text: a global, named metadata, a whole function."""
        self._lines.append(line)

    def __str__(self) -> str:
        declarations = (text for name, text in self._declarations.items() if name not in self.functions)
        metadata = (f"{name} = {node}" for node, name in self._metadata.items())
        return "\n".join([*self._lines, *map(str, self.functions.values()), *declarations, *metadata, ""])


@frozen(slots=True)
class Phi:
    """A phi node, whose incoming values may be added after its uses."""

    value: Value
    incoming: list[str] = field(default_factory=list)
    suffix: str = ""

    def add(self, value: Value, block: str) -> None:
        self.incoming.append(f"[{value.text}, %{block}]")

    def __str__(self) -> str:
        return f"  {self.value.text} = phi {self.value.type} {', '.join(self.incoming)}{self.suffix}"


class Function:
    """A function being written. Instructions go to the end of `block`; blocks are named by their labels."""

    def __init__(self, module: Module, name: str, head: str, parameters: list[Value], attributes: str) -> None:
        self.module = module
        self.name = name
        self.parameters = parameters
        self.parameter_attributes: dict[int, str] = {}  # By position: {0: "noalias"}.
        self.attributes = attributes  # All that comes between the parameters and the body, `!dbg !4` included.
        self.location: str | None = None  # The metadata that new instructions get as `!dbg`.
        self.block = "entry"
        self.terminated = False  # Whether `block` has its last instruction.
        self._head = head
        self._allocas: list[str] = []
        self._lines: list[str | Phi] = []
        self._count = 0
        self._sums: dict[str, Value] = {}  # Integer arithmetic that dominates the current block, by its text.

    def __str__(self) -> str:
        parameters = ", ".join(
            f"{value.type} {self.parameter_attributes.get(n, '')} {value.text}".replace("  ", " ")
            for n, value in enumerate(self.parameters)
        )
        head = f"define {self._head} @{self.name}({parameters}) {self.attributes} {{\nentry:"
        return "\n".join([head, *self._allocas, *map(str, self._lines), "}\n"])

    # Any instruction, as text.

    def fresh(self, hint: str = "v") -> str:
        self._count += 1
        return f"{hint}{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}, !dbg {self.location}" if self.location else f"  {instruction}")

    def assign(self, instruction: str) -> str:
        """The name of an instruction's result, for types that no dtype describes."""
        name = "%" + self.fresh()
        self.do(f"{name} = {instruction}")
        return name

    def emit(self, instruction: str, dtype: DType, lanes: int = 1) -> Value:
        return Value(self.assign(instruction), dtype, lanes)

    # Arithmetic.

    def binary(self, opcode: str, a: Value, b: Value) -> Value:
        """`opcode` may have flags: `add nsw`."""
        instruction = f"{opcode} {a}, {b.text}"
        if opcode not in ("add", "mul") or a.dtype != INT64:
            return self.emit(instruction, a.dtype, a.lanes)
        # Addresses repeat their terms, and are a third of a module if each is written out.
        if instruction not in self._sums:
            self._sums[instruction] = self.emit(instruction, a.dtype, a.lanes)
        return self._sums[instruction]

    def compare(self, predicate: str, a: Value, b: Value) -> Value:
        return self.emit(f"{'fcmp' if a.dtype.kind == 'f' else 'icmp'} {predicate} {a}, {b.text}", BOOL, a.lanes)

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        """x86 would turn a scalar one in a loop into a branch, which data make hard to predict, if it were not told."""
        may_branch = condition.lanes == 1 and self.module.target.is_x86
        hint = f", !unpredictable {self.module.metadata('!{}')}" if may_branch else ""
        return self.emit(f"select {condition}, {a}, {b}{hint}", a.dtype, a.lanes)

    def convert(self, opcode: str, value: Value, dtype: DType) -> Value:
        """`opcode` is `sext`, `trunc`, `bitcast`, `ptrtoint` or the like."""
        if _TYPES[value.dtype] == _TYPES[dtype]:
            return Value(value.text, dtype, value.lanes)
        return self.emit(f"{opcode} {value} to {llvm_type(dtype, value.lanes)}", dtype, value.lanes)

    # Lanes.

    def splat(self, value: Value, lanes: int) -> Value:
        if value.lanes == lanes:
            return value
        if value.constant is not None:
            return constant(value.constant, value.dtype, lanes)
        return self.shuffle(self.insert(Value("poison", value.dtype, lanes), value, 0), [0] * lanes)

    def extract(self, vector: Value, lane: int | Value) -> Value:
        if vector.lanes == 1:
            return vector
        return self.emit(f"extractelement {vector}, {_index(lane)}", vector.dtype)

    def insert(self, vector: Value, value: Value, lane: int | Value) -> Value:
        if vector.lanes == 1:
            return value
        return self.emit(f"insertelement {vector}, {value}, {_index(lane)}", vector.dtype, vector.lanes)

    def shuffle(self, vector: Value, lanes: Sequence[int], second: Value | None = None) -> Value:
        """The given lanes of `vector` followed by `second`."""
        other = second or Value("poison", vector.dtype, vector.lanes)
        if len(lanes) == 1:
            return self.extract(vector if lanes[0] < vector.lanes else other, lanes[0] % vector.lanes)
        if vector.lanes == 1:
            pair = self.insert(self.insert(Value("poison", vector.dtype, 2), vector, 0), other, 1)
            return self.shuffle(pair, lanes)
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.emit(f"shufflevector {vector}, {other}, {mask}", vector.dtype, len(lanes))

    def any_lane(self, mask: Value) -> Value:
        if mask.lanes == 1:
            return mask
        return self.call(f"llvm.vector.reduce.or.{type_suffix(BOOL, mask.lanes)}", BOOL, [mask])

    def first_lane(self, mask: Value) -> Value:
        """The number of the first true lane, of which there must be one."""
        if mask.lanes > 64:
            low, high = self.shuffle(mask, range(64)), self.shuffle(mask, range(64, mask.lanes))
            later = self.binary("add", self.first_lane(high), constant(64))
            return self.select(self.any_lane(low), self.first_lane(low), later)
        bits = self.assign(f"bitcast {mask} to i{mask.lanes}")
        word = self.emit(f"zext i{mask.lanes} {bits} to i64", INT64) if mask.lanes < 64 else Value(bits, INT64)
        return self.intrinsic("cttz", word, constant(True, BOOL))

    # Memory. These move registers as they are, so an array's bools must be loaded and stored as bytes.

    def alloca(self, dtype: DType | str, lanes: int = 1, *, count: int = 1, align: int | None = None) -> Value:
        """Stack space for a dtype, or a type given as text, made once in the entry block."""
        name, element = "%" + self.fresh("slot"), dtype if isinstance(dtype, str) else llvm_type(dtype, lanes)
        type_ = element if count == 1 else f"[{count} x {element}]"
        self._allocas.append(f"  {name} = alloca {type_}" + (f", align {align}" if align else ""))
        slot = Value(name, POINTER)
        if count > 1 and LLVM_VERSION >= 22 and not self.module.target.is_device:
            # Where only vector stores and one load use a slot, LLVM 22 joins the stored values at the store with the
            # highest address, even if others come later. Any other use of the slot prevents that.
            self._allocas.append(f"  {self._call('llvm.lifetime.start.p0', 'void', [slot])}")
        return slot

    def offset(self, pointer: Value, index: int | Value, dtype: DType = INT8) -> Value:
        """The address `index` elements on. Nothing is assumed about bounds."""
        lanes = max(pointer.lanes, index.lanes if isinstance(index, Value) else 1)
        element = _TYPES.get(dtype) or f"[{dtype.itemsize} x i8]"
        return self.emit(f"getelementptr {element}, {pointer}, {_index(index)}", POINTER, lanes)

    def load(self, pointer: Value, dtype: DType, lanes: int = 1, *, align: int = 0, suffix: str = "") -> Value:
        """The alignment is one element's unless given. `suffix` is metadata: `, !noalias !2`."""
        type_ = llvm_type(dtype, lanes)
        return self.emit(f"load {type_}, {pointer}, align {align or dtype.itemsize}{suffix}", dtype, lanes)

    def store(self, pointer: Value, value: Value, *, align: int = 0, suffix: str = "") -> None:
        self.do(f"store {value}, {pointer}, align {align or value.dtype.itemsize}{suffix}")

    # Calls. A callee is a function pointer or a name, which is declared from its first call.

    def call(self, callee: str | Value, result: DType, arguments: Sequence[Value] = (), lanes: int = 1) -> Value:
        return self.emit(self._call(callee, llvm_type(result, lanes), arguments), result, lanes)

    def call_void(self, callee: str | Value, arguments: Sequence[Value] = ()) -> None:
        self.do(self._call(callee, "void", arguments))

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        """An intrinsic such as `sqrt` or `smax`, whose result has the type of its first argument."""
        dtype, lanes = arguments[0].dtype, arguments[0].lanes
        return self.call(f"llvm.{name}.{type_suffix(dtype, lanes)}", dtype, arguments, lanes)

    def fenced(self, value: Value) -> Value:
        """The same numbers of 4 or 8 bytes, whose making is hidden from the patterns of x86. It costs nothing."""
        if not self.module.target.is_x86:
            return value
        floats = self.convert("bitcast", value, np.dtype(f"f{value.dtype.itemsize}"))
        return self.convert("bitcast", self.intrinsic("arithmetic.fence", floats), value.dtype)

    def _call(self, callee: str | Value, result: str, arguments: Sequence[Value]) -> str:
        if isinstance(callee, str):
            self.module.declare(callee, result, [argument.type for argument in arguments])
        name = f"@{callee}" if isinstance(callee, str) else callee.text
        return f"call {result} {name}({', '.join(map(str, arguments))})"

    # Control flow.

    def start(self, block: str) -> None:
        """Begin a block, named by `fresh`. The current one falls through to it, unless it has ended."""
        if not self.terminated:
            self.jump(block)
        self._lines.append(f"{block}:")
        self.block, self.terminated, self._sums = block, False, {}

    def terminate(self, instruction: str) -> None:
        self.do(instruction)
        self.terminated = True

    def jump(self, block: str) -> None:
        self.terminate(f"br label %{block}")

    def branch(self, condition: Value, if_true: str, if_false: str, *, likely: bool | None = None) -> None:
        weights = ""
        if likely is not None:
            taken, skipped = (2000, 1) if likely else (1, 2000)
            weights = ", !prof " + self.module.metadata(f'!{{!"branch_weights", i32 {taken}, i32 {skipped}}}')
        self.terminate(f"br {condition}, label %{if_true}, label %{if_false}{weights}")

    def ret(self, value: Value | None = None) -> None:
        self.terminate(f"ret {value or 'void'}")

    def phi(self, dtype: DType, lanes: int = 1, incoming: Sequence[tuple[Value, str]] = ()) -> Phi:
        phi = Phi(Value("%" + self.fresh(), dtype, lanes), [], f", !dbg {self.location}" if self.location else "")
        for value, block in incoming:
            phi.add(value, block)
        self._lines.append(phi)
        return phi

    @contextmanager
    def if_then(self, condition: Value, *, likely: bool | None = None) -> Iterator[None]:
        then, after = self.fresh("then"), self.fresh("after")
        self.branch(condition, then, after, likely=likely)
        known = self._sums
        self.start(then)
        yield
        self.start(after)
        self._sums = known

    @contextmanager
    def if_else(
        self, condition: Value, *, likely: bool | None = None
    ) -> Iterator[tuple[AbstractContextManager[None], AbstractContextManager[None]]]:
        """Use as `with f.if_else(c) as (then, otherwise):`, and enter both."""
        then, otherwise, after = self.fresh("then"), self.fresh("else"), self.fresh("after")
        self.branch(condition, then, otherwise, likely=likely)
        yield self._arm(then, after), self._arm(otherwise, after)
        self.start(after)

    @contextmanager
    def _arm(self, block: str, after: str) -> Iterator[None]:
        self.start(block)
        yield
        if not self.terminated:
            self.jump(after)

    def choose(
        self,
        condition: Value,
        if_true: Callable[[], Sequence[Value]],
        if_false: Callable[[], Sequence[Value]],
        *,
        likely: bool | None = None,
    ) -> list[Value]:
        """The values of one of two arms, only one of which runs."""
        arms = []
        with self.if_else(condition, likely=likely) as blocks:
            for block, arm in zip(blocks, (if_true, if_false), strict=True):
                with block:
                    arms.append([(value, self.block) for value in arm()])
        return [self.phi(a[0].dtype, a[0].lanes, [a, b]).value for a, b in zip(*arms, strict=True)]

    @contextmanager
    def counted_loop(self, start: Value, stop: Value, step: int = 1) -> Iterator[Value]:
        """A loop over `range(start, stop, step)` that yields its index."""
        before, head, body, after = self.block, self.fresh("loop"), self.fresh("body"), self.fresh("done")
        self.start(head)
        index = self.phi(start.dtype, 1, [(start, before)])
        self.branch(self.compare("slt" if step > 0 else "sgt", index.value, stop), body, after)
        self.start(body)
        yield index.value
        if not self.terminated:
            index.add(self.binary("add nsw", index.value, constant(step, start.dtype)), self.block)
            self.jump(head)
        self.start(after)


def _index(index: int | Value) -> str:
    return str(index) if isinstance(index, Value) else f"i64 {index}"
