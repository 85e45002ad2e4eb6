"""A call on Dask arrays: the optimised graph of the whole arrays becomes lazy Dask arrays of compiled tasks.

`flatten` leaves only pure tensors. `planner` decides, by `chunks`, which of them fuse and which are Dask's own
`operations`. `fusion` writes the graph of one chunk, and a `kernel` takes that to the workers.
"""

from clearwing.interop.dask.entry import call

__all__ = ["call"]
