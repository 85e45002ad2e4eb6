"""The variables of a program, and the views of them that both dialects write out in place."""

from __future__ import annotations

from clearwing.backends.numpy_source.code import Code, method, text
from clearwing.backends.numpy_source.dims import Dims
from clearwing.backends.numpy_source.elementwise import array_literal
from clearwing.backends.numpy_source.preamble import Preamble
from clearwing.backends.numpy_source.views import Views
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.symbolic import IndexMap, Symbol

_LONGEST_LITERAL = 4096


class Expressions:
    """A value that is not in `variables` is written out where it is used."""

    def __init__(self, preamble: Preamble, symbols: dict[Symbol, Code]) -> None:
        self.preamble, self.symbols = preamble, symbols
        self.variables: dict[Value, Code] = {}
        self.dims = Dims(symbols)
        self.views = Views(self.dims)

    def resolve(self, value: Value) -> tuple[Value, IndexMap]:
        """The value that a chain of written-out views and reads starts from, and the map into it."""
        index_map = IndexMap.identity(value.shape)
        while value not in self.variables and isinstance(value.op, ops.Reindex | ops.Read):
            index_map = value.op.map.after(index_map) if isinstance(value.op, ops.Reindex) else index_map
            value = value.operands[0]
        return value, index_map

    def table(self, constant: ops.Constant) -> Code:
        if constant.array.size > _LONGEST_LITERAL:
            return method(text(self.preamble.spell(constant.array)), "copy").fresh(True)
        return array_literal(constant.array)
