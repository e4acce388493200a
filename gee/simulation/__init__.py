"""Simulated outcomes, and studies of coverage and power."""
