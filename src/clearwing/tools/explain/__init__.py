"""`explain`: why a call is as fast as it is, and what to change.

`work` lists what the loops do and `timing` measures it on `copies`. `loops` and `temporaries` interpret that, and
`findings` gathers it all by line of source. `report` shows the findings, as `text`, as a `page` or as `data`.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from clearwing.tools.sourcemaps.registry import EVERY_PASS, filter_passes, unbound

if TYPE_CHECKING:
    from clearwing.tools.explain.report import Report


def explain(fn: Any, passes: str = EVERY_PASS, **options: Any) -> Callable[..., Report]:
    """Makes a function that takes `fn`'s arguments, and gives a report on how that call is compiled.

    Print the report, show it in a notebook, or `save` it as a page that has the source beside each of the `passes`.
    `fn` is plain or jitted, and `options` are those of `jit`. The call is timed on copies of its arguments.
    """
    filter_passes(passes)
    reports = importlib.import_module(f"{__name__}.report")

    def wrapper(*args: Any, **kwargs: Any) -> Report:
        report: Report = reports.Report(*unbound(fn, args, kwargs), passes, options)
        return report

    return wrapper
