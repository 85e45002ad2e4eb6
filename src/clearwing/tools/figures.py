"""Measured numbers as text."""

from __future__ import annotations


def figure(value: float | None, unit: str = "") -> str:
    """Three significant digits, without an exponent; nothing for a figure that is unknown."""
    if value is None:
        return ""
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}{unit}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    factor, unit = (1.0, " s") if seconds >= 1 else (1e3, " ms") if seconds >= 1e-3 else (1e6, " µs")
    return figure(seconds * factor, unit)
