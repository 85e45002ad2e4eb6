"""Exact transformations that turn a traced graph into the one that an expert would have written."""

from clearwing.simplify.pipeline import simplify

__all__ = ["simplify"]
