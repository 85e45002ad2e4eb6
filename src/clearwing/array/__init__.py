"""The tracer, which owns all array semantics. Importing the package fills the registry."""
