"""Weights that are estimated."""
