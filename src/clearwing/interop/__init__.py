"""Hands NumPy functions to other systems. Each part imports the system that it needs only when it is used."""
