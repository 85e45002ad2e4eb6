"""`np.einsum`: from its two notations to diagonal views and contractions."""

from __future__ import annotations

import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clearwing.array.convert import as_array, native, result_type
from clearwing.array.functions.toolkit import check_equal, composite
from clearwing.array.products import contract
from clearwing.array.registry import NotNative
from clearwing.array.routines import miniature, modelled_on, rehearse
from clearwing.array.traced import concrete
from clearwing.array.tracer import Tracer
from clearwing.ir.types import DType
from clearwing.symbolic import IndexMap, axis, hint

Labels = tuple[int, ...]
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


@dataclass(frozen=True)
class _Term:
    """An operand with distinct labels. Letters are labelled by their codes, and the axes of `...` from -1 down."""

    array: Tracer
    labels: Labels


@composite(np.einsum)
def einsum(*operands: Any, optimize: Any = False, dtype: Any = None) -> Any:
    subscripts, arrays = _in_letters(operands)
    if dtype is not None and (optimize or len(arrays) == 1):
        raise NotNative("`einsum` with a `dtype` is native only for a plain product")
    path = _path(subscripts, arrays, optimize) if optimize else None
    options = {} if dtype is None else {"dtype": dtype}
    sample = rehearse(np.einsum, subscripts, *map(_with_strides_of, arrays), optimize=path or False, **options)
    inputs, result = _parse(subscripts, arrays)
    terms = [_diagonal(array, labels) for array, labels in zip(arrays, inputs, strict=True)]
    if len(terms) == 1 and len(result) == len(terms[0].labels):
        if optimize:
            raise NotNative("whether an optimised `einsum` of one operand is a view depends on the NumPy version")
        view = terms[0].array.transpose([terms[0].labels.index(label) for label in result])
        return view if result else view[()]
    dtype = result_type(*arrays) if dtype is None else native(dtype)
    for step in path[1:-1] if path else ():
        chosen = [terms.pop(position) for position in sorted(step, reverse=True)]
        needed = {*result, *(label for term in terms for label in term.labels)}
        kept = tuple(sorted(needed & {label for term in chosen for label in term.labels}))
        terms.append(_Term(_contracted(chosen, kept, dtype), kept))
    return modelled_on(sample, _contracted(terms, result, dtype).read())


def _with_strides_of(array: Tracer) -> Any:
    """A miniature that is broadcast along the same axes, which then have no say in the layout of the result."""
    small = miniature(array)
    return np.broadcast_to(small[tuple(slice(1 if step == 0 else None) for step in array.ref.strides)], small.shape)


def _contracted(terms: Sequence[_Term], result: Labels, dtype: DType) -> Tracer:
    return as_array(contract([term.array for term in terms], [term.labels for term in terms], result, dtype))


def _in_letters(operands: Sequence[Any]) -> tuple[str, list[Tracer]]:
    """The subscripts and the arrays, also from the notation in which a list of numbers follows each array."""
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), [as_array(array) for array in operands[1:]]

    def spell(numbers: Any) -> str:
        return "".join("..." if number is ... else _LETTERS[number] for number in concrete(numbers))

    arrow = f"->{spell(operands[-1])}" if len(operands) % 2 else ""
    return ",".join(map(spell, operands[1::2])) + arrow, [as_array(array) for array in operands[:-1:2]]


def _path(subscripts: str, arrays: Sequence[Tracer], optimize: Any) -> list[Any]:
    typical = [np.broadcast_to(0.0, [hint(extent) for extent in array.dims]) for array in arrays]
    try:
        return list(np.einsum_path(subscripts, *typical, optimize=optimize)[0])
    except ValueError:  # Typical values of extents that are equal at run time need not be equal.
        raise NotNative("the order of this `einsum` cannot be chosen before run time") from None


def _parse(subscripts: str, arrays: Sequence[Tracer]) -> tuple[list[Labels], Labels]:
    """The labels of each operand and of the result, from subscripts that NumPy has accepted."""

    def labelled(word: str, hidden: int) -> Labels:
        before, dots, after = word.partition("...")
        return (*map(ord, before), *range(-hidden if dots else 0, 0), *map(ord, after))

    left, arrow, right = subscripts.partition("->")
    words = left.split(",")
    hidden = [array.ndim - len(word.replace("...", "")) for word, array in zip(words, arrays, strict=True)]
    if not arrow:
        right = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    return [labelled(word, count) for word, count in zip(words, hidden, strict=True)], labelled(right, max(hidden))


def _diagonal(array: Tracer, labels: Labels) -> _Term:
    distinct = tuple(dict.fromkeys(labels))
    shape = tuple(array.dims[labels.index(label)] for label in distinct)
    for label, extent in zip(labels, array.dims, strict=True):
        check_equal(extent, shape[distinct.index(label)], ValueError, "dimensions for collapsing index don't match")
    return _Term(array.reindexed(IndexMap(shape, tuple(axis(distinct.index(label)) for label in labels))), distinct)
