"""Marginal means and slopes: the cells, the population, the average and its contrasts."""
