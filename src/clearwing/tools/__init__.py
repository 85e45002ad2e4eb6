"""Tools for people: benchmarks, source maps, reports and the command line."""
