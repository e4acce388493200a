"""Generalized estimating equations: fast, labelled, and honest with few clusters."""
