"""Idioms of time loops on grids: work arrays, fluxes, ghost cells and windows, and grids that are flattened."""

from tests.fuzz.expressions import lengths
from tests.fuzz.idioms import Idioms
from tests.fuzz.scope import Counter, Extent

ON_GRIDS = ["work_arrays", "fluxes", "ghost_cells", "filtered_windows", "flattened_grids", "planes"]


class GridIdioms(Idioms):
    def in_time(self, trip):
        step = self.fresh("step")
        with self.block(f"for {step} in range({self.pick('p', 'p + 3', '17', '18')}):", Extent.of(6)) as scope:
            scope.counters.append(Counter(step, Extent.of(step, 6)))
            trip(step)
            self.now_and_then()
        return True

    def face(self, name, step="0"):
        """A face, a strip or a point, which may move."""
        rank = len(self.scope.arrays[name])
        along, at = self.random.randrange(rank), self.pick("0", "-1", "0", "-1", ":2", "-2:", "2", f"{step} % 3")
        return self.at(name, *(at if k == along else self.pick(":", ":", ":", "1:-1", "1") for k in range(rank)))

    def work_arrays(self):
        axes = self.scope.arrays[grid := self.grid()]
        work = self.fresh("work")
        if not self.add(f"{work} = {self.pick(f'np.zeros_like({grid})', f'{grid} * 2', f'np.ones_like({grid})')}"):
            return False

        def trip(step):
            self.scope.arrays[work] = axes
            for turn in range(self.pick(1, 2, 3)):
                shape = self.pick(axes, self.inside(axes))
                sign = self.pick("=", "=", "+=") if turn or self.chance(0.1) else "="
                self.add(
                    f"{self.window(work, shape)} {sign} {self.neighbours([grid] + [work] * (turn > 0), shape)} % 7"
                )
                if self.chance(0.2):
                    self.add(f"{self.face(work, step)} {self.pick('=', '+=')} {self.pick('x', step)}")
            shape = self.inside(axes)
            self.add(f"{self.window(grid, shape)} = {self.neighbours([work, work, grid], shape)} % 5")

        if self.chance(0.3):
            self.in_time(lambda _: self.in_time(trip))
        else:
            self.in_time(trip)
        return self.add(f"x = x + {work}.sum()") if self.chance(0.15) else True

    def fluxes(self):
        axes = self.scope.arrays[grid := self.grid()]

        def trip(step):
            shapes = [self.inside(axes) for _ in range(self.pick(1, 2))]
            found = [self.newest() for s in shapes if self.named(s, f"{self.neighbours(self.alike(grid), s)} % 3")]
            for flux in found * 2:
                target = self.window(grid, self.scope.arrays[flux])
                self.add(f"{target} {self.pick('+=', '-=', '+=', '=')} {flux}")
                if self.chance(0.1):
                    self.add(self.pick(f"{self.face(grid, step)} = x", f"x = {self.face(grid, step)}.max()"))

        return self.in_time(trip) if self.chance(0.7) else trip("0") or True

    def ghost_cells(self):
        axes = self.scope.arrays[grid := self.grid()]

        def touch(step):
            for _ in range(self.pick(0, 1, 2, 4)):
                border = self.face(grid, step)
                writes = [f"{border} = {border.replace('0', '-2', 1).replace('-1', '1', 1)}", f"{border} += 1"]
                writes += [f"{border} = {step}", f"x = {border}.sum() % 3", f"np.add.at({grid}, [0, {step} % 2], 1)"]
                line = self.pick(*writes)
                self.add(*([f"if {step} % 3:", f"    {line}"] if self.chance(0.2) else [line]))

        def trip(step):
            for _ in range(self.pick(1, 1, 2, 3)):
                touch(step)
                shape = self.inside(axes)
                self.add(f"{self.window(grid, shape)} = {self.neighbours([grid], shape)} % 7")
            touch(step)

        return self.in_time(lambda step: [trip(step), self.in_time(trip)] if self.chance(0.15) else trip(step))

    def planes(self):
        axes, count = self.scope.arrays[grid := self.grid()], self.pick(3, 5, 9)
        if not self.named(shape := (*axes, Extent.of(count)), f"{grid}[..., None] + np.arange({count})"):
            return False
        self.shapes.add(("array", shape))
        field, k = self.newest(), self.fresh("k")

        def trip(step):
            target = self.newest() if self.chance(0.4) and self.named(shape, f"{field} * 2") else field
            source = self.pick(self.rolls(grid), f"{field}[::-1][..., {k} - 1]", f"{field}.max(-1)")
            self.add(f"for {k} in range({count}):", f"    {target}[..., {self.pick(k, k, 1)}] = {source} % 7")
            self.add(f"{field}{self.pick('[...]', '[...]', '')} = {self.blend([field, target])} % 5")
            self.add(self.pick("pass", f"{self.face(field, step)} = x", f"x = {field}.ravel()[:3].sum()"))

        return self.in_time(trip)

    def filtered_windows(self):
        axes, side = self.scope.arrays[grid := self.grid()], self.pick(3, 5, 5, 6)
        if not self.add(f"{(padded := self.fresh('padded'))} = np.pad({grid}, {side}, {self.pick('edge', 'wrap')!r})"):
            return False
        i, j, total = self.fresh("i"), self.fresh("j"), self.fresh("t")
        shifted = self.at(padded, *(f"{k}:{k} + {axis.length}" for k, axis in zip((i, j, j), axes)))
        test = self.pick(f"{i} or {j}", f"({i}, {j}) != (2, 2)", f"{i} * {i} + {j} < 9", f"{i} > 9", f"{i} != p")
        loops = f"for {i} in range({side}) for {j} in range({side})"
        if self.chance(0.4):
            return self.named(axes, f"{grid} + sum({shifted} {loops} if {test})")
        step = self.pick(f"{total} += {shifted}", f"{total} = np.maximum({total}, {shifted} - {j})")
        lines = [f"for {i} in range({side}):", f"    for {j} in range({side}):", f"        if {test}:", " " * 12 + step]
        return self.add(f"{total} = {grid} * 1", *lines) and self.named(axes, total)

    def flattened_grids(self):
        axes = self.scope.arrays[grid := self.grid(2)]
        if len(axes) < 2:
            return False
        k = self.random.randrange(len(axes) - 1)
        shape = (*axes[:k], Extent.flattened(*axes[k : k + 2]), *axes[k + 2 :])
        for _ in range(2):
            self.named(shape, f"{self.pick(f'({grid} + 1)', self.array(axes, 1))}.reshape({lengths(shape)})")
        if self.scope.arrays[self.newest()] != shape:
            return False
        flat = f"({self.blend([self.pick(*self.alike(self.newest())) for _ in range(2)])})"
        for name in self.alike(self.newest()):
            del self.scope.arrays[name]
        along = self.random.randrange(len(shape))
        rest, bins = (*shape[:along], *shape[along + 1 :]), f"(abs({flat}) % 5).astype(int)"
        uses = [(rest, f"{flat}.{name}({along})") for name in ("sum", "max", "argmin")]
        uses += [(shape, f"{flat} - {flat}.max({along}, keepdims=True)"), (axes, f"{flat}.reshape({grid}.shape)")]
        uses += [(shape[:-1], f"{flat} @ {self.array(shape[-1:], 0)}"), (shape, f"np.arange(5)[{bins}]")]
        uses += [((Extent.of(5),), f"np.bincount({bins}.ravel(), minlength=5)")]
        uses += [((*shape, Extent.of(2)), f"np.stack([{flat}, {bins}], -1)")]
        kept, text = self.pick(*uses)
        return self.named(kept, text) if kept else self.add(f"x = {text}")
