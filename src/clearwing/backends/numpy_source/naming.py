"""Names the variables as a compiler allocates registers: two share a name if they are never needed at once."""

from __future__ import annotations

import itertools
import keyword
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence

from clearwing.backends.numpy_source.code import Assign, Branch, Code, Do, Repeat, Statement, Variable

_Live = frozenset[Variable]


def identifier(wish: str) -> str:
    name = re.sub(r"\W+", "_", wish).strip("_") or "_"
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"_{name}"


class Names:
    """The name of each variable of a function, and which of its assignments are `needed`."""

    def __init__(self, parameters: Sequence[Variable], body: Sequence[Statement], reserved: Collection[str]) -> None:
        self.needed: set[Assign] = set()
        self._conflicts: dict[Variable, set[Variable]] = defaultdict(set)
        self._groups: dict[Variable, list[Variable]] = {}
        self._define(parameters, self._before(body, frozenset()))
        for variable in (*parameters, *_defined(body)):
            self._groups.setdefault(variable, [variable])
        for statement in _walk(body):
            if isinstance(statement, Assign) and statement in self.needed:
                for target, source in _moves(statement):
                    self._merge(target, source)
        self._names: dict[Variable, str] = {}
        self._choose(set(reserved))

    def __getitem__(self, variable: Variable) -> str:
        return self._names[variable]

    def _before(self, body: Sequence[Statement], live: _Live) -> _Live:
        """The variables that are needed before some statements, given those that are needed after them."""
        for statement in reversed(body):
            match statement:
                case Assign(targets, sources) if not (statement.is_pure and live.isdisjoint(targets)):
                    self.needed.add(statement)
                    self._define(targets, live, dict(_moves(statement)))
                    live = live.difference(targets) | _used(sources)
                case Do(code):
                    live |= _used([code])
                case Branch(test, first, second):
                    live = self._before(first, live) | self._before(second, live) | _used([test])
                case Repeat(index, over, inner):
                    live = self._before_loop(index, inner, live if index else live | _used([over])) | _used([over])
        return live

    def _before_loop(self, index: Variable | None, body: Sequence[Statement], live: _Live) -> _Live:
        own = [index] if index else []  # An index keeps its name to itself throughout, even if it is not used.
        while not (entering := self._before(body, live.union(own)).difference(own)) <= live:
            live |= entering
        self._define(own, live)
        return live

    def _define(self, targets: Sequence[Variable], live: _Live, copied: dict[Variable, Variable] | None = None) -> None:
        """A copy does not conflict with its original, since either name gives the same object."""
        for target in targets:
            for other in live.union(targets) - {target, (copied or {}).get(target)}:
                self._conflicts[target].add(other)
                self._conflicts[other].add(target)

    def _merge(self, target: Variable, source: Variable) -> None:
        """Gives both ends of a copy one name, so that it disappears, unless the user has two names for them."""
        first, second = self._groups[source], self._groups[target]
        wishes = {variable.wish for variable in (*first, *second)} - {None}
        if first is second or len(wishes) > 1 or target.kind != source.kind:
            return
        if all(self._conflicts[variable].isdisjoint(second) for variable in first):
            first += second
            self._groups.update(dict.fromkeys(second, first))

    def _choose(self, reserved: set[str]) -> None:
        kinds: dict[str, Hashable] = {}
        wished = {identifier(variable.wish) for variable in self._groups if variable.wish}
        for group in self._groups.values():
            if group[0] in self._names:
                continue
            taken = {self._names.get(other) for variable in group for other in self._conflicts[variable]}
            wish = next((identifier(variable.wish) for variable in group if variable.wish), None)
            name = next(
                name
                for name in _candidates(wish)
                if name not in taken
                and name not in reserved
                and (name == wish or name not in wished)
                and kinds.get(name, group[0].kind) == group[0].kind
            )
            kinds[name] = group[0].kind
            self._names.update(dict.fromkeys(group, name))


def _candidates(wish: str | None) -> Iterator[str]:
    if wish is not None:
        yield from "ijkl" if wish == "i" else [wish]
    yield from (f"{wish}_{number + 1}" if wish else f"t{number}" for number in itertools.count(1))


def _used(codes: Iterable[Code]) -> _Live:
    return frozenset(variable for code in codes for variable in code.variables())


def _moves(statement: Assign) -> list[tuple[Variable, Variable]]:
    pairs = zip(statement.targets, statement.sources) if len(statement.targets) == len(statement.sources) else ()
    return [(target, source.variable) for target, source in pairs if source.variable is not None]


def _walk(body: Sequence[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, Branch | Repeat):
            yield from _walk(statement.body)
        if isinstance(statement, Branch):
            yield from _walk(statement.otherwise)


def _defined(body: Sequence[Statement]) -> Iterator[Variable]:
    for statement in _walk(body):
        if isinstance(statement, Assign):
            yield from statement.targets
        elif isinstance(statement, Repeat) and statement.index is not None:
            yield statement.index
