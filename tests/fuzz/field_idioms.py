"""Idioms on arrays with a few components or time levels, on tables of indices, and on lists of arrays."""

from tests.fuzz.expressions import lengths
from tests.fuzz.idioms import Idioms
from tests.fuzz.scope import Counter, Extent

ON_FIELDS = ["components", "time_levels", "index_tables", "short_rows", "ragged_rows", "histories"]
ON_FIELDS += ["pair_lists", "triangle_sums"]


class FieldIdioms(Idioms):
    def components(self):
        """A field whose components have formulas of their own, and which is then used as a whole."""
        axes, count = self.scope.arrays[grid := self.grid()], self.pick(2, 3, 3, 5)
        along = self.pick(0, 0, len(axes), self.random.randint(0, len(axes)))
        shape = (*axes[:along], Extent.of(count), *axes[along:])
        parts = ", ".join(self.pick(grid, self.array(axes, 1)) for _ in range(count))
        if not self.named(shape, f"np.stack([{parts}], {along}) * {self.pick('1', '1.0')}"):
            return False
        self.shapes.add(("array", shape))
        field = self.newest()
        with self.block(f"for _ in range({self.pick('1', 'p', 'p + 2', '17')}):", Extent.of(6)):
            for _ in range(self.pick(1, 2, 3)):
                self.mix_components(field, along, count)
                self.now_and_then()
        return True

    def mix_components(self, field, along, count):
        def component(name, at):
            return self.at(name, *[":"] * along, str(at))

        shape = self.scope.arrays[field]
        formulas = [self.blend([component(field, self.random.randrange(count)) for _ in "ab"]) for _ in range(count)]
        match self.pick("stacked", "assigned", "reduced", "rolled", "padded"):
            case "stacked":
                self.named(shape, f"np.stack([{', '.join(formulas)}], {along})")
            case "assigned" if self.named(shape, f"np.zeros_like({field})"):
                for at in self.random.sample(range(count), self.pick(count, count, count - 1)):
                    self.add(f"{component(self.newest(), at)} {self.pick('=', '=', '+=')} {formulas[at]}")
            case "reduced":
                self.named(shape, f"{field} - {field}.{self.pick('sum', 'max')}({along}, keepdims=True)")
            case "rolled":
                self.named(shape, self.rolls(field))
            case "padded":
                widths = [(0, 0) if k == along else (1, 1) for k in range(len(shape))]
                cuts = [":" if k == along else self.pick(":-2", "1:-1", "2:") for k in range(len(shape))]
                self.named(shape, self.at(f"np.pad({field}, {widths}, {self.pick('edge', 'wrap')!r})", *cuts))
        self.add(f"{field}{self.pick('', '', '[...]')} = {self.blend([field, self.pick(*self.alike(field)[-2:])])} % 7")

    def time_levels(self):
        """A ring of grids in one array, of which each trip writes one from others."""
        axes, count, step = self.scope.arrays[grid := self.grid()], self.pick(2, 2, 3), self.fresh("step")
        if not self.named((Extent.of(count), *axes), f"np.stack([{grid}] * {count})"):
            return False
        ring, shape = self.newest(), self.inside(axes)
        self.shapes.add(("array", self.scope.arrays[ring]))
        turns = [f"({step} + {ahead}) % {count}" for ahead in range(count + 1)]
        turns += [f"{step} % 2 - 1", f"p % {count}", self.small(count)]
        with self.block(f"for {step} in range({self.pick('p + 2', '17')}):", Extent.of(6)) as scope:
            scope.counters.append(Counter(step, Extent.of(step, 6)))
            levels = [self.newest() for _ in range(3) if self.named(axes, f"{ring}[{self.pick(*turns)}]")]
            if levels:
                self.add(f"{self.window(levels[0], shape)} = {self.neighbours(levels[-2:], shape)} % 7")
            self.now_and_then()
        return True

    def pair_lists(self):
        """The pairs of an array's rows, from a triangle or a test, of which another test may then keep fewer."""
        rows, *rest = self.scope.arrays[grid := self.grid()]
        size, first, second = rows.length, self.fresh("index"), self.fresh("index")
        values = f"{grid}[:, {', '.join('0' * len(rest))}]" if rest else grid
        triangle = f"np.{self.pick('triu', 'tril')}_indices({size}, {self.pick(1, 1, 0, -1, 3, 'p')})"
        listed = self.pick(triangle, triangle, triangle, f"np.nonzero({values}[:, None] < {values})")
        self.shapes.add(("array", (rows, rows, *rest)))
        if not self.add(f"{first}, {second} = {listed}"):
            return False
        with self.block(f"for _ in range({self.pick('1', '1', 'p')}):", Extent.of(6)):
            for _ in range(self.pick(1, 2)):
                self.use_pairs(grid, rows, first, second)
                self.now_and_then()
        return True

    def triangle_sums(self):
        """Reductions of one side of a diagonal, along either axis or both."""
        rows, *rest = self.scope.arrays[self.grid()]
        columns, values = self.pick(rows, *rest), self.fresh("t")
        self.shapes.add(("array", (rows, columns)))
        whole = self.blend([f"{self.array((rows,), 1)}[:, None]", self.array((columns,), 1)])
        if not self.add(f"{values} = np.{self.pick('triu', 'tril')}({whole}, {self.pick(1, 0, -2, 'p')})"):
            return False
        for axis, shape in self.random.sample([(0, (columns,)), (1, (rows,)), (None, ())], self.pick(1, 2, 3)):
            total = f"{values}.{self.pick('sum', 'sum', 'sum', 'max')}({axis})"
            self.named(shape, total) if shape else self.add(f"x = x + {total}")
        return True

    def use_pairs(self, grid, rows, first, second):
        gaps, test, rank = self.fresh("t"), self.fresh("t"), len(self.scope.arrays[grid])
        other = self.pick(*self.alike(grid))
        if not self.add(f"{gaps} = {self.blend([f'{grid}[{first}]', f'{other}[{second}]'])}"):
            return
        totals = f"{gaps}.{self.pick('sum', 'max')}({tuple(range(1, rank))})" if rank > 1 else gaps
        if self.chance(0.6) and self.add(f"{test} = {totals} {self.pick('<', '>')} {self.scalar(0)}"):
            extra = self.pick(*[""] * 3, f" + np.arange(len({gaps})).reshape({(-1,) + (1,) * (rank - 1)})")
            kept = self.fresh("index"), self.fresh("index")
            if self.add(f"{', '.join(kept)}, {gaps} = {first}[{test}], {second}[{test}], ({gaps}{extra})[{test}]"):
                first, second = kept
        index, column = self.pick(first, second), self.at(grid, ":", *"0" * (rank - 1))
        uses = [f"x = x + {gaps}.sum()", f"x = {gaps}.max(initial=0)", f"np.add.at({grid}, {index}, {gaps})"]
        uses += [f"{column} = np.bincount({index}, weights={totals}, minlength={rows.length}) % 7"] * 2
        for use in self.random.sample(uses, 2):
            self.add(use)

    def index_tables(self):
        """Gathers and scatters by indices that step evenly, but perhaps for their ends."""
        axes = self.scope.arrays[grid := self.grid()]
        size, table = axes[along := self.random.randrange(len(axes))].length, self.fresh("index")
        whole = [f"np.r_[1:{size}, 0]", f"np.r_[{size} - 1, 0:{size} - 1]", f"np.r_[0, 1:{size} - 1, -1]"]
        whole += [f"np.arange({size}){rest}" for rest in ("", "[::-1]", " - 1", " + 1", " // 2", " * 0", f" - {size}")]
        self.add(f"{table} = {self.pick(*whole)}")
        if self.chance(0.4):
            self.add(f"{table}[{self.pick(0, -1, -1, 1)}] = {self.pick('0', '-1', f'{size} - 1', 'q - 1')}")
        subscript = f"np.s_[{', '.join([':'] * along + [table])}]"
        picked = f"{grid}[{subscript}]"
        if self.chance(0.4):
            return self.named(axes, self.blend([picked, self.array(axes, 1)]))
        value = self.pick(grid, self.array(axes, 1), self.scalar(0))
        if len(axes) > 1 and self.chance(0.4):
            row, column = f"np.arange({axes[0].length})", f"np.arange({axes[1].length})"
            line = f"np.arange(min({lengths(axes[:2])}))"
            grids = [f"np.ix_({row}, {column}[::-1])", f"np.s_[{row}[:, None], 0 * {column}]"]
            subscript = self.pick(*grids, f"np.s_[{line}, {line}]", f"np.s_[{line}, {line}[::-1]]")
            value = self.pick(value, f"{grid}[{subscript}][::-1]") if subscript in grids else self.scalar(0)
        at = f"np.{self.pick('add', 'subtract', 'maximum')}.at({grid}, {subscript}, {value})"
        return self.add(self.pick(at, f"{grid}[{subscript}] {self.pick('=', '=', '+=')} {value}"))

    def short_rows(self):
        """Points of a few coordinates, which take a step for each of some others: all at once, or pair by pair."""
        shape = (rows := self.pick(*self.sizes)), Extent.of(self.pick(2, 3, 3, 7))
        if not self.named(shape, self.array(shape, 1)) or not self.buffer(shape):
            return False
        points, out = list(self.scope.arrays)[-2:]
        with self.counting(rows, margin=0):
            first = self.scope.counters[-1].name
            if self.chance(0.5):
                gap = f"({self.pick(points, points, out)} - {self.pick(points, points, out)}[{first}])"
                self.add(f"{out} += {self.pick(gap, f'{gap} * {gap}.sum(1, keepdims=True)')} % 5")
                self.now_and_then()
                return True
            with self.counting(rows, margin=0):
                second = self.scope.counters[-1].name
                gap = f"({points}[{second}] - {self.pick(points, points, out)}[{first}])"
                step = f"{out}[{self.pick(first, first, second)}{self.pick('', '', ', 1:2')}] += {gap}.max() % 5"
                self.add(*self.pick([step], [f"if {first} != {second}:", f"    {step}"]))
                self.now_and_then()
        return True

    def ragged_rows(self):
        """Products over stretches whose ends the data give."""
        axes = self.scope.arrays[grid := self.grid(2)]
        if len(axes) != 2 or not self.buffer((axes[1], axes[1])):
            return False
        out, part, ends = self.newest(), self.fresh("t"), self.fresh("index")
        self.add(f"{ends} = {self.indices((Extent.of(4),), axes[0])}")
        self.shapes.add(("product", (axes[0], axes[1], axes[1], Extent.of(4))))
        with self.block(f"for {(k := self.fresh('i'))} in range({self.pick('3', 'min(p, 3)')}):", Extent.of(3)):
            stretch = f"{ends}[{k}]:{ends}[{k} + 1]"
            rows = self.pick(stretch, f"np.arange({axes[0].length})[::-1][{stretch}]")
            if self.add(f"{part} = {grid}[{rows}]"):
                self.add(f"{out} += ({part}.T * {self.pick('2', f'{part}[:, 0]')}) @ {part}")
        return True

    def histories(self):
        """A list of recent arrays, perhaps paired with numbers, which the loop that fills it also reads and trims."""
        axes, past, step = self.scope.arrays[grid := self.grid()], self.fresh("past"), self.fresh("step")
        form, taken = self.pick(("{}", ""), ("({}, x)", "[0]"), ("(p, {})", "[1]"))
        first, is_deque = f"[{form.format(self.array(axes, 0))}]", self.chance(0.3)
        self.add(
            *["from collections import deque"] * is_deque, f"{past} = {f'deque({first}, 3)' if is_deque else first}"
        )
        with self.block(f"for {step} in range({self.pick('p + 1', '20')}):", Extent.of(6)):
            item = f"{past}[{self.pick('-1', '0', f'{step} % len({past})')}]{taken}"
            if not self.named(axes, item):
                return False
            self.now_and_then()
            value = self.pick(self.array(axes, 0), f"{self.blend([self.newest(), grid])} % 5")
            self.add(f"{past}.append({form.format(value)})")
            if self.chance(0.5):
                trim = self.pick(f"{past}.{'popleft()' if is_deque else 'pop(0)'}", f"{past}.pop()", f"del {past}[0]")
                self.add(f"if len({past}) > 2:", f"    {trim}")
            self.now_and_then()
        return self.named(axes, f"sum(item{taken} for item in {past}) * 1")
