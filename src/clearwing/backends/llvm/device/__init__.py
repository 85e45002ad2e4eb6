"""Kernels for devices that run the work-items themselves: one emitter, and a dialect each for SPIR-V and PTX."""
