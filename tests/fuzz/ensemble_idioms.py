"""Idioms on many members that go their own ways: through a time loop, under a mask, or out of the arrays."""

from tests.fuzz.idioms import Idioms
from tests.fuzz.scope import Counter, Extent

ON_ENSEMBLES = [
    "in_place",
    "lockstep",
    "second_pass",
    "masked_rows",
    "nearest",
    "small_integers",
    "forces",
    "lasting_indices",
    "windows",
]


class EnsembleIdioms(Idioms):
    def in_place(self):
        """A time loop that updates arrays where they are, and keeps a history of them and a log."""
        axes, step, trips = self.scope.arrays[grid := self.grid()], self.fresh("step"), self.pick("p + 3", "9")
        if not self.named(axes, f"{grid} * {self.pick('1', '1.0')}"):
            return False
        states, history, log = [grid, self.newest()], self.fresh("t"), self.fresh("t")
        self.shapes.add(("array", (Extent.of(10), *axes)))
        if not self.add(f"{history}, {log} = np.stack([{states[1]}] * 10), np.zeros(9)"):
            return False
        with self.block(f"for {step} in range({trips}):", Extent.of(9)) as scope:
            scope.counters.append(Counter(step, Extent.of(step, 9)))
            for _ in range(self.pick(1, 2, 3)):
                self.update_members(states, history, log, step)
                self.now_and_then()
        return self.named(axes, f"{history}.max(0) + {log}.max()")

    def update_members(self, states, history, log, step):
        value = self.blend([self.pick(*states), self.pick(*states, "x", step, f"{history}[{step}]")])
        cut, other = self.pick(*[("...", "...")] * 6, ("1:", "1:"), ("1:", ":-1"), ("::-1", "..."))
        lines = [f"{self.pick(*states)}[{cut}] = ({value} % 7)[{other}]"] * 3
        lines += [f"{history}[{step} + 1][{cut}] = ({value} % 7)[{other}]"] * 2
        lines += [f"{log}[{step}] = {self.pick('x', step, f'{log}[{step} - 1] + 1', self.element())}", "x = -x"]
        line = self.pick(*lines)
        self.add(*self.pick([line], [line], [f"if {step} % 2:", f"    {line}"]))

    def lockstep(self):
        """Two arrays that lose elements together, until perhaps one of them loses more."""
        rows, first, second, test = self.pick(*self.sizes), self.fresh("t"), self.fresh("t"), self.fresh("t")
        if not self.add(f"{first}, {second} = {self.array((rows,), 1)} * 1, {self.array((rows,), 0)} * 1"):
            return False
        both = f"{first}, {second} = "
        cuts = [[f"{test} = {first} % 5 != 1", f"{both}{first}[{test}], {second}[{test}]"]] * 3
        cuts += [[f"{both}{first}[1:] + 1, {second}[:-1] * 1"], [f"{second} = {second}[:1]"]]
        cuts += [[f"if len({first}) % 2:", f"    {both}{first}[1:] * 1, {second}[{self.pick('1:', '1:', ':1')}] * 1"]]
        cuts += [[f"if len({first}) < 3:", "    break"], [f"{both}{second}, {first}"]]
        with self.block(f"for _ in range({self.pick('p', 'p + 2', '20')}):", Extent.of(6)):
            self.add(f"{first} = {self.blend([first, second])} % 7")
            for _ in range(self.pick(1, 2, 3)):
                self.add(*self.pick(*cuts))
        return self.sized(first, rows.bound) and self.sized(second, rows.bound)

    def forces(self):
        """Sums over all pairs of points, of terms that may be even, odd or neither in the pair."""
        rows = self.pick(*self.sizes)
        if not self.named((rows,), f"{self.array((rows,), 1)} * 1.0"):
            return False
        points, other, pairs = self.newest(), self.array((rows,), 0), (rows, rows)
        self.shapes.add(("array", pairs))
        parts = [f"({points}[:, None] - {points})"] * 3 + [f"({other}[:, None] * {points})", f"({points}[:, None] * x)"]
        forms = ["{} * {}", "{} + {}", "{} - {}", "abs({}) + {}", "np.rint({} / 4) * {}", "np.sign(1 / {}) - {}"]
        forms += ["np.where({} > 0, {}, 0)", "np.copysign({}, {})", "np.maximum({}, -{})", "np.triu({} + {}, 1)"]
        for _ in range(self.pick(1, 2, 3)):
            parts.append("(" + self.pick(*forms).format(self.pick(parts[0], parts[-1]), self.pick(*parts)) + ")")
        table = f"({parts[-1]} + {parts[0]})"
        ends = [f"{table}.sum(1)", f"{table}.max(1)", f"{table}.sum(1) + {parts[-2]}.min()", f"{table}.sum(0)"]
        return self.named((rows,), self.pick(*ends))

    def lasting_indices(self):
        """A loop that gathers and scatters by the same indices in each trip, or by those and a shift."""
        rows, step, at = self.pick(*self.sizes), self.fresh("step"), self.fresh("t")
        if not self.named((rows,), f"{self.array((rows,), 1)} * 1.0"):
            return False
        state, lowest = self.newest(), self.pick(0, 0, "len({0})")
        picks = f"(np.arange(len({state})) * 7 + p) % max(len({state}), 1) - {lowest}".format(state)
        if not self.add(f"{at} = np.array({picks}, {self.pick('int', 'np.int32')})"):
            return False
        lines = [f"{state} = ({state} + {state}[{at}]) % 7", f"{state} += np.arange(len({at}))[{at} - {step}]"]
        lines += [f"np.add.at({state}, {at}, 1)", f"{state} = np.bincount(abs({at}) // 2, {state}, len({at})) % 7"]
        lines += [f"{state}[:] = np.resize(np.repeat({state}, abs({at}) % 3), len({at}))", f"{at}[:] = {at}[::-1]"]
        lines += [f"{state} /= {self.pick('x + 9', 3, 0.1, 'p + 1')}"]
        with self.block(f"for {step} in range({self.pick('p + 5', 5, 20)}):", Extent.of(9)):
            for _ in range(self.pick(1, 2, 3)):
                self.add(self.pick(*lines))
        return True

    def windows(self):
        """Reductions over sliding windows, running sums of padded rows, and every few results of a filter."""
        grid, (tall, wide) = self.grid(), (self.pick(1, 2, 3), self.pick(2, 3, 4))
        view = f"np.lib.stride_tricks.sliding_window_view(np.pad({grid}, 2, 'wrap'), ({tall}, {wide}), (0, -1))"
        view = self.pick(view, view, f"abs({view})", f"({view} > 1)", f"{view}[::2]", f"{view}[..., ::-1]")
        cut = self.pick("", "", "[::2]", "[1::3]", "[::-2]")
        lines = [f"{view}.{name}(axis=(-1, -2)){cut}" for name in ("sum", "max", "any")]
        long = f"np.lib.stride_tricks.sliding_window_view(np.pad({grid}, 6, 'wrap'), {self.pick(4, 7, 11, 12)}, -1)"
        lines += [f"{long}[..., ::{self.pick(1, -1, 2)}].{name}(-1){cut}" for name in ("sum", "min")]
        lines += [f"np.convolve(np.ravel({grid}), np.ones(7), 'same'){cut}"]
        at, end = self.pick(0, -1), self.pick("min", "max")
        lines += [f"{view}.{end}({at}) + {view}.arg{end}({at})", f"{long}.arg{end}({at}) * {long}.{end}({at})"]
        lines += [f"np.cumsum(np.pad({grid} * 1.0, 2, 'edge'), -1){cut}"]
        lines += [f"np.convolve(np.ravel({grid}), [1.0, 2, x], '{self.pick('same', 'full')}'){cut}"]
        return self.named(self.scope.arrays[grid], f"{grid} + np.sum(np.cumsum(({self.pick(*lines)}) % 7))")

    def second_pass(self):
        """Tables for all pairs of points, which are read again once all their rows have been reduced."""
        rows = self.pick(*self.sizes)
        if not self.named(shape := (rows, Extent.of(self.pick(1, 2, 3))), f"{self.array(shape, 1)} * 1.0"):
            return False
        points, pairs = self.newest(), (rows, rows)
        self.shapes.add(("array", (rows, *shape)))
        gaps = f"({points}[:, None] - {points})"
        sums = [f"({gaps} ** 2).sum(2)", f"np.einsum('ijk,jk->ij', {gaps}, {points})", f"{points} @ {points}.T"]
        if not self.named(pairs, self.pick(*sums) + self.pick("", " % 7")):
            return False
        tables = [self.newest()]
        for _ in range(self.pick(1, 2)):
            if self.named(pairs, f"{self.blend([self.pick(*tables), self.operand(pairs, 0)])} / 4"):
                tables.append(self.newest())
        totals = " + ".join(f"{table}.max(1)" for table in tables)
        if not self.named((rows,), totals):
            return False
        totals = self.newest()
        self.add(self.pick("pass", "pass", f"{points} += 1", f"{self.pick(*tables)}[:1] = 0"))
        self.now_and_then()
        again = [self.pick("{}", "{}", "{}.T", "{}[::-1]").format(table) for table in tables]
        made = self.named((rows,), f"({self.blend([*again, totals])}).max(1)")
        self.forget(tables)
        return made

    def masked_rows(self):
        """An update of the rows that a test picks, which may look at the rows themselves."""
        rows, *rest = self.scope.arrays[grid := self.grid(2)]
        column = self.at(grid, ":", *"0" * len(rest))
        test = f"{self.pick(column, self.array((rows,), 1))} {self.pick('<', '>')} {self.scalar(0)}"
        value = self.pick(self.scalar(0), f"{grid}[0]", self.operand(tuple(rest), 1) if rest else "1")
        return self.add(f"{grid}[{test}] {self.pick('=', '+=', '*=')} {value}")

    def small_integers(self):
        """Arithmetic on wide copies of bytes and truths, whose results lie at the ends of the narrow types."""
        axes = self.scope.arrays[grid := self.grid()]
        wide = self.pick("np.int64", "np.int64", "np.int32", "np.uint64", "np.uint16")
        scrambled = f"(np.nan_to_num(abs({grid}) % 99).astype(int) * {self.pick(1, 127, 255, 32767)})"
        narrow = [f"{scrambled}.astype('{code}')" for code in ("u1", "i1", "i2", "u2")] + [f"({grid} != 1)"]
        values = [f"{self.pick(*narrow)}.astype({wide})" for _ in range(2)]
        forms = ["{} + {}", "{} - {}", "{} * {}", "np.maximum({}, {})", "{} ^ {}", "{} & {}", "{} | {}", "{} // {}"]
        forms += ["{} % {}", "{} >> {}", "{} << {} % 9", "abs({} - {})", "-{} + {}", "np.where({0} < {1}, {0}, 3)"]
        for _ in range(self.pick(2, 3, 5)):
            other = self.pick(*values, *map(str, (1, 2, 8, 127, 128, 255, 256)))
            if self.named(axes, self.pick(*forms).format(self.pick(*values[-2:]), other)):
                values.append(self.newest())
        along = self.random.randrange(len(axes))
        total = f"{values[-1]}.{self.pick('sum', 'sum', 'max', 'cumsum')}({along})"
        made = self.named(axes, f"np.roll({values[-1]}, 1) + {total}.max() / 2")
        self.forget(values[2:])
        return made

    def nearest(self):
        """One end of each sorted line, with few ties or many."""
        axes = self.scope.arrays[grid := self.grid()]
        along, count = self.random.randrange(len(axes)), self.pick("1", "2", "3", "p")
        spread = f" + np.arange({grid}.size).reshape({grid}.shape) * 37 % {self.pick(64, 4096)} / 4096"
        function, kind = self.pick("sort", "argsort", "argsort"), self.pick("None", "None", "'stable'")
        end = self.pick(f":{count}", f"-{count} - 1:", f":-{count} - 1:-1", f"1:{count} + 1")
        whole = f"np.{function}({grid} * 1.0{self.pick('', spread, spread)}, {along}, {kind})"
        part = self.at(whole, *":" * along, end)
        rest, total = axes[:along] + axes[along + 1 :], f"{part}.cumsum({along}).sum({along})"
        return self.named(rest, total) if rest else self.add(f"x = {total}")
