"""Checks and times one call under several contenders, each in a process of its own."""
