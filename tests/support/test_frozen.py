"""`frozen` gives what a frozen dataclass does."""

import dataclasses
import pickle

from clearwing.support.frozen import frozen


@frozen(slots=True)
class Point:
    x: int
    note: str = dataclasses.field(default="", repr=False, compare=False)


@frozen(eq=False)
class Label:
    text: str


def test_it_compares_hashes_and_shows_by_its_fields():
    assert len({Point(1, "a"), Point(1, "b"), pickle.loads(pickle.dumps(Point(1))), Point(2)}) == 2
    assert repr(dataclasses.replace(Point(1, "a"), x=3)) == "Point(x=3)"


def test_without_eq_each_instance_is_its_own():
    assert len({Label("a"), Label("a")}) == 2
