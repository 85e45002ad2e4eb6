"""Makes a warm call one native call: guards, frame, compiled code and result, with no Python in between."""

from clearwing.runtime.entry.binding import native_entry
from clearwing.runtime.entry.plans import Plan

__all__ = ["Plan", "native_entry"]
