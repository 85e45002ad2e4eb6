"""Dataclasses and other instances, as whole objects: compared, copied, printed and handed to the host."""

import copy
import dataclasses
import random
from types import SimpleNamespace

import numpy as np
import pytest

from tests.capture.programs import LONG, Programs, X, refusal_of
from tests.oracle import check

program = Programs()
test_agrees_with_python = program.test()


@dataclasses.dataclass(order=True)
class Sample:
    value: object
    step: int = 0
    tags: list = dataclasses.field(default_factory=list, compare=False)


@program((X, Sample(2.0, 1, [Sample(X)])))
def settings_as_containers(x, settings):
    names = [field.name for field in dataclasses.fields(settings)]
    return x * vars(settings)["value"], names, dataclasses.asdict(settings), dataclasses.astuple(Sample(x[0]))


@program((X, Sample(2.0)))
def printed_and_compared(x, settings):
    fresh = Sample(float(x[2]))
    print(settings, fresh, f"{fresh} {settings!r}")
    return fresh == settings, fresh != Sample(x[1]), fresh < Sample(2.0, 1), fresh == 3


@program((X, Sample(X, 1, [X])))
def copies_of_instances(x, outer):
    deep, shallow = copy.deepcopy(outer), copy.copy(Sample(x))
    deep.value[0] = 7
    shallow.step = 5
    return deep, shallow


@program((LONG, []))
def records_are_logged(x, log):
    for step, value in enumerate(x):
        sample = Sample(value, step)
        log.append(sample)


def test_a_record_that_the_host_may_have_changed_is_not_read_again():
    def program(x, log):
        sample = Sample(x[0])
        log.append(sample)
        log[0].step = 3
        return sample.step

    assert "is used after" in refusal_of(program, X, [])[0]


@pytest.mark.parametrize("kind", [list, tuple])
@pytest.mark.parametrize("make", [lambda: SimpleNamespace(seen=[0]), lambda: {"seen": 0}])
def test_an_item_that_the_host_picks_and_changes_is_not_stale(kind, make):
    def visit(items, places):
        for place in places:
            if isinstance(items[0], dict):
                items[place]["seen"] += 1
            else:
                items[place].seen = [place]
        return items[0]["seen"] if isinstance(items[0], dict) else items[0].seen[0] + items[3].seen[0]

    check(visit, kind(make() for _ in range(40)), np.arange(100) % 7)


def test_what_the_host_picks_from_older_objects_may_only_be_read():
    check(lambda items: random.choice(items).seen, [SimpleNamespace(seen=k) for k in range(9)])

    def visit(items):
        random.choice(items).seen += 1
        return items[0].seen

    assert "picked from a container" in refusal_of(visit, [SimpleNamespace(seen=0) for _ in range(9)])[0]
