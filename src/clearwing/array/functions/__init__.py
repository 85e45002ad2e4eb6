"""NumPy's composite functions, each written with simpler ones. Importing this package registers them."""

from clearwing.array.functions import axes, einsum, joining, linalg, matrices, nans, norms, padding, products

__all__ = ["axes", "einsum", "joining", "linalg", "matrices", "nans", "norms", "padding", "products"]
