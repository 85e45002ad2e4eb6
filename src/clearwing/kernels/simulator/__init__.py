"""Runs a kernel in Python, one work-item at a time, and reports what a real device would silently get wrong."""
