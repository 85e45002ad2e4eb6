"""Writes the patterns that the compiler's transforms look for, with random parts and random lines in between."""

from tests.fuzz.expressions import ARITHMETIC, COMPARISONS, lengths
from tests.fuzz.scope import Counter, Extent
from tests.fuzz.statements import UPDATES, Statements

ON_ARRAYS = dict(sweeps=1, stencil_chain=1, marching=1, triangular=1, shifted_sums=0.5, blocked=0.5, small_state=0.5)
ON_ELEMENTS = dict(recurrence=1, contraction=0.7, escape=1, sparse_rows=0.5, tally=0.7, search=0.7, offsets=1)


class Idioms(Statements):
    """A near miss tests a transform's conditions, so each pattern is often spoilt a little."""

    def __init__(self, random, sizes, dtypes, runs):
        super().__init__(random, sizes, dtypes, runs)
        self.compound |= self.favour({name: weight / 3 for name, weight in (ON_ARRAYS | ON_ELEMENTS).items()})

    def now_and_then(self):
        if self.chance(0.15):
            self.statement()

    def first_of(self, attempt):
        return any(attempt() for _ in range(3))

    def grid(self, least_rank=1):
        """An array to work on, which is a fresh copy about half of the time."""
        arrays = self.scope.arrays
        plain = [name for name, axes in arrays.items() if not any(axis.cuts or axis.is_constant for axis in axes)]
        name = self.pick(*[name for name in plain if len(arrays[name]) >= least_rank] or plain or arrays)
        copy = self.pick(f"{name}.copy()", f"{name} * 1", f"{name} * 1.0", f"{name}.copy('F')")
        return self.newest() if self.chance(0.45) and self.named(arrays[name], copy) else name

    def alike(self, name):
        return [other for other, axes in self.scope.arrays.items() if axes == self.scope.arrays[name]]

    def inside(self, axes):
        return tuple(axis if axis.cuts or axis.is_constant else axis.trimmed(self.pick(2, 2, 1, 0)) for axis in axes)

    def window(self, name, shape):
        """Like `view`, but it keeps the axes and their direction, and can be assigned to."""
        spares = [extent.trim - axis.trim for extent, axis in zip(shape, self.scope.arrays[name])]
        if min(spares) < 0 or self.chance(self.rare / 3):
            return f"{self.view(name, shape) or self.array(shape, 0)}[...]"
        starts = [self.random.randint(0, spare) for spare in spares]
        return f"{name}[{', '.join(f'{at or str()}:{at - spare or str()}' for at, spare in zip(starts, spares))}]"

    def blend(self, terms):
        total = terms[0]
        for term in terms[1:]:
            total = f"({self.pick(*ARITHMETIC[:7], 'np.maximum({}, {})').format(total, term)})"
        return self.pick("{}", "{}", "{} * 0.5", "{} * 0.25", "{} // 2", "{} * x").format(total)

    def neighbours(self, names, shape):
        terms = [self.window(self.pick(*names), shape) for _ in range(self.pick(2, 3, 3, 4))]
        return self.blend(terms + [self.operand(shape, 1)] * self.chance(0.15))

    def rolls(self, name):
        rank = len(self.scope.arrays[name])
        shifted = [f"np.roll({name}, {self.pick(1, -1)}, {self.random.randrange(rank)})" for _ in range(2)]
        return self.blend([*shifted, name][: self.pick(2, 3)])

    def at(self, name, *indices):
        return f"{name}[{', '.join(indices)}]"

    def small(self, bound):
        """A Python `int` below `bound` that depends on the data."""
        return f"int({self.element()}) % {bound}"

    # On whole arrays

    def sweeps(self):
        """A time loop in which grids are overwritten from their own neighbours."""
        grid = self.grid()
        grids, step = [grid, grid, self.pick(*self.alike(grid))], self.fresh("step")
        with self.block(f"for {step} in range({self.pick('p', 'p + 2', '3', '5', '6', '17')}):", Extent.of(6)) as scope:
            scope.counters.append(Counter(step, Extent.of(step, 6)))
            sources = [*grids]
            if self.chance(0.4) and self.named(scope.arrays[grid], f"{grid}.copy()"):
                sources = [self.newest()] * 3 + grids[1:]
            parts = [self.relax, *self.random.choices([self.relax, self.border, self.border, self.measure], k=3)]
            parts = parts[: self.pick(1, 2, 3, 4)]
            self.random.shuffle(parts)
            for part in parts:
                self.first_of(lambda part=part: part(self.pick(*grids), sources))
                self.now_and_then()
        return self.otherwise()

    def relax(self, grid, sources):
        if self.chance(0.2):
            return self.add(f"{grid}{self.pick('[:]', '[...]', '')} {self.pick('=', '=', '+=')} {self.rolls(grid)}")
        shape = self.inside(self.scope.arrays[grid])
        return self.add(f"{self.window(grid, shape)} {self.pick('=', '=', '-=')} {self.neighbours(sources, shape)}")

    def border(self, grid, sources):
        before = [":"] * self.random.randrange(len(self.scope.arrays[grid]))
        edge, other = self.pick(("0", "1"), ("-1", "-2"), ("0", "-2"), ("-1", "1"), (":1", "-1:"), ("1", "0"))
        copied = self.at(self.pick(grid, *sources), *before, other)
        value = self.pick(copied, copied, f"-{copied}", self.scalar(0))
        return self.add(f"{self.at(grid, *before, edge)} {self.pick('=', '=', '=', '+=')} {value}")

    def measure(self, grid, sources):
        change = f"abs({grid} - {self.pick(*sources)}).max()"
        return self.add(*self.pick([f"x = x + {change}"], [f"if {change} > {self.pick(3, 9, 30)}:", "    break"]))

    def stencil_chain(self):
        """Stages that each read neighbours in the ones before, and that are mostly forgotten afterwards."""
        stages = [self.grid(2)]
        for _ in range(self.pick(2, 2, 3, 4)):
            axes = self.scope.arrays[last := stages[-1]]
            shape = self.inside(axes) if max(axis.trim for axis in axes) < 3 else axes
            match self.pick("inside", "inside", "inside", "rolls", "framed"):
                case "inside":
                    self.named(shape, self.neighbours([last, last, self.pick(*stages)], shape))
                case "rolls":
                    self.named(axes, self.rolls(last))
                case "framed" if self.named(axes, f"np.zeros_like({last} * 0.5)"):
                    self.add(f"{self.window(self.newest(), shape)} = {self.neighbours([last], shape)}")
            stages.append(self.newest())
        if self.chance(0.5):
            shape = self.inside(self.scope.arrays[stages[-1]])
            out = self.window(self.pick(*self.alike(stages[0])), shape)
            self.add(f"{out} {self.pick('=', '+=')} {self.neighbours(stages[-1:], shape)}")
        self.forget(name for name in stages[1:-1] if self.chance(0.9))
        return True

    def forget(self, names):
        for name in set(names):
            if name not in "abcd":
                del self.scope.arrays[name]

    def marching(self):
        """An ordered loop along one axis, each trip of which computes a plane from the planes beside it."""
        axes = self.scope.arrays[grid := self.grid(2)]
        along = self.pick(len(axes) - 1, self.random.randrange(len(axes)))
        plane = axes[:along] + axes[along + 1 :]
        shape = self.inside(plane) if self.chance(0.15) else plane
        if not plane:
            return False
        carried = self.chance(0.3) and self.named(shape, f"{self.array(shape, 0)} * 1.0") and self.newest()
        with self.counting(axes[along], margin=1):
            for _ in range(self.pick(1, 2, 2, 3)):
                planes = [self.view(self.pick(grid, *self.alike(grid)), shape) for _ in range(self.pick(2, 3))]
                kept = [name for name in self.scope.arrays if self.scope.arrays[name] == shape][-1:]
                value = self.blend(planes + kept * self.chance(0.6))
                store = f"{self.view(self.pick(grid, *self.alike(grid)), shape)}[...] {self.pick('=', '+=')} {value}"
                match self.pick("store", "store", "store", "branch", "keep"):
                    case "store":
                        self.add(store)
                    case "branch":
                        self.add(f"if {self.condition(0)}:", f"    {store}")
                    case "keep":
                        _ = self.add(f"{carried}[...] = {value}") if carried else self.named(shape, value)
                self.now_and_then()
        if self.chance(0.4) and self.named(axes, f"{grid} * 2"):
            self.forget([grid])
        return True

    def triangular(self):
        """Slices that grow or shrink with the loop's index, as in a factorisation."""
        extent = self.pick(*self.scope.arrays[grid := self.grid(2)])
        if not extent.is_whole or extent.is_constant:
            return False
        with self.counting(extent, margin=0):
            index = self.scope.counters[-1].name
            for _ in range(self.pick(1, 2, 3)):
                part = self.pick(*extent.split_at(self.pick(index, f"({index} + 1)")))
                self.first_of(lambda part=part: self.eliminate(grid, part))
                self.now_and_then()
        return True

    def eliminate(self, grid, part):
        self.focus = grid
        shape = self.pick((), (part,), (part,), (part, part), (part, self.pick(*self.sizes)))
        if not (target := self.view(self.pick(grid, *self.scope.arrays), shape)) or not target.endswith("]"):
            return False
        other = f"np.dot({self.array((*shape[:1], part), 0)}, {self.array((part,), 0)})"
        if len(shape) == 2:
            other = f"np.outer({self.array(shape[:1], 0)}, {self.array(shape[1:], 0)})"
        value = self.pick(f"({target} - {other}) % 4", f"np.sign({other})", self.operand(shape, 1))
        self.shapes.add(("product", (*shape, part, part)))
        return self.add(f"{target} {self.pick('=', '=', '-=')} {value}")

    def shifted_sums(self):
        """A convolution as a loop over the offsets of its window."""
        axes, width = self.scope.arrays[grid := self.grid()], self.pick(2, 3, 5, 5)
        if any(axis.cuts or axis.is_constant for axis in axes[:2]):
            return False
        rank = min(len(axes), self.pick(1, 2))
        shape = (*(axis.trimmed(width - 1) for axis in axes[:rank]), *axes[rank:])
        if not self.named(shape, f"np.zeros({lengths(shape)})"):
            return False
        out, offsets = self.newest(), [self.fresh("i") for _ in range(rank)]
        count = self.pick(str(width), str(width), f"min(p, {width})")
        loops = [f"{'    ' * depth}for {name} in range({count}):" for depth, name in enumerate(offsets)]
        window = self.at(grid, *(f"{name}:{name} + {extent.length}" for name, extent in zip(offsets, shape)))
        weight = self.pick(self.scalar(0), f"({offsets[0]} - 1)", self.at(grid, *offsets))
        step = self.pick(f"{out} += {window} * {weight}", f"{out} = np.maximum({out}, {window})")
        return self.add(*loops, "    " * len(loops) + step)

    def blocked(self):
        """Blocks of rows, of which the last may be short."""
        axes = self.scope.arrays[grid := self.grid()]
        start, size = self.fresh("i"), self.pick("2", "4", "16", "(p + 1)")
        rows = f"{start}:{self.pick('{} + {}', 'min({} + {}, {})').format(start, size, axes[0].length)}"
        with self.block(f"for {start} in range(0, {axes[0].length}, {size}):", axes[0]) as scope:
            if self.add(f"{(block := self.fresh('t'))} = {grid}[{rows}]") and self.sized(block, 16, axes[1:]):
                self.named(scope.arrays[block], f"{self.pick(*self.alike(grid))}[{rows}]")
                self.focus = self.newest()
                self.add(f"{block}[...] {self.pick('=', '+=')} {self.array(scope.arrays[block], self.nesting())}")
                self.now_and_then()
        return True

    def small_state(self):
        """A long loop that steps a few numbers, held in an array."""
        shape = (Extent.of(self.pick(2, 3, 4)),) * self.pick(1, 1, 2)
        if not self.named(shape, f"{self.array(shape, 1)} * 1.0"):
            return False
        state = self.newest()
        with self.counting(self.pick(*self.sizes)):
            for _ in range(self.pick(1, 2, 3)):
                self.focus = state
                target = self.pick(state, f"{state}[:]", f"{state}[{self.pick(0, 1, -1, self.small(2))}]")
                value = self.array(shape[1:] if target[-2:] not in (state[-2:], ":]") else shape, self.nesting())
                self.add(f"{target} {self.pick('=', '=', '+=')} {self.pick('{}', 'np.sign({})').format(value)}")
                self.now_and_then()
        return True

    # On single elements

    def recurrence(self):
        """A table whose entries follow from their neighbours, as in dynamic programming or Gauss-Seidel."""
        axes = self.scope.arrays[grid := self.grid()]
        with self.counting_all(axes, margin=1):
            for _ in range(self.pick(1, 1, 2)):
                near = [self.view(self.pick(grid, grid, *self.alike(grid)), ()) for _ in range(self.pick(2, 3))]
                value = self.pick(self.blend(near), f"{self.pick('min', 'max')}({', '.join(near)}) + {self.scalar(0)}")
                store = f"{self.view(grid, ())} = {value}"
                guarded = [f"if {self.condition()}:", f"    {store}"]
                either = [*guarded, "else:", f"    {store.partition(' = ')[0]} = {self.scalar(1)}"]
                self.add(*self.pick([store], [store], guarded, either))
                self.now_and_then()
        return True

    def contraction(self):
        """A product or a sum in loops of any order."""
        axes = self.scope.arrays[grid := self.grid()][:2]
        loops = [*axes, self.pick(*self.sizes)]
        self.random.shuffle(loops)
        with self.counting_all(loops, margin=0):
            own = self.view(grid, ())
            term = f"{self.element()} * {self.element()}"
            self.add(self.pick(f"{own} += {term}", f"{own} -= {term}", f"{own} = max({own}, {term})"))
            self.now_and_then()
        return True

    def escape(self):
        """Independent trips, each with a loop that runs for as long as its own data says."""
        axes = self.pick(*self.scope.arrays.values())[:2]
        if not self.buffer(axes):
            return False
        out, z, trips = self.newest(), self.fresh("s"), self.fresh("trips")
        with self.counting_all(axes, margin=0):
            scope, own = self.scope, self.at(out, *(counter.name for counter in self.scope.counters[-len(axes) :]))
            scope.shared = frozenset([*scope.arrays, *scope.scalars])
            del scope.arrays[out]
            if not self.add(f"{z} = {self.element()}{self.pick('', ' * 1.0', ' + x')}", f"{trips} = 0"):
                return True
            scope.scalars.append(z)
            test = self.pick(f"abs({z}) < {self.pick(4, 20)}", f"{z} != 1", f"{z} > 0", self.condition())
            most = self.pick("5", "9", "p", self.small(6))
            is_counted = self.chance(0.4)
            header = f"for {trips} in range({most}):" if is_counted else f"while {test} and {trips} < {most}:"
            with self.block(header, Extent.of(3)) as inner:
                self.add(*[f"if not {test}:", "    break"] if is_counted else [f"{trips} += 1"])
                inner.counters.append(Counter(trips, Extent.of(trips, 9)))
                halved = f"{z} // 2 if {z} % 2 == 0 else {z} + 3"
                self.add(f"{z} = {self.pick(f'{z} * 2 + {self.element()}', f'{z} - 1', halved, self.scalar(2))}")
                for _ in range(self.pick(0, 0, 1, 2)):
                    self.pick(self.jump, self.branch, self.update_scalar, self.while_loop)()
            self.otherwise()
            self.first_of(lambda: self.add(f"{own} = {self.pick(trips, z, f'{trips} + {z}')}"))
        return True

    def sparse_rows(self):
        """An inner loop whose bounds are loaded from an array."""
        rows, entries = self.pick(*self.sizes), self.pick(*self.sizes)
        starts = f"np.minimum(np.cumsum({self.array((rows,), 0)}.astype(np.intp) % 3), {entries.length})"
        if not self.named((rows,), starts):
            return False
        starts, entry = self.newest(), self.fresh("i")
        with self.counting(rows, margin=1):
            row = self.scope.counters[-1].name
            self.new_scalar("0.0")
            with self.block(f"for {entry} in range({starts}[{row} - 1], {starts}[{row}]):", Extent.of(2)) as scope:
                scope.counters.append(Counter(entry, entries))
                self.pick(self.update_scalar, self.update_scalar, self.write_element)()
            self.first_of(self.write_element)
        return True

    def tally(self):
        """Stores at positions that the data decides: a histogram, or a compaction with a cursor."""
        axes, bins = self.pick(*self.scope.arrays.values())[:2], self.pick(*self.sizes, Extent.of(4))
        if not self.buffer((bins,)) or not self.new_scalar("0"):
            return False
        out, cursor = self.newest(), self.scope.scalars[-1]
        with self.counting_all(axes):
            slot = f"{out}[{self.small(bins.length)}]"
            counted = [f"{slot} {self.pick(*UPDATES[5:])} {self.pick('1', self.scalar(1))}"]
            appended = [f"{out}[{cursor} % {bins.length}] = {self.scalar(1)}", f"{cursor} += 1"]
            lines = self.pick(counted, counted, appended)
            self.add(*self.pick(lines, [f"if {self.condition()}:", *(f"    {line}" for line in lines)]))
            self.now_and_then()
        return True

    def search(self):
        """For each row, the best of some candidates and where it is."""
        outer, inner = self.pick(*self.sizes), self.pick(*self.sizes)
        with self.counting(outer):
            if not self.new_scalar(self.pick("np.inf", "-9.0", self.element())) or not self.new_scalar("-1"):
                return True
            best, where = self.scope.scalars[-2:]
            with self.counting(inner):
                if self.new_scalar(self.scalar(1)):
                    value, index = self.scope.scalars[-1], self.scope.counters[-1].name
                    found = [f"{best} = {value}", f"{where} = {index}", "break"][: self.pick(2, 2, 3)]
                    self.add(f"if {value} {self.pick(*COMPARISONS)} {best}:", *(f"    {line}" for line in found))
            name = self.pick(*self.scope.writable(self.scope.arrays))
            self.add(f"{self.view(name, ())} = {self.pick(where, where, best)}")
        return True

    def offsets(self):
        """Indices with run-time offsets and strides, which are checked and are sometimes out of range."""
        axes = self.scope.arrays[grid := self.grid()]
        flat = len(axes) > 1 and self.chance(0.5) and self.named((Extent.flattened(*axes[:2]),), f"{grid}.ravel()")
        source = self.newest() if flat else self.pick(*self.alike(grid))
        if not self.new_scalar(self.pick(self.small(3), self.small(3), self.small(4), "p - 3")) or not self.buffer(axes):
            return False
        names, reach = [self.fresh("i") for _ in axes[:2]], self.scope.scalars[-1]
        stops = [f"{axis.length} - {self.pick(reach, 'p', 'p', '1', '1')}" for axis in axes[:2]]

        def element(name):
            at = [self.pick(i, f"{i} + {reach}", f"{i} + {reach}", f"{i} - {reach}", f"{i} * (p // 3)") for i in names]
            return f"{name}[({at[0]}) * {axes[1].length} + {at[1]}]" if flat and name == source else self.at(name, *at)

        loops = [f"{'    ' * depth}for {name} in range({stops[depth]}):" for depth, name in enumerate(names)]
        self.shapes.add(("loops", self.scope.loops + axes[:2]))
        target = self.pick(*[self.at(self.newest(), *names)] * 3, element(self.newest()), element(source))
        value = self.blend([element(source), element(source)])
        return self.add(*loops, f"{'    ' * len(loops)}{target} {self.pick('=', '+=')} {value}")
