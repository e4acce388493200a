"""Likelihoods that may be wrong."""
