"""Idioms on whole arrays and their slices."""

from contextlib import ExitStack, nullcontext

from tests.fuzz.expressions import lengths
from tests.fuzz.idioms import Idioms
from tests.fuzz.scope import Counter, Extent

ON_ARRAYS = ["sweeps", "stencil_chain", "marching", "triangular", "row_updates", "row_products", "shifted_sums"]
ON_ARRAYS += ["blocked", "small_state", "layers", "heads", "pivoting", "segments", "row_solves", "rebinding"]
ON_ARRAYS += ["steady_parts"]


class ArrayIdioms(Idioms):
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

    def rebinding(self):
        """A time loop that makes new arrays of the last trip's, mostly row by row."""
        axes = self.scope.arrays[grid := self.grid()]
        kind, states, step = self.pick("* 1.0", "* 1.0", "* 1"), [], self.fresh("step")
        for _ in range(self.pick(1, 2, 2, 3)):
            first = self.pick(f"{grid} {kind}", f"{grid} {kind}", f"np.ones_like({grid} {kind})", grid)
            if not self.named(axes, first):
                return False
            states.append(self.newest())
        with self.block(f"for {step} in range({self.pick('p', 'p', 'p + 2', '17', '20')}):", Extent.of(6)) as scope:
            scope.counters.append(Counter(step, Extent.of(step, 6)))
            for _ in range(self.pick(1, 1, 2)):
                self.advance(states, grid, step)
                self.now_and_then()
        self.forget(name for name in states[1:] if self.chance(0.3))
        return True

    def advance(self, states, grid, step):
        state = self.pick(*states)
        across = f"{state}.max(axis={self.pick(-1, -1, 0)}, keepdims=True)"
        other = self.pick(grid, grid, step, "x", across, f"np.roll({state}, 1, {self.pick(-1, -1, 0)})")
        values = [self.blend([name, self.pick(*states), other][: self.pick(2, 3, 3)]) for name in states]
        values[1:] = self.pick(values[1:], values[1:], states[:-1], [states[0]] * len(states[1:]))
        self.add(f"{', '.join(states)} = {', '.join(values)}")
        if self.chance(0.4):
            self.add(self.pick("x = x * 0.5", "x = -x", f"{grid}[...] = {state}", f"{state}[{state} > 9] = 1"))

    def steady_parts(self):
        """A time loop with a branch, an inner loop or a search that does the same in each trip."""
        axes = self.scope.arrays[grid := self.grid()]
        if not self.named(axes, f"{grid} * 1.0"):
            return False
        del self.scope.arrays[state := self.newest()]  # So that what follows does not read it.
        with self.block(f"for _ in range({self.pick('p', 'p', 'p + 2', '17')}):", Extent.of(6)) as scope:
            self.now_and_then()
            first, second = self.array(axes, 2), self.array(axes, 1)
            table = f"np.arange({state}.size) * 0.75, {state}.ravel()"
            choices = [
                f"{first} if {self.condition(0)} else {second}",
                f"{first} * 1.0",
                f"np.interp({first}, {table})",
            ]
            if self.named(axes, self.pick(*choices)):
                steady = self.newest()
                if self.chance(0.5):
                    step = f"{steady} {self.pick('=', '=', '+=')} {self.blend([steady, self.array(axes, 1)])} % 5"
                    self.add(f"for _ in range({self.pick('p', '20')}):", f"    {step}")
                scope.arrays[state] = axes
                self.add(f"{state} = {self.pick(*[self.blend([state, steady])] * 5, steady)}")
            self.now_and_then()
        self.scope.arrays[state] = axes
        return True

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

    def pivoting(self):
        """Each row but one is updated from that one, as in Gauss-Jordan elimination."""
        axes = self.scope.arrays[grid := self.grid(2)]
        if not axes[0].is_whole:
            return False
        with self.counting(axes[0], margin=0), self.counting(axes[0], margin=0):
            pivot, row = (counter.name for counter in self.scope.counters[-2:])
            test = self.pick(*[f"{row} != {pivot}"] * 4, f"{row} != 0", f"{row} != {pivot} and {self.condition(0)}")
            read, written = self.pick(*[(pivot, row)] * 6, (row, pivot), (f"{pivot} - 1", row))
            value = self.blend([f"{grid}[{row}]", f"{grid}[{read}]"])
            store = f"{grid}[{written}] = {value} % 5"
            self.add(*self.pick([f"if {test}:", f"    {store}"], [f"if {row} == {pivot}:", "    continue", store]))
            self.now_and_then()
        return True

    def row_solves(self):
        """Independent trips that each rebind arrays of their own, in a branch and in an inner loop."""
        axes = self.scope.arrays[grid := self.grid(2)]
        if len(axes) < 2 or not self.buffer(axes):
            return False
        out = self.newest()
        with self.counting(axes[0], margin=0):
            row = self.scope.counters[-1].name
            starts = [f"{grid}[{row}]", f"{grid}[{row}] * 2", f"{grid}[{row}].copy()", f"{grid}[0]", f"{out}[0]"]
            first, second = self.random.choices(starts, [4, 4, 4, 1, 1], k=2)
            if not self.named(axes[1:], f"{first} if {self.condition(0)} else {second}"):
                return True
            own = self.newest()
            step = f"{own} {self.pick('=', '=', '=', '+=')} {self.blend([own, f'{own}[::-1]'])} % 5"
            self.add(f"for _ in range({self.pick('p', '3', '20')}):", f"    {step}")
            self.now_and_then()
            self.add(f"{out}[{row}] = {own}")
        return True

    def segments(self):
        """Reductions over stretches that the data give, as of the rows of a sparse matrix."""
        axes, count = self.scope.arrays[grid := self.grid()], self.extent()
        starts = self.pick("np.sort({})", "{}").format(f"{self.indices((count,), axes[0])} % {axes[0].length}")
        values = self.pick(grid, self.array(axes, 1))
        self.shapes.add(("product", (count, *axes, Extent.of(8))))
        return self.named((count, *axes[1:]), f"np.{self.pick('add', 'add', 'maximum')}.reduceat({values}, {starts})")

    def row_updates(self):
        """Rows that each gather multiples of other rows, as in `c[i] += a[i, k] * b[k]`."""
        axes = self.scope.arrays[grid := self.grid(2)][:2]
        with ExitStack() as loops:
            for extent in [*axes[:-1], self.pick(*self.sizes)]:
                loops.enter_context(self.counting(extent, margin=0))
            shape = (self.part_of(axes[-1]),)
            self.focus = self.pick(*self.scope.arrays)
            for _ in range(self.pick(1, 1, 2)):
                value = f"{self.element()} * {self.array(shape, self.pick(0, 0, 1))}"
                self.add(f"{self.view(grid, shape)}[...] {self.pick('+=', '+=', '-=')} {value}")
                self.now_and_then()
        return True

    def row_products(self):
        """Independent trips that each reduce their own row together with something that all of them read."""
        rows, inner = self.pick(*self.sizes), self.pick(*self.sizes)
        if not self.buffer(self.pick((rows,), (rows, rows), (rows, self.pick(*self.sizes)))):
            return False
        out, first = self.newest(), len(self.scope.counters)
        with self.counting(rows, margin=0):
            columns = self.scope.arrays.pop(out)[1:]
            with self.counting(columns[0], margin=0) if columns and self.chance(0.5) else nullcontext():
                names = [counter.name for counter in self.scope.counters[first:]]
                shape = columns[len(names) - 1 :]
                part = self.part_of(inner)
                self.shapes.add(("product", (rows, *columns, inner, Extent.of(8))))
                value = f"{self.array((*shape, part), self.pick(0, 0, 1))}, {self.array((part,), 0)}"
                value = self.pick(f"np.dot({value})", f"np.dot({value})", f"np.multiply({value}).sum(-1)")
                self.add(f"{self.at(out, *names)} {self.pick('=', '+=')} {value}")
                self.now_and_then()
        return True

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

    def layers(self):
        """A loop over a list of like arrays, which may be the same one, or of dictionaries that hold them."""
        shape, item, row = self.scope.arrays[grid := self.grid()], self.fresh("item"), self.fresh("t")
        arrays = [self.pick(*self.alike(grid), self.array(shape, 1)) for _ in range(self.pick(3, 4, 5))]
        form, taken = self.pick(("{}", item), ("{{'w': {}}}", f"{item}['w']"), ("({}, x)", f"{item}[0]"))
        with self.block(f"for {item} in [{', '.join(map(form.format, arrays))}]:", Extent.of(4)) as scope:
            if self.add(f"{row} = {taken}"):
                scope.arrays[row], self.focus = shape, row
                self.add(f"{grid} {self.pick('=', '+=')} {self.blend([grid, self.array(shape, 1)])}")
                self.some(2)
        return True

    def heads(self):
        """Parts that each do the same to their own slice, and are then joined."""
        axes = self.scope.arrays[grid := self.grid(2)]
        along, head, name = self.random.randrange(len(axes)), self.fresh("i"), self.fresh("t")
        if not (shape := axes[:along] + axes[along + 1 :]):
            return False
        self.scope.counters.append(Counter(head, axes[along]))
        self.focus = grid
        part = self.array(shape, self.nesting())
        self.scope.counters.pop()
        joined = f"np.concatenate([{part} for {head} in range({self.pick('4', '4', '5', '3, -1, -1')})])"
        return self.add(f"{name} = {joined}") and self.sized(name, f"5 * {shape[0].bound}", shape[1:])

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
