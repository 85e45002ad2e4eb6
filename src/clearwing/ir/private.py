"""Host calls that the caller cannot see, and among them those that keep a growing list of arrays or objects."""

from __future__ import annotations

from typing import Any

import numpy as np


class Private:
    """Marks the function of a host call whose effects stay among objects that the call itself has made."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.__name__ = self.__qualname__ = function.__name__

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


@Private
def new_column() -> list[Any]:
    return []


@Private
def put_in_column(column: list[Any], index: int, is_view: bool, item: Any) -> None:
    """A view of the whole of an array arrives as that array, and is made a view again."""
    column[index : index + 1] = [item.view() if is_view else item]


@Private
def item_of_column(column: list[Any], index: int) -> Any:
    return column[index]


@Private
def stack_column(column: list[Any], length: int) -> Any:
    """As `np.stack`, which is slow for many small arrays."""
    items = column[:length]
    is_plain = len({item.shape for item in items}) == 1 and items[0].dtype.isnative
    return np.array(items) if is_plain else np.stack(items)
