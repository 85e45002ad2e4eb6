"""Idioms on the levels of many columns, and on arrays of indices into them."""

from tests.fuzz.idioms import Idioms
from tests.fuzz.scope import Extent

ON_COLUMNS = ["levels", "histograms", "tested_indices", "searches", "groups", "slices_of_indices"]


class ColumnIdioms(Idioms):
    def levels(self):
        """Sweeps up and down the first axis, between whole fields, perhaps in a time loop."""
        axes, fields = self.scope.arrays[grid := self.grid(2)], []
        for source in (f"{grid} * 1.0", f"({self.blend([grid, self.operand(axes, 1)])}) % 7 * 1.0"):
            if not self.named(axes, source):
                return False
            fields.append(self.newest())
        if self.chance(0.5):
            with self.block(f"for _ in range({self.pick(2, 'p', 9)}):", Extent.of(9)):
                self.sweep_levels(axes, list(fields))
        else:
            self.sweep_levels(axes, fields)
        made = self.named(axes, self.blend([fields[0], fields[-1]]))
        self.forget(fields[2:])
        return made

    def sweep_levels(self, axes, fields):
        for _ in range(self.pick(2, 3, 5)):
            a, b, k = self.pick(*fields), self.pick(*fields), self.fresh("k")
            across = self.pick(*[""] * 8, "[..., ::-1]", "[..., :1]")
            scans = [f"np.cumsum({a}, 0) % 7", f"np.maximum.accumulate({a}[::-1]) - {b}{across}", f"{a} - {b}.max(0)"]
            scans += [
                f"np.roll({a}, 1, {self.pick(0, 0, -1)}) + {b}",
                f"{a} * 2 - {b}{across}",
                f"{a} - {b}.sum(-1).max()",
            ]
            step = f"{a}[{k}] = ({self.blend([f'{a}[{k} - 1]', f'{b}[{k}]{across}'])}) % 7"
            step = self.pick(step, step, f"{a}[{k}] += {b}[{k} + p]", f"x = {b}[{k}].max()", f"{a}[{k}] -= {k} * x")
            if self.chance(0.55):
                if self.named(axes, self.pick(*scans)):
                    fields.append(self.newest())
            else:
                self.add(f"for {k} in {self.pick('{}', 'reversed({})').format(f'range(1, len({a}))')}:", f"    {step}")
            self.now_and_then()

    def histograms(self):
        """One for each of a few columns, with the same bins."""
        rows, count, at = self.pick(*self.sizes), self.pick(3, 4), self.fresh("t")
        if not self.named(shape := (rows, Extent.of(count)), f"np.rint({self.array(shape, 1)} * 1.0) % 9"):
            return False
        table, bins = self.newest(), self.pick(3, 7, 2)
        if not self.add(f"{at} = (np.arange(len({table})) * 5 + p) % 7"):
            return False
        weights = [
            "{0}[:, k]",
            "{0}[:, k] * {0}[:, 0]",
            "{0}[::-1, k] - 1",
            "{0}[:, k][{1} % len({0})]",
            "{0}[:, k] * k",
        ]
        weights += ["{0}[:, k] + {0}[0, k]", "({0}[:, -1 - k] > 1) * 1.0", "{0}[:, k * k % 3]", "{0}[:, k + p]"]
        one = f"np.bincount({at}, weights={self.pick(*weights).format(table, at)}, minlength={bins})"
        ends = ["np.stack({}, 1).cumsum(1).max()", "sum({}).max()", "np.concatenate({}).cumsum().sum()"]
        return self.add("x = " + self.pick(*ends).format(f"[{one} for k in range({count})]"))

    def tested_indices(self):
        """Indices that a mask tests, well enough or nearly so, and indices along each row."""
        axes, at, mask = self.scope.arrays[grid := self.grid(2)], self.fresh("t"), self.fresh("t")
        size, rows = f"len({grid})", f"np.arange(len({grid}))"
        if not self.add(f"{at} = (np.nan_to_num({grid} % 9).astype('{self.pick('i8', 'i8', 'i4')}') - 3) * 2"):
            return False
        low = self.pick(f"{at} >= 0", f"{at} > -1", f"-{size} <= {at}", f"{at} >= -{size} - 1", f"0 < {at}")
        high = self.pick(f"{at} < {size}", f"{size} > {at}", f"{at} <= {size}", f"{at} <= {size} - 1", f"{at} != 1")
        if not self.add(f"{mask} = ({low}) {self.pick('&', '&', '&', '|')} ({high})"):
            return False
        shift, along = self.pick("", "", " + 1", " - p"), f"{at} % {grid}.shape[-1]"
        lines = [f"x = {grid}[{at}[{mask}]{shift}].sum()", f"x = {grid}[np.where({mask}, {at}, 0){shift}].max()"]
        lines += [f"np.add.at({grid}, {at}[{mask}], 1)", f"{grid}[...] = np.take_along_axis({grid} * 2, {along}, -1)"]
        lines += [f"np.put_along_axis({grid}, {along}, {grid} % 5, -1)", f"{grid}[{rows}, {rows} % 2] += 1"]
        lines += [f"np.add.at({grid}, ({rows}[:, None], {at}.reshape({size}, -1) % 2), 1)"]
        self.add(self.pick(*lines))
        return self.named(axes, f"{grid} + x")

    def groups(self):
        """Reductions over the rows that have each label in turn."""
        axes, labels, k = self.scope.arrays[grid := self.grid()], self.fresh("t"), self.fresh("k")
        source = self.pick(grid, f"{grid}.reshape(len({grid}), -1)[:, 0]")
        if not self.add(f"{labels} = np.nan_to_num({source} % 7).astype('{self.pick('i8', 'i4', 'u1')}')"):
            return False
        with self.block(
            f"for {k} in range({self.pick('', '', '1, ', '-1, ')}{self.pick('p + 4', 9, 20)}):", Extent.of(20)
        ):
            own = f"({labels} == {self.pick(k, k, k, f'{k} + 1', f'2 * {k}', f'6 - {k}', f'{labels}.flat[{k} % 2]')})"
            terms = self.pick(grid, grid, f"({grid} * {self.pick(2, 'x', k)})")
            ends = [f"{terms}[{own}].sum({self.pick('', 0)}).max()", f"{own}.sum()", f"{own}.any()"]
            ends += [f"{terms}[{own}].{self.pick('min', 'max')}(initial=3)", f"np.where({own}.T, {terms}.T, 0).sum()"]
            self.add(f"x = (x * 3 + {self.pick(*ends)}) % 64")
            self.add(self.pick(*["pass"] * 4, f"{labels}[:1] = 2", f"{grid}[-1:] = 1"))
            self.now_and_then()
        return self.named(axes, f"{grid} + x")

    def slices_of_indices(self):
        """A gather by a slice of the same indices in each trip, of which the last may be out of range."""
        rows, at, k = self.pick(*self.sizes), self.fresh("t"), self.fresh("k")
        if not self.named((rows,), f"np.rint({self.array((rows,), 1)} * 1.0) % 9"):
            return False
        values = self.newest()
        if not self.add(f"{at} = (np.arange(40, dtype='{self.pick('i8', 'i4')}') * 5 + p) % max(len({values}), 1)"):
            return False
        self.add(self.pick("pass", "pass", f"{at}[-1] = 9999", f"{at} -= len({values})", f"{at}[9] = 50"))
        with self.block(f"for {k} in range({self.pick('p + 4', 9, 38)}):", Extent.of(38)):
            part = self.pick(f"{k} : {k} + 3", f"{k} : {k} + {at}[{k}] % 3", f"{at}[{k}] % 4 : {k}", f"{k} :: 9")
            self.add(f"x = (x + {values}[{at}[{part}]{self.pick('', '', ' - 1')}].sum() + {values}[{at}[{k}]]) % 64")
            self.add(self.pick(*["pass"] * 4, f"{at}[{k} + 1] += 1", f"{values}[:1] = x"))
        return True

    def searches(self):
        """Along the last axis, among ties and a few NaNs or infinities."""
        *rest, _ = self.scope.arrays[grid := self.grid()]
        line = self.pick("{}", "{}", "{} % 3", "np.sqrt({})", "1 / ({} % 4)", "np.roll({}, 1, -1)", "{}[..., ::-1]")
        line, end = f"({line.format(grid)})", self.pick("min", "max")
        found = self.pick(f"{line}.arg{end}(-1)", f"{line}.arg{end}(-1) + {line}.{end}(-1)")
        return self.named(tuple(rest), found) if rest else self.add(f"x = {found}")
