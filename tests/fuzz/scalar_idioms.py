"""Idioms on single elements."""

from tests.fuzz.expressions import COMPARISONS
from tests.fuzz.idioms import Idioms
from tests.fuzz.scope import Counter, Extent
from tests.fuzz.statements import UPDATES

ON_ELEMENTS = ["recurrence", "guarded", "contraction", "escape", "sparse_rows", "tally", "search", "ordered_sum"]
ON_ELEMENTS += ["wavefront", "plain_python", "offsets", "record", "work_array", "in_place_sweep"]


class ScalarIdioms(Idioms):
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

    def wavefront(self):
        """A table in which each entry waits for the one to its left, and for some in other rows."""
        source = self.grid(2)
        axes = self.scope.arrays[source]
        if len(axes) != 2 or not (self.chance(0.3) or self.named(axes, f"{source} * 1.0")):
            return False
        table, i, j = self.alike(source)[-1], self.fresh("i"), self.fresh("i")
        margin = self.pick(1, 1, 2, 3)

        def near():
            row, column = self.pick(-1, -1, -1, 0, 1, -margin), self.random.randint(-margin, margin)
            return f"{self.pick(table, table, source)}[{i} + {row}, {j} + {column}]"

        terms = [f"{table}[{i}, {j} - 1]", *(near() for _ in range(self.pick(1, 2, 3)))]
        value = self.pick(self.blend(terms), f"min({', '.join(terms)}) + {source}[{i}, {j}]")
        start = [f"    {table}[{i}, {self.pick(0, margin - 1)}] = {table}[{i} - 1, {self.pick(0, 1, -1)}]"]
        self.shapes.add(("loops", self.scope.loops + axes))
        return self.add(
            f"for {i} in range({margin}, {axes[0].length} - 1):",
            *start * self.chance(0.3),
            f"    for {j} in range({margin}, {axes[1].length} - {margin}):",
            f"        {table}[{i}, {j}] = {value}",
            *[f"        {source}[{i}, {j}] += {near()}"] * self.chance(0.2),
        )

    def guarded(self):
        """A sum over those neighbours of each element that a test of their index finds within the array."""
        axes = self.scope.arrays[grid := self.grid()][:2]
        if not self.buffer(self.scope.arrays[grid]):
            return False
        out, shift = self.newest(), self.fresh("i")
        with self.counting_all(axes, margin=0):
            names = [counter.name for counter in self.scope.counters[-len(axes) :]]
            moved = [f"({name} {self.pick(*'++-')} {self.pick(shift, shift, '1', 'p')})" for name in names]
            forms = ["0 <= {0} < {1}", "0 <= {0} < {1}", "{0} >= 0 and {0} <= {1} - 1", "{0} < {1}", "0 < {0} != {1}"]
            test = " and ".join(self.pick(*forms).format(at, axis.length) for at, axis in zip(moved, axes))
            own, other = self.at(out, *names), self.at(self.pick(grid, grid, grid, out), *moved)
            with self.block(f"for {shift} in range({self.pick('-1, 2', '-2, 3', '-p, p', '1')}):", Extent.of(3)):
                added = [f"if {test}:", f"    {own} += {other}"]
                self.add(*self.pick(added, added, [f"{own} += {other} if {test} else {self.scalar(0)}"]))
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

    def record(self):
        """A running best and a count that only their own updates read, in branches that also store."""
        if not self.new_scalar(self.pick("0.0", "np.inf", "0", self.element())) or not self.new_scalar("0"):
            return False
        (best, count), (name, beats) = self.scope.scalars[-2:], self.pick(("max", ">"), ("min", "<"))
        with self.counting_all(self.pick(*self.scope.arrays.values())[: self.pick(1, 2, 2)]):
            del self.scope.scalars[-2:]
            for _ in range(self.pick(1, 2, 3)):
                value = self.pick("abs({})", "{}").format(self.scalar(1))
                lines = self.pick(
                    [f"{best} = {name}({best}, {value})"],
                    [f"if {self.pick('', f'{self.condition()} and ')}{value} {beats} {best}:", f"    {best} = {value}"],
                    [f"{count} += {self.small(3)}"],
                )
                lines.append(f"{self.view(self.pick(*self.scope.arrays), ())} = {self.scalar(1)}")
                self.add(*self.pick(lines, [f"if {self.condition()}:", *(f"    {line}" for line in lines)]))
                self.now_and_then()
        return True

    def work_array(self):
        """A row that is made once and filled for each row of a table, wholly or in part."""
        axes = self.scope.arrays[grid := self.grid(2)]
        if len(axes) != 2 or not self.buffer(axes[1:]):
            return False
        work, size = self.newest(), axes[1].length
        del self.scope.arrays[work]
        with self.counting(axes[0]):
            row = f"{grid}[{self.scope.counters[-1].name}"
            if self.chance(0.5):
                self.add(f"{work}[{self.pick('0', '-1', ':', '1:', ':2')}] = {self.scalar(1)}")
            for reads in (False, self.chance(0.5), True):
                with self.counting(axes[1]):
                    j = self.scope.counters[-1].name
                    near = f"{work}[{self.pick(j, j, f'{j} - 1', f'{j} + 1', f'{size} - 1 - {j}', '0')}]"
                    fill = f"{work}[{j}] = {row}, {j}] + {self.pick(near, self.scalar(0))}"
                    line = f"{row}, {j}] = {near}" if reads else fill
                    self.add(*self.pick([line], [line], [line], [f"if {self.condition()}:", f"    {line}"]))
        return True

    def in_place_sweep(self):
        """Cells of one colour from their neighbours, or all cells from one row and one column."""
        axes = self.scope.arrays[grid := self.grid(2)]
        if len(axes) != 2:
            return False
        with self.counting(self.pick(Extent.of(2), Extent.of(3), *axes), 0), self.counting_all(axes, self.pick(0, 1)):
            k, i, j = (counter.name for counter in self.scope.counters[-3:])
            places = [f"{i} - 1, {j}", f"{i}, {j} - 1", f"{i} + 1, {j}", f"{i} - 1, {j} - 1", f"{i}, {k}", f"{k}, {j}"]
            store = f"{grid}[{i}, {j}] = {self.blend([f'{grid}[{self.pick(*places)}]' for _ in range(2)])}"
            test = f"({self.pick(f'{i} + {j}', j, f'{j} - {i}')}) % {self.pick(2, 2, 3)} {self.pick('==', '!=')} {k}"
            self.add(*self.pick([store], [f"if {test}:", f"    {store}"]))
        return True

    def ordered_sum(self):
        """Costly terms, counts and flags that a loop gathers in variables, between gathers and stores."""
        if not self.new_scalar(self.pick("0.0", "x * 0.5")) or not self.new_scalar(self.pick("0", "np.int64(1)")):
            return False
        total, count = self.scope.scalars[-2:]
        with self.counting_all(self.pick(*self.scope.arrays.values())[: self.pick(1, 1, 2)]):
            del self.scope.scalars[-2:]
            for _ in range(self.pick(1, 2, 3)):
                costly = self.pick("np.sqrt(abs({}) * 1.0) + {}", "{} / (abs({}) + 3)").format(
                    *map(self.scalar, (1, 0))
                )
                target = self.pick(*self.scope.arrays)
                step = self.pick(
                    *[f"{total} += {costly}"] * 3,
                    f"{self.view(target, ())} {self.pick('=', '+=')} {costly}",
                    f"{count} {self.pick('+=', '-=', '=', '|=')} {self.pick('1', '2', self.small(5))}",
                    f"{total} += {target}[int({self.element()}) * {self.pick(1, 2)}].max() / 3",
                )
                self.add(*self.pick([step], [f"if {self.condition()}:", f"    {step}"]))
                self.now_and_then()
        return True

    def plain_python(self):
        """Tables in lists, hashes in Python's integers, `try`, and loops over lists of numbers."""
        name, i, j, size = self.fresh("s"), self.fresh("i"), self.fresh("i"), self.pick(*self.sizes).length
        source = self.pick(*self.scope.arrays)
        whole, item = f"int({self.element()})", f"int({source}.flat[{i} % {source}.size])"
        mask, shift = self.pick(("0xFFFFFFFF", 9), ("0xFFFFFFFFFFFFFFFF", 40))
        table = [
            f"{name} = [[0] * 6 for _ in range({size} + 1)]",
            f"for {i} in range(1, {size} + 1):",
            f"    for {j} in range({self.pick('1, 6', '5, -1, -1')}):",
            f"        {name}[{i}][{j}] = max({name}[{i} - 1][{j}] + {item}, {name}[{i}][{j} - 1])",
            f"{name} = {name}[{self.pick('-1', 'p', whole)}][{self.pick('-1', '2', whole)}]",
        ]
        hashed = [
            f"{name} = {whole} & {mask}",
            f"for {i} in range({size}):",
            f"    {name} = (({name} {self.pick(*'^+-')} {item}) * {self.pick(31, 16777619, 1099511628211)}) & {mask}",
            f"    {name} = ({name} ^ ({name} {self.pick('<<', '>>')} {self.pick(7, 13, 31)})) & {mask}",
            f"{name} = {name} >> {shift}",
        ]
        caught = [
            "try:",
            f"    {name} = {source}[{whole} * {self.pick('2', 'p', 'n')}].max() // {whole}",
            f"except {self.pick('IndexError', '(IndexError, ZeroDivisionError)')}:",
            f"    {name} = {self.scalar(1)}",
        ]
        if self.chance(0.5):
            caught.insert(self.pick(1, 2), f"    {source}[{self.pick('0', 'p * 3', f'{whole} * 3')}] += 1")
        if self.chance(0.25):
            numbers = self.pick("[1, 3, -2, 0, 2]", "(0.5, 2.0, -1.0)")
            with self.block(f"for {name} in {numbers}:", Extent.of(4)) as scope:
                scope.scalars.append(name)
                self.some(4)
            return True
        if accepted := self.add(*self.pick(table, hashed, caught)):
            self.scope.scalars.append(name)
        return accepted

    def offsets(self):
        """Indices with run-time offsets and strides, which are checked and are sometimes out of range."""
        axes = self.scope.arrays[grid := self.grid()]
        flat = len(axes) > 1 and self.chance(0.5) and self.named((Extent.flattened(*axes[:2]),), f"{grid}.ravel()")
        source = self.newest() if flat else self.pick(*self.alike(grid))
        if not self.new_scalar(self.pick("p", "p", "p // 2", "p - 3", self.small(3))) or not self.buffer(axes):
            return False
        names, reach = [self.fresh("i") for _ in axes[:2]], self.scope.scalars[-1]
        stops = [f"{axis.length} - {self.pick(reach, '3', '4', '4', '5')}" for axis in axes[:2]]

        def element(name):
            at = [self.pick(i, f"{i} + {reach}", f"{i} + {reach}", f"{i} - {reach}", f"{i} * (p // 3)") for i in names]
            return f"{name}[({at[0]}) * {axes[1].length} + {at[1]}]" if flat and name == source else self.at(name, *at)

        loops = [f"{'    ' * depth}for {name} in range({stops[depth]}):" for depth, name in enumerate(names)]
        self.shapes.add(("loops", self.scope.loops + axes[:2]))
        target = self.pick(*[self.at(self.newest(), *names)] * 3, element(self.newest()), element(source))
        value = self.blend([element(source), element(source)])
        return self.add(*loops, f"{'    ' * len(loops)}{target} {self.pick('=', '+=')} {value}")
