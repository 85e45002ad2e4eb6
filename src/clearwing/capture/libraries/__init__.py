"""Runs libraries that follow the Array API, such as SciPy and scikit-learn, on tracers and as they are."""
