"""The graph IR: types, ops, regions, and the builder, verifier, printer and evaluator."""
