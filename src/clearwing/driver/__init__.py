"""`jit` itself: dispatch, the list of passes, the back ends, and falling back to plain Python."""
