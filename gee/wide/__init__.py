"""Factors with many levels: absorbed after a bar, or reported but solved for by their sparsity."""
