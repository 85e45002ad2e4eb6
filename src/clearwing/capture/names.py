"""Which names a piece of syntax reads and binds, and which are live at each statement."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from clearwing.support.frozen import frozen

Names: TypeAlias = frozenset[str]

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_CONSUMERS = frozenset({"sum", "min", "max", "any", "all", "list", "tuple", "sorted"})


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all below them, but for the insides of functions and the targets of comprehensions."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef):
            pending += ast.iter_child_nodes(node)


def bound_in(nodes: Iterable[ast.AST]) -> Names:
    """The names that the nodes may bind or delete."""
    names: set[str] = set()
    for node in own_nodes(nodes):
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) | ast.MatchMapping(rest=str(name)):
                names.add(name)
            case ast.alias(name, alias):
                names.add(alias or name.partition(".")[0])
            case _ if isinstance(defined := getattr(node, "name", None), str):
                names.add(defined)
    return frozenset(names)


def read_in(node: ast.AST) -> Names:
    """The names that a node may read, now or later."""
    if isinstance(node, ast.Name):
        return frozenset() if isinstance(node.ctx, ast.Store) else frozenset([node.id])
    names = frozenset().union(*map(read_in, ast.iter_child_nodes(node)))
    match node:
        case ast.AugAssign(ast.Name(name)):
            return names | {name}
        case ast.Nonlocal(shared):
            return names | set(shared)
        case ast.Lambda() | ast.FunctionDef():
            body = node.body if isinstance(node.body, list) else [node.body]
            own = (parameters_of(node.args) | bound_in(body)) - declared(body, ast.Nonlocal)
            return (names - own).union(read_in(node.args), *map(read_in, getattr(node, "decorator_list", ())))
        case _ if isinstance(node, _COMPREHENSIONS):
            return names - bound_in(loop.target for loop in node.generators) | read_in(node.generators[0].iter)
    return names


def parameters_of(arguments: ast.arguments) -> Names:
    listed = (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, arguments.vararg, arguments.kwarg)
    return frozenset(argument.arg for argument in listed if argument)


def declared(body: Iterable[ast.AST], kind: type[ast.Global | ast.Nonlocal]) -> Names:
    return frozenset(name for node in own_nodes(body) if isinstance(node, kind) for name in node.names)


@frozen(slots=True)
class LoopNames:
    """What is live where a loop's body starts, where it continues to, and where it breaks to."""

    start: Names
    head: Names
    end: Names


class Liveness:
    """The names that may still be read after each statement of one function. Those in `always` are left out."""

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.loops: dict[ast.stmt, LoopNames] = {}
        self.always = _read_at_any_time(body)
        self._reads: dict[ast.AST, Names] = {}
        self._before_block(body, frozenset(), None)

    def _read(self, node: ast.AST) -> Names:
        if node not in self._reads:
            self._reads[node] = read_in(node)
        return self._reads[node]

    def _before_block(self, block: Sequence[ast.stmt], live: Names, loop: LoopNames | None) -> Names:
        for statement in reversed(block):
            self.after[statement] = live
            live = self._before(statement, live, loop)
        return live

    def _before(self, statement: ast.stmt, live: Names, loop: LoopNames | None) -> Names:
        match statement:
            case ast.If(test, body, orelse):
                return self._read(test) | self._before_block(body, live, loop) | self._before_block(orelse, live, loop)
            case ast.For() | ast.While():
                return self._before_loop(statement, live, loop)
            case ast.Break() if loop:
                return loop.end
            case ast.Continue() if loop:
                return loop.head
            case ast.Return() | ast.Raise():
                return self._read(statement)
            case ast.Assign(targets):
                return live - _surely_bound(targets) | self._read(statement)
            case ast.AnnAssign(target, value=ast.expr()):
                return live - _surely_bound([target]) | self._read(statement)
            case ast.With(items, body):
                return self._before_block(body, live, loop).union(*map(self._read, items))
            case ast.Match(_, cases):
                return live.union(self._read(statement), *(self._before_block(c.body, live, loop) for c in cases))
            case ast.Try(body, handlers, orelse, finalbody):
                self._before_block(finalbody, live, loop)
                handled = live.union(*(self._before_block(handler.body, live, loop) for handler in handlers))
                return handled | self._before_block(body, handled | self._before_block(orelse, live, loop), loop)
        return live | self._read(statement)

    def _before_loop(self, statement: ast.For | ast.While, live: Names, outer: LoopNames | None) -> Names:
        head = self._before_block(statement.orelse, live, outer)
        if isinstance(statement, ast.While):
            is_endless = isinstance(statement.test, ast.Constant) and statement.test.value
            head = frozenset() if is_endless else head | self._read(statement.test)
        known = self.loops.get(statement)
        head |= known.head if known else frozenset()
        while True:
            start = self._before_block(statement.body, head, LoopNames(frozenset(), head, live))
            if isinstance(statement, ast.For):
                start = start - _surely_bound([statement.target]) | self._read(statement.target)
            if start <= head:
                break
            head |= start
        self.loops[statement] = LoopNames(start, head, live)
        return head | self._read(statement.iter) if isinstance(statement, ast.For) else head


def _surely_bound(targets: Iterable[ast.expr]) -> Names:
    names: set[str] = set()
    for target in targets:
        match target:
            case ast.Name(name):
                names.add(name)
            case ast.Tuple(parts) | ast.List(parts):
                names |= _surely_bound(parts)
    return frozenset(names)


def _read_at_any_time(body: Sequence[ast.stmt]) -> Names:
    """The names that closures, generators and handlers read, which run at times that no statement shows."""
    names: set[str] = set()
    consumed: set[ast.AST] = set()
    for node in own_nodes(body):
        match node:
            case ast.Call(ast.Name(callee), arguments, keywords) if callee in _CONSUMERS:
                consumed.update(arguments, (keyword.value for keyword in keywords))
            case ast.Lambda() | ast.FunctionDef() | ast.GeneratorExp() if node not in consumed:
                names |= read_in(node)
            case ast.Try(_, handlers, _, finalbody):
                names.update(*map(read_in, [*handlers, *finalbody]))
    return frozenset(names)
