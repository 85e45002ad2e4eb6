"""What compiled code runs on: loading, memory, the thread pool, BLAS and the disk cache."""
