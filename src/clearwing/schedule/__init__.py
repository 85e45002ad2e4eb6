"""From a graph to loops: what to store and what to inline, and then the transforms of `loops` in order."""

from clearwing.schedule.machine import Machine
from clearwing.schedule.pipeline import schedule

__all__ = ["Machine", "schedule"]
