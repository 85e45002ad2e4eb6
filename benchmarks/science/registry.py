"""The table of scientific programs and the decorator that fills it."""

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload
