"""Equations that jump as the parameters move, as a quantile's does."""
