"""The exceptions and warnings of the compiler itself."""

from __future__ import annotations

from clearwing.support.spans import Span


class Unsupported(Exception):
    """The function cannot be compiled. `reason` says why, and `advice` what to do about it."""

    def __init__(self, reason: str, span: Span | None = None, advice: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.span = span
        self.advice = advice


class FallbackWarning(UserWarning):
    """A jitted function ran as plain Python."""


class InvalidIR(Exception):
    """A stage of the compiler produced a malformed program."""


class GuardFailed(Exception):
    """A value assumed during capture is different in this call, which has had no effect yet."""


class Rerun(Exception):
    """Compiled code has met what only Python can deal with. The call has had no effect yet, so Python runs it again."""


class IntegerOverflow(Rerun, OverflowError):
    """A Python `int` outgrew 64 bits."""
