"""The quasi-likelihood of a solved marginal model, as a function of θ.

With a correlation or a penalty, the estimate does not maximise the quasi-likelihood of the
outcomes. So the fitted means stand in for the outcomes. Under independence and a canonical link,
that changes only a constant.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from gee.base.arrays import Array
from gee.data.blocks import Block
from gee.marginal.equation import Equation
from gee.marginal.state import Point
from gee.sandwich.solution import Objective


def quasi_likelihood(equation: Equation, point: Point) -> Objective:
    """That of independent rows, which has its maximum at `point`."""
    point = replace(point, alpha=None)
    curvature = equation.blocks.total(partial(_curvature, equation, point))
    peak, _ = equation.blocks.total(partial(_value_and_score, equation, point, point.theta))

    def fall(theta: Array) -> tuple[float, Array]:
        value, score = equation.blocks.total(partial(_value_and_score, equation, point, theta))
        return peak - value, -score

    return Objective(fall, curvature)


def _curvature(equation: Equation, point: Point, block: Block) -> Array:
    design = equation.whitened(block, point)[0][:-1]
    return np.tensordot(design, design, axes=([1, 2], [1, 2]))


def _value_and_score(
    equation: Equation, point: Point, theta: Array, block: Block
) -> tuple[float, Array]:
    mean = equation.mean
    covariance = equation.covariance
    outcome = mean.in_block(block, point.theta).mu
    fitted = mean.in_block(block, theta)
    values = covariance.quasi_likelihood(outcome, fitted.mu, point)
    values = values / covariance.cell_dispersion(block, point)
    if (root_weight := block.root_total_weight()) is not None:
        values = values * root_weight**2
    slopes, residuals, _ = covariance.standardize(fitted, outcome - fitted.mu, block, point)
    if block.residual_weight is not None:
        residuals *= block.residual_weight
    columns = mean.columns(fitted, slopes, residuals).reshape(len(theta) + 1, -1)
    return values.sum(), columns[:-1] @ columns[-1]
