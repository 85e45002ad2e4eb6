"""Loads and stores: of one element, or of a vector that is contiguous, reversed, interleaved or scattered."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from clearwing.backends.llvm import abi, tables, weaving
from clearwing.backends.llvm.assembler import (
    INT8,
    Complex,
    Operand,
    Value,
    constant,
    constant_vector,
    type_suffix,
)
from clearwing.backends.llvm.dims import emit_dim
from clearwing.backends.llvm.scope import Mask, Scope
from clearwing.backends.llvm.shuffles import shuffle_for
from clearwing.ir.ops import Check
from clearwing.ir.types import BOOL, DType, real_dtype
from clearwing.loops.arrays import Array, Place, View
from clearwing.loops.lookups import lookup_cost, table_of
from clearwing.loops.vector_costs import INTERLEAVED
from clearwing.support.errors import InvalidIR
from clearwing.support.frozen import frozen
from clearwing.symbolic import (
    Dim,
    Symbol,
    at_most,
    free_symbols,
    hint,
    maximum,
    minimum,
    product,
    slopes,
    split_linear,
    substitute,
)
from clearwing.symbolic.expr import from_terms, terms

_IDLE = 1  # What an idle lane loads: a number that keeps every function off its slow path.
_OUT_OF_RANGE = Check(InvalidIR, "compiled code reached outside an array")


def stored_dtype(dtype: DType) -> DType:
    """What memory holds for each real number of a dtype."""
    return INT8 if dtype.kind == "b" else real_dtype(dtype.newbyteorder("="))


def base_address(scope: Scope, array: Array) -> Value:
    if array.parent is None:
        return scope.data(array)
    return scope.function.offset(base_address(scope, array.parent), emit_dim(scope, array.offset))


def view_address(scope: Scope, view: View) -> Value:
    assert view.layout is not None
    offset = emit_dim(scope, view.layout[0] * view.array.dtype.itemsize)
    return scope.function.offset(base_address(scope, view.array), offset)


@frozen
class _Run:
    """The real numbers of all lanes: `step` apart from `start` on, or with no step, wherever `start` puts each.

    A `phase` says that the `step` numbers around each one, from `phase` before it, are all in the array.
    """

    array: Array
    start: Dim
    step: Dim | None
    phase: int | None = None
    table: View | None = None  # What a gather picks from.

    @property
    def dtype(self) -> DType:
        return stored_dtype(self.array.dtype)


@dataclass
class _Group:
    """Stores that will fill a stretch of memory between them."""

    first: _Run
    mask: Mask | None
    values: dict[int, Value]


class Memory:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.function = scope, scope.function
        self.waiting: dict[tuple[Array, Dim], _Group] = {}

    def is_uniform(self, place: Place) -> bool:
        return self.scope.lanes == 1 or not any(self._varies(symbol) for symbol in place.symbols)

    def load(self, place: Place) -> Operand:
        self.flush(place.array)
        stored = self._load_shuffled(place) or self._load_parts(place)
        parts = [self._from_stored(part, place.array.dtype) for part in stored]
        return Complex(*parts) if len(parts) == 2 else parts[0]

    def store(self, place: Place, value: Operand) -> None:
        self._check(place)
        parts = [value.real, value.imag] if isinstance(value, Complex) else [value]
        for run, part in zip(self._runs(place), parts, strict=True):
            stored = self._to_stored(part, place.array.dtype)
            if run.step == 0:
                self.flush(place.array)
                self.function.store(
                    self._address(run, run.start), self.scope.one_lane(stored), suffix=self.tag(run.array)
                )
            else:
                self._store_lanes(run, self.function.splat(stored, self.scope.lanes))

    def load_stored(self, place: Place) -> Value:
        """A vector of real numbers as memory holds them."""
        (value,) = self._load_parts(place)
        return value

    def store_stored(self, place: Place, value: Value) -> None:
        (run,) = self._runs(place)
        self._store_lanes(run, value)

    def address(self, place: Place) -> Value:
        """Of a real number that all lanes share."""
        self._check(place)
        (run,) = self._runs(place)
        return self._address(run, run.start)

    def flush(self, array: Array | None = None) -> None:
        """Makes the stores that were waiting for the rest of their group, to one array or to all."""
        for key in [key for key in self.waiting if array in (None, key[0])]:
            group, outer = self.waiting.pop(key), self.scope.mask
            self.scope.mask = group.mask
            for slot, value in group.values.items():
                self._scatter(replace(group.first, start=group.first.start + slot), value)
            self.scope.mask = outer

    def waits_on(self, symbol: Symbol) -> bool:
        return any(symbol in array.symbols | free_symbols(start) for array, start in self.waiting)

    def tag(self, array: Array) -> str:
        return self.scope.tags.of(array) if self.scope.tags else ""

    # Addresses

    def _varies(self, symbol: object) -> bool:
        value = self.scope.symbols.get(symbol)  # type: ignore[call-overload]
        return value is not None and value.lanes > 1

    def _runs(self, place: Place) -> list[_Run]:
        array, lane = place.array, self.scope.lane
        step: Dim | None = 0
        start = place.offset
        if varying := [symbol for symbol in place.symbols if self._varies(symbol)]:
            parts = split_linear(start, lane) if lane is not None and varying == [lane] else None
            step, start = parts or (None, start)
        if array.dtype.kind != "c":
            table = self._table(place, varying) if step is None else None
            return [_Run(array, start, step, _phase(place, step), table)]
        if array.per_lane or array.in_planes:
            return [_Run(array, start + plane * product(array.shape), step) for plane in (0, 1)]
        twice = None if step is None else 2 * step
        return [_Run(array, 2 * start + part, twice, part if step == 1 else None) for part in (0, 1)]

    def _table(self, place: Place, varying: list[Symbol]) -> View | None:
        """Where no lane need be active, the number of a row may be out of range."""
        if any(map(self._varies, place.array.symbols)):
            return None
        mask = self.scope.mask
        return table_of(place, set(varying)) if mask is None or mask.is_prefix else place.array.whole()

    def _address(self, run: _Run, offset: Dim) -> Value:
        base = base_address(self.scope, run.array)
        return base if offset == 0 else self.function.offset(base, emit_dim(self.scope, offset), run.dtype)

    def _addresses(self, run: _Run) -> Value:
        f, lanes = self.function, self.scope.lanes
        if run.step is None:
            return f.splat(self._address(run, run.start), lanes)
        if isinstance(run.step, int):
            steps = constant_vector([lane * run.step for lane in range(lanes)])
        else:
            steps = f.binary("mul", f.splat(emit_dim(self.scope, run.step), lanes), constant_vector(range(lanes)))
        return f.offset(self._address(run, run.start), steps, run.dtype)

    # Loads

    def _load_parts(self, place: Place) -> list[Value]:
        self._check(place)
        return [self._load(run) for run in self._runs(place)]

    def _load(self, run: _Run) -> Value:
        f, lanes = self.function, self.scope.lanes
        match run.step:
            case 0:
                return f.load(self._address(run, run.start), run.dtype, suffix=self.tag(run.array))
            case 2 if run.phase is not None and self._goes_by_halves(run):
                address = self._address(run, run.start - run.phase)
                return weaving.load_from_pairs(f, address, run.dtype, lanes, run.phase)
            case int(step) if step == -1 or 1 <= step <= INTERLEAVED:
                lowest = min(0, (lanes - 1) * step) - (run.phase or 0)
                positions = [lane * step - lowest for lane in range(lanes)]
                span = max(positions) + 1 if run.phase is None else lanes * step
                wide = self._load_span(run, run.start + lowest, span, positions)
                return wide if step == 1 else f.shuffle(wide, positions)
            case None if (found := self._straightened(run)) is not None:
                holds, straight = found
                return f.choose(holds, lambda: [self._load(straight)], lambda: [self._gather(run)], likely=True)[0]
            case int() | None:
                return self._gather(run)
        contiguous = f.compare("eq", emit_dim(self.scope, run.step), constant(1))
        return f.choose(contiguous, lambda: [self._load(replace(run, step=1))], lambda: [self._gather(run)])[0]

    def _load_shuffled(self, place: Place) -> list[Value] | None:
        scope, f, mask = self.scope, self.function, self.scope.mask
        if scope.lane is None or [symbol for symbol in place.symbols if self._varies(symbol)] != [scope.lane]:
            return None
        active = mask.count if mask and mask.count else scope.lanes
        if not (shuffle := shuffle_for(place, scope.lane, scope.lanes, active, scope.margins)):
            return None
        scope.mask = mask if active < scope.lanes else None  # An idle lane may hold what an active one picks.
        loaded = [[f.splat(part, scope.lanes) for part in self._load_parts(stretch)] for stretch in shuffle.stretches]
        scope.mask = mask
        return [f.shuffle(first, shuffle.picks, *second) for first, *second in zip(*loaded, strict=True)]

    def _straightened(self, run: _Run) -> tuple[Value, _Run] | None:
        """A test that an index which may clamp or wrap does so in none of these lanes, and their run in that case.

        If no step from lane to lane can exceed a bound, the distance between the ends shows whether all reach it.
        """
        lane, steps = self.scope.lane, self.scope.lanes - 1
        if lane is None or any(map(self._varies, (free_symbols(run.start) - {lane}) | run.array.symbols)):
            return None
        if not 1 <= (step := slopes(run.start, lane)[1]) <= INTERLEAVED:
            return None
        first, last = (substitute(run.start, {lane: end}) for end in (0, steps))
        holds = self.function.compare("eq", emit_dim(self.scope, last - first), constant(steps * int(step)))
        return holds, _Run(run.array, first, int(step))

    def _goes_by_halves(self, run: _Run) -> bool:
        is_plain = self.scope.mask is None and not self._may_be_promoted(run, run.start)
        return is_plain and weaving.goes_by_halves(self.function, run.dtype, self.scope.lanes)

    def _usual_stride(self, run: _Run) -> Value | None:
        """The step, if all lanes are active and it is seldom 1."""
        if self.scope.mask is not None or run.step is None or abs(hint(run.step)) <= 1:
            return None
        return emit_dim(self.scope, run.step)

    def _load_span(self, run: _Run, start: Dim, span: int, positions: list[int]) -> Value:
        f, address = self.function, self._address(run, start)
        if self.scope.mask is None or run.array.per_lane:
            value = self._load_registers(run.array, address, run.dtype, span, self._register_lanes(run, start, span))
            return f.emit(f"freeze {value}", run.dtype, span) if self.scope.mask else value  # Idle lanes may be unset.
        arguments = [address, self._mask_at(positions, span), constant(_IDLE, run.dtype, span)]
        return f.call(f"llvm.masked.load.{type_suffix(run.dtype, span)}.p0", run.dtype, arguments, span)

    def _register_lanes(self, run: _Run, start: Dim, span: int) -> int:
        """How many lanes to move at once. A stack array stays in registers only if every use agrees on its pieces."""
        native = self.function.module.target.vector_bytes // run.dtype.itemsize
        return native if self._may_be_promoted(run, start) and span > native and span.bit_count() == 1 else span

    def _may_be_promoted(self, run: _Run, start: Dim) -> bool:
        return run.array in self.scope.stack and isinstance(start, int)

    def _load_registers(self, array: Array, address: Value, dtype: DType, span: int, step: int) -> Value:
        f = self.function
        pieces = [
            f.load(f.offset(address, at, dtype) if at else address, dtype, step, suffix=self.tag(array))
            for at in range(0, span, step)
        ]
        return weaving.joined(f, pieces)

    def _mask_at(self, positions: list[int], span: int) -> Value:
        """The mask for a span of memory in which each lane has a position."""
        assert self.scope.mask is not None
        lanes, active = self.scope.lanes, self.scope.mask.active
        if positions == list(range(span)):
            return active
        lane_at = {position: lane for lane, position in enumerate(positions)}
        return self.function.shuffle(active, [lane_at.get(n, lanes) for n in range(span)], constant(0, BOOL, lanes))

    def _gather(self, run: _Run) -> Value:
        f, lanes, mask = self.function, self.scope.lanes, self.scope.mask
        if (stride := self._usual_stride(run)) is not None:
            return weaving.load_strided(f, self._address(run, run.start), stride, run.dtype, lanes)
        table, target = run.table, f.module.target
        if table and lookup_cost(table, lanes, target.vector_bytes) and tables.can_permute(target, run.dtype):
            assert table.layout is not None
            indices = f.splat(emit_dim(self.scope, run.start - table.layout[0]), lanes)
            return tables.look_up(f, view_address(self.scope, table), hint(product(table.shape)), run.dtype, indices)
        if mask is None and run.step is None and not any(map(self._varies, run.array.symbols)):
            # Neighbours in a table differ only in what all lanes share, so they can share the rest.
            own = from_terms({m: c for m, c in terms(run.start).items() if any(map(self._varies, free_symbols(*m)))})
            start, offsets = self._address(run, run.start - own), f.splat(emit_dim(self.scope, own), lanes)
            if own in self.scope.counting:
                return self._load_if_counting(run, start, offsets)
            return weaving.load_scattered(f, start, offsets, run.dtype)
        addresses, active = self._addresses(run), constant(True, BOOL, lanes)
        if mask is not None and mask.is_prefix:  # Idle lanes read what the first does, which needs no branches.
            addresses = f.select(mask.active, addresses, f.shuffle(addresses, [0] * lanes))
        elif mask is not None:
            active = mask.active
        name = f"llvm.masked.gather.{type_suffix(run.dtype, lanes)}.v{lanes}p0"
        return f.call(name, run.dtype, [addresses, active, constant(_IDLE, run.dtype, lanes)], lanes)

    def _load_if_counting(self, run: _Run, start: Value, offsets: Value) -> Value:
        """As one vector if the indices count up from lane to lane, as those of a shifted row mostly do."""
        f, lanes, first = self.function, offsets.lanes, self.function.extract(offsets, 0)
        counted = f.binary("add", f.splat(first, lanes), constant_vector(range(lanes)))
        return f.choose(
            f.any_lane(f.compare("ne", offsets, counted)),
            lambda: [weaving.load_scattered(f, start, offsets, run.dtype)],
            lambda: [f.load(f.offset(start, first, run.dtype), run.dtype, lanes)],
        )[0]

    # Stores

    def _store_lanes(self, run: _Run, value: Value) -> None:
        f, lanes = self.function, self.scope.lanes
        if isinstance(run.step, int) and 2 <= run.step <= INTERLEAVED:
            slot = terms(run.start).get((), 0) % run.step if run.phase is None else run.phase
            self._store_in_group(run, slot, value)
            return
        self.flush(run.array)
        match run.step:
            case 1:
                self._store_span(run, value, list(range(lanes)))
            case -1:
                backwards = list(reversed(range(lanes)))
                self._store_span(replace(run, start=run.start - (lanes - 1)), f.shuffle(value, backwards), backwards)
            case int() | None:
                self._scatter(run, value)
            case step:
                with f.if_else(f.compare("eq", emit_dim(self.scope, step), constant(1))) as (contiguous, strided):
                    with contiguous:
                        self._store_span(run, value, list(range(lanes)))
                    with strided:
                        self._scatter(run, value)

    def _store_in_group(self, run: _Run, slot: int, value: Value) -> None:
        f, lanes, step = self.function, self.scope.lanes, run.step
        assert isinstance(step, int)
        key = run.array, run.start - slot
        if key not in self.waiting:
            self.flush(run.array)
        group = self.waiting.setdefault(key, _Group(replace(run, start=key[1]), self.scope.mask, {}))
        group.values[slot] = value
        if len(group.values) == step:
            del self.waiting[key]
            if step == 2 and self._goes_by_halves(run):
                weaving.store_pairs(f, self._address(run, key[1]), group.values[0], group.values[1])
                return
            values = [group.values[min(n, step - 1)] for n in range(2 if step == 2 else 4)]
            if step > 2:
                values = [f.shuffle(a, range(2 * lanes), b) for a, b in (values[:2], values[2:])]
            woven = f.shuffle(values[0], [n % step * lanes + n // step for n in range(lanes * step)], values[1])
            self._store_span(group.first, woven, [n // step for n in range(lanes * step)])

    def _store_span(self, run: _Run, value: Value, lanes: list[int]) -> None:
        """Stores contiguous numbers, each of which belongs to the given lane."""
        f, mask, address = self.function, self.scope.mask, self._address(run, run.start)
        if mask is None or run.array.per_lane:
            step = self._register_lanes(run, run.start, value.lanes)
            if mask is not None and not (mask.is_prefix and run.array in self.scope.lanes_own):
                value = f.select(
                    mask.active, value, self._load_registers(run.array, address, value.dtype, value.lanes, step)
                )
            if self._would_be_masked(run):
                value = f.fenced(value)
            for first in range(0, value.lanes, step):
                piece = value if step == value.lanes else f.shuffle(value, range(first, first + step))
                f.store(f.offset(address, first, value.dtype) if first else address, piece, suffix=self.tag(run.array))
        elif mask.count is not None and lanes == sorted(lanes) and not f.module.target.has("avx512f"):
            weaving.store_first(f, address, value, sum(lane < mask.count for lane in lanes))
        else:
            name = f"llvm.masked.store.{type_suffix(value.dtype, value.lanes)}.p0"
            self._store_masked(name, address, value, f.shuffle(mask.active, lanes))

    def _would_be_masked(self, run: _Run) -> bool:
        """LLVM makes a masked store of one that may put back what was there, and before AVX-512 that is slow."""
        is_blended = run.array in self.scope.blended
        return is_blended and run.dtype.itemsize >= 4 and not self.function.module.target.has("avx512f")

    def _store_masked(self, name: str, address: Value, value: Value, active: Value) -> None:
        """Before AVX-512 a masked store is slow, and in a branch that seldom diverges it is seldom needed."""
        f, mask = self.function, self.scope.mask
        if mask is None or mask.is_prefix or f.module.target.has("avx512f"):
            f.call_void(name, [value, address, active])
            return
        is_whole = f.call(f"llvm.vector.reduce.and.{type_suffix(BOOL, mask.active.lanes)}", BOOL, [mask.active])
        with f.if_else(is_whole) as (whole, partial):
            with whole:
                f.store(address, value)
            with partial:
                f.call_void(name, [value, address, active])

    def _scatter(self, run: _Run, value: Value) -> None:
        lanes, mask = self.scope.lanes, self.scope.mask
        if (stride := self._usual_stride(run)) is not None:
            weaving.store_strided(self.function, self._address(run, run.start), stride, value)
            return
        name = f"llvm.masked.scatter.{type_suffix(value.dtype, lanes)}.v{lanes}p0"
        self.function.call_void(
            name, [value, self._addresses(run), mask.active if mask else constant(True, BOOL, lanes)]
        )

    # Conversions

    def _from_stored(self, value: Value, dtype: DType) -> Value:
        if dtype.kind == "b":
            return self.function.compare("ne", value, constant(0, INT8, value.lanes))
        return value if dtype.isnative else self._swap_bytes(value)

    def _to_stored(self, value: Value, dtype: DType) -> Value:
        if dtype.kind == "b":
            return self.function.convert("zext", value, INT8)
        return value if dtype.isnative else self._swap_bytes(value)

    def _swap_bytes(self, value: Value) -> Value:
        f = self.function
        bits = f.convert("bitcast", value, np.dtype(f"i{value.dtype.itemsize}"))
        return f.convert("bitcast", f.intrinsic("bswap", bits), value.dtype)

    def _check(self, place: Place) -> None:
        scope, f, array = self.scope, self.function, place.array
        if not scope.unit.check or array.per_lane or not array.shape:
            return
        reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
        lowest, size = sum(minimum(reach, 0) for reach in reaches), product(array.shape)
        position, room = place.offset - lowest, sum(maximum(reach, 0) for reach in reaches) - lowest + 1
        if isinstance(position, int) and isinstance(room, int) and 0 <= position < room and at_most(1, size):
            return
        limit = emit_dim(scope, room)
        if not at_most(1, size):
            limit = f.select(f.compare("sgt", emit_dim(scope, size), constant(0)), limit, constant(0))
        outside = f.compare("uge", *scope.spread([emit_dim(scope, position), limit]))
        if scope.mask is not None:
            outside = f.select(scope.mask.active, f.splat(outside, scope.lanes), constant(False, BOOL, scope.lanes))
        with f.if_then(f.any_lane(outside), likely=False):
            scope.fail(abi.CheckSite(_OUT_OF_RANGE, (), scope.spans))


def _phase(place: Place, step: Dim | None) -> int | None:
    """The place's index along a short dense axis that lies between neighbouring lanes."""
    if isinstance(step, int) and 2 <= step <= INTERLEAVED:
        for index, extent, stride in zip(place.indices, place.array.shape, place.array.strides, strict=True):
            if isinstance(index, int) and (extent, stride) == (step, 1) and 0 <= index < step:
                return index
    return None
