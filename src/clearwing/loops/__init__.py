"""The loop IR, and the transforms that make it fast: fuse, peel, vectorise, parallelise."""
