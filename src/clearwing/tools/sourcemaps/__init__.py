"""Source maps from each stage of the compiler back to the user's code.

`maps` is the format, `registry` lists the passes and runs them, `passes` defines ours, and `stages` compiles for them.
"""
