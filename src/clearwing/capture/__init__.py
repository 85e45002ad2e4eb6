"""Turns a call of a Python function into a graph, by interpreting its syntax tree on tracers."""

from clearwing.capture.interpreter import capture
from clearwing.capture.routines import is_user_function

__all__ = ["capture", "is_user_function"]
