"""The slope of Huber's equation, also where too few rows are unclipped to show it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gee.base.arrays import Array, inverse_root, quadratic_forms
from gee.mestimation.huber.equation import HuberEquation

THIN = 0.5  # The least share of the information, in any direction, that unclipped rows must hold.
REACH = 3.0  # Standard errors of a row's fitted value, on each side.
ROUNDS = 5
MAX_GROWTH = 10.0  # Of a window, over the first one.
TRACE = 1e-3  # Of the reweighted fit's slope, which stands in where no row is within its window.


class Slopes(NamedTuple):
    """Each row's ψ′, and whether ψ is as good as a step beside some fitted value's error."""

    values: Array
    step_like: bool


def row_slopes(equation: HuberEquation, z: Array, covariance: Callable[[Array], Array]) -> Slopes:
    """1 for an unclipped row and 0 for another or, where that is too thin, secants.

    Args:
        z: The residuals, in scales.
        covariance: That of β in scales, under a given Σ xxᵀψ′.
    """
    k = equation.k
    inside = 1.0 * equation.is_unclipped(z)
    whiten = inverse_root(equation.information(np.ones(len(z))))
    shares = np.linalg.eigvalsh(whiten @ equation.information(inside) @ whiten.T)
    if shares[0] >= THIN:
        return Slopes(inside, step_like=False)

    def reaches(slopes: Array) -> Array:
        variances = quadratic_forms(equation.x.T, covariance(equation.information(slopes)))
        return REACH * np.sqrt(variances.clip(min=0))

    reweighting = k / np.maximum(np.abs(z), k)
    reach = np.maximum(reaches(reweighting), TRACE * k)
    widest = MAX_GROWTH * reach
    for _ in range(ROUNDS):
        rise = np.clip(z + reach, -k, k) - np.clip(z - reach, -k, k)
        slopes = np.maximum(rise / (2 * reach), TRACE * reweighting)
        reach = np.clip(reaches(slopes), TRACE * k, widest)
    return Slopes(slopes, step_like=bool(reach.max() > REACH * k))
