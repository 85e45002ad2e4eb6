"""Kernels and device functions. The modules that `clearwing` imports leave the compiler to the first compile."""
