"""Finds the cheapest order for the products of a graph, by equality saturation.

`expressions` lifts products out of the graph as `terms`, `saturate` grows each by the `rules`, `extract` and `plans`
choose by `costs`, and `emit` puts the choice back.
"""

from clearwing.rewrite.guards import size_class
from clearwing.rewrite.records import Formula, Rewrite
from clearwing.rewrite.rewriter import rewrite

__all__ = ["Formula", "Rewrite", "rewrite", "size_class"]
