"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload
