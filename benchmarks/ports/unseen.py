"""Ports of the programs in `benchmarks.unseen`."""
