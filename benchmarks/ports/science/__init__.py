"""Ports of some of the programs in `benchmarks.science`, in modules named after their groups."""
