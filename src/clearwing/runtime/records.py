"""Writes the tables that the native runtime reads."""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from typing import Any

import numpy as np

from clearwing.ir.types import Opaque, Tensor, Type
from clearwing.runtime.dsl import Struct
from clearwing.runtime.native.boxes import BOX, Form

_NUMPY_BOOLS, _PYTHON_BOOLS = (np.False_, np.True_), (False, True)


def record(layout: Struct, **fields: int) -> list[int]:
    """The words of a struct, whose other fields are 0."""
    assert fields.keys() <= layout.fields.keys()
    return [fields.get(name, 0) for name in layout.fields]


class Memory:
    """Words and Python objects that native code refers to by address, and that live as long as this does."""

    def __init__(self) -> None:
        self.kept: list[Any] = []

    def keep(self, item: Any) -> int:
        self.kept.append(item)
        return id(item)

    def words(self, words: Iterable[int]) -> int:
        self.kept.append(array("q", words))
        address: int = self.kept[-1].buffer_info()[0]
        return address

    def table(self, records: Iterable[list[int]]) -> int:
        return self.words(word for words in records for word in words)

    def box(self, type_: Type, slot: int, *, python: bool = False, same: bool = True) -> list[int]:
        """How the value at a slot becomes an object. With `python`, a scalar becomes one of Python's numbers.

        With `same`, the whole of an existing array is that array rather than a view of it.
        """
        match type_:
            case Opaque():
                return record(BOX, form=Form.OBJECT, slot=slot)
            case Tensor(dtype, ()) if dtype.kind == "b":
                return record(BOX, form=Form.BOOL, slot=slot, kind=id(_PYTHON_BOOLS if python else _NUMPY_BOOLS))
            case Tensor(dtype, ()) if python and dtype.kind != "c":
                return record(BOX, form=Form.FLOAT if dtype.kind == "f" else Form.INTEGER, slot=slot)
            case Tensor(dtype, ()):
                kind = complex if python else dtype.type
                return record(BOX, form=Form.BYTES, slot=slot, kind=self.keep(kind), size=dtype.itemsize)
        return record(BOX, form=Form.ARRAY, slot=slot, kind=self.keep(type_.dtype), size=len(type_.shape), same=same)

    def constant_box(self, value: object) -> list[int]:
        return record(BOX, form=Form.CONSTANT, kind=self.keep(value))
