"""Errors, source spans, options and telemetry: what every other package needs."""
