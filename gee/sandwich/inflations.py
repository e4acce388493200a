"""Corrections of a sandwich as a whole, by comparison with another matrix."""

import numpy as np

from gee.base.arrays import Array, diagonal_scale, inverse_root, matrix_power
from gee.sandwich.solution import Solution


def morel(solution: Solution, sandwich: Array, model_based: Array, spare_clusters: int) -> Array:
    """Morel, Bokossa and Neerchal's sum of the two."""
    rows = solution.n_obs
    clusters = solution.n_groups
    size = len(sandwich)
    share = min(0.5, size / spare_clusters)
    factor = (rows - 1) * clusters / ((rows - size) * (clusters - 1))
    whiten = inverse_root(model_based)
    design_effect = max(1.0, factor * np.trace(whiten @ sandwich @ whiten.T) / size)
    return factor * sandwich + share * design_effect * model_based


def at_least(matrix: Array, floor: Array) -> Array:
    """`matrix`, raised to `floor` in each direction where it is smaller."""
    whiten = inverse_root(floor)
    ratios, vectors = np.linalg.eigh(whiten @ matrix @ whiten.T)
    directions = floor @ whiten.T @ vectors
    return directions * np.maximum(ratios, 1) @ directions.T


def allow_twice(held: Array, stacked: Array) -> Array:
    """2·stacked − held, kept positive where `held` is the larger.

    Stacking restores what an estimated working covariance takes from the sandwich. It adds as much
    again to the variance itself, as in Kenward and Roger (1997).
    """
    scale = diagonal_scale(stacked)
    units = np.outer(scale, scale)
    whiten = matrix_power(stacked / units, -0.5)
    shares, vectors = np.linalg.eigh(whiten @ (held / units) @ whiten)
    factors = np.where(shares < 1, 2 - shares, 1 / np.maximum(shares, 1))
    directions = matrix_power(stacked / units, 0.5) @ vectors
    return directions * factors @ directions.T * units
