"""The benchmark: plain NumPy programs, their ports to Numba, and the runner behind `make bench`."""
