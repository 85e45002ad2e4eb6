"""A call as the text of a StableHLO module that any consumer can run. It needs neither JAX nor xDSL."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import optree

from clearwing.backends.stablehlo import standalone_module
from clearwing.driver.reporting import reporting
from clearwing.interop.closed import close_call


def export(fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """The arguments that the function writes and does not return follow its results."""
    with reporting(fn):
        closed = close_call(fn, args, kwargs)
        results = closed.graph.body.results
        extra = [
            parameter for parameter in closed.graph.body.parameters if parameter in closed.written.keys() - results
        ]
        names = [accessor.codify("result") for accessor in optree.tree_accessors(closed.result)]
        names += [closed.written[parameter][0] for parameter in extra]
        return standalone_module(closed.returning([*results, *extra]), closed.constants, names=names).text
