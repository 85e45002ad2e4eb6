"""What a dispatcher remembers: for each family of calls, the code to run or the reason that there is none."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clearwing.capture.boundary.guards import Guard, first_failure
from clearwing.capture.boundary.layouts import Symbols
from clearwing.capture.boundary.results import rebuild
from clearwing.capture.boundary.sources import Fetcher
from clearwing.driver.backends import Runner
from clearwing.driver.pipeline import Compilation
from clearwing.support.errors import Unsupported
from clearwing.support.options import Math, Options

if TYPE_CHECKING:
    from clearwing.runtime.entry.plans import Plan


class Profile(NamedTuple):
    """The options that compiled code depends on."""

    math: Math
    debug: bool
    check: bool

    @staticmethod
    def of(options: Options) -> Profile:
        return Profile(options.math, options.debug, options.check)


class Call:
    """One call's arguments. Calls of one `kind` differ only in sizes, values and what lies within containers."""

    def __init__(self, args: Sequence[Any], kwargs: Mapping[str, Any], options: Options) -> None:
        self.args, self.kwargs, self.options = args, kwargs, options
        self.form = Form(len(args), tuple(kwargs), Profile.of(options))
        self.symbols: Symbols = {}  # Those of the variant that last admitted the call.
        self.refresh()

    def refresh(self) -> None:
        """Forgets what has been fetched, which compiling may have changed by importing a module."""
        self.fetch = Fetcher((*self.args, *self.kwargs.values()))

    @property
    def kind(self) -> tuple[Any, ...]:
        arguments = self.fetch.arguments
        return self.form, tuple(
            (item.dtype, item.ndim) if type(item) is np.ndarray else type(item) for item in arguments
        )


class Form(NamedTuple):
    """How a function is called, which says what each `Argument` source means."""

    positional: int
    keywords: tuple[str, ...]
    profile: Profile


@dataclass(eq=False)
class Variant:
    form: Form
    kind: Hashable
    guards: tuple[Guard, ...]
    plan: Plan | None = field(default=None, kw_only=True)

    def admits(self, call: Call) -> bool:
        call.symbols = {}
        return call.form == self.form and first_failure(self.guards, call.fetch, call.symbols) is None


@dataclass(eq=False)
class Refused(Variant):
    """Calls that run as plain Python: because of `reason`, or if that is None, to raise their own error.

    `doubt` is the refusal to give if they do not raise.
    """

    reason: str | None
    doubt: Unsupported | None = None

    def admits(self, call: Call) -> bool:
        return call.kind == self.kind and super().admits(call)


@dataclass(eq=False)
class Runnable(Variant):
    compilation: Compilation
    runner: Runner
    last_used: int = 0  # The count of hits when Python last ran it.

    @property
    def recency(self) -> int:
        return max(self.last_used, self.plan.last_used if self.plan else 0)

    def run(self, call: Call) -> Any:
        captured = self.compilation.captured
        inputs = [call.fetch(source) for source in captured.sources]
        sizes = [call.symbols[symbol] for symbol in captured.graph.body.symbols]
        return rebuild(captured.recipe, inputs, self.runner(inputs, sizes, call.options.threads or 0), {})
