"""Intervals, tests, means, contrasts and diagnostics, as arrays."""
