"""Where real Python values become a graph's inputs, and its outputs become Python values again."""

from clearwing.capture.boundary.attributes import Deferred
from clearwing.capture.boundary.boundary import Boundary, Captured, ProgramRaises
from clearwing.capture.boundary.history import History, Recapture
from clearwing.capture.boundary.inputs import Live
from clearwing.capture.boundary.results import Tagged
from clearwing.capture.boundary.sources import MISSING

__all__ = ["MISSING", "Boundary", "Captured", "Deferred", "History", "Live", "ProgramRaises", "Recapture", "Tagged"]
