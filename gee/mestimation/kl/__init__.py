"""Kullback-Leibler divergence, and what a wrong model estimates."""
