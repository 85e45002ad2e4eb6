"""Exact algebraic identities, applied to each node as it is built."""

from clearwing.simplify.folding.builder import FoldingBuilder

__all__ = ["FoldingBuilder"]
